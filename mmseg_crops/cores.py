"""How many cores this process may use."""

import os


def usable_cores() -> int:
    """Return the cores that a scheduler has granted, or else all of them."""
    return os.process_cpu_count() or 1
