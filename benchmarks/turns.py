"""Training processes that take turns step by step, so that a drift in the machine's speed hits all alike."""

import os
import subprocess
import sys
import time
from pathlib import Path

from mmengine.hooks import Hook
from mmengine.registry import HOOKS

#: What a config needs to take turns.
WITH_HOOK = dict(custom_imports=dict(imports=["turns"]), custom_hooks=[dict(type="TurnHook")])
_MARK = "seconds of the step: "


@HOOKS.register_module()
class TurnHook(Hook):
    """Waits for a line on stdin before each step, and prints the step's time."""

    def before_train_iter(self, runner, **_):
        print(f"{_MARK}{getattr(self, 'seconds', 0)}", flush=True)
        if not sys.stdin.readline():
            sys.exit()
        self.began = time.perf_counter()

    def after_train_iter(self, runner, **_):
        self.seconds = time.perf_counter() - self.began


def step_times(commands, steps):
    """Run each named command for `steps` steps, and return their seconds."""
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]).rstrip(os.pathsep)
    pipes = dict(
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | {"PYTHONPATH": path}
    )
    running = {
        name: subprocess.Popen([sys.executable, *map(str, words)], **pipes)
        for name, words in commands.items()
    }

    def wait(process):
        return next(float(line.removeprefix(_MARK)) for line in process.stdout if line.startswith(_MARK))

    def step(process):
        print(file=process.stdin, flush=True)
        return wait(process)

    for process in running.values():
        wait(process)
    times = {name: [] for name in running}
    for turn in range(steps):
        for name in list(running)[:: -1 if turn % 2 else 1]:
            times[name].append(step(running[name]))
    for process in running.values():
        process.communicate()
    return times
