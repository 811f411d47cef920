job = dict(name="fruit")
custom_hooks = [dict(type="JobHook")]
