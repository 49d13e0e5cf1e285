import shutil

import pytest

from tests.submitted_defenses import ten


@pytest.fixture(scope="session")
def ten_suite(tmp_path_factory):
    return ten.make_suite(tmp_path_factory.mktemp("suites") / "ten-v1")


@pytest.fixture
def root(tmp_path, ten_suite):
    """A board with that suite and no entries."""
    (tmp_path / "board" / "submissions").mkdir(parents=True)
    shutil.copytree(ten_suite.folder, tmp_path / "board" / "suites" / "ten-v1")
    return tmp_path / "board"
