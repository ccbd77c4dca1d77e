"""No command talks to anyone. OpenVINO, NNCF and ONNX Runtime would, from native code too, if left alone.

So the commands run in a process of their own, outside pytest and CI (where those libraries keep quiet), in
a network namespace with no route out, and every system call that names an internet address is recorded.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest

ISOLATED = ["unshare", "--user", "--map-root-user", "--net"]
RUN_COMMANDS = """if True:
    import json, sys
    from mmseg_crops.cli import main
    for arguments in json.loads(sys.argv[1]):
        try:
            main(arguments)
        except SystemExit as stop:
            assert not stop.code, arguments
"""


@pytest.fixture
def internet_calls(tmp_path):
    tools = shutil.which("unshare") and shutil.which("strace")
    if not tools or subprocess.run([*ISOLATED, "strace", "true"], capture_output=True).returncode:
        pytest.skip("needs strace and unprivileged network namespaces")

    def run(code, *arguments):
        # Nothing is inherited: not CI, not pytest's marks, not the opt-outs that the package must set itself.
        (tmp_path / "home").mkdir()
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")}
        trace = [
            "strace",
            "-f",
            "--seccomp-bpf",
            "-e",
            "trace=connect,sendto,sendmsg,sendmmsg",
            "-o",
            tmp_path / "calls",
        ]
        command = [*ISOLATED, *trace, sys.executable, "-c", code, *arguments]
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return [line for line in (tmp_path / "calls").read_text().splitlines() if "AF_INET" in line]

    return run


def test_a_connection_would_be_seen(internet_calls):
    assert internet_calls("import socket; socket.socket().connect_ex(('127.0.0.1', 9))")


def test_no_command_opens_a_connection(internet_calls, disc_model, disc_data, tmp_path):
    model, data, photos = str(disc_model), str(disc_data), str(disc_data / "img_dir/test")
    commands = [
        ["export", model, "int8.onnx", "--int8", "--data", data],
        ["predict", "int8.onnx", photos, "--out", "out", "--labelme"],
        ["predict", model, photos, "--out", "torch", "--backend", "torch", "--only", "masks"],
        ["eval", model, "--data", data, "--backend", "openvino", "--report", "report.html"],
        ["measure", "out/masks", "--out", "measured"],
        ["prepare", photos, "prepared", "--masks", str(disc_data / "ann_dir/test")],
        ["check", data],
    ]
    assert internet_calls(RUN_COMMANDS, json.dumps(commands)) == []
    # Nor are the libraries' own settings files written.
    assert {path.name for path in (tmp_path / "home").iterdir()} <= {".cache", ".config"}
    assert not list((tmp_path / "home").rglob("*telemetry*"))
