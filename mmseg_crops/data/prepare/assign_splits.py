"""Which photos must share a split, and which split each one gets."""

import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import PurePosixPath

from mmseg_crops.core.console import listing, log
from mmseg_crops.core.errors import UsageError
from mmseg_crops.data.options import DEFAULT_SHARES, Options
from mmseg_crops.data.prepare.existing_dataset import ExistingDataset
from mmseg_crops.data.prepare.staging import StagedSample
from mmseg_crops.data.splitting.scenes import same_scenes
from mmseg_crops.data.splitting.splits import Link, Member, assign, linked_by_key
from mmseg_crops.imaging.masks import IGNORE

# Roboflow names the augmented copies of a.jpg a_jpg.rf.<hash>.jpg.
_ROBOFLOW = re.compile(r"([^/]+)\.rf\.[0-9a-f]+\.\w+$")


def group_keys(pattern: str | None, sources: Sequence[str]) -> list[Hashable | None]:
    """Apply ``--group-by`` to each file name, or else to its path. Its groups, or its match, are the key."""
    if not pattern:
        return [None] * len(sources)
    matches = [re.search(pattern, PurePosixPath(s).name) or re.search(pattern, s) for s in sources]
    if sources and not any(matches):
        raise UsageError(f"--group-by {pattern}: matches no photo. They have names such as {sources[0]}.")
    return [(match.groups() or match[0]) if match else None for match in matches]


def split_photos(
    staged: Sequence[StagedSample],
    sources: Sequence[str],
    earlier: ExistingDataset | None,
    old: Mapping[int, str],
    options: Options,
) -> tuple[list[str | None], list[Link]]:
    """Return each photo's split (None: left out), and the links between photos that belong together."""
    keys = group_keys(options.group_by, sources)
    if options.group_by and None in keys:
        unmatched = [source for source, found in zip(sources, keys, strict=True) if found is None]
        log.warning(listing("--group-by does not match these, so only their scenes group them", unmatched))
    links = linked_by_key(keys)
    if options.scenes:
        links += list(same_scenes([item.fingerprint for item in staged if item.fingerprint], sources))
        links += linked_by_key(item.photo_digest for item in staged)
        links += linked_by_key(
            match[1] if (match := _ROBOFLOW.search(source)) else None for source in sources
        )

    shares = options.shares or DEFAULT_SHARES
    given = [None if options.resplit else item.annotation.split for item in staged]
    if "train" not in given and None not in given:
        given = [None] * len(staged)  # a lone folder named test is no split
    elif "val" not in given and "train" in given and None not in given:
        log.info("The source has no val split, so a part of its train split becomes one.")
        shares = (shares[0], shares[1], 0 if "test" in given else shares[2])
        given = [split if split == "test" else None for split in given]
    if any(given):
        log.info("The source's own splits are kept. --resplit makes new ones.")
    if earlier and not options.resplit:
        # Without val, no model has trained on the set, so a pre-label that is checked by now may go anywhere.
        trainable = "val" in map(earlier.split_of, earlier.photos)
        for number, stem in old.items():
            checked = earlier.records[stem].model_labelled and not staged[number].annotation.model_labelled
            if trainable or not checked:
                given[number] = given[number] or earlier.split_of(stem)
    members = [
        Member(
            item.photo_digest,
            frozenset(map(int, item.pixels | item.plants)) - {IGNORE},
            # A pre-label that the source files under val may still be trained on, if its scene allows.
            None if item.annotation.model_labelled and number not in old else split,
            item.annotation.model_labelled,
        )
        for number, (item, split) in enumerate(zip(staged, given, strict=True))
    ]
    return assign(members, links, shares, options.seed), links
