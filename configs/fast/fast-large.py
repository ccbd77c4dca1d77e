# The larger laptop model: all five levels of a pretrained MobileNetV2, and a wider decoder that goes on to
# full resolution, where it sees the photo itself.
_base_ = "fast.py"

model = dict(
    init_cfg=dict(name="timm/mobilenetv2_100.ra_in1k"),
    backbone=dict(
        type="TIMMWithPhoto", model_name="mobilenetv2_100", feature_cfg=dict(out_indices=(0, 1, 2, 3, 4))
    ),
    decode_head=dict(in_channels=(3, 16, 24, 32, 96, 320), widths=(8, 24, 40, 64, 96, 128), stride=1),
)
train_cfg = dict(minutes=60)
