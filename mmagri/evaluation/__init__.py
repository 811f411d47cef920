"""What lets a config's own metrics, such as `CocoMetric` and `IoUMetric`, evaluate mmagri's predictions.

mmagri's own metrics need no torch, and are in `mmagri.scoring`. Their hooks are in `mmagri.engine`.
"""
