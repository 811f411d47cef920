# The second of picking's two models. Its `method` rules the close-up view.
job = dict(name="stem", method="skeleton")
