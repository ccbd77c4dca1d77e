"""The finished steps of a long benchmark, kept on disk so that a stopped run goes on where it was."""

import json
from pathlib import Path

from mmseg_crops.core.files import whole_file, write_json


class Steps:
    """Earlier results count only while ``key``, such as the model's digest, is the same."""

    def __init__(self, path: Path, key: list) -> None:
        self.path, self.key = path, key
        earlier = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
        self.done = earlier["done"] if earlier.get("key") == key else {}

    def once(self, name, step):
        """Return the result of ``step()``, running it only if ``name`` is not done."""
        if name not in self.done:
            self.done[name] = step()
            with whole_file(self.path) as draft:
                write_json(draft, {"key": self.key, "done": self.done})
            print(name, json.dumps(self.done[name])[:500], flush=True)
        return self.done[name]
