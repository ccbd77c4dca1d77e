custom_imports = dict(imports=[
    'mmseg_crops.plugin',
])
default_hooks = dict(
    checkpoint=dict(type='CropCheckpointHook'),
    logger=dict(interval=50, log_metric_by_epoch=False, type='LoggerHook'),
    visualization=dict(type='SegVisualizationHook'))
default_scope = 'mmseg'
env_cfg = dict(cudnn_benchmark=False, dist_cfg=dict(backend='nccl'))
load_from = None
log_level = 'INFO'
log_processor = dict(by_epoch=False)
model = dict(
    backbone=dict(type='MBCEncoder', widths=(
        4,
        8,
    )),
    data_preprocessor=dict(
        bgr_to_rgb=True,
        mean=[
            123.675,
            116.28,
            103.53,
        ],
        size_divisor=32,
        std=[
            58.395,
            57.12,
            57.375,
        ],
        type='SegDataPreProcessor'),
    decode_head=dict(
        channels=4,
        ema_channels=4,
        in_channels=(
            4,
            8,
        ),
        loss_decode=dict(ce_weight=1, dice_weight=0, type='MIoUDiceLoss'),
        num_bases=4,
        num_classes=3,
        num_stages=3,
        type='CropEMAHead'),
    test_cfg=dict(mode='whole'),
    train_cfg=dict(),
    type='EncoderDecoder')
optim_wrapper = dict(
    optimizer=dict(lr=0.03, type='Adam'),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.5))),
    precision='f32',
    type='CropOptimWrapper')
param_scheduler = [
    dict(
        T_max=200,
        by_epoch=False,
        end=200,
        eta_min_ratio=0.1,
        type='CosineAnnealingLR'),
]
randomness = dict(seed=0)
runner_type = 'CropRunner'
test_cfg = dict(type='CropTestLoop')
test_dataloader = dict(
    batch_size=1,
    dataset=dict(
        data_root='data',
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(keep_ratio=True, scale=(
                96,
                64,
            ), type='Resize'),
            dict(type='LoadAnnotations'),
            dict(type='PackSegInputs'),
        ],
        split='test',
        test_mode=True,
        type='WucaiDataset'),
    sampler=dict(shuffle=False, type='DefaultSampler'))
test_evaluator = dict(type='CropMetric')
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(keep_ratio=True, scale=(
        96,
        64,
    ), type='Resize'),
    dict(type='LoadAnnotations'),
    dict(type='PackSegInputs'),
]
train_cfg = dict(
    max_iters=120, schedule=dict(decay='constant'), type='CropTrainLoop')
train_dataloader = dict(
    batch_size=2,
    dataset=dict(
        data_root='data',
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(degrees=180, focus=0, size=64, type='RandomView'),
            dict(brightness=0.3, type='RandomGain'),
            dict(type='PackSegInputs'),
        ],
        split='train',
        squeeze=False,
        type='WucaiDataset',
        working_size=(
            512,
            512,
        )),
    num_workers=0,
    sampler=dict(type='SeekableSampler'))
val_cfg = dict(type='CropValLoop')
val_dataloader = dict(
    batch_size=1,
    dataset=dict(
        data_root='data',
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(keep_ratio=True, scale=(
                96,
                64,
            ), type='Resize'),
            dict(type='LoadAnnotations'),
            dict(type='PackSegInputs'),
        ],
        split='val',
        test_mode=True,
        type='WucaiDataset'),
    sampler=dict(shuffle=False, type='DefaultSampler'))
val_evaluator = dict(type='CropMetric')
visualizer = dict(
    name='visualizer',
    type='SegLocalVisualizer',
    vis_backends=[
        dict(type='LocalVisBackend'),
    ])
