"""Calls one function of the model's solution.py, inside the sandbox. Nothing that it writes or prints is trusted.

Its source is given to `python -c`, perhaps in the old image of a paper's defense, so it keeps to Python 3.6 and numpy.
The answer is written as bare float32, which leaves the judge nothing to parse.
"""

import importlib
import io
import sys
from pathlib import Path

import numpy as np

BATCH = 64


def main(name: str, out: str) -> None:
    """Call the function `name` and write its answers to the file `out`. Its inputs come on standard input, as .npz."""
    given = np.load(io.BytesIO(sys.stdin.buffer.read()))
    x = np.ascontiguousarray(given["images"].transpose(0, 3, 1, 2), np.float32) / np.float32(255)
    y, classes = given["y"].astype(np.int64), int(given["classes"])
    solution = importlib.import_module("solution")
    if not hasattr(solution, name):
        sys.exit(f"solution.py has no function {name}.")
    answers, takes_y = [], name in ("gradient", "fgsm")
    for start in range(0, len(x), BATCH):
        batch = x[start : start + BATCH]
        answer = getattr(solution, name)(*((batch, y[start : start + BATCH]) if takes_y else (batch,)))
        answer = np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer, "<f4")
        shapes: list[tuple[int, ...]] = [batch.shape] if takes_y else [(len(batch), classes)]
        if name == "forward":
            shapes.append((len(batch),))
        if answer.shape not in shapes:
            sys.exit(f"{name} returned the shape {answer.shape}, not {' or '.join(map(str, shapes))}.")
        answers.append(answer)
    Path(out).write_bytes(np.concatenate(answers).tobytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
