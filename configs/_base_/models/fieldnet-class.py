# FieldNet's semantic form: a class for each pixel, and one instance for each connected piece.
_base_ = "./fieldnet.py"

model = dict(head=dict(type="FieldClassHead"))
train_pipeline = [
    dict(type="LoadIdMap"),
    dict(type="RandomView", size_wh=(256, 256), scale=(0.65, 1.4), max_degrees=20),
    dict(type="RandomLight"),
    dict(type="PackClassTargets"),
]
train_dataloader = dict(batch_size=6)
