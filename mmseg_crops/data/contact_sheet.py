"""One picture of many photos under their labels. A glance finds what no rule does."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmseg_crops.core.parallel import map_files
from mmseg_crops.data.dataset import DataSet, PhotoRecord
from mmseg_crops.imaging.centres import read_centres, resized
from mmseg_crops.imaging.masks import IGNORE, read_mask
from mmseg_crops.imaging.overlay import display_palette, draw_centres, overlay, shrunk
from mmseg_crops.imaging.photos import read_photo

_MOST, _COLUMNS, _SIDE, _LINE = 60, 6, 320, 24


def write_contact_sheet(draft: Path, dataset: DataSet, records: Mapping[str, PhotoRecord]) -> int:
    """Show each class where it is largest and smallest, and an even choice of the rest. Returns how many."""
    names = list(records)
    chosen = []
    for value in map(str, range(len(dataset.classes))):
        shares = {
            n: r.pixels.get(value, 0) / sum(r.pixels.values())
            for n, r in records.items()
            if value in r.pixels
        }
        chosen += [pick(shares, key=shares.__getitem__) for pick in (max, min) if shares]
    chosen = list(dict.fromkeys(chosen))[: _MOST // 2]
    rest = [name for name in names if name not in chosen]
    count = min(len(rest), _MOST - len(chosen))
    chosen += [rest[index * len(rest) // count] for index in range(count)]
    results = map_files(partial(_picture, dataset), sorted(chosen, key=names.index), "Drawing")
    pictures = {name: picture for name, picture in results if isinstance(picture, Image.Image)}
    if not pictures:
        return 0

    font = ImageFont.load_default(15)
    step = max(picture.height for picture in pictures.values()) + _LINE
    top = _LINE * -(-len(dataset.classes) // _COLUMNS) + 4
    sheet = Image.new("RGB", (_COLUMNS * _SIDE, top + step * -(-len(pictures) // _COLUMNS)), "white")
    pen = ImageDraw.Draw(sheet)
    for index, (name, colour) in enumerate(
        zip(dataset.classes, display_palette(dataset.palette), strict=True)
    ):
        x, y = index % _COLUMNS * _SIDE, index // _COLUMNS * _LINE
        pen.rectangle((x + 4, y + 5, x + 20, y + 21), fill=colour if index else "white", outline="black")
        pen.text((x + 26, y + 4), f"{index} {name}", "black", font)
    for index, (name, picture) in enumerate(pictures.items()):
        x, y = index % _COLUMNS * _SIDE, top + index // _COLUMNS * step
        sheet.paste(picture, (x + 2, y))
        caption = name if len(name) <= 38 else f"{name[:22]}...{name[-13:]}"
        pen.text((x + 2, y + picture.height + 2), caption.encode(errors="replace").decode(), "black", font)
    sheet.save(draft, quality=88)
    return len(pictures)


def _picture(dataset: DataSet, name: str) -> Image.Image:
    photo = dataset.root / "img_dir" / name
    rgb = shrunk(read_photo(photo, (_SIDE, _SIDE)), _SIDE - 4)
    labelled = read_mask(path := dataset.root / "ann_dir" / photo.parent.name / f"{photo.stem}.png")
    mask = cv2.resize(labelled, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    picture = overlay(rgb, mask, dataset.palette)
    centres = read_centres(path)
    ignored = ~centres.labelled_area(mask) if centres else mask == IGNORE
    picture[ignored] = picture[ignored] // 4 + np.uint8(180)
    if centres:
        plants = resized(centres.plants, labelled.shape, mask.shape)
        draw_centres(picture, plants, display_palette(dataset.palette))
    return Image.fromarray(picture)
