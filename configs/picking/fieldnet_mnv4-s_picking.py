_base_ = ["../_base_/models/fieldnet.py", "../_base_/jobs/picking.py"]

model = dict(novelty=True)
