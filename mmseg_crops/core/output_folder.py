"""The only code that writes, replaces or deletes in an output folder.

It deletes or replaces a file only if the manifest shows that it was written here and has not changed since.
"""

import hashlib
import os
import re
import shutil
import stat
import threading
import unicodedata
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from itertools import count
from pathlib import Path
from typing import Concatenate, Self

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.files import delete, draft_of, rename, short_file_digest, stamp
from mmseg_crops.core.folder_lock import WHOLE, locked, share_files
from mmseg_crops.core.manifest import Manifest

#: Holds the manifest and the locks.
HIDDEN = ".mmseg_crops"
BACKUP = "backup"
_READY = ".ready"
_DRAFT = re.compile(r"\.draft-[0-9a-f]{12}(?:-([\w-]+))?(?:\.\w+)?")


class State(Enum):
    """What is at a path."""

    ABSENT = auto()
    OURS = auto()
    #: Taken over from a folder without a manifest, so a person may have changed it.
    ADOPTED = auto()
    CHANGED = auto()
    FOREIGN = auto()


class OutputFolder:
    """A folder that is locked until it is closed. Several threads may write through it.

    Args:
        part: The share of the folder that this command writes, if others may run beside it.
    """

    def __init__(self, root: Path, part: str = WHOLE) -> None:
        if root.exists() and not root.is_dir():
            raise UsageError(f"{root} is a file. Name a folder.")
        self.root, self._part, self._threads = root, part, threading.RLock()
        self._digests: dict[Path, tuple[list[int], str]] = {}
        self._cleaned: set[Path] = set()
        self._backup: Path | None = None
        hidden = root / HIDDEN
        with ExitStack() as stack:
            for folder in reversed([hidden, *(p for p in hidden.parents if not p.exists())]):
                folder.mkdir(exist_ok=True)
                stack.callback(_remove_if_empty, folder)
            stack.enter_context(locked(hidden, part))
            own = hidden / f"{part}.jsonl"
            related = [path for path in hidden.glob("[!.]*.jsonl") if share_files(part, path.stem)]
            #: Whether nothing was written here yet, or only by a version that kept no manifest.
            self.is_new = not related
            self._manifest = Manifest(own, set(related) - {own})
            stack.callback(self._manifest.close)
            for name in {"", *(name.rpartition("/")[0] for name in self._manifest.names())}:
                if ".." not in name and not Path(name).anchor:
                    self._remove_drafts(root / name)
            self._open = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the lock. A new folder that nothing was written to is removed again."""
        self._open.close()

    def digest(self, path: Path) -> str:
        """Return a short name for a file's content."""
        now, known = stamp(path), self._digests.get(path)
        if known is None or known[0] != now:
            known = self._digests[path] = now, short_file_digest(path)
        return known[1]

    def state(self, path: Path) -> State:
        """Tell whose file is at ``path``."""
        try:
            status = path.lstat()
        except FileNotFoundError, NotADirectoryError:
            return State.ABSENT
        if not (stat.S_ISREG(status.st_mode) and (known := self._manifest.digests(self._name(path)))):
            return State.FOREIGN
        digest = self.digest(path)
        return State.OURS if digest in known else State.ADOPTED if f"?{digest}" in known else State.CHANGED

    def is_free(self, path: Path) -> bool:
        """Tell whether ``path`` may be written. An empty placeholder, as from ``mktemp``, may."""
        state = self.state(path)
        if state is State.FOREIGN:
            return stat.S_ISREG((status := path.lstat()).st_mode) and not status.st_size
        return state is not State.CHANGED

    def require_free(self, paths: Iterable[Path]) -> None:
        """Refuse, before any work, if a file of the user's is in the way."""
        if taken := [path for path in paths if not self.is_free(path)]:
            changed = self.state(taken[0]) is State.CHANGED
            cause = "has been changed since it was written" if changed else "is not on record as ours"
            others = f" So it is with {len(taken) - 1} more, such as {taken[1].name}." if taken[1:] else ""
            raise UsageError(
                f"{taken[0]}: {cause}, so it is never replaced.{others} Move, rename or delete it, or "
                "write somewhere else."
            )

    def adopt(self, paths: Iterable[Path], verified: bool = False) -> None:
        """Take over files or folders. Unless ``verified``, they move to a backup when they are replaced."""
        files = [file for path in paths for file in files_below(path) if not file.is_symlink()]
        entries = {self._name(file): "?" * (not verified) + self.digest(file) for file in files}
        if entries:
            with self._threads:
                self._manifest.add(entries)

    @contextmanager
    def writing(self, path: Path, back_up: bool = False) -> Iterator[Path]:
        """Yield a draft, which takes the place of ``path`` if the block writes it and succeeds.

        With ``back_up``, any file in the way moves to the backup. That is for the folder's own bookkeeping.
        """
        if path.parent not in self._cleaned:
            self._remove_drafts(path.parent)
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(path, f"-{self._part}") as draft:
            yield draft
            if draft.exists():
                self.move_in(draft, path, back_up)

    def write[**P](
        self, path: Path, writer: Callable[Concatenate[Path, P], object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Have ``writer`` fill the draft of ``path``."""
        with self.writing(path) as draft:
            writer(draft, *args, **kwargs)

    def move_in(self, draft: Path, path: Path, back_up: bool = False) -> None:
        """Give a finished draft its name."""
        name, digest, state = self._name(path), short_file_digest(draft), self.state(path)
        if state not in (State.ABSENT, State.OURS):
            if state is not State.ADOPTED and path.is_file() and self.digest(path) == digest:
                return  # it holds the same already, and stays the user's
            if back_up or state is State.ADOPTED:
                self._set_aside(path)
            self.require_free([path])
        with self._threads:
            self._manifest.add({name: digest})
        rename(draft, path)
        self._digests[path] = stamp(path), digest
        with self._threads:
            self._manifest.keep_only(name, {digest})

    def remove(self, path: Path, back_up: bool = False) -> None:
        """Delete a file, or those below a folder, if ours. Others stay, or with ``back_up`` move there."""
        for file in files_below(path):
            if self.state(file) is State.OURS:
                delete(file)
                with self._threads:
                    self._manifest.keep_only(self._name(file), set())
            elif back_up:
                self._set_aside(file)
        for folder, _, _ in path.walk(top_down=False):
            _remove_if_empty(folder)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a hidden folder for drafts, on the same disk."""
        draft = self.root / f".draft-{uuid.uuid4().hex[:12]}-{self._part}"
        draft.mkdir()
        try:
            yield draft
        except OSError as error:
            error.filename = error.filename or (os.fspath(self.root) if error.errno else None)
            raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    @contextmanager
    def replacing(self, mark: str) -> Iterator[Path]:
        """Yield a folder whose entries replace their namesakes together. The file ``mark`` comes last."""
        with self.scratch() as draft:
            yield draft
            rename(draft, self.root / _READY)
        self.finish_replacing(mark)

    def finish_replacing(self, mark: str) -> None:
        """Move whole drafts into place, also after a kill. Meanwhile the folder lacks its ``mark``."""
        ready = self.root / _READY
        if (ready / mark).exists():
            self.remove(self.root / mark, back_up=True)
            for new in sorted(ready.iterdir(), key=lambda path: path.name == mark):
                old = self.root / new.name
                self.remove(old, back_up=True)
                names = {self._name(self.root / file.relative_to(ready)): file for file in files_below(new)}
                self._manifest.add({name: short_file_digest(file) for name, file in names.items()})
                rename(new, old)
        _remove_if_empty(ready)

    def _name(self, path: Path) -> str:
        depth = len(self.root.parts)
        if path.parts[:depth] != self.root.parts or ".." in path.parts[depth:]:
            raise ValueError(f"{path} is not in {self.root}")
        return unicodedata.normalize("NFC", "/".join(path.parts[depth:]))

    def _set_aside(self, path: Path) -> None:
        with self._threads:
            if self._backup is None or os.path.lexists(self._backup / self._name(path)):
                self._backup = self._new_backup()
                log.warning("Files that a person may have changed are moved to %s.", self._backup)
            target = self._backup / self._name(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            rename(path, target)
            self._manifest.keep_only(self._name(path), set())

    def _new_backup(self) -> Path:
        for number in count(1):
            with suppress(FileExistsError):
                (folder := self.root / f"{BACKUP}-{number}").mkdir()
                break
        return folder

    def _remove_drafts(self, folder: Path) -> None:
        """Delete what a killed command left. The lock shows that none of these is still being written."""
        with self._threads:
            if folder in self._cleaned:
                return
            for draft in folder.glob(".draft-*"):
                if match := _DRAFT.fullmatch(draft.name):
                    part = match[1] or WHOLE
                    if part == self._part or (self._part == WHOLE and share_files(WHOLE, part)):
                        shutil.rmtree(draft) if draft.is_dir() else delete(draft)
            self._cleaned.add(folder)


def file_part(path: Path, kind: str) -> str:
    """Name the part of a command that writes one file. It replaces only an earlier file of that ``kind``."""
    return f"file-{kind}-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}"


@contextmanager
def output_file(path: Path, kind: str) -> Iterator[Path]:
    """Yield the draft of a single file. One that may not be replaced is refused at once."""
    with OutputFolder(path.parent, file_part(path, kind)) as folder:
        folder.require_free([path])
        with folder.writing(path) as draft:
            yield draft


def files_below(path: Path) -> list[Path]:
    """List a file or link itself, or all that is in a folder. Links are not followed."""
    if path.is_symlink() or path.is_file():
        return [path]
    return [folder / name for folder, _, names in path.walk() for name in names]


def _remove_if_empty(folder: Path) -> None:
    if not folder.is_symlink():
        with suppress(OSError):
            folder.rmdir()
