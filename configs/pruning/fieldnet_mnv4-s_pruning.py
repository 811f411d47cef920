_base_ = ["../_base_/models/fieldnet-muon.py", "../_base_/jobs/pruning.py"]

# Laterals are thin, so a narrow photo is seen larger. A 4:3 frame is still 640x480.
preparation = dict(long_side=896, short_side=480)

# A robot's camera may be on its side, and a stem that lies across the picture is still a stem.
train_pipeline = [
    dict(type="LoadIdMap"),
    dict(type="RandomView", size_wh=(320, 320), any_side_up=0.5),
    dict(type="RandomLight"),
    dict(type="RandomCameraFlaws"),
    dict(type="PackFieldTargets"),
]
model = dict(novelty=True)
