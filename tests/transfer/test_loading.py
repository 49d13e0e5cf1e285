"""Downloading a dataset's own pictures, and loading and hashing a shared model once."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from PIL import Image

from tests.transfer.conftest import write_pictures
from validator.defenses import loading
from validator.defenses.input_defenses import jpeg, resize_and_pad
from validator.defenses.shared_net import SharedNet
from validator.errors import BoardFailure, Refused
from validator.io import files
from validator.io.arrays import hash_array
from validator.scoring.predict import seeded, to_batch
from validator.suites.catalog import shipped_suite
from validator.suites.images import clean_images
from validator.suites.parts import Dataset

NAMES = ("b7", "a1", "c3")
LARGE = np.random.default_rng(0).integers(0, 256, (3, 11, 11, 3), dtype=np.uint8)
SMALL = np.array([Image.fromarray(image).resize((8, 8), Image.Resampling.BICUBIC) for image in LARGE])


@pytest.fixture
def published(tmp_path):
    """A dataset whose pictures a loopback server has, their folder, and the paths that were asked for."""
    folder, asked = write_pictures(tmp_path / "served", LARGE, NAMES), []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *arguments):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        hashes = [files.sha256_file(folder / f"{name}.png") for name in NAMES]
        originals = {"url": f"http://127.0.0.1:{server.server_port}/", "sha256": hashes}
        stated = {"shape": (8, 8, 3), "classes": 2, "budget": 8, "labels": np.zeros(3, np.int16), "ids": NAMES}
        yield Dataset(name="photos", pixels_sha256=hash_array(SMALL), originals=originals, **stated), folder, asked
        server.shutdown()


def test_pictures_are_downloaded_once_and_resized(published, suite):
    dataset, _, asked = published
    for _ in range(2):
        assert np.array_equal(clean_images(suite, dataset), SMALL)
    assert sorted(asked) == ["/a1.png", "/b7.png", "/c3.png"]


def test_a_wrong_picture_is_named_and_the_others_are_kept(published, suite):
    dataset, folder, asked = published
    Image.fromarray(LARGE[0]).save(folder / "c3.png")
    with pytest.raises(BoardFailure, match=r"c3\.png .* wrong hash"):
        clean_images(suite, dataset)
    Image.fromarray(LARGE[2]).save(folder / "c3.png")
    asked.clear()
    assert np.array_equal(clean_images(suite, dataset), SMALL) and asked == ["/c3.png"]


def test_a_local_copy_is_used_if_it_is_the_original(published, suite, tmp_path, monkeypatch):
    dataset, folder, asked = published
    local = shutil.copytree(folder, tmp_path / "data/photos/images")
    monkeypatch.setenv("ADVBOARD_DATA", str(tmp_path / "data"))
    Image.fromarray(SMALL[0]).save(local / "b7.png")
    with pytest.raises(Refused, match="not resized"):
        clean_images(suite, dataset)
    shutil.copy(folder / "b7.png", local)
    assert np.array_equal(clean_images(suite, dataset), SMALL) and not asked


def test_defenses_on_one_net_share_it_and_others_do_not():
    suite, shared = shipped_suite("mnist-v1"), SharedNet()
    plain = suite.defenses["undefended"]
    squeezed = plain.replace(load=plain.load.to_json() | {"behind": {"transform": "bit-depth", "args": {"bits": 1}}})
    net, behind = (loading.load_defense(suite, defense, shared=shared) for defense in (plain, squeezed))
    assert behind.net is net
    x = torch.rand(2, 1, 28, 28)
    assert torch.equal(behind(x), net((x > 0.5).float()))
    assert loading.load_defense(suite, suite.listed[-1], shared=shared) is not net
    assert loading.load_defense(suite, plain, shared=shared) is not net


def test_a_large_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    read, whole = [], files.sha256_file
    monkeypatch.setattr(files, "sha256_file", lambda path: read.append(path) or whole(path))
    (tmp_path / "weights").write_bytes(bytes(2**25))
    (tmp_path / "link").hardlink_to(tmp_path / "weights")
    first = files.hashed_once(tmp_path / "weights")
    assert files.hashed_once(tmp_path / "link") == first and len(read) == 1
    (tmp_path / "weights").write_bytes(b"1" * 2**25)
    assert files.hashed_once(tmp_path / "link") != first


def test_jpeg_gives_what_a_saved_file_gives(tmp_path):
    Image.fromarray(LARGE[0]).save(tmp_path / "saved.jpg", quality=75)
    with Image.open(tmp_path / "saved.jpg") as saved:
        assert torch.equal(jpeg(to_batch(LARGE[:1]), 75), to_batch(np.asarray(saved)[None]))


def test_resizing_and_padding_reaches_every_size_and_place():
    with seeded("pad"):
        filled = resize_and_pad(torch.ones(300, 1, 20, 20), 0.9)[:, 0].amax(2) > 0
    found = {(int(rows.sum()), int(rows.int().argmax())) for rows in filled}
    assert found == {(20, 0), (19, 0), (19, 1), (18, 0), (18, 1), (18, 2)}
