# The colour baseline: K-means on the training photos' colours. It finds canopy, and cannot tell its form.
_base_ = ["../_base_/models/colour.py", "../_base_/jobs/spraying.py"]

model = dict(decode_head=dict(type="KMeansHead", clusters=8))
