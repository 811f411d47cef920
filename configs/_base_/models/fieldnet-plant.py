# FieldNet's plant form, for real time: stalks as masks and trusses as boxes, any way up.
_base_ = "./fieldnet-muon.py"

model = dict(head=dict(type="FieldPlantHead"), novelty=True)
preparation = dict(long_side=768, short_side=576)
train_pipeline = [
    dict(type="LoadPlantMap"),
    dict(type="RandomView", size_wh=(320, 320), scale=(0.7, 1.3), on_object=0.6, any_side_up=0.5),
    dict(type="RandomLight"),
    dict(type="PackPlantTargets"),
]
