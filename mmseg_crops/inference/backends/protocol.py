"""What the predictor asks of whatever runs the network."""

from typing import Protocol

import numpy as np

from mmseg_crops.imaging.photos import Shape


class Backend(Protocol):
    """A function from tiles to logits, which several threads may call at once."""

    #: For the user, such as ``OpenVINO on the CPU, f32``.
    name: str
    #: The only tile size that it takes, if it is so limited.
    fixed_shape: Shape | None
    #: How many tiles must be under way to keep it busy.
    lanes: int

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        """Turn ``uint8`` RGB N×H×W×3 into ``float32`` N×C×H×W, where C is the card's ``planes``."""
