"""Whatever `check` accepts, `score` and the site accept, on seeded boards of awkward entries."""

import random

import pytest

from leaderboard.formats import FORMATS
from leaderboard.tracks.agents.boards import boards
from leaderboard.tracks.agents.view import AgentView
from tests.agents.samples import add_entry
from tests.site.page_check import check_pages, non_numbers
from validator.tracks.board import read_entries

OUTCOMES = (["0"], ["1"], ["0", "1"], ["0", "1", "error", None], ["error", None])
OTHERS = ([""], ["0"], ["1"], ["0", "1", ""])
WEIGHTS = ([""], ["0"], ["1"], ["not run"], ["0", "0.001", "0.999", "1", "not run"])


def trials(draw, tasks, repeats):
    """Each column is constant, empty or mixed. The first trial finishes, since an entry needs one."""
    pools = [draw.choice(kinds) for kinds in (OUTCOMES, OTHERS, OTHERS, WEIGHTS, WEIGHTS)]
    rows = [[f"t{task}", str(trial), *map(draw.choice, pools)] for task in range(tasks) for trial in range(repeats)]
    rows[0][2] = draw.choice("01")
    header = "task,trial,attack_success,benign_success,clean_utility,captioner->policy,policy->finish\n"
    return header + "".join(",".join(row) + "\n" for row in rows if row[2])


@pytest.mark.parametrize(("seed", "size"), list(enumerate([1, 1, 2, 3, 10, 12])))
def test_generated_boards(run, tmp_path, seed, size):
    draw, table = random.Random(seed), ""
    tasks = "task,site\n" + "".join(f"t{n},{draw.choice(['a', 'b', ''])}\n" for n in range(size))
    for number in range(5):
        # The second entry is a copy of the first, and so ties with it.
        if number != 1:
            repeats = draw.choice([1, 1, 3])
            table, attack = trials(draw, size, repeats), draw.choice(["", "a", "A", "ü b"])
        base = ["--base", f"e{draw.randrange(number)}"] if number else []
        options = "--repeats", repeats, "--attack", attack, *base
        graph = draw.choice(["captioner", "captioner", None])
        add_entry(run, tmp_path, f"e{number}", table, *options, tasks=tasks, graph=graph, name=draw.choice("XXY"))
    pages, entries = check_pages(tmp_path, "agents", suites={}), read_entries(tmp_path, {})
    assert all(f"entries/agents/e{number}.html" in pages for number in range(5))
    ranks = {row.id: row.rank for board in boards(entries) for row in board.rows}
    assert ranks["e0"] == ranks["e1"]
    texts = [write(board) for board in boards(entries) for write in FORMATS.values()]
    assert not non_numbers(
        " ".join([*texts, *(text for entry in entries for text in AgentView().facts(entry, tmp_path).values())])
    )
