"""Masks of any origin as class ids: 0 and 255, colours, palettes, 16 bits, JPEG, or our own."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from mmseg_crops.core.console import listing, log
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.parallel import map_files
from mmseg_crops.data.labels import BACKGROUND, IGNORED, ClassList, Naming, name_labels, without_background
from mmseg_crops.data.masks.ambiguity import name_values
from mmseg_crops.data.masks.class_names import ClassNames, names_near
from mmseg_crops.data.masks.decoding import MaskValue, MaskValues, as_colour, decode_mask, value_name
from mmseg_crops.data.masks.mask_values import VOID, ValueCount, mapped
from mmseg_crops.imaging.centres import Centres, read_centres
from mmseg_crops.imaging.masks import IGNORE, Colour, default_palette, mask_classes
from mmseg_crops.imaging.overlay import shrunk
from mmseg_crops.imaging.photos import read_photo

_WORDS = "masks?|labels?|labelids|labeltrainids|gt|seg|segmentation|ann|annotation"
_AFFIX = re.compile(rf"[ _.-](?:{_WORDS})$|^(?:mask|label|gt)[ _-]", re.IGNORECASE)
_JPEG_DRIFT = 24
#: How many photos show which value is the plant, and at which size.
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
        codes, values = decode_mask(path)
        table = np.zeros(256, np.uint8)
        for code in values.by_code:
            if code not in self._ids[path]:
                raise _unnamed(path, values, code, "its own list of classes")
            table[code] = self._ids[path][code]
        return codes if all(table[code] == code for code in values.by_code) else cv2.LUT(codes, table)

    def centres(self, path: Path) -> Centres | None:
        """Return the centres beside one of the masks, if there are any."""
        found = read_centres(path)
        return found and found.renumbered(self._ids[path])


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
    seen: dict[Path, MaskValues] = {}
    failures: dict[Path, str] = {}
    labels: dict[Path, dict[int, str]] = {}
    declared: dict[str, None] = {}
    for path, values in map_files(_values_of, list(photos), "Reading masks"):
        try:
            if isinstance(values, DataError):
                raise values
            if values.classes:
                labels[path] = dict(enumerate(values.classes)) | {IGNORE: IGNORED}
                declared |= dict.fromkeys(values.classes)
            elif names := nearby(path.parent):
                labels[path] = _by_names(path, values, names, naming)
                declared |= dict.fromkeys(n for _, n in sorted(names.by_id.items()))
            seen[path] = values
        except DataError as error:
            failures[path] = str(error)
    if soft := [path for path, values in seen.items() if values.soft]:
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

    plain = _comparable({path: values for path, values in seen.items() if path not in labels}, naming)
    uses: dict[MaskValue, ValueCount] = {}
    for path, own_values in plain.items():
        for code, value in own_values.items():
            use = uses.setdefault(value, ValueCount(path, seen[path].pixels[code]))
            use.pixels += seen[path].pixels[code]
            use.files += 1
            use.one_bit |= seen[path].one_bit
        labels[path] = {code: f"value {value_name(value)}" for code, value in own_values.items()}
    known = ClassList.of(targets, replace(naming, drops_unused=False), earlier).names
    by_file, greenness = [own.values() for own in plain.values()], partial(_greenness, plain, photos)
    for value, target in name_values(
        uses, by_file, naming, known if len(known) > 1 else (), greenness
    ).items():
        targets[f"value {value_name(value)}"] = target
    if soft and any(targets[labels[path][1]] == IGNORED for path in soft):
        raise DataError(
            f"{soft[0]}: two-tone, but other masks hold class ids. Say what it shows: --map 255=CLASS"
        )

    classes = ClassList.of(targets, naming, earlier)
    ids = {
        path: {code: classes.ids[label] for code, label in codes.items()} for path, codes in labels.items()
    }
    return MaskReading(classes.names, default_palette(len(classes.names)), failures, ids)


def _values_of(path: Path) -> MaskValues:
    classes = mask_classes(path)
    return MaskValues({}, {}, classes=classes) if classes else decode_mask(path)[1]


def _greenness(
    values: Mapping[Path, Mapping[int, MaskValue]], photos: Mapping[Path, Path | None]
) -> dict[MaskValue, float]:
    """Return the mean excess green under each value, in a few photos that show more than one."""
    pairs = [(mask, photo) for mask in values if len(values[mask]) > 1 and (photo := photos[mask])]
    found: dict[MaskValue, list[float]] = {}
    for mask, photo in pairs[:: max(1, -(-len(pairs) // _SAMPLED))]:
        with suppress(DataError):  # it is reported when its turn comes
            codes, rgb = decode_mask(mask)[0], read_photo(photo, (_SAMPLE_SIDE, _SAMPLE_SIDE))
            red, green, blue = shrunk(rgb, _SAMPLE_SIDE).astype(np.float32).transpose(2, 0, 1)
            index = (2 * green - red - blue) / (red + green + blue + 1)
            codes = cv2.resize(codes, index.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            for code, value in values[mask].items():
                if (under := index[codes == code]).size:
                    found.setdefault(value, []).append(float(under.mean()))
    return {value: float(np.mean(means)) for value, means in found.items()}


def _by_names(path: Path, values: MaskValues, names: ClassNames, naming: Naming) -> dict[int, str]:
    binary = len(names.by_id) == 2 and set(values.by_code.values()) <= {0, IGNORE} and values.palette is None
    labels = {}
    for code, value in values.by_code.items():
        label = mapped(value, naming) or (names.by_id.get(value) if isinstance(value, int) else None)
        label = label or names.by_colour.get(as_colour(value))
        if label is None and value in (IGNORE, VOID):
            label = names.by_id[max(names.by_id)] if binary else IGNORED
        if label is None:
            raise _unnamed(path, values, code, str(names.file))
        labels[code] = label
    return labels


def _unnamed(path: Path, values: MaskValues, code: int, names: str) -> DataError:
    value, pixels = value_name(values.by_code[code]), values.pixels[code]
    return DataError(f"{path}: value {value} ({pixels} pixels) is not in {names}. Correct the mask.")


def _comparable(seen: Mapping[Path, MaskValues], naming: Naming) -> dict[Path, dict[int, MaskValue]]:
    """Spell every file's values so that one meaning has one spelling, whatever the file's mode."""
    values = {
        path: {code: _grey(value) for code, value in file.by_code.items()} for path, file in seen.items()
    }
    index_of: dict[MaskValue, tuple[int, Path]] = {}
    for path, file in seen.items():
        for code, colour in (file.palette or {}).items():
            if naming.target(value_name(colour)) and not naming.target(str(code)):
                values[path][code] = _grey(colour)
            elif len(set((file.palette or {}).values())) == len(file.by_code):
                index, other = index_of.setdefault(_grey(colour), (code, path))
                if index != code and IGNORE not in (index, code):
                    raise DataError(
                        f"{path} and {other}: "
                        f"{value_name(colour)} is index {code} in one, {index} in the other. "
                        f'To read them by colour, name each colour, as in --map "{value_name(colour)}=CLASS".'
                    )
    crisp = {
        t for path, file in seen.items() if not (file.soft or file.one_bit) for t in values[path].values()
    }
    anchors = [*sorted(crisp - {0}, key=as_colour), IGNORE]
    for path, file in seen.items():
        if file.soft:  # JPEG shifts the value a little, and differently in each file
            value = values[path][1]
            near = [
                a for a in anchors if np.abs(np.subtract(as_colour(a), as_colour(value))).max() <= _JPEG_DRIFT
            ]
            values[path][1] = near[0] if near else value
            anchors += [] if near else [value]
        elif file.one_bit and 1 in file.by_code:
            white = crisp - {0} == {IGNORE} or (1 not in crisp and mapped(IGNORE, naming))
            values[path][1] = IGNORE if white else 1
        elif file.palette is None:
            for code, value in values[path].items():
                # A colour that a palette file has too is that file's index; so is white among 0 and 1.
                if value in index_of and (not isinstance(value, int) or crisp <= {0, 1, IGNORE}):
                    values[path][code] = index_of[value][0]
    return values


def _grey(value: MaskValue) -> MaskValue:
    return value[0] if not isinstance(value, int) and len(set(value)) == 1 else value
