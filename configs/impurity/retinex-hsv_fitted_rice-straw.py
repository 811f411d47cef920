# The colour baseline: Retinex, then thresholds on hue, saturation and value that are fitted to the labels.
_base_ = ["../_base_/models/colour.py", "../_base_/jobs/impurity.py"]

model = dict(backbone=dict(retinex=True), decode_head=dict(type="HSVThresholdHead"))
