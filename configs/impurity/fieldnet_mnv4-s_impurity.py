_base_ = ["../_base_/models/fieldnet.py", "../_base_/jobs/impurity.py"]

# A belt is seen from above, so no side is up.
train_pipeline = [
    dict(type="LoadIdMap"),
    dict(type="RandomView", size_wh=(320, 320), scale=(0.55, 1.15), max_degrees=45, any_side_up=True),
    dict(type="RandomLight"),
    dict(type="PackFieldTargets"),
]
