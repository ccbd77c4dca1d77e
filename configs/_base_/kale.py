# The kale paper's data, loss and schedule, which all nine of its models share.
_base_ = "runtime.py"

recipe = dict(
    working_size=(1024, 768),
    crop=512,
    focus=0,
    batch=4,
    lr=1e-3,
    schedule=dict(decay="exponential", warmup=0.025, final=0.01),
)
budget = dict(max_iters=40_000)
# For another budget that buys fewer than 10,000 steps of the recipe.
short = dict(focus=0.7, schedule=dict(decay="cosine", warmup=0.05, norm_momentum=True))
short_runs = [
    dict(recipe, budget=budget, from_steps=10_000),
    dict(short, working_size=(1024, 768), crop=448, from_steps=3_000),
    dict(short, working_size=(640, 480), crop=224),
]

# class_weight="auto" weighs the classes by their share of the training pixels.
model = dict(decode_head=dict(num_classes=3, loss_decode=dict(type="CrossEntropyLoss", avg_non_ignore=True)))

train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="RandomView", size=recipe["crop"], focus=recipe["focus"], zoom=(0.8, 1.25)),
    dict(type="RandomGain", brightness=0.25),
    dict(type="GaussianNoise", sigma=8),
    dict(type="PackSegInputs"),
]
# A run sets this Resize to its working size.
test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="Resize", scale=recipe["working_size"], keep_ratio=True, interpolation="area"),
    dict(type="LoadAnnotations"),
    dict(type="PackSegInputs"),
]
tta_pipeline = [*test_pipeline[:2], _base_.tta_pipeline[-1]]
data = dict(type="KaleDataset", data_root="data/kale")
train_dataloader = dict(
    batch_size=recipe["batch"],
    dataset=dict(data, working_size=recipe["working_size"], pipeline=train_pipeline),
)
val_dataloader = dict(dataset=dict(data, pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(data, pipeline=test_pipeline))

optim_wrapper = dict(
    optimizer=dict(type="Adam", lr=recipe["lr"]),
    # The paper's rate would wreck a pretrained backbone. The gates inside it are new, and take all of it.
    paramwise_cfg=dict(custom_keys={"backbone": dict(lr_mult=0.15), ".cam.excite.": dict(lr_mult=1.0)}),
)
train_cfg = dict(budget, schedule=recipe["schedule"])

del recipe, budget, short, data, train_pipeline
