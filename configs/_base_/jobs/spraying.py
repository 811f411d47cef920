# State the boom here, or later with `--settings FILE`: see docs/spraying.md.
job = dict(name="spraying")
