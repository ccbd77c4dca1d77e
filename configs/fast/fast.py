# A light model for laptops: the first four levels of a pretrained MobileNetV4-S, and a thin decoder.
_base_ = "../_base_/runtime.py"

model = dict(
    init_cfg=dict(type="HubWeights", name="timm/mobilenetv4_conv_small.e2400_r224_in1k"),
    backbone=dict(
        type="mmpretrain.TIMMBackbone",
        model_name="mobilenetv4_conv_small",
        features_only=True,
        # The getter drops the levels that are not asked for.
        feature_cfg=dict(feature_cls="getter", out_indices=(0, 1, 2, 3)),
    ),
    decode_head=dict(
        type="ThinHead",
        in_channels=(32, 32, 64, 96),
        widths=(16, 24, 48, 64),
        num_classes=2,
        loss_decode=dict(type="MIoUDiceLoss", dice_weight=0, ce_weight=1),
    ),
)

# A run takes the largest crop and batch with which this machine still gets `from_steps` steps.
short_runs = [
    dict(crop=384, batch=16, from_steps=30_000),
    dict(crop=320, batch=8, from_steps=15_000),
    dict(crop=256, batch=6, from_steps=3_500),
    dict(crop=192, batch=6),
]
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="RandomView", size=384, focus=0.6, degrees=180, zoom=(0.7, 1.4)),
    dict(type="RandomGain", brightness=0.3, colour=0.08),
    dict(type="PackSegInputs"),
]
# A run sets this Resize to its working size.
test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="Resize", scale=(512, 384), keep_ratio=True, interpolation="area"),
    dict(type="LoadAnnotations"),
    dict(type="PackSegInputs"),
]
tta_pipeline = [*test_pipeline[:2], _base_.tta_pipeline[-1]]
data = dict(type="CropDataset", data_root="data/crops")
train_dataloader = dict(batch_size=16, dataset=dict(data, working_size="auto", pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(data, pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(data, pipeline=test_pipeline))

optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=6e-3, weight_decay=0.02),
    paramwise_cfg=dict(custom_keys={"backbone": dict(lr_mult=0.15)}),
)
train_cfg = dict(minutes=10, schedule=dict(decay="cosine", warmup=0.03, norm_momentum=True))

del data, train_pipeline
