_base_ = ["../_base_/models/fieldnet-plant-dinov2-b.py", "../_base_/jobs/pruning-plant.py"]

job = dict(novelty_margin=1.22)
