_base_ = ["../_base_/models/fieldnet-box.py", "../_base_/jobs/fruit.py"]
