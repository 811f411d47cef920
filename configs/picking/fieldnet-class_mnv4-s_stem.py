_base_ = ["../_base_/models/fieldnet-class.py", "../_base_/jobs/stem.py"]
