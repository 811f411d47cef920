_base_ = ["../_base_/models/fieldnet.py", "../_base_/jobs/picking.py"]

train_pipeline = [
    dict(type="LoadIdMap"),
    dict(type="RandomView", size_wh=(320, 320)),
    dict(type="RandomLight"),
    dict(type="RandomCameraFlaws"),
    dict(type="PackFieldTargets"),
]
model = dict(novelty=True)
