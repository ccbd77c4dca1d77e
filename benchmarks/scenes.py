"""How many known pairs of one scene the scene matcher finds, with the photos in three orders.

python benchmarks/scenes.py FOLDER...

Each folder holds photos at `*/images/`, and `same_scene.txt` with the stems of one scene on each line.
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
from recording import record

from mmseg_crops.core.graph import groups_of
from mmseg_crops.data.splitting.scenes import fingerprint, reduced, same_scenes
from mmseg_crops.imaging.photos import photo_shape, read_photo


def figures_of(folder):
    photos = sorted(folder.glob("*/images/*"))
    prints = [fingerprint(read_photo(photo, reduced(photo_shape(photo)))) for photo in photos]
    lines = (folder / "same_scene.txt").read_text(encoding="utf-8").splitlines()
    pairs = [pair for line in lines for pair in combinations(line.split(), 2)]
    found, largest = [], []
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(photos)) if seed else range(len(photos))
        groups = groups_of(len(photos), same_scenes(prints, [f"{place:06d}" for place in order]))
        scene = {photos[number].stem: group[0] for group in groups for number in group}
        found.append(round(float(np.mean([scene[a] == scene[b] for a, b in pairs])), 3))
        largest.append(max(map(len, groups)))
    return {"photos": len(photos), "pairs": len(pairs), "found": found, "largest_scene": largest}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    record("scenes", {folder.name: figures_of(folder) for folder in parser.parse_args().folders})
