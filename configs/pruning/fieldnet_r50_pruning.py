_base_ = ["../_base_/models/fieldnet-large.py", "../_base_/jobs/pruning.py"]
