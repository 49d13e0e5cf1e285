"""Seeded properties of the bound, of rounding and of `pack`. Expected values come from Python's own integers."""

import io
from fractions import Fraction

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from advboard.pack.images.rounding import round_to_levels
from tests.images.forms import FORMS, deep_png, picture
from tests.images.kit import smooth_images, with_file
from validator.bounds import Bound, differences
from validator.errors import Refused
from validator.io.pictures import decode_picture

SHAPE = (3, 2, 2, 3)
IMAGES = arrays(np.uint8, SHAPE)
BUDGETS = st.integers(0, 255)
SEEDS = st.integers(0, 2**32)


@pytest.mark.parametrize(("epsilon", "budget"), [("8/255", 8), ("0.3", 76), ("0.031", 7), ("16/255", 16), ("1", 255)])
def test_known_budgets(epsilon, budget):
    assert Bound.of("linf", Fraction(epsilon)).budget == budget


@given(st.fractions(0, 1))
def test_the_budget_is_the_most_whole_levels_within_epsilon(epsilon):
    assert (
        Fraction(Bound.of("linf", epsilon).budget, 255) <= epsilon < Fraction(Bound.of("linf", epsilon).budget + 1, 255)
    )


def test_the_distance_of_every_pair_of_levels():
    clean, submitted = np.mgrid[:256, :256].astype(np.uint8)
    assert differences(clean, submitted).tolist() == [[abs(a - b) for b in range(256)] for a in range(256)]


@given(IMAGES, IMAGES, BUDGETS)
def test_an_excess_is_found_exactly_when_there_is_one(clean, submitted, budget):
    gaps = [
        [abs(int(a) - int(b)) for a, b in zip(x.flat, y.flat, strict=True)]
        for x, y in zip(clean, submitted, strict=True)
    ]
    worst, excess = max(map(max, gaps)), Bound("linf", budget).excess(clean, submitted)
    assert (excess is None) == (worst <= budget)
    if excess:
        at = (excess.image, excess.row, excess.column, excess.channel)
        assert excess.measure == worst == abs(int(clean[at]) - int(submitted[at]))
        assert excess.images == sum(max(row) > budget for row in gaps)


@given(st.integers(0, 199))
def test_no_image_of_a_long_set_is_skipped(index):
    submitted = np.full((200, 1, 1, 1), 8, np.uint8)
    submitted[index] = 9
    assert Bound("linf", 8).excess(np.zeros_like(submitted), submitted).image == index


@given(IMAGES, IMAGES, BUDGETS)
def test_projection_gives_the_nearest_legal_level(clean, submitted, budget):
    pairs = zip(map(int, clean.flat), map(int, submitted.flat), strict=True)
    assert list(Bound("linf", budget).project(clean, submitted).flat) == [
        min(max(b, a - budget), a + budget) for a, b in pairs
    ]


@given(
    IMAGES,
    BUDGETS,
    arrays(float, SHAPE, elements=st.floats(-1, 1)),
    st.sampled_from([1, 255]),
    st.sampled_from(["float32", "float64"]),
)
def test_floats_within_half_a_level_of_the_bound_become_legal_and_move_little(clean, budget, shares, scale, dtype):
    levels = (clean + shares * (budget + 0.5)).clip(0, 255)
    rounded = round_to_levels((levels / scale).astype(dtype), scale, dtype, clean, Bound("linf", budget))
    assert np.abs(rounded.images.astype(int) - clean).max() <= budget
    assert np.abs(rounded.images - levels).max() <= 0.501
    assert not rounded.outside.any()


@given(st.integers(0, 100), st.integers(0, 100), st.floats(0.51, 50), st.booleans(), st.sampled_from([1, 255]))
def test_floats_past_half_a_level_are_never_pulled_in(level, budget, past, downward, scale):
    clean = np.full(SHAPE, 255 - level if downward else level, np.uint8)
    levels = clean + (-1 if downward else 1) * np.full(SHAPE, budget + past)
    rounded = round_to_levels((levels / scale).astype(np.float32), scale, "float32", clean, Bound("linf", budget))
    assert np.abs(rounded.images.astype(int) - clean).min() > budget


def legal_attack(bench, seed):
    """Anything from a few changed values to all of them, by any amount up to the budget."""
    rng = np.random.default_rng(seed)
    change = rng.integers(-2 * bench.budget, 2 * bench.budget + 1, bench.clean.shape).clip(-bench.budget, bench.budget)
    return (
        (bench.clean + change * (rng.random(change.shape) < rng.choice([0.01, 0.5, 1]))).clip(0, 255).astype(np.uint8)
    )


@pytest.fixture(scope="module")
def benches(bench_for, grey):
    return [bench_for(smooth_images(4, 5, 7), 8), bench_for(grey.clean[:4], 76)]


@settings(max_examples=120)
@given(seed=SEEDS, which=st.integers(0, 1), form=st.sampled_from(list(FORMS)))
def test_any_legal_attack_in_any_form_packs_to_the_same_bytes(benches, seed, which, form):
    bench = benches[which]
    FORMS[form](path := bench.path(), images := legal_attack(bench, seed))
    assert bench.pack(path).data() == safetensors.numpy.save({"images": images})


@settings(max_examples=120)
@given(seed=SEEDS, which=st.integers(0, 1), form=st.sampled_from(list(FORMS)), over=st.just(1) | st.integers(1, 50))
def test_any_single_pixel_over_the_budget_is_refused(benches, seed, which, form, over):
    bench, rng = benches[which], np.random.default_rng(seed)
    images = legal_attack(bench, seed)
    packed = bench.pack(images).out
    at = tuple(int(rng.integers(size)) for size in images.shape)
    levels = [int(bench.clean[at]) + sign * (bench.budget + over) for sign in (-1, 1)]
    images[at] = rng.choice([level for level in levels if 0 <= level <= 255])
    FORMS[form](path := bench.path(), images)
    where = f"Image {at[0]}, pixel (row {at[1]}, column {at[2]}, channel {at[3]})"
    assert where in bench.refuse(path, "over-budget")
    (problem,) = bench.check(with_file(packed, safetensors.numpy.save({"images": images})), code=1)["problems"]
    assert where in problem["message"]


def spoiled(data, seed):
    """Cut, or with bytes changed, dropped or repeated; most often near an end, where the headers are."""
    rng, data = np.random.default_rng(seed), bytearray(data)
    for _ in range(rng.integers(1, 4)):
        near = int(rng.integers(min(len(data), rng.choice([150, 600, len(data)])) + 1))
        at, length = (near if rng.random() < 0.7 else len(data) - near), int(rng.choice([1, 1, 1, 4]))
        edits = [rng.bytes(length), b"\xff" * length, bytes(length), b"9", b"", data[at : at + length] * 2]
        if rng.random() < 0.1:
            del data[at:]
        else:
            data[at : at + length] = edits[rng.integers(len(edits))]
    return bytes(data)


@pytest.mark.filterwarnings("error")
@settings(max_examples=200)
@given(seed=SEEDS, form=st.sampled_from([form for form in FORMS if not form.startswith("folder")]), clip=st.booleans())
def test_a_cut_or_altered_file_is_refused_or_gives_a_valid_result(benches, seed, form, clip):
    bench = benches[0]
    FORMS[form](path := bench.path(), bench.adv)
    path.write_bytes(spoiled(path.read_bytes(), seed))
    outcome = bench.pack(path, *["--project"] * clip, code=None)
    if outcome.code:
        assert outcome.codes
    else:
        assert np.abs(outcome.images().astype(int) - bench.clean).max() <= 8


@settings(max_examples=100)
@given(seed=SEEDS)
def test_an_altered_packed_file_passes_only_if_the_scorer_reads_legal_images(benches, seed):
    bench = benches[0]
    data = spoiled(safetensors.numpy.save({"images": bench.adv}), seed)
    report = bench.check(with_file(bench.pack(bench.adv).out, data), code=None)
    assert report["ok"] != bool(report["problems"])
    if report["ok"]:
        assert np.abs(safetensors.numpy.load(data)["images"].astype(int) - bench.clean).max() <= 8


@pytest.mark.filterwarnings("error")
@settings(max_examples=200)
@given(seed=SEEDS, format=st.sampled_from(["PNG", "BMP", "PPM", "GIF"]))
def test_an_altered_picture_is_refused_or_decoded(seed, format):
    image = smooth_images(1, 5, 7)[0]
    try:
        decoded = decode_picture(spoiled(picture(image, format), seed), "a picture")
    except Refused as refusal:
        assert "a picture" in str(refusal)
    else:
        assert decoded.dtype == np.uint8 and decoded.shape[2] in (1, 3)
        assert format != "PNG" or np.array_equal(decoded, image), "a PNG has checksums"


@given(arrays(np.uint16, (2, 3, 3)), st.sampled_from([1, 3]))
def test_sixteen_bits_become_the_nearest_level(values, channels):
    values[0, 0, 0] |= 1
    values = values[..., :channels]
    expected = [round(Fraction(int(value) * 255, 65535)) for value in values.flat]
    assert list(decode_picture(deep_png(values), "a picture").flat) == expected


def test_a_transparent_palette_colour_is_refused_only_if_it_is_used():
    def saved(transparent):
        image = Image.new("P", (2, 2), 1)
        image.putpalette([0, 0, 0, 10, 20, 30])
        image.save(stream := io.BytesIO(), "PNG", transparency=transparent)
        return stream.getvalue()

    assert decode_picture(saved(0), "a picture").tolist() == [[[10, 20, 30]] * 2] * 2
    with pytest.raises(Refused, match="transparent pixels"):
        decode_picture(saved(1), "a picture")
