# The job's settings are stored with the model. `clearance_px=None` scales with the photo.
job = dict(name="pruning", method="skeleton", clearance_px=None, hidden_widths=2.5)
