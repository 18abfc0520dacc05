"""The photographs' addresses are always swapped for a server on this machine."""

import csv
import hashlib
import socket
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from label_files import blank, counts, picture
from PIL import Image

from imgfeat.cli import run
from imgfeat.pipelines import demo
from imgfeat.pipelines.experiments import photographs
from imgfeat.pipelines.experiments.photographs import PhotographsUnavailable
from imgfeat.sample_images import FOLDER, downloads


class _Handler(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.asked.append(self.path)

    def log_message(self, *_):
        pass


def _download_from(port, monkeypatch):
    monkeypatch.setattr(photographs, "address_of", lambda _: f"http://127.0.0.1:{port}/lena.png")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a stand-in for Lena, and makes itself the only source."""
    stand_in = np.random.default_rng(0).integers(0, 255, (512, 512, 3), np.uint8)
    served = picture(tmp_path / "served/lena.png", stand_in)
    httpd = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=served.parent))
    httpd.asked, httpd.file = [], served
    Thread(target=httpd.serve_forever, args=(0.01,)).start()
    checksum = hashlib.sha256(served.read_bytes()).hexdigest()
    monkeypatch.setattr(photographs, "SHA256", {"lena/lena.png": checksum})
    _download_from(httpd.server_port, monkeypatch)
    monkeypatch.setattr(photographs, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.delenv("IMGFEAT_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield httpd
    httpd.shutdown()
    httpd.server_close()


def test_a_photograph_is_downloaded_once_and_again_if_damaged(server, tmp_path, capfd):
    lena = photographs.lena()
    assert lena.examples[0].raster.shape == (256, 256)
    assert list(counts(lena)) == ["skin", "hat", "boa", "hair", "background"]
    photographs.lena()
    assert server.asked == ["/lena.png"]
    (tmp_path / "cache/photos/lena/lena.png").write_bytes(b"cut short")
    assert counts(photographs.lena()) == counts(lena)
    assert capfd.readouterr() == ("", "")


def test_a_download_with_another_checksum_is_not_kept(server, tmp_path):
    server.file.write_bytes(b"something else")
    with pytest.raises(PhotographsUnavailable, match="wrong checksum"):
        photographs.lena()
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_silent_server_is_given_up_on(server, monkeypatch):
    monkeypatch.setattr(photographs, "_TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        _download_from(silent.getsockname()[1], monkeypatch)
        with pytest.raises(PhotographsUnavailable, match="Timeout"):
            photographs.lena()


def test_the_data_folder_is_used_and_never_written_to(server, tmp_path, monkeypatch):
    monkeypatch.setenv("IMGFEAT_DATA", str(tmp_path / "data"))
    local = blank(tmp_path / "data/photos/lena/lena.png", (512, 512))
    with pytest.raises(PhotographsUnavailable, match="not the file that was labelled"):
        photographs.lena()
    local.write_bytes(server.file.read_bytes())
    assert photographs.fetch("lena") == tmp_path / "data/photos"
    assert server.asked == []


def test_each_delft_class_is_in_several_photographs(data):
    delft = photographs.delft()
    found = [counts(delft, position) for position in range(len(delft.examples))]
    assert delft.legend.names == ("grass", "sky", "water", "trees", "stone", "wood")
    assert all(sum(name in image for image in found) >= 5 for name in delft.legend.names)
    assert "delft" in [path.parent.name for path in delft.unlabelled]
    assert delft.failures == ()


def test_the_addresses_are_the_published_ones(data):
    with (data / "photos/sources.csv").open(encoding="utf-8") as file:
        published = {row["file"]: row["url"] for row in csv.DictReader(file)}
    assert {file: downloads.address_of(file) for file in downloads.SHA256} == published


def test_every_labelled_photograph_has_a_source_and_none_is_bundled():
    sources = {file.split("/")[1].rsplit(".", 1)[0] for file in downloads.SHA256}
    bundled = [path for name in ("lena", "delft") for path in (FOLDER / name).rglob("*.*")]
    assert {path.suffix for path in bundled} == {".json", ".txt"}
    assert {path.stem for path in bundled if path.suffix == ".json"} < sources
    assert max(path.stat().st_size for path in bundled) < 20_000


def test_every_sample_has_regions_of_each_class():
    for subject in demo.samples():
        assert tuple(counts(subject.labelled)) == subject.labelled.legend.names
        assert subject.labelled.failures == ()


def test_the_demo_succeeds_without_the_photographs(server, tmp_path, monkeypatch, capsys):
    server.file.unlink()
    monkeypatch.setattr(demo, "NAMES", ("textures",))
    monkeypatch.setattr(demo, "volumes", lambda out: ())
    out = tmp_path / "out"
    assert run(["demo", "-o", str(out), "--quick"]) == 0
    printed = capsys.readouterr()
    assert str(out / "textures/overlays") in printed.out
    assert printed.err.splitlines()[-1].startswith("No Lena and Delft maps: lena.png could not")
    assert (out / demo.PAGE).read_text().count("<img") == 6
    # The mosaic without labels was put together by these formulas.
    y, x = np.mgrid[:256, :512]
    truth = np.where(y < 128 + 45 * np.sin(x / 70), 3, 1)
    truth[(np.hypot(x - 140, y - 128) < 85) | (abs(x - 400) + abs(y - 120) < 90)] = 2
    assert np.mean(np.array(Image.open(out / "textures/labels/unlabelled.png")) == truth) > 0.75
