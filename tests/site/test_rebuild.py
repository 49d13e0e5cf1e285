"""What a build keeps of the folder that it replaces, and what it must not publish."""

import shutil
from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np
import pytest

from leaderboard.pages.page import png_uri
from tests.site.made_up import write_entry, write_suite
from validator.io.outputs import files_in
from validator.suites.model import read_suite
from validator.tracks.images.result import ImageResult
from validator.tracks.images.stored import Sample
from validator.tracks.registry import read_manifest

pytestmark = pytest.mark.slow

FOREIGN = ("CNAME", "paper.pdf", ".git/HEAD", "talk.html", "assets/poster.png", "boards/notes.csv", "entries/a/b.html")


@pytest.mark.parametrize("listed", [True, False], ids=["this release", "a release that listed no files"])
def test_a_build_keeps_other_files_and_drops_stale_pages(run, tmp_path, listed):
    entry = write_entry(tmp_path, write_suite(tmp_path, defenses=2, images=40), "gone", {"d0": [1]})
    run("build", "--root", tmp_path)
    site = tmp_path / "site"
    assert (site / "entries/images/gone.html").exists()
    if not listed:
        (site / "assets/advboard/files.txt").unlink()
    for name in FOREIGN:
        (site / name).parent.mkdir(exist_ok=True)
        (site / name).write_text("mine")
    shutil.rmtree(entry)
    run("build", "--root", tmp_path)
    assert [(site / name).read_text() for name in FOREIGN] == ["mine"] * len(FOREIGN)
    built = (site / "assets/advboard/files.txt").read_text().splitlines()
    assert {name.as_posix() for name in files_in(site)} == {*built, *FOREIGN}
    assert not list(site.rglob("gone*"))


def test_only_serve_shows_images_that_may_not_be_redistributed(run, tmp_path, monkeypatch):
    write_suite(tmp_path, defenses=2, images=40)
    path = tmp_path / "suites/made-up-v1/suite.json"
    path.write_text(path.read_text().replace('"redistribute": true', '"redistribute": false'))
    suite = read_suite(path.parent)
    clean = np.arange(64, dtype=np.uint8).reshape(8, 8, 1)
    entry = write_entry(tmp_path, suite, "first", {"d0": [1]})
    result = ImageResult(
        suite, {}, 0, "cpu", 100, {}, [Sample(defense="d0", index=1, clean=clean, adversarial=clean + 1)]
    )
    result.write_local_samples(entry, read_manifest(entry))

    def shows_it(site):
        return any(png_uri(clean) in page.read_text() for page in site.rglob("*.html"))

    run("build", "--root", tmp_path)
    assert not shows_it(tmp_path / "site")

    @contextmanager
    def preview(root, host, port, build, previewed):
        build(tmp_path / "served")
        yield Mock(server_port=port)

    monkeypatch.setattr("leaderboard.site.serve.preview", preview)
    run("serve", "--root", tmp_path)
    assert shows_it(tmp_path / "served")
