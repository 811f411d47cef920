job = dict(name="fruit")
