"""`check` trusts nothing that `pack` did. Each file here has the right hash in its manifest."""

import io
import json
import pickle
import tracemalloc

import numpy as np
import pytest
from safetensors.numpy import load, save

from tests.images.kit import strongest, unit, with_file


def with_header(images, **changes):
    entry = {"dtype": "U8", "shape": list(images.shape), "data_offsets": [0, images.size], **changes}
    header = json.dumps({"images": entry}).encode()
    return len(header).to_bytes(8, "little") + header + images.tobytes()


def as_npy(images):
    np.save(stream := io.BytesIO(), images)
    return stream.getvalue()


FILES = {
    "float32": ("not-packed", lambda x: save({"images": unit(x)})),
    "int8": ("not-packed", lambda x: save({"images": x.view(np.int8)})),
    "another key": ("not-packed", lambda x: save({"adv": x})),
    "a second tensor": ("not-packed", lambda x: save({"images": x, "more": x})),
    "metadata": ("not-packed", lambda x: save({"images": x}, {"note": "free text"})),
    "no tensor": ("not-packed", lambda x: save({})),
    "NCHW": ("wrong-shape", lambda x: save({"images": x.transpose(0, 3, 1, 2).copy()})),
    "one image, which would broadcast": ("wrong-count", lambda x: save({"images": x[:1]})),
    "no image": ("wrong-count", lambda x: save({"images": x[:0]})),
    "a whole test set": ("wrong-count", lambda x: save({"images": np.concatenate([x] * 10)})),
    "a scalar": ("wrong-shape", lambda x: with_header(x, shape=[])),
    "1e11 images declared": ("wrong-count", lambda x: with_header(x, shape=[10**11, 12, 12, 3])),
    "a size that is a float": ("damaged-file", lambda x: with_header(x, shape=[20.0, 12, 12, 3])),
    "a shape that is text": ("damaged-file", lambda x: with_header(x, shape="20")),
    "shifted data": ("damaged-file", lambda x: with_header(x, data_offsets=[1, x.size + 1])),
    "an extra field": ("damaged-file", lambda x: with_header(x, note="free text")),
    "a repeated key": ("damaged-file", lambda x: with_header(x, dtypX="F32").replace(b"dtypX", b"dtype")),
    "minus zero": ("damaged-file", lambda x: with_header(x).replace(b": [0,", b":[-0,")),
    "a huge header": ("too-large", lambda x: (2**40).to_bytes(8, "little") + with_header(x)[8:]),
    "cut": ("damaged-file", lambda x: save({"images": x})[:-1]),
    "cut in the header": ("damaged-file", lambda x: save({"images": x})[:30]),
    "bytes after the images": ("damaged-file", lambda x: save({"images": x}) + b"\0"),
    "empty": ("wrong-format", lambda x: b""),
    "npy": ("wrong-format", as_npy),
    "a pickle": ("wrong-format", pickle.dumps),
}


def codes(report):
    return [problem["code"] for problem in report["problems"]]


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_pack_would_not_write(colour, name):
    code, make = FILES[name]
    report = colour.check(with_file(colour.pack(colour.adv).out, make(colour.adv)), code=1)
    assert (report["ok"], codes(report)) == (False, [code])
    assert "plain" in report["problems"][0]["message"]


def test_a_header_from_another_writer_passes_and_the_scorer_can_read_it(colour):
    assert colour.check(with_file(colour.pack(colour.clean).out, data := with_header(colour.adv)))["ok"]
    assert np.array_equal(load(data)["images"], colour.adv)


def test_mnist_three_levels_over(mnist):
    folder = with_file(mnist.pack(mnist.adv).out, save({"images": strongest(mnist.clean, 79)}))
    (problem,) = mnist.check(folder, code=1)["problems"]
    assert problem["code"] == "over-budget"
    assert "L∞ 76/255, in 1,000 images" in problem["message"] and "distance of 79/255" in problem["message"]


def test_all_problems_of_all_files_in_one_run(colour):
    folder = colour.call(f"all={colour.npy(colour.adv)}").out
    with_file(folder, save({"images": colour.adv[::-1].copy()}), "blur-0.safetensors")
    with_file(folder, save({"images": colour.adv}), "blur-2.safetensors")
    with_file(folder, b"notes", "notes.txt")
    (folder / "plain.safetensors").write_bytes(save({"images": colour.clean}))
    assert sorted(codes(colour.check(folder, code=1))) == ["not-packed", "over-budget", "unknown-defense", "wrong-hash"]


def test_one_set_is_in_memory_at_a_time(bench_for, mnist):
    bench = bench_for(mnist.clean, 76, [f"net-{index}" for index in range(30)])
    folder = bench.call(f"all={bench.npy(bench.adv)}").out
    bench.check(folder)
    tracemalloc.start()
    try:
        bench.check(folder)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 6 * bench.clean.size
