# FieldNet with Muon, for the jobs in which it was measured to learn more than AdamW in a short run.
_base_ = "./fieldnet.py"

optim_wrapper = dict(
    optimizer=dict(type="MuonAdamW", lr=1e-2),
    paramwise_cfg=dict(custom_keys={"backbone": dict(lr_mult=0.03)}),
)
default_hooks = dict(freeze_norm=dict(type="FreezeNormHook", after=0.8))
