_base_ = ["../_base_/models/fieldnet-plant-dinov2.py", "../_base_/jobs/picking-plant.py"]

# DINOv2's tokens vary less within one greenhouse than a small network's features do.
job = dict(novelty_margin=1.22)
