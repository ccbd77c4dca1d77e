"""Fit the scorer that decides where touching plants are cut, and write ``traits/cut_weights.json``.

    python benchmarks/fit_cuts.py CWF788     # the folder with train/masks and val/masks

It learns from clumps of CWF-788 training masks and of drawn plants of other builds, and prints its score on
clumps of validation masks. The test masks are never read.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
from fields import clump, cropped, real_plants, turned

from mmseg_crops.plants import cut_candidates

SQUARE = np.ones(2)
KINDS = {"round": 0.25, "rosette": 0.32, "pair": 0.1, "compound": 0.3, "angular": 0.03}


def blade(canvas, base, angle, length, width):
    """Draw a leaf that starts at ``base``."""
    centre = base + np.exp(1j * angle) * length / 2
    cv2.ellipse(canvas, ((centre.real, centre.imag), (length, width), np.degrees(angle)), 1, -1)


def stalk(canvas, base, tip, width):
    cv2.line(canvas, (int(base.real), int(base.imag)), (int(tip.real), int(tip.imag)), 1, width)


def drawn_plant(kind, build, rng):
    """Draw one plant. ``build`` is four numbers from 0 to 1 that plants of one field share."""
    canvas, hub = np.zeros((300, 300), np.uint8), 150 + 150j
    if kind == "round":  # lettuces, seeds, crowns
        angles = np.linspace(0, 2 * np.pi, 120)
        wobble = sum(
            rng.normal(0, 0.05 / k**0.7) * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 16)
        )
        radius = 60 * (1 + wobble * max(0, 2 * build[0] - 0.8))
        rim = [radius * np.cos(angles) * max(1, 0.1 + 2 * build[1]), radius * np.sin(angles)]
        cv2.fillPoly(canvas, [np.int32(np.transpose(rim) + 150)], 1)
    elif kind == "angular":  # bars that cross or meet, as in test charts
        for angle in np.pi / 2 * rng.choice(4, rng.integers(2, 5), replace=False):
            half = rng.integers(10, 35)
            bar = np.array([-half - half * 1j, 130 - half * 1j, 130 + half * 1j, -half + half * 1j])
            bar = hub + bar * np.exp(1j * angle)
            cv2.fillPoly(canvas, [np.int32([bar.real, bar.imag]).T.copy()], 1)
    elif kind == "compound":  # peanut, soy, strawberry: leaflets on long stalks, young ones near the crown
        leaflet, pairs = 26 + 16 * build[1], build[2] > 0.4
        for number in range(rng.integers(3, 8)):
            angle, young = 2.4 * number + rng.normal(0, 0.4), number > 2 and rng.random() < 0.5
            length = leaflet * (rng.uniform(0.4, 0.7) if young else rng.uniform(0.8, 1.2))
            base = hub + np.exp(1j * angle) * length * rng.uniform(0.8, 2.2)
            stalk(canvas, hub + complex(*rng.normal(0, 4, 2)), base, int(rng.integers(2, 5)))
            stalk(canvas, hub, (hub + 2 * base) / 3, 3)
            for fan in (-1.8, -0.55, 0.55, 1.8) if pairs else (-1.4, 0, 1.4):
                lean = angle + fan + rng.normal(0, 0.2)
                start = base - np.exp(1j * angle) * length * 0.2 * (abs(fan) > 1) - 2 * np.exp(1j * lean)
                blade(canvas, start, lean, length * rng.uniform(0.85, 1.15), length * rng.uniform(0.4, 0.7))
    else:
        leaves = 2 if kind == "pair" else 3 + int(8 * build[0] ** 1.5)
        disorder = max(0, build[3] - 0.3)
        slips = rng.normal(0, 0.3 * disorder / (1 + (leaves == 2)), leaves)
        for angle in 2 * np.pi * (np.arange(leaves) + slips) / leaves:
            reach, bare = 110 * (1 - rng.uniform(0, 0.7 * disorder)), max(-0.08, 0.6 * build[1] - 0.25)
            base, length = hub + np.exp(1j * angle) * reach * bare, reach * (1 - bare)
            stalk(canvas, hub, base + 5 * np.exp(1j * angle), int(rng.integers(3, 8)))
            broad = 0.7 if kind == "pair" and bare < 0.08 else 1
            blade(canvas, base, angle, length, length * broad * (0.15 + 0.75 * build[2] ** 0.7))
        if kind == "rosette" and build[1] < 0.25:
            cv2.circle(canvas, (150, 150), int(rng.uniform(10, 60)), 1, -1)
    return cropped(canvas)


def closed_row(plants, rng):
    """Sow plants so densely that nobody could count them."""
    size = np.sqrt(np.median([plant.sum() for plant in plants]))
    places = np.cumsum(rng.uniform(0.2, 0.6, len(plants))), rng.normal(0, rng.uniform(0, 0.25), len(plants))
    lefts, tops = (np.int32((along - along.min()) * size) for along in places)
    side = max(max(plant.shape) for plant in plants)
    row = np.zeros((tops.max() + 2 * side, lefts.max() + 2 * side), np.uint8)
    for plant, top, left in zip(plants, tops + side, lefts + side, strict=True):
        row[top - len(plant) // 2 :, left - plant.shape[1] // 2 :][: len(plant), : plant.shape[1]] |= plant
    return cropped(row).astype(np.uint8)


def examples(real, rng, count, drawn_share):
    """Yield the features of an outline's cuts, and which of them are right; none is for a single plant."""
    for _ in range(count):
        kind = "real"
        if rng.random() < drawn_share:
            kind = rng.choice(list(KINDS), p=list(KINDS.values()))
        alone = kind == "angular" or (kind == "compound" and rng.random() < 0.8)
        number = 1 if alone else rng.choice([1, 2, 3, 4, 6, 12], p=[0.5, 0.33, 0.09, 0.025, 0.01, 0.045])
        build, spread = rng.random(4), rng.choice([0.1, 0.3, 0.6, 0.7])
        usual = np.exp(rng.uniform(7.3 if kind == "compound" else 5.8, 8 if number > 6 else 9.2))
        plants = []
        for _ in range(number):
            plant = real[rng.integers(len(real))] if kind == "real" else drawn_plant(kind, build, rng)
            area = max(100, usual * np.exp(np.clip(rng.normal(), -2.2, 2.2) * spread))
            plants.append(turned(plant[:: rng.choice([1, -1])], rng, (area / plant.sum()) ** 0.5))
        if number > 6 and rng.random() < 0.5:
            owners = closed_row(plants, rng)
        elif number > 6:
            owners = clump(plants[: rng.integers(4, 13)], rng, 0.12, in_line=True)
        else:
            owners = clump(plants, rng, rng.choice([0.15, 0.25]), in_line=rng.random() < 0.3)
        owners = np.pad(owners, 4)
        if number == 1 and rng.random() < (0.4 if kind == "compound" else 0.2):  # cut by the photo's edge
            owners = owners[: int(len(owners) * rng.uniform(0.3, 0.9))]
        solid = (owners > 0).astype(np.uint8)
        if rng.random() < 0.3:  # a model's masks are smoother than a person's
            solid = (
                cv2.GaussianBlur(solid * 255, (0, 0), usual**0.5 * rng.uniform(0.005, 0.025)) > 120
            ).view(np.uint8)
            owners = np.where(owners > 0, owners, cv2.dilate(owners, np.ones((5, 5), np.uint8)))
        # The typical blob of a field is larger than its typical plant, since some blobs are clumps.
        typical = usual * (2 if rng.random() < 0.08 else np.exp(rng.uniform(-0.05, 0.35)))
        outlines = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        if outlines:
            yield from cuts_of(
                max(outlines, key=len)[:, 0], owners, typical if rng.random() < 0.55 else None, number
            )


def cuts_of(outline, owners, typical, number):
    """Label an outline's cuts by whose rim lies on each side, then go on with the sides of the best."""
    found = next(cut_candidates.find_necks([outline], typical, SQUARE), None)
    if found is None or not found.exists.any():
        return
    features, cuts = found.features[found.exists], found.ends[found.exists]
    rims = np.bincount(owners[outline[:, 1], outline[:, 0]], minlength=13)
    present = np.flatnonzero(rims > 0.3 * np.bincount(owners.ravel(), minlength=13) ** 0.5 * 4)
    present = present[present > 0]
    if len(present) < 2:
        yield features, np.zeros(len(cuts), bool), number == 1
        return
    purity = []
    for ends in cuts:
        side = cut_candidates.sides_of(outline, ends)[0]
        share = np.bincount(owners[side[:, 1], side[:, 0]], minlength=13)[present] / rims[present]
        purity.append(np.maximum(share, 1 - share).min() if share.min() < 0.5 < share.max() else 0)
    if max(purity) > 0.75:
        yield features, np.array(purity) > max(0.75, max(purity) - 0.08), False
        for side in cut_candidates.sides_of(outline, cuts[np.argmax(purity)]):
            yield from cuts_of(side, owners, typical, number)


def stacked(found):
    """Pad the examples into arrays: features, right cuts, cuts that exist, and whole single plants."""
    found = list(found)
    most = max(len(right) for _, right, _ in found)
    features = np.zeros((len(found), most, found[0][0].shape[1]), np.float32)
    right, exists = np.zeros((2, len(found), most), bool)
    for row, (values, good, _) in enumerate(found):
        features[row, : len(good)], right[row, : len(good)], exists[row, : len(good)] = values, good, True
    return features, right, exists, np.array([single for *_, single in found])


def fit(train, val, epochs=30):
    """Fit a softmax over an outline's cuts and 'no cut', and return the layers with the scaling folded in."""
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    features, right, exists, single = map(torch.from_numpy, train)
    mean, std = features[exists].mean(0), features[exists].std(0)
    linear = [torch.nn.Linear(a, b) for a, b in [(len(mean), 48), (48, 24), (24, 1)]]
    net = torch.nn.Sequential(linear[0], torch.nn.ReLU(), linear[1], torch.nn.ReLU(), linear[2])

    def scores(features, exists):
        return torch.full(exists.shape, -1e4).masked_scatter(
            exists, net((features[exists] - mean) / std)[:, 0]
        )

    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 8e-3, total_steps=epochs * -(-len(right) // 256)
    )
    for _ in range(epochs):
        for rows in torch.randperm(len(right)).split(256):
            logits = scores(features[rows], exists[rows])
            wanted = torch.where(right[rows].any(1), logits.masked_fill(~right[rows], -1e4).logsumexp(1), 0)
            loss = torch.nn.functional.softplus(logits.logsumexp(1)) - wanted
            optimiser.zero_grad()
            loss.mean().backward()
            optimiser.step()
            schedule.step()
    with torch.no_grad():
        features, right, exists, single = map(torch.from_numpy, val)
        odds = scores(features, exists).logsumexp(1)
        for bar in (-1, 0, 1):
            wrong, found = (odds[single] > bar).float().mean(), (odds[right.any(1)] > bar).float().mean()
            print(f"val, log odds over {bar}: {wrong:.1%} of single plants cut, {found:.1%} of clumps cut")
        linear[0].weight /= std
        linear[0].bias -= linear[0].weight @ mean
        return [
            [part.double().numpy().round(4).tolist() for part in (layer.weight.T, layer.bias)]
            for layer in linear
        ]


def main():
    cut_candidates.CUTS = 10  # the ten best cuts of an outline are enough to learn from
    root, rng = Path(sys.argv[1]), np.random.default_rng(0)
    train = stacked(examples(real_plants(root / "train" / "masks"), rng, 28000, drawn_share=0.45))
    val = stacked(examples(real_plants(root / "val" / "masks"), rng, 1500, drawn_share=0))
    target = Path(cut_candidates.__file__).with_name("cut_weights.json")
    target.write_text(json.dumps(fit(train, val), separators=(",", ":")) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
