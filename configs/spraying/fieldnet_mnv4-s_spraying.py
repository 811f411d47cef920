# A form shows only in the whole, upright tree. So the photo is seen small, and a view holds nearly all of it.
_base_ = ["../_base_/models/fieldnet.py", "../_base_/jobs/spraying.py"]

preparation = dict(long_side=384, short_side=384)
train_pipeline = [
    dict(type="LoadIdMap"),
    dict(type="RandomView", size_wh=(384, 288), scale=(0.8, 1.15), stretch=1.1, max_degrees=4, on_object=0),
    dict(type="RandomLight"),
    dict(type="PackFieldTargets"),
]
