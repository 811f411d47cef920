# A model that classifies each pixel by its colour. A config adds the `type` of its `decode_head`.
_base_ = ["../data.py", "../runtime.py"]

default_scope = "mmseg"
model = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(type="SegDataPreProcessor", bgr_to_rgb=True, size_divisor=1),
    backbone=dict(type="ColourBackbone"),
    decode_head=dict(num_classes=2),
)
# Nothing is padded, here or in a batch: Retinex would take the padding for shade.
preparation = dict(long_side=512, short_side=512, size_divisor=1)
train_pipeline = [
    dict(type="LoadSample", semantic=True),
    dict(type="Resize", scale=(512, 512), keep_ratio=False),
    dict(type="PackSegInputs"),
]

# The colours of 320 photos, drawn at random, are counted.
train_dataloader = dict(batch_size=8)
train_cfg = dict(max_iters=40, validations=1)
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="Adam", lr=0.02))
