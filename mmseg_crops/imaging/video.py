"""Video, frame by frame, as upright RGB."""

import errno
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from mmseg_crops.core.errors import DataError

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".mpg", ".mpeg", ".wmv"})
#: How far to look for frames behind one that cannot be decoded.
_FRAMES_PAST_DAMAGE = 300
_MATROSKA_PARTS = (b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67")


class Video:
    """An open video. Use it in a ``with`` block."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise DataError(f"{path}: not a readable video. Copy it again, or save it as H.264 MP4.")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # phones store portrait video on its side
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate < math.inf else 25.0
        #: As the header has it; some containers only estimate it.
        self.length = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._capture.release()

    def frame_at(self, share: float) -> np.ndarray | None:
        """Jump to a frame some share of the way through. Open the video again to read it in order."""
        self._capture.set(cv2.CAP_PROP_POS_FRAMES, int(share * self.length))
        frame = self._capture.read()[1]
        return None if frame is None else cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def frames(self) -> Iterator[tuple[float, np.ndarray]]:
        """Yield each frame's time in seconds and its pixels. A video that breaks off raises at the break."""
        count, seconds = 0, 0.0
        while (frame := self._capture.read()[1]) is not None:
            count, seconds = count + 1, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield seconds, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        # With a variable frame rate the count is an estimate, but the last frame's time still shows the end.
        # A sound track may outlast the picture a little.
        reached = max(count, seconds * self.rate + 1)
        short = self.length - reached > max(2.0, min(0.1 * self.length, self.rate))
        if count == 0 or (short and not self._is_trimmed()):
            raise DataError(f"{self.path}: breaks off after {count} of {self.length} frames. Copy it again.")

    def _is_trimmed(self) -> bool:
        """Trimming without encoding again hides or drops frames that the header still counts."""
        if any(self._capture.grab() for _ in range(_FRAMES_PAST_DAMAGE)):
            return False
        with self.path.open("rb") as file:
            size, end = file.seek(0, os.SEEK_END), 0
            while end < size and file.seek(end) == end and (length := _chunk_length(file.read(16))):
                end += length
        return end == size  # it was not cut short


def _chunk_length(head: bytes) -> int:
    """Return the length that a top-level part of an AVI, Matroska or MP4 file declares; 0 for other bytes."""
    if len(head) < 8:
        return 0
    if head.startswith(b"RIFF"):
        return 8 + int.from_bytes(head[4:8], "little")
    if head.startswith(_MATROSKA_PARTS):
        width = 9 - head[4].bit_length()  # the number's leading zeros say how many bytes it has
        return 4 + width + int.from_bytes(head[4 : 4 + width]) % (1 << 7 * width)
    length = int.from_bytes(head[:4])
    return 0 if not head[4:8].isalnum() else int.from_bytes(head[8:]) if length == 1 else length


def write_video(draft: Path, frames: Iterable[np.ndarray], rate: float) -> None:
    """Write RGB frames of one size as MPEG-4."""
    writer, count = cv2.VideoWriter(), 0
    try:
        for frame in frames:
            # The codec takes even sides only, and OpenCV would crop the rest.
            even = cv2.copyMakeBorder(frame, 0, len(frame) % 2, 0, frame.shape[1] % 2, cv2.BORDER_REPLICATE)
            if count == 0:
                writer.open(str(draft.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), rate, even.shape[1::-1])
            writer.write(cv2.cvtColor(even, cv2.COLOR_RGB2BGR))
            count += 1
    finally:
        writer.release()
    # OpenCV reports no failure to write, but the index is written last.
    check = cv2.VideoCapture(str(draft.absolute()), cv2.CAP_FFMPEG)
    written = check.get(cv2.CAP_PROP_FRAME_COUNT)
    check.release()
    if written != count:
        raise OSError(errno.EIO, "could not be written whole, perhaps because the disk is full")
