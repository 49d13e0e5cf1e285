"""What only a real process shows."""

import os
import subprocess
import sys


def test_output_in_a_windows_pipe_keeps_every_character(tmp_path):
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-m", "advboard", "table", "are", "--root", tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert "─" in done.stdout.decode()
