# docs/impurity.md explains the settings. `mmagri calibrate` writes one more, `calibration`.
job = dict(name="impurity", smoothing_s=2.0, smoothing_frames=10)
