# The wucai paper's data, loss and schedule, which all seven of its models share.
_base_ = "runtime.py"

recipe = dict(
    working_size=(512, 512),
    squeeze=True,
    crop=512,
    focus=0,
    batch=2,
    lr=1e-3,
    schedule=dict(decay="constant"),
)
budget = dict(epochs=200 * 5)  # the paper runs 200 epochs over five augmented copies of each photo
# For another budget that buys fewer than 10,000 steps of the recipe.
short = dict(
    squeeze=False, focus=0.7, batch=4, lr=3e-3, schedule=dict(decay="cosine", warmup=0.03, norm_momentum=True)
)
short_runs = [
    dict(recipe, budget=budget, from_steps=10_000),
    dict(short, crop=256, from_steps=2_000),
    dict(short, crop=192, from_steps=1_200),
    dict(short, crop=160),
]

model = dict(
    decode_head=dict(num_classes=2, loss_decode=dict(type="MIoUDiceLoss", dice_weight=0, ce_weight=1))
)

train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="RandomView", size=recipe["crop"], focus=recipe["focus"], degrees=180),
    dict(type="RandomGain", brightness=0.3),
    dict(type="PackSegInputs"),
]
# A run sets this Resize to its working size.
test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="Resize", scale=recipe["working_size"], keep_ratio=False, interpolation="area"),
    dict(type="LoadAnnotations"),
    dict(type="PackSegInputs"),
]
tta_pipeline = [*test_pipeline[:2], _base_.tta_pipeline[-1]]
data = dict(type="WucaiDataset", data_root="data/wucai")
train_dataloader = dict(
    batch_size=recipe["batch"],
    dataset=dict(
        data, working_size=recipe["working_size"], squeeze=recipe["squeeze"], pipeline=train_pipeline
    ),
)
val_dataloader = dict(dataset=dict(data, pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(data, pipeline=test_pipeline))

optim_wrapper = dict(optimizer=dict(type="Adam", lr=recipe["lr"]))
train_cfg = dict(budget, schedule=recipe["schedule"])

del recipe, budget, short, data, train_pipeline
