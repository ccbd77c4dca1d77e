# What every config shares: the plugin, its loops and hooks, and the colour normalisation.
custom_imports = dict(imports=["mmseg_crops.plugin"])
default_scope = "mmseg"
runner_type = "CropRunner"

model = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size_divisor=32,
        test_cfg=dict(size_divisor=32),
    ),
    train_cfg=dict(),
    test_cfg=dict(mode="whole"),
)

# Joins the model if the data set has plants to count. None leaves it out.
centre_head = dict(type="CentreHead")

train_cfg = dict(type="CropTrainLoop")
val_cfg = dict(type="CropValLoop", try_tiles=True)
test_cfg = dict(type="CropTestLoop")
val_evaluator = dict(type="CropMetric")
test_evaluator = dict(type="CropMetric")
optim_wrapper = dict(type="CropOptimWrapper", precision="auto")

train_dataloader = dict(sampler=dict(type="SeekableSampler"), dataset=dict(split="train"))
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(split="val", test_mode=True),
)
test_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(split="test", test_mode=True),
)

# `--tta` averages over a photo and its two mirror images.
tta_model = dict(type="SegTTAModel")
tta_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(
        type="TestTimeAug",
        transforms=[
            [
                dict(type="RandomFlip", prob=0.0, direction="horizontal"),
                dict(type="RandomFlip", prob=1.0, direction="horizontal"),
                dict(type="RandomFlip", prob=1.0, direction="vertical"),
            ],
            [dict(type="LoadAnnotations")],
            [dict(type="PackSegInputs")],
        ],
    ),
]

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="CropCheckpointHook"),
    visualization=dict(type="SegVisualizationHook"),
)
visualizer = dict(type="SegLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")], name="visualizer")
env_cfg = dict(cudnn_benchmark=False, dist_cfg=dict(backend="nccl"))
log_processor = dict(by_epoch=False)
log_level = "INFO"
randomness = dict(seed=0)
load_from = None
resume = False
