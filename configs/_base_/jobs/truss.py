# The first of picking's two models. Its settings apply to both: see docs/picking.md.
job = dict(name="truss", method="skeleton", clearance=0.2, min_red_share=0.6)
