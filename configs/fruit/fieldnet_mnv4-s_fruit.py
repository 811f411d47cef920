_base_ = ["../_base_/models/fieldnet-muon.py", "../_base_/jobs/fruit.py"]

train_pipeline = [
    dict(type="LoadIdMap"),
    dict(type="RandomView", size_wh=(320, 320)),
    dict(type="PasteObjects"),
    dict(type="RandomLight"),
    dict(type="PackFieldTargets"),
]
