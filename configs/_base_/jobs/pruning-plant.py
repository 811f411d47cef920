# For a model that knows peduncles and rachises too.
job = dict(name="pruning", method="plant")
other_jobs = [dict(name="picking", method="plant")]
