# For one network that finds both trusses and stems. docs/picking.md explains the settings.
job = dict(name="picking", method="skeleton", clearance=0.2, min_red_share=0.6)
