"""The first two guides, run as they are written. `.ci/run` names an install with no extras to run them in."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

DOCS = Path(__file__).parents[2] / "docs"
PYTHON = os.environ.get("ADVBOARD_PLAIN_PYTHON", sys.executable)

pytestmark = pytest.mark.slow


def blocks(page, language, before):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (DOCS / page).read_text().partition(before)[0])


def commands(page, before):
    lines = [shlex.split(line) for block in blocks(page, "sh", before) for line in block.splitlines()]
    return [[PYTHON, "-m", *line] for line in lines if line[0] == "advboard"]


def output(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_getting_started_ends_on_the_entrys_page(tmp_path):
    (script,) = blocks("getting-started.md", "python", "## Where")
    (tmp_path / "my_attack.py").write_text(script)
    *steps, serve = commands("getting-started.md", "## Where")
    *_, table = [output(step, tmp_path) for step in steps]
    assert "My attack" in table
    result = json.loads((tmp_path / "my-attack" / "result.json").read_text())
    assert result["defenses"]["undefended"]["robust_accuracy"] < 0.05
    with subprocess.Popen([*serve, "--port", "0"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            assert "My attack" in urlopen(f"{address}boards/mnist-v1.html").read().decode()
            assert urlopen(f"{address}entries/images/{result['id']}.html").status == 200
        finally:
            server.terminate()


def test_the_guide_for_images_attacks_packs_checks_and_scores(tmp_path):
    (script,) = blocks("submit-images.md", "python", "## 5.")
    output([PYTHON, "-c", script], tmp_path)
    steps = commands("submit-images.md", "## 5.")
    assert [step[3] for step in steps] == ["pack", "check", "score"]
    printed = "".join(output(step, tmp_path) for step in steps)
    result = json.loads((tmp_path / "my-attack" / "result.json").read_text())
    assert result["defenses"]["undefended"]["robust_accuracy"] <= 0.01
    assert result["summary"]["broken"] == 1
    for line in "".join(blocks("submit-images.md", "text", "## 5.")).splitlines():
        assert re.search(r"[\d,.]+".join(map(re.escape, line.split("..."))), printed), line
