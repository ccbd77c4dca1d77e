import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from PIL import Image

from mmseg_crops.data.public import download

OURS = {"1": "test", "2": "train", "3": "val"}
PUBLISHED = {"1": "train", "2": "validation", "3": "test", "4": "train"}


@pytest.fixture(autouse=True)
def short_lists(monkeypatch):
    monkeypatch.setattr(download, "our_splits", lambda name: OURS)


def encoded(pixels, kind):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return buffer.getvalue()


def members(folder, name):
    files = {}
    for stem, split in PUBLISHED.items():
        photos, masks = (
            (f"IMAGE512x384/{split}", f"IMAGE512x384/{split}label")
            if name == "cwf788"
            else ("images", "labels")
        )
        mask = folder.ids(255) if name == "cwf788" else folder.ids((0, 255, 0), (255, 0, 0))
        files[f"repo-abc/{photos}/{stem}.jpg"] = encoded(folder.ground(stem), "JPEG")
        files[f"repo-abc/{masks}/{stem}.png"] = encoded(mask, "PNG")
        files[f"repo-abc/IMAGE400x300/{split}/{stem}.jpg"] = b"another size"
    return files


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            loopback.paths.append(self.path)
            self.send_response(loopback.status)
            self.send_header("Content-Length", str(len(loopback.body) + loopback.withheld))
            self.end_headers()
            self.wfile.write(loopback.body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as loopback:
        loopback.paths, loopback.status, loopback.withheld = [], 200, 0
        loopback.flags = ("--mirror", f"http://127.0.0.1:{loopback.server_port}")
        threading.Thread(target=loopback.serve_forever, args=(0.01,)).start()
        yield loopback
        loopback.shutdown()


@pytest.mark.parametrize(
    ("name", "path", "licence", "ids"),
    [
        ("cwf788", "/ZhangXG001/Real-Time-Crop-Recognition/archive/97dc513ce0c9.zip", "MIT", (1,)),
        ("peanut", "/ptdkhoa/Peanut-dataset/archive/ec8e68d19b15.zip", "CC BY-SA 4.0", (1, 2)),
    ],
)
def test_a_download_gets_our_splits_and_its_credit(folder, cli, server, name, path, licence, ids):
    server.body = zipped(members(folder, name))
    outcome = cli("fetch", name, folder.data, *server.flags)
    assert outcome.code == 0 and licence in outcome.text and "doi 10.1109" in outcome.text
    assert server.paths == [path] and folder.splits == OURS
    assert np.array_equal(folder.result("1"), folder.ids(*ids))
    assert licence in (folder.data / "CREDIT.txt").read_text()
    assert cli("fetch", name, folder.data, *server.flags).code == 2 and len(server.paths) == 1


def test_the_authors_split_is_the_whole_set(folder, cli, server):
    server.body = zipped(members(folder, "cwf788"))
    assert cli("fetch", "cwf788", folder.data, "--authors-split", *server.flags).code == 0
    assert folder.splits == PUBLISHED | {"2": "val"}


@pytest.mark.parametrize(
    "fault", ["status", "cut off", "page", "flipped byte", "file missing", "file damaged"]
)
def test_a_broken_download_leaves_nothing(folder, cli, server, fault):
    files = members(folder, "peanut")
    if fault == "file missing":
        del files["repo-abc/labels/2.png"]
    if fault == "file damaged":
        files["repo-abc/images/2.jpg"] = b"version https://git-lfs"
    body = zipped(files)
    server.body = {"page": b"<html>", "flipped byte": body[:900] + b"\xfe\xfe" + body[902:]}.get(fault, body)
    server.status, server.withheld = 404 if fault == "status" else 200, 10 * (fault == "cut off")
    assert cli("fetch", "peanut", folder.data, *server.flags).code == 1
    assert not folder.data.exists()


def test_an_archive_cannot_choose_where_files_go(folder, cli, server, tmp_path, monkeypatch):
    (tmp_path / "a/b/c").mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "a/b/c"))
    files = members(folder, "peanut")
    for name in ("../../images/x.jpg", "repo-abc/images/../../../x.jpg", f"{tmp_path}/images/x.jpg"):
        files[name] = b"stray"
    with tarfile.open(folder.path("set.tar.gz"), "w:gz") as archive:
        link = tarfile.TarInfo("repo-abc/images/5.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "x.jpg")
        archive.addfile(link)
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    flags = ("--from", folder.src / "set.tar.gz", "--authors-split", *server.flags)
    assert cli("fetch", "peanut", folder.data, *flags).code == 0
    assert set(folder.splits) == set(PUBLISHED) and not server.paths
    assert not [path for path in tmp_path.rglob("*") if not path.is_dir()]
