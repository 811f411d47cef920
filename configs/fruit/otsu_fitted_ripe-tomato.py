# The colour baseline: Otsu's threshold on each photo's red less green.
_base_ = ["../_base_/models/colour.py", "../_base_/jobs/fruit.py"]

model = dict(decode_head=dict(type="OtsuHead", window=9))
# The labels only name the class.
train_cfg = dict(max_iters=4)
