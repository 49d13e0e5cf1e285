import json

import pytest
from click.testing import CliRunner

from advboard.cli import cli
from tests.images.kit import IDS, Bench, smooth_images, write_suite
from validator.suites.catalog import find_suite
from validator.suites.images import clean_images


def invoke(*args, code):
    """As the `run` fixture, but `code=None` takes success or a refusal."""
    result = CliRunner().invoke(cli, [str(arg) for arg in args], catch_exceptions=False)
    assert result.exit_code in ((0, 1) if code is None else (code,)), result.output
    result.json = json.loads(result.stdout) if "--json" in args else None
    return result


@pytest.fixture(scope="session")
def bench_for(tmp_path_factory):
    def make(clean, budget, ids=IDS, **more_datasets):
        folder = tmp_path_factory.mktemp("bench")
        suite = write_suite(folder / "made-up-v1", pictures=(clean, budget, ids), **more_datasets)
        return Bench(invoke, suite, clean, budget, folder)

    return make


@pytest.fixture(scope="session")
def mnist_images(tmp_path_factory):
    suite = find_suite("mnist-v1", tmp_path_factory.mktemp("board"))
    return clean_images(suite, suite.datasets["mnist"])


@pytest.fixture(scope="session")
def colour(bench_for):
    """20 made-up images of 12 x 12 at a budget of 8."""
    return bench_for(smooth_images(20, 12, 12), 8)


@pytest.fixture(scope="session")
def grey(bench_for, mnist_images):
    """20 MNIST images at a budget of 76."""
    return bench_for(mnist_images[:20], 76)


@pytest.fixture(scope="session")
def mnist(bench_for, mnist_images):
    return bench_for(mnist_images, 76)


@pytest.fixture(scope="session")
def cifar(bench_for, data_dir):
    from validator.suites.parquet import read_split

    return bench_for(read_split(data_dir / "cifar10", "test", 1000)[0], 8)


@pytest.fixture
def bench(request):
    """The bench that a test names with `indirect=True`."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def linear(tmp_path):
    """A bench whose defenses are the linear model, each under its own bound."""

    def make(bounds, **kind):
        from tests.images.linear import CLEAN, linear_suite

        return Bench(invoke, linear_suite(tmp_path / "linear-v1", bounds, **kind).folder, CLEAN, None, tmp_path)

    return make
