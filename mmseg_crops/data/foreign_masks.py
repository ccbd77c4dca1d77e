"""Masks of any origin as class ids: 0 and 255, colours, palettes, 16 bits, JPEG, or our own."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from mmseg_crops.console import log
from mmseg_crops.data.ambiguous_masks import name_tones
from mmseg_crops.data.class_names import ClassNames, names_near
from mmseg_crops.data.labels import BACKGROUND, IGNORED, ClassList, Naming, name_labels, without_background
from mmseg_crops.data.listing import listing
from mmseg_crops.data.mask_files import Tone, Tones, as_colour, decode_mask, tone_name
from mmseg_crops.data.tone_meanings import VOID, Use, mapped
from mmseg_crops.data.workers import each
from mmseg_crops.errors import DataError
from mmseg_crops.imaging.masks import IGNORE, Colour, default_palette, mask_classes
from mmseg_crops.imaging.overlay import shrunk
from mmseg_crops.imaging.photos import read_photo

_WORDS = "masks?|labels?|labelids|labeltrainids|gt|seg|segmentation|ann|annotation"
_AFFIX = re.compile(rf"[ _.-](?:{_WORDS})$|^(?:mask|label|gt)[ _-]", re.IGNORECASE)
_JPEG_DRIFT = 24
#: How many photos show which tone is the plant, and at which size.
_SAMPLED, _SAMPLE_SIDE = 6, 256


def mask_stem(path: Path) -> str:
    """Return the stem of the photo that a mask belongs to: ``a`` for ``a_mask.png``."""
    return _AFFIX.sub("", path.stem, count=1) or path.stem


@dataclass(frozen=True)
class MaskReading:
    """One way to read a whole set of masks."""

    classes: tuple[str, ...]
    palette: tuple[Colour, ...]
    #: Why each unreadable file is so.
    failures: dict[Path, str]
    _ids: dict[Path, dict[int, int]]

    def read(self, path: Path) -> np.ndarray:
        """Return one of the masks as class ids."""
        if path in self.failures:
            raise DataError(self.failures[path])
        codes, tones = decode_mask(path)
        table = np.zeros(256, np.uint8)
        for code in tones.tones:
            if code not in self._ids[path]:
                raise _unnamed(path, tones, code, "its own list of classes")
            table[code] = self._ids[path][code]
        return codes if all(table[code] == code for code in tones.tones) else cv2.LUT(codes, table)


def read_masks(
    photos: Mapping[Path, Path | None],
    naming: Naming,
    *,
    encoding: str | None = None,
    earlier: Sequence[str] = (),
) -> MaskReading:
    """Look at every mask, and decide once what their values mean.

    ``photos`` has each mask's photo, if it is known. ``earlier`` classes keep their ids.
    """
    nearby = cache(lambda folder: names_near(folder, encoding))
    seen: dict[Path, Tones] = {}
    failures: dict[Path, str] = {}
    labels: dict[Path, dict[int, str]] = {}
    declared: dict[str, None] = {}
    for path, tones in each(_tones, list(photos), "Reading masks"):
        try:
            if isinstance(tones, DataError):
                raise tones
            if tones.classes:
                labels[path] = dict(enumerate(tones.classes)) | {IGNORE: IGNORED}
                declared |= dict.fromkeys(tones.classes)
            elif names := nearby(path.parent):
                labels[path] = _by_names(path, tones, names, naming)
                declared |= dict.fromkeys(n for _, n in sorted(names.by_id.items()))
            seen[path] = tones
        except DataError as error:
            failures[path] = str(error)
    if soft := [path for path, tones in seen.items() if tones.soft]:
        log.warning(
            listing("Two-tone masks with blurred edges (JPEG or smoothing) were thresholded", soft, 3)
        )

    # A list of names starts with the background, which it may call soil.
    first = next(iter(declared), BACKGROUND)
    found = {label: str(path) for path, by_code in labels.items() for label in by_code.values()}
    found = {label: found[label] for label in declared if label in found} | found
    targets = name_labels(found, naming, list(found))
    if first in targets and not without_background([first]):
        targets[first] = naming.target(first) or BACKGROUND
    for path, by_code in labels.items():
        if seen[path].classes:  # ours keep their spelling, and --classes may rename them by position
            renamed = len(naming.classes) == len(by_code) - 1 and not naming.knows(
                list(by_code.values())[1:-1]
            )
            for code, label in by_code.items():
                name = naming.classes[code] if renamed and code != IGNORE else label if code else BACKGROUND
                targets[label] = naming.target(label) or mapped(code, naming) or name
    earlier = earlier or ([first] if targets.get(first) == BACKGROUND and first.isalnum() else ())

    plain = _comparable({path: tones for path, tones in seen.items() if path not in labels}, naming)
    uses: dict[Tone, Use] = {}
    for path, by_code_tone in plain.items():
        for code, tone in by_code_tone.items():
            use = uses.setdefault(tone, Use(path, seen[path].pixels[code]))
            use.pixels += seen[path].pixels[code]
            use.files += 1
            use.one_bit |= seen[path].one_bit
        labels[path] = {code: f"value {tone_name(tone)}" for code, tone in by_code_tone.items()}
    known = ClassList.of(targets, replace(naming, drops_unused=False), earlier).names
    by_file, greenness = [own.values() for own in plain.values()], partial(_greenness, plain, photos)
    for tone, target in name_tones(uses, by_file, naming, known if len(known) > 1 else (), greenness).items():
        targets[f"value {tone_name(tone)}"] = target
    if soft and any(targets[labels[path][1]] == IGNORED for path in soft):
        raise DataError(
            f"{soft[0]}: two-tone, but other masks hold class ids. Say what it shows: --map 255=CLASS"
        )

    classes = ClassList.of(targets, naming, earlier)
    ids = {
        path: {code: classes.ids[label] for code, label in codes.items()} for path, codes in labels.items()
    }
    return MaskReading(classes.names, default_palette(len(classes.names)), failures, ids)


def _tones(path: Path) -> Tones:
    classes = mask_classes(path)
    return Tones({}, {}, classes=classes) if classes else decode_mask(path)[1]


def _greenness(
    tones: Mapping[Path, Mapping[int, Tone]], photos: Mapping[Path, Path | None]
) -> dict[Tone, float]:
    """Return the mean excess green under each tone, in a few photos that show more than one."""
    pairs = [(mask, photo) for mask in tones if len(tones[mask]) > 1 and (photo := photos[mask])]
    found: dict[Tone, list[float]] = {}
    for mask, photo in pairs[:: max(1, -(-len(pairs) // _SAMPLED))]:
        with suppress(DataError):  # it is reported when its turn comes
            codes, rgb = decode_mask(mask)[0], read_photo(photo, (_SAMPLE_SIDE, _SAMPLE_SIDE))
            red, green, blue = shrunk(rgb, _SAMPLE_SIDE).astype(np.float32).transpose(2, 0, 1)
            index = (2 * green - red - blue) / (red + green + blue + 1)
            codes = cv2.resize(codes, index.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            for code, tone in tones[mask].items():
                if (under := index[codes == code]).size:
                    found.setdefault(tone, []).append(float(under.mean()))
    return {tone: float(np.mean(means)) for tone, means in found.items()}


def _by_names(path: Path, tones: Tones, names: ClassNames, naming: Naming) -> dict[int, str]:
    binary = len(names.by_id) == 2 and set(tones.tones.values()) <= {0, IGNORE} and tones.palette is None
    labels = {}
    for code, tone in tones.tones.items():
        label = mapped(tone, naming) or (names.by_id.get(tone) if isinstance(tone, int) else None)
        label = label or names.by_colour.get(as_colour(tone))
        if label is None and tone in (IGNORE, VOID):
            label = names.by_id[max(names.by_id)] if binary else IGNORED
        if label is None:
            raise _unnamed(path, tones, code, str(names.file))
        labels[code] = label
    return labels


def _unnamed(path: Path, tones: Tones, code: int, names: str) -> DataError:
    value = tone_name(tones.tones[code])
    return DataError(
        f"{path}: value {value} ({tones.pixels[code]} pixels) is not in {names}. Correct the mask."
    )


def _comparable(seen: Mapping[Path, Tones], naming: Naming) -> dict[Path, dict[int, Tone]]:
    """Spell every file's tones so that one meaning has one spelling, whatever the file's mode."""
    tones = {path: {code: _grey(tone) for code, tone in file.tones.items()} for path, file in seen.items()}
    index_of: dict[Tone, tuple[int, Path]] = {}
    for path, file in seen.items():
        for code, colour in (file.palette or {}).items():
            if naming.target(tone_name(colour)) and not naming.target(str(code)):
                tones[path][code] = _grey(colour)
            elif len(set((file.palette or {}).values())) == len(file.tones):
                index, other = index_of.setdefault(_grey(colour), (code, path))
                if index != code and IGNORE not in (index, code):
                    raise DataError(
                        f"{path} and {other}: "
                        f"{tone_name(colour)} is index {code} in one, {index} in the other. "
                        f'To read them by colour, name each colour, as in --map "{tone_name(colour)}=CLASS".'
                    )
    crisp = {
        t for path, file in seen.items() if not (file.soft or file.one_bit) for t in tones[path].values()
    }
    anchors = [*sorted(crisp - {0}, key=as_colour), IGNORE]
    for path, file in seen.items():
        if file.soft:  # JPEG shifts the tone a little, and differently in each file
            tone = tones[path][1]
            near = [
                a for a in anchors if np.abs(np.subtract(as_colour(a), as_colour(tone))).max() <= _JPEG_DRIFT
            ]
            tones[path][1] = near[0] if near else tone
            anchors += [] if near else [tone]
        elif file.one_bit and 1 in file.tones:
            white = crisp - {0} == {IGNORE} or (1 not in crisp and mapped(IGNORE, naming))
            tones[path][1] = IGNORE if white else 1
        elif file.palette is None:
            for code, tone in tones[path].items():
                # A colour that a palette file has too is that file's index; so is white among 0 and 1.
                if tone in index_of and (not isinstance(tone, int) or crisp <= {0, 1, IGNORE}):
                    tones[path][code] = index_of[tone][0]
    return tones


def _grey(tone: Tone) -> Tone:
    return tone[0] if not isinstance(tone, int) and len(set(tone)) == 1 else tone
