_base_ = ["../_base_/models/fieldnet-plant-dinov2.py", "../_base_/jobs/picking-plant.py"]
