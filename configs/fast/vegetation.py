# The recipe of the built-in `vegetation`. tools/train_vegetation.py joins its data from several public sets.
# They hold few canopies, leaf colours and kinds of ground, so most crops are made into another scene.
_base_ = "fast.py"

colours = _base_.model.data_preprocessor
model = dict(
    backbone=dict(type="TIMMWithChroma", mean=colours.mean, std=colours.std),
    # On a crop that it has not seen, a model misses more than it adds.
    decode_head=dict(loss_decode=dict(class_weight=[1, 4], iou_weight=0.3)),
)
short_runs = None
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="RandomView", size=128, focus=0.5, degrees=180, zoom=(0.4, 2.2), plain=0.25),
    dict(type="RandomPaste", plants=0.1, mosaic=0.1, zoom=(0.4, 1.5)),
    dict(type="RandomCanopy", prob=0.12),
    dict(type="RandomLeafColour", prob=0.3),
    dict(type="RandomGround", prob=0.35),
    dict(type="RandomSeedlings", prob=0.2),
    dict(type="RandomShadow", prob=0.15),
    dict(type="RandomGain", brightness=0.35, colour=0.11, saturation=0.35),
    dict(type="RandomCamera", prob=0.6),
    dict(type="PackSegInputs"),
]
train_dataloader = dict(batch_size=10, dataset=dict(working_size=(640, 480), pipeline=train_pipeline))
val_cfg = dict(try_tiles=False)
train_cfg = dict(minutes=None, max_iters=6000)

del colours, train_pipeline
