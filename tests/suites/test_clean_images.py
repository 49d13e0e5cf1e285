"""Where a suite's images come from. The Hub is a loopback server, and nothing else can be reached."""

import io
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests import tiny
from tests.hub.conftest import hub, sealed  # noqa: F401
from tests.hub.fake_hub import REPO
from validator.io.files import cache_dir

FILE = "plain_text/test-00000-of-00001.parquet"


def parquet(images):
    rows = []
    for image in images:
        Image.fromarray(image).save(png := io.BytesIO(), "PNG")
        rows.append({"img": {"bytes": png.getvalue()}, "label": len(rows) % 2})
    pq.write_table(pa.Table.from_pylist(rows), out := io.BytesIO())
    return out.getvalue()


@pytest.fixture
def server(request):
    return request.getfixturevalue("hub")


@pytest.fixture
def export(run, server, tiny_suite, tmp_path):
    """Exports the tiny suite as if its images were only on the Hub, where five more follow them."""
    clean = tiny.clean(tiny_suite)
    commit = server.add_commit(None, {FILE: parquet([*clean, *clean[:5]])})
    dataset = tiny_suite.datasets["tiny"].replace(file=None, hub={"repo": REPO, "commit": commit, "file": FILE})
    defenses = [defense.replace(dataset=dataset) for defense in tiny_suite.listed]
    tiny_suite.replace(datasets={"tiny": dataset}, listed=defenses).write(tmp_path / "tiny-v1" / "suite.json")

    def invoke(*options, code=0):
        out = tmp_path / "out.npz"
        out.unlink(missing_ok=True)
        result = run("suite", "export", tmp_path / "tiny-v1", "--out", out, *options, code=code)
        assert np.array_equal(np.load(out)["images"], clean) if code == 0 else not out.exists()
        return result

    return invoke


def local_copy(folder, images):
    (folder / "tiny" / FILE).parent.mkdir(parents=True)
    (folder / "tiny" / FILE).write_bytes(parquet(images))
    return folder


def test_the_hub_is_asked_once(export, server):
    export()
    server.fail("", 503)
    export()
    assert server.count("GET .*resolve") == 1


def test_a_download_that_was_damaged_on_its_way_is_made_again(export, server):
    server.flips = [-1]
    export()
    assert server.count("GET .*resolve") == 2


def test_other_images_on_the_hub_are_the_board_s_failure(export, server, tiny_suite):
    list(server.commits.values())[-1].files[FILE] = parquet(tiny.attacked(tiny_suite, 1, levels=1))
    assert "wrong hash" in export(code=3).stderr


@pytest.mark.parametrize("status", [403, 404, 503])
def test_without_the_hub_the_message_says_how_to_get_the_images(export, server, status):
    server.fail("", status)
    said = export(code=3).stderr
    assert all(words in said for words in (REPO, "--data DIR", "ADVBOARD_DATA", "DIR/tiny/"))


def test_a_local_copy_is_cached(export, server, tiny_suite, tmp_path):
    export("--data", local_copy(tmp_path / "data", tiny.clean(tiny_suite)))
    shutil.rmtree(tmp_path / "data")
    export()
    assert not server.log


def test_the_option_wins_over_the_variable(export, server, tiny_suite, tmp_path, monkeypatch):
    monkeypatch.setenv("ADVBOARD_DATA", str(local_copy(tmp_path / "good", tiny.clean(tiny_suite))))
    wrong = local_copy(tmp_path / "wrong", tiny.attacked(tiny_suite, 1, levels=1))
    assert "pixel hash differs" in export("--data", wrong, code=1).stderr
    assert not list(cache_dir().rglob("*.safetensors"))
    export()
    assert not server.log


def test_local_faults_are_named(export, tiny_suite, tmp_path):
    assert f"{tmp_path / 'tiny'} does not exist" in export("--data", tmp_path, code=1).stderr
    data = local_copy(tmp_path / "short", tiny.clean(tiny_suite)[:19])
    assert "only 19" in export("--data", data, code=1).stderr
    (data / "tiny" / FILE).write_bytes(b"PAR1")
    assert "Download it again" in export("--data", data, code=1).stderr


@pytest.mark.parametrize("position", [0, -1])
def test_a_damaged_cache_is_replaced(export, position):
    export()
    (cached,) = cache_dir().rglob("*.safetensors")
    whole = cached.read_bytes()
    damaged = bytearray(whole)
    damaged[position] ^= 1
    cached.write_bytes(damaged)
    export()
    assert cached.read_bytes() == whole


def test_a_suite_s_own_images_are_hashed(run, tiny_suite, tmp_path):
    file = shutil.copytree(tiny_suite.folder, tmp_path / "tiny-v1") / "tiny.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + bytes([file.read_bytes()[-1] ^ 1]))
    assert "pixel hash" in run("suite", "export", file.parent, "--out", tmp_path / "x.npz", code=3).stderr
