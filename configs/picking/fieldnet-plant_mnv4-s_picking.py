_base_ = ["../_base_/models/fieldnet-plant.py", "../_base_/jobs/picking-plant.py"]
