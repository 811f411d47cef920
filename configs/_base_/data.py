# `--data` gives the photos and the classes. A config adds `train_pipeline`, which the dataset then uses,
# and `preparation = dict(long_side=..., short_side=...)`: the size at which the model sees a photo.
train_dataloader = dict(
    batch_size=2,
    num_workers="auto",
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(type="LabelledDataset"),
)
