# The boom, which `--settings FILE` can change after training. docs/spraying.md has all the settings.
job = dict(
    name="spraying", nozzles=8, view_height_m=3.0, min_coverage=0.05, speed_m_s=1.0, valve_delay_s=0.05
)
custom_hooks = [dict(type="JobHook")]
