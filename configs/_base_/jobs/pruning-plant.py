# For a model that knows peduncles and rachises too.
job = dict(name="pruning", method="plant", min_precision=0.8)
other_jobs = [dict(name="picking", method="plant", min_precision=0.8)]
