import subprocess
import sys

from tests import tiny

SCRIPT = """
import sys
from advboard.cli import cli

cli(["score", *sys.argv[1:]], standalone_mode=False)
boards = {"plotly", "mkdocs", "leaderboard.site"}
assert not boards & set(sys.modules), boards & set(sys.modules)
"""


def test_printing_claims_loads_no_board(run, tmp_path, tiny_suite, request):
    entry = tmp_path / "entry"
    tiny.pack(entry, tiny_suite, {"undefended": tiny.attacked(tiny_suite)}, claimed={"undefended": 0.25})
    run("score", entry, "--suite", tiny_suite.folder)
    command = [sys.executable, "-c", SCRIPT, entry, "--suite", tiny_suite.folder]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0 and "25.0%" in done.stdout, done.stderr
