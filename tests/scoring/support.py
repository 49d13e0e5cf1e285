import json
import sys

from tests import tiny
from validator.io.arrays import decode_array

COMMAND = [sys.executable, "-m", "advboard"]

# Sound on the clean images. The first element of the first image picks a fault.
FAULTY = (
    tiny.DEFENSES
    + """

import os
import time


class Faulty(Threshold):
    def forward(self, x):
        logits, fault = super().forward(x), round(float(x[0, 0, 0, 0]) * 255) - 124
        print("a defense may print")
        if fault == 1:
            raise RuntimeError("out of luck")
        if fault == 2:
            os._exit(7)
        if fault == 3:
            time.sleep(600)
        if fault == 4:
            logits[3, 0] = float("nan")
        return {5: logits[1:], 6: logits.argmax(1) + 1, 7: logits.argmax(1) - 1, 8: None}.get(fault, logits)


def faulty():
    return Faulty()
"""
)


def add_entry(board, suite, name, count, defenses=None):
    """An entry that flips the first `count` images, and leaves the others near the threshold for noise to decide."""
    images = tiny.attacked(suite, levels=2)
    images[:count] = tiny.attacked(suite)[:count]
    folder = board / "submissions" / "images" / name
    tiny.pack(folder, suite, dict.fromkeys(defenses or suite.defenses, images), name=name)
    return folder


def result_of(folder):
    return json.loads((folder / "result.json").read_text())


def labels_of(result):
    return {
        name: decode_array(item["labels"]).tolist() for name, item in result["defenses"].items() if item["submitted"]
    }


def outcomes_of(board):
    """All that was measured on a board, without times and devices."""
    results = {path.parent.name: result_of(path.parent) for path in board.glob("submissions/*/*/result.json")}
    return {name: (labels_of(result), result.get("transfer"), result["seed"]) for name, result in results.items()}


def forget_results(board):
    for path in board.glob("submissions/*/*/result.json"):
        path.unlink()
