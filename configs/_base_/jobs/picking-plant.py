# For a model that knows main stems and rachises too, so that its `stem` is the peduncle alone.
job = dict(name="picking", method="plant")
other_jobs = [dict(name="pruning", method="plant")]
