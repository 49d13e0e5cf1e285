"""Input past a limit is refused from its header: quickly, and in a process that has 2 GB of address space."""

import gzip
import io
import json
import os
import pickle
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from advboard.pack.images.readers import limits
from tests.images.forms import named, raw_png, write_folder, write_tar, write_zip
from validator.io import pictures

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")

CAPPED = """
import json, resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
from click.testing import CliRunner
import torch
from advboard.cli import cli
for arguments in json.load(sys.stdin):
    start = time.process_time()
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    print(json.dumps([result.exit_code, result.output, time.process_time() - start]))
"""


def npy_header(shape, dtype="<f4"):
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


def safetensors_header(shape, size):
    header = json.dumps({"images": {"dtype": "U8", "shape": shape, "data_offsets": [0, size]}}).encode()
    return len(header).to_bytes(8, "little") + header


def tar_header(name, size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def gzip_bomb(head):
    """A gigabyte of zeros after `head`, in a megabyte."""
    return gzip.compress(head) + gzip.compress(bytes(2**24)) * 64


def sparse(path, head, size):
    path.write_bytes(head)
    os.truncate(path, size)


def zip_declaring(path, name, data, size):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
        archive.getinfo(name).file_size = size


def zip_listing(path, entries):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("0.png", b"")
        archive.filelist *= entries


def torch_zip(path, pickled):
    write_zip(path, [("archive/data.pkl", pickled), ("archive/version", b"3")])


def numpy_declaring(path):
    huge = b"J" + (10**9).to_bytes(4, "little") + b"Kd\x86"
    torch_zip(path, pickle.dumps(np.zeros((7, 9)), protocol=2).replace(b"K\7K\t\x86", huge))


def nested(levels, width=1):
    value = torch.zeros(1)
    for _ in range(levels):
        value = [value] * width
    return value


def declared_pictures(path, width):
    write_zip(path, named(range(20), lambda _: raw_png(width, width, 8, 2, bytes(100))))


ROWS = (12, 12, 3)
INPUTS = {
    "npy of 1e11 elements": ("too-large", lambda p: p.write_bytes(npy_header((10**9, 100)))),
    "npy whose size overflows 64 bits": ("too-large", lambda p: p.write_bytes(npy_header((2**62, 2**62, *ROWS)))),
    "npy with a negative size": ("damaged-file", lambda p: p.write_bytes(npy_header((-1, *ROWS)) + bytes(9999))),
    "npy of 4 GB that is not there": ("damaged-file", lambda p: p.write_bytes(npy_header((20, 50_000_000)))),
    "npy of 4 GB in another shape": ("wrong-shape", lambda p: sparse(p, npy_header((20, 50_000_000)), 4 * 10**9 + 128)),
    "npy of a million images": ("too-large", lambda p: sparse(p, npy_header((10**6, *ROWS)), 2 * 10**9)),
    "npy with a 4 GB header": ("damaged-file", lambda p: sparse(p, b"\x93NUMPY\2\0\xff\xff\xff\xff", 2**32 + 99)),
    "a file of 9 GiB": ("too-large", lambda p: sparse(p, npy_header((20, *ROWS)), 9 * 2**30)),
    "npz that inflates to 3 GB": (
        "too-large",
        lambda p: zip_declaring(p, "x.npy", npy_header((3 * 10**9,), "|u1") + bytes(10**5), 3 * 10**9 + 128),
    ),
    "npz that inflates to 1 TB": ("too-large", lambda p: zip_declaring(p, "x.npy", npy_header((20, *ROWS)), 10**12)),
    "safetensors of 1e11 elements": ("too-large", lambda p: p.write_bytes(safetensors_header([10**11], 10**11))),
    "safetensors with a huge header": ("too-large", lambda p: p.write_bytes((2**60).to_bytes(8, "little") + b'{"x')),
    "torch view of 1e11 elements": ("too-large", lambda p: torch.save(torch.zeros(1).expand(10**8, 10, 10, 10), p)),
    "old torch view of 1e11 elements": (
        "too-large",
        lambda p: torch.save(torch.zeros(1).expand(10**11), p, _use_new_zipfile_serialization=False),
    ),
    "NumPy array of 1e11 elements in a torch file": ("too-large", numpy_declaring),
    "torch pickle that inflates to 3 GB": ("too-large", lambda p: zip_declaring(p, "a/data.pkl", b"N.", 3 * 10**9)),
    "torch lists 100 deep": ("too-deep", lambda p: torch.save(nested(100), p)),
    "torch lists with 1e14 leaves": ("too-large", lambda p: torch.save(nested(14, 10), p)),
    "pickle with a huge memo index": ("too-large", lambda p: torch_zip(p, b"\x80\2Nr\xff\xff\xff\x7f.")),
    "pickle with a huge string": ("damaged-file", lambda p: torch_zip(p, b"\x80\4\x8e" + bytes(4) + b"\1\0\0\0.")),
    "pickle that asks for a bytearray": ("needs-code", lambda p: torch_zip(p, b"\x80\2cbuiltins\nbytearray\n.")),
    "PNG of 9000 x 9000": ("too-large", lambda p: declared_pictures(p, 9000)),
    "PNG of 100000 x 100000": ("too-large", lambda p: declared_pictures(p, 100_000)),
    "PNG of 4000 x 4000": ("wrong-shape", lambda p: declared_pictures(p, 4000)),
    "zip member of 3 GB": ("too-large", lambda p: zip_declaring(p, "0000.png", b"x", 3 * 10**9)),
    "zip of 30,001 members": ("too-large", lambda p: zip_listing(p, 30_001)),
    "zip of 200,000 members": ("too-large", lambda p: zip_listing(p, 200_000)),
    "zip of zips": ("too-deep", lambda p: write_zip(p, [("inner.zip", b"PK\3\4")])),
    "tar of 30,001 members": ("too-large", lambda p: p.write_bytes(gzip.compress(tar_header("0.png", 0) * 30_001, 1))),
    "tar member of 1 GB": ("too-large", lambda p: p.write_bytes(gzip_bomb(tar_header("0000.png", 2**30)))),
    "tar stray of 1 GB": ("too-large", lambda p: p.write_bytes(gzip_bomb(tar_header("notes.txt", 2**30)))),
    "tar name of 1 GB": (
        "too-large",
        lambda p: p.write_bytes(gzip_bomb(tar_header("x", 2**30, tarfile.GNUTYPE_LONGNAME))),
    ),
    "tar.gz of zeros": ("wrong-count", lambda p: p.write_bytes(gzip_bomb(b""))),
    "tar of tars": ("too-deep", lambda p: write_tar(p, [("plain-0.tar", bytes(1024))])),
    "tar with folders 100 deep": ("too-deep", lambda p: write_tar(p, [("a/" * 100 + "0.png", b"")])),
    "folders 100 deep": ("too-deep", lambda p: write_folder(p, [("a/" * 100 + "0.png", b"")])),
}


def run_capped(calls):
    calls = json.dumps([[str(part) for part in call] for call in calls])
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", CAPPED], input=calls, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def outcomes(colour):
    paths = {name: colour.path() for name in INPUTS}
    for name, (_, write) in INPUTS.items():
        write(paths[name])
    out = colour.path()
    found = run_capped(
        ["pack", "images", colour.suite, f"plain={p}", "--name", "A", "--out", out] for p in paths.values()
    )
    for path in filter(Path.is_file, paths.values()):
        path.unlink()
    assert list(out.parent.iterdir()) == []
    return dict(zip(INPUTS, found, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", INPUTS)
def test_refused_from_its_header(outcomes, name):
    code, text, seconds = outcomes[name]
    assert (code, re.findall(r"refused \[([a-z-]+)\]", text)) == (1, [INPUTS[name][0]]), text
    assert seconds < 4, "twice the two seconds that are promised, for a busy machine"


@pytest.mark.slow
def test_a_test_set_larger_than_memory_is_read_only_as_far_as_needed(bench_for):
    bench = bench_for(np.zeros((4, 64, 64, 3), np.uint8), 8)
    sparse(path := bench.path(), npy_header((50_000, 3, 64, 64)), 128 + 50_000 * 64 * 64 * 3 * 4)
    ((code, text, _),) = run_capped(
        [["pack", "images", bench.suite, f"all={path}", "--name", "A", "--out", bench.path()]]
    )
    path.unlink()
    assert code == 0 and "took the first 4 of 50,000 images" in text


ROW_OF_EACH_LIMIT = {
    "MAX_FILE_BYTES": "A file,",
    "MAX_ELEMENTS": "Elements of one array",
    "MAX_IMAGES": "Images in one set",
    "MAX_READ_BYTES": "Bytes read",
    "MAX_MEMBERS": "Members of",
    "MAX_MEMBER_BYTES": "One picture",
    "MAX_UNPACKED_BYTES": "All pictures",
    "MAX_PIXELS": "Pixels of",
    "MAX_INDEX_BYTES": "A zip's directory",
    "MAX_VALUES": "Values in a pickle",
    "MAX_NESTING": "Depth of",
}


def test_each_limit_has_its_value_in_its_own_row_of_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "inputs.md").read_text()
    rows = re.findall(
        r"(?m)^\| ([^|]+) \| ([\d,]+)( [MG]iB)? \|$", page[page.index("## Limits") : page.index("## Tables")]
    )
    stated = {what: int(n.replace(",", "")) * {"": 1, " MiB": 2**20, " GiB": 2**30}[unit] for what, n, unit in rows}
    actual = {name: value for name, value in (vars(limits) | vars(pictures)).items() if name.startswith("MAX_")}
    assert len(stated) == len(actual)
    for name, value in actual.items():
        assert [stated[what] for what in stated if what.startswith(ROW_OF_EACH_LIMIT[name])] == [value], name
