_base_ = ["../_base_/models/fieldnet.py", "../_base_/jobs/pruning.py"]

# Laterals are thin, so a narrow photo is seen larger. A 4:3 frame is still 640x480.
preparation = dict(long_side=896, short_side=480)
