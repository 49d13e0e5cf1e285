import subprocess
import sys

from tests import tiny

SCRIPT = """
import sys
from advboard.cli import cli

entry, suite, board = sys.argv[1:]
cli(["check", entry, "--suite", suite], standalone_mode=False)
assert not {"torch", "pandas", "scipy", "plotly", "pyarrow", "huggingface_hub"} & set(sys.modules)
for words in (["--help"], ["pack", "--help"], ["suite", "--help"], ["table", "mnist-v1"], ["build", "--out", board]):
    assert not cli(words, standalone_mode=False), words
    assert "torch" not in sys.modules, words
"""


def test_check_table_build_and_help_never_import_torch(tmp_path, tiny_suite, request):
    tiny.pack(tmp_path / "entry", tiny_suite, {"noisy": tiny.clean(tiny_suite)})
    command = [sys.executable, "-c", SCRIPT, tmp_path / "entry", tiny_suite.folder, tmp_path / "site"]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
