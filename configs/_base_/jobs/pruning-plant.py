# For a model that knows peduncles and rachises too.
job = dict(name="pruning", method="plant", min_precision=0.9, max_harm=0.01)
other_jobs = [dict(name="picking", method="plant")]
