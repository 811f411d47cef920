# For a model that knows main stems and rachises too, so that its `stem` is the peduncle alone.
job = dict(name="picking", method="plant", min_precision=0.9, max_harm=0.01)
other_jobs = [dict(name="pruning", method="plant")]
