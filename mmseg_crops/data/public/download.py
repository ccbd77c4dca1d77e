"""Public data sets: where they are, whose they are, and the splits behind our figures."""

import http.client
import lzma
import re
import tarfile
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from mmseg_crops.core.console import listing, log, track
from mmseg_crops.core.errors import DataError, UsageError, first_line
from mmseg_crops.core.files import write_text
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.data.dataset import SPLITS, DataSet
from mmseg_crops.data.formats.source_folder import split_named
from mmseg_crops.data.labels import Naming
from mmseg_crops.data.options import Options
from mmseg_crops.data.prepare.build import prepare_into
from mmseg_crops.data.prepare.existing_dataset import ExistingDataset

_SPLIT_LISTS = Path(__file__).parent / "splits"
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
)
_CHUNK = 1 << 20
_LARGEST_MEMBER = 64 << 20
_LARGEST_TOTAL = 4 << 30


@dataclass(frozen=True)
class PublicSet:
    """One repository on GitHub."""

    repository: str
    commit: str
    licence: str
    citation: str
    #: Matches the paths of photos and masks. ``label`` is set for a mask.
    members: str
    layout: str
    naming: Naming

    @property
    def credit(self) -> str:
        """Whose work it is, and on what terms."""
        source = f"github.com/{self.repository} at {self.commit}"
        return f"Source: {source}\nLicence: {self.licence}\nCite: {self.citation}"


_FILE = r"/(?P<stem>\w[\w-]{0,80})(?P<suffix>\.(?:jpe?g|png))"
PUBLIC_SETS = {
    "cwf788": PublicSet(
        "ZhangXG001/Real-Time-Crop-Recognition",
        "97dc513ce0c9",
        "MIT",
        "Li, Zhang, Zhang, Guo, Sun and Wu, IEEE Access 7 (2019), doi 10.1109/ACCESS.2019.2942158",
        rf"IMAGE512x384/(?P<split>train|validation|test)(?P<label>label)?{_FILE}",
        "IMAGE512x384/train beside IMAGE512x384/trainlabel",
        Naming.parse("background,plant"),
    ),
    "peanut": PublicSet(
        "ptdkhoa/Peanut-dataset",
        "ec8e68d19b15",
        "CC BY-SA 4.0",
        "Tran and Phan, IEEE Access 11 (2023), doi 10.1109/ACCESS.2023.3300234",
        rf"(?P<split>)(?:images|(?P<label>labels)){_FILE}",
        "images beside labels",
        Naming.parse("background,crop,weed", {"#00ff00": "crop", "#ff0000": "weed"}),
    ),
}


def our_splits(name: str) -> dict[str, str]:
    """Return the split of every photo of the subset that our figures use, by stem."""
    lists = {split: (_SPLIT_LISTS / f"{name}_{split}.txt").read_text("utf-8").split() for split in SPLITS}
    return {stem: split for split, stems in lists.items() for stem in stems}


def fetch_set(
    name: str, root: Path, archive: Path | None, authors_split: bool, mirror: str, overwrite: bool
) -> DataSet:
    """Download a public set, or take its archive, and prepare it in ``root``."""
    if name not in PUBLIC_SETS:
        raise UsageError(f"{name}: no such public set. Choose {' or '.join(PUBLIC_SETS)}.")
    if archive and not archive.is_file():
        raise UsageError(f"--from {archive}: no such file. Give the .zip or .tar.gz of the repository.")
    if not re.match("https?://", mirror):
        raise UsageError(f"--mirror {mirror}: give an address that starts with https:// or http://.")
    public, credit = PUBLIC_SETS[name], root / "CREDIT.txt"
    with OutputFolder(root) as out, tempfile.TemporaryDirectory(prefix="mmseg_crops-") as scratch:
        if earlier := ExistingDataset.find(out, overwrite):
            if not overwrite:
                raise UsageError(f"{root}: already holds a data set. Name a new folder, or add --overwrite.")
            out.adopt([credit] if out.is_new and earlier.records else [])
        out.require_free([credit])
        log.info(public.credit)
        origin = str(archive or f"{mirror.rstrip('/')}/{public.repository}/archive/{public.commit}.zip")
        if archive is None:
            archive = Path(scratch, "archive.zip")
            _download(Path(scratch, "archive.zip"), origin)
        _unpack(Path(scratch, name), public, archive, origin, None if authors_split else our_splits(name))
        options = Options(public.naming, overwrite=overwrite, whole=True)
        dataset = prepare_into(out, Path(scratch, name), None, options)
        out.write(credit, write_text, public.credit + "\n")
    return dataset


def _download(draft: Path, url: str) -> None:
    log.info(f"Downloading {url}")
    try:
        with urllib.request.urlopen(url, timeout=30) as response, draft.open("wb") as file:
            chunks = None if response.length is None else -(-response.length // _CHUNK)
            for chunk in track(iter(lambda: response.read(_CHUNK), b""), "Downloading", chunks):
                file.write(chunk)
                if file.tell() > _LARGEST_TOTAL:
                    raise ValueError("it is far larger than the data set")
            if response.length:
                raise ValueError("the connection broke off")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise DataError(
            f"{url}: the download failed ({error}). "
            "Try again, or download it in a browser and add --from FILE."
        ) from error


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                with zipped.open(entry) as content:
                    yield entry.filename, content
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                if member.isfile() and (stream := tarred.extractfile(member)):
                    yield member.name, stream


def _unpack(
    draft: Path, public: PublicSet, archive: Path, origin: str, splits: dict[str, str] | None
) -> None:
    """Write the wanted members. Their paths are built here, so the archive cannot choose where they go."""
    found: dict[str, set[str]] = {"images": set(), "masks": set()}
    total = 0
    try:
        for name, stream in _members(archive):
            match = re.fullmatch(
                rf"(?:\./)?(?:[^/.][^/]*/)*?{public.members}", name.replace("\\", "/"), re.IGNORECASE
            )
            if not match or (splits is not None and match["stem"] not in splits):
                continue
            kind = "masks" if match["label"] else "images"
            split = splits[match["stem"]] if splits else split_named(match["split"]) or ""
            content = stream.read(_LARGEST_MEMBER + 1)
            total += len(content)
            if len(content) > _LARGEST_MEMBER or total > _LARGEST_TOTAL:
                raise ValueError(f"{name} is far too large")
            (draft / split / kind).mkdir(parents=True, exist_ok=True)
            (draft / split / kind / f"{match['stem']}{match['suffix']}").write_bytes(content)
            found[kind].add(match["stem"])
    except _DAMAGE as error:
        raise DataError(
            f"{origin}: not a whole .zip or .tar.gz ({first_line(error)}). Download it again."
        ) from error
    whole = found["images"] & found["masks"]
    remedy = f"Download github.com/{public.repository} at commit {public.commit}."
    if not whole:
        raise DataError(f"{origin}: does not hold {public.layout}. {remedy}")
    if missing := sorted(set(splits or ()) - whole):
        raise DataError(f"{listing(f'{origin} lacks photos or masks of our splits', missing, 5)}\n{remedy}")
