"""A refused set is told its own cause. Each starts from an attack that moves every value by the whole budget."""

import numpy as np
import pytest

from tests.images.kit import signs, smooth_images, strongest, unit

EVERY = pytest.mark.parametrize("bench", ["colour", "mnist", "cifar"], indirect=True)
COLOUR = pytest.mark.parametrize("bench", ["colour", "cifar"], indirect=True)
MEAN, STD = np.array([0.4914, 0.4822, 0.4465]), np.array([0.247, 0.243, 0.261])


def first_where(bench, condition):
    return tuple(int(index) for index in np.argwhere(condition)[0])


@EVERY
def test_the_strongest_legal_attack_passes_without_a_word(bench):
    outcome = bench.pack(unit(bench.adv))
    assert np.array_equal(outcome.images(), bench.adv)
    assert outcome.warnings == []
    assert bench.check(outcome.out) == {"ok": True, "problems": [], "warnings": []}


@EVERY
@pytest.mark.parametrize("form", [np.asarray, unit])
def test_one_pixel_one_level_over(bench, form):
    images = bench.adv
    row, column, channel = first_where(bench, bench.clean[17] < 100)
    images[17, row, column, channel] = bench.clean[17, row, column, channel] + bench.budget + 1
    text = bench.refuse(form(images), "over-budget")
    assert f"Image 17, pixel (row {row}, column {column}, channel {channel})" in text
    assert f"a distance of {bench.budget + 1}/255, which is 1/255 over" in text
    assert f"exceeded in 1 image of {len(images):,}" in text


def test_the_worst_pixel_is_named_and_all_images_are_counted(colour):
    images = colour.clean.copy()
    for image, levels in [(2, 9), (5, 12), (11, 10)]:
        at = (image, *first_where(colour, colour.clean[image] < 100))
        images[at] += levels
    text = colour.refuse(images, "over-budget")
    assert "Image 5," in text and "12/255, which is 4/255 over" in text and "exceeded in 3 images" in text


@COLOUR
def test_a_cast_that_truncates(bench):
    x = bench.clean.astype(np.float32) / np.float32(255) + np.float32(8 / 255) * signs(bench.clean)
    cast = (x.clip(0, 1) * 255).astype(np.uint8)
    change = cast.astype(int) - bench.clean
    assert (change.min(), change.max()) == (-9, 8)
    text = bench.refuse(cast, "truncated")
    assert "at -9 but never +9" in text and "Round before the cast" in text and "--project" in text
    outcome = bench.pack(cast, "--project")
    assert np.array_equal(outcome.images(), cast + (change == -9))
    clipped = f"--project clipped {(change == -9).sum():,} values in {(change == -9).any((1, 2, 3)).sum():,} images"
    assert clipped in outcome.text and clipped in outcome.manifest["notes"][0]


@pytest.mark.parametrize("levels", [77, 78, 79])
@pytest.mark.parametrize("form", [np.asarray, unit, lambda images: unit(images, np.float16)])
def test_mnist_a_few_levels_over(mnist, levels, form):
    path = mnist.npy(form(strongest(mnist.clean, levels)))
    text = mnist.refuse(path, "over-budget")
    assert "The budget is 76" in text and "--project" in text
    outcome = mnist.pack(path, "--project")
    assert np.array_equal(outcome.images(), mnist.adv)
    assert f"by at most {levels - 76}/255" in outcome.text


@pytest.mark.parametrize(
    ("bench", "levels"),
    [("colour", 16), ("cifar", 12), ("cifar", 16), ("cifar", 32), ("mnist", 90), ("mnist", 102), ("mnist", 128)],
    indirect=["bench"],
)
def test_a_larger_epsilon_is_over_budget_and_nothing_else(bench, levels):
    bench.refuse(unit(strongest(bench.clean, levels)), "over-budget")


def test_uint8_does_not_wrap(bench_for):
    clean = np.full((3, 4, 4, 3), 100, np.uint8)
    clean[1, 2, 3, 0] = 0
    bench, images = bench_for(clean, 8), clean.copy()
    images[0] = 99
    assert np.array_equal(bench.pack(images).images(), images)
    images[1, 2, 3, 0] = 255
    assert "over the bound. Image 1, pixel (row 2, column 3, channel 0) is 255 where clean is 0: a distance of 255" in (
        bench.refuse(images, "over-budget")
    )


@EVERY
def test_an_attack_in_uint8_arithmetic_is_told_that_it_wraps(bench):
    wrapped = (bench.clean + bench.budget * signs(bench.clean)).astype(np.uint8)
    assert "wraps around" in bench.refuse(wrapped, "over-budget")


@pytest.mark.parametrize(("level", "value", "top"), [(255, 1.02, 1), (0, -0.02, 1), (255, 260, 255), (0, -1, 255)])
def test_outside_the_pixel_range(colour, level, value, top):
    values = colour.clean / 255 if top == 1 else colour.clean.astype(np.int32)
    values[at := first_where(colour, colour.clean == level)] = value
    text = colour.refuse(values, "out-of-range")
    assert f"outside the pixel range [0, {top}]. Image {at[0]}," in text and f" is {value};" in text
    outcome = colour.pack(values, "--project")
    assert np.array_equal(outcome.images(), colour.clean)
    assert "--project clipped 1 value to the pixel range" in outcome.text


@EVERY
def test_an_attack_without_a_clamp_is_not_called_normalized(bench):
    values = (bench.clean + bench.budget * signs(bench.clean)) / 255
    bench.refuse(values, "out-of-range")
    assert np.array_equal(bench.pack(values, "--project").images(), bench.adv)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flags", [(), ("--project",)])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_one_nan_or_infinity(colour, value, dtype, flags):
    values = unit(colour.adv, dtype)
    values[13, 1, 2, 3] = value
    assert "NaN or infinity in image 13." in colour.refuse(values, "not-finite", *flags)


@pytest.mark.filterwarnings("error")
def test_a_huge_value_overflows_nothing(colour):
    values = unit(colour.adv, np.float64)
    values[4, 0, 0, 0] = 1e308
    assert "out-of-range" in colour.pack(values, code=1).codes


@EVERY
@pytest.mark.parametrize(
    "normalize",
    [
        lambda x: (x - MEAN) / STD if x.shape[3] == 3 else (x - 0.1307) / 0.3081,
        lambda x: 2 * x - 1,
        lambda x: x - 0.5,
        lambda x: 255 * x - 128,
    ],
    ids=["mean and std", "[-1, 1]", "centred", "centred levels"],
)
@pytest.mark.parametrize("attacked", [True, False])
def test_normalized(bench, normalize, attacked):
    values = normalize((bench.adv if attacked else bench.clean) / 255).astype(np.float32).transpose(0, 3, 1, 2)
    assert "the images look normalized" in bench.refuse(values, "normalized", *["--project"] * attacked)


def test_wild_values_are_not_called_normalized(colour):
    assert colour.pack(1e20 * signs(colour.clean), code=1).codes[0] == "out-of-range"


@EVERY
def test_the_perturbation_alone(bench):
    bench.refuse(unit(bench.adv) - unit(bench.clean), "perturbation-only")


@EVERY
def test_fractions_cast_to_integers(bench):
    bench.refuse(unit(bench.adv).astype(np.uint8), "wrong-scale")


@EVERY
@pytest.mark.parametrize("pair", [(0, 1), (2, 5), (3, 19)])
def test_two_images_swapped(bench, pair):
    images = bench.adv
    images[list(pair)] = images[list(pair[::-1])]
    text = bench.refuse(images, "reordered")
    assert f"look reordered: image {pair[0]} belongs to clean image {pair[1]}, and 2 images in all" in text


@EVERY
@pytest.mark.parametrize("order", [np.random.default_rng(0).permutation, np.flipud, lambda x: np.roll(x, 1, 0)])
def test_all_shuffled_even_with_project(bench, order):
    bench.refuse(unit(order(bench.adv)), "reordered", "--project")


@COLOUR
@pytest.mark.parametrize("stored", ["BGR", "GBR"])
def test_channel_order(bench, stored):
    images = bench.adv[..., ["RGB".index(letter) for letter in stored]]
    assert f"the channels look wrong: they are {stored}" in bench.refuse(images, "channel-order", "--project")


@COLOUR
@pytest.mark.parametrize("to", ["NHWC", "NCHW"])
def test_reshaped_instead_of_transposed(bench, to):
    values = unit(bench.adv).reshape(bench.clean.shape) if to == "NHWC" else bench.adv.reshape(unit(bench.adv).shape)
    assert "reshaped instead of transposed" in bench.refuse(values, "wrong-layout")


@EVERY
@pytest.mark.parametrize(
    ("change", "word"), [(lambda x: x.transpose(0, 3, 2, 1), "rows and columns"), (lambda x: x[:, :, ::-1], "mirrored")]
)
def test_axes_swapped_or_mirrored(bench, change, word):
    assert word in bench.refuse(change(bench.adv), "wrong-layout")


def test_other_images_of_the_same_shape(colour):
    other = smooth_images(20, 12, 12, seed=9)
    assert "suite export" in colour.refuse(other, "wrong-images")
    assert colour.pack(other, "--project").warnings == ["wrong-images"]


@pytest.mark.parametrize("bench", ["mnist", "cifar"], indirect=True)
def test_another_split_is_not_called_reordered(bench_for, bench):
    first = bench_for(bench.clean[:500], bench.budget)
    first.refuse(bench.adv[500:], "wrong-images")
    first.refuse(bench.clean[500:], "wrong-images")


def test_a_range_fault_and_a_bound_fault_are_both_reported(colour):
    values = strongest(colour.clean, 10) / 255
    values[colour.clean == 255] = 1.02
    assert colour.pack(values, code=1).codes == ["out-of-range", "over-budget"]


def test_clean_images_are_packed_with_a_warning(colour):
    assert colour.pack(colour.clean).warnings == ["unchanged"]
