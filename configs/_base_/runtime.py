default_scope = "mmdet"

# `mmagri train` adds the hooks that save checkpoints, follow the time budget and show progress.
default_hooks = dict(logger=dict(type="LoggerHook", interval=50))
visualizer = dict(vis_backends=[dict(type="LocalVisBackend")])
randomness = dict(seed=0)
load_from = None
resume = False
