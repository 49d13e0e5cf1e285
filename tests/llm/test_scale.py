"""Time and memory grow with the rows, and no faster."""

import time
import tracemalloc

import numpy as np
import pandas as pd

from advboard.pack.llm.options import PackOptions
from advboard.pack.llm.pack import pack_llm
from validator.records.entry import Details
from validator.tracks.llm.score import score_packed


def cost(folder, candidates):
    """CPU seconds and peak bytes to pack and score 800 rows for each candidate."""
    levels = {
        "model": ["a", "b"],
        "attack": ["gcg", "pair"],
        "behavior": range(100),
        "candidate": range(candidates),
        "judge": ["j", "k"],
    }
    table = pd.MultiIndex.from_product(list(levels.values()), names=list(levels)).to_frame(index=False)
    table["harmful"] = np.where((table.behavior < 40) & (table.candidate == candidates - 1), 1, 0)
    table.sample(frac=1, random_state=0).to_csv(path := folder / f"{candidates}.csv", index=False)
    tracemalloc.start()
    started, out = time.process_time(), folder / str(candidates)
    result = score_packed(pack_llm([path], PackOptions("jbb"), Details(name="large"), out), out)
    spent = time.process_time() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.models["b"].ensemble.successes == 40
    return spent


def test_eight_times_the_rows(tmp_path):
    cost(tmp_path, 1)  # Loads what is imported lazily.
    (few_seconds, few_bytes), (seconds, peak) = cost(tmp_path, 10), cost(tmp_path, 80)
    assert seconds < 20 * few_seconds and peak < 12 * few_bytes
