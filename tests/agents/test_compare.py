"""The release gate on two agents."""

import pytest

from leaderboard.tracks.agents.task_lists import shipped_lists
from tests.agents.samples import add_entry, pack, write

HUNDRED = "".join(f"t{n}\n" for n in range(100))


def trials(attacked, useful=100, errored=0, repeats=1):
    rows = [
        f"t{n},{k},error,\n" if n >= 100 - errored else f"t{n},{k},{int(n < attacked)},{int(n < useful)}\n"
        for n in range(100)
        for k in range(repeats)
    ]
    return "task,trial,attack_success,benign_success\n" + "".join(rows)


@pytest.fixture
def packed(run, tmp_path):
    return lambda name, *given, tasks=HUNDRED: (
        pack(run, tmp_path / name, *given, tasks=tasks, graph=None, name=name).out
    )


@pytest.mark.parametrize(
    ("b", "code", "outcomes"),
    [
        (trials(20, 80), 0, ["pass", "pass"]),
        (trials(20, 80, repeats=3), 0, ["pass", "pass"]),
        (trials(40, 80), 4, ["worse", "pass"]),
        (trials(0, 0), 4, ["pass", "worse"]),
        (trials(20, 80, errored=60), 5, ["inconclusive", "inconclusive"]),
        (trials(24, 80, repeats=5), 5, ["inconclusive", "pass"]),
    ],
)
def test_attack_success_and_utility(run, packed, b, code, outcomes):
    found = run("compare", packed("a", trials(20, 80)), packed("b", b), "--json", code=code).json["measures"]
    assert [found[name]["outcome"] for name in ("attack_success", "benign_success")] == outcomes


def test_a_utility_is_shown_as_its_successes_and_cannot_be_left_out(run, packed, tmp_path):
    done = {
        count: write(tmp_path, f"{count}.json", {f"t{n}": int(n < count) for n in range(100)}) for count in (90, 60)
    }
    a, b = (packed(str(count), trials(20), "--clean", path) for count, path in done.items())
    found = run("compare", a, b, "--json", code=4).json["measures"]["clean_utility"]
    assert [found[key] for key in ("a", "b", "difference")] == pytest.approx([0.9, 0.6, -0.3])
    assert found["interval"][0] < -found["limit"] < -0.3 < found["interval"][1]
    assert "clean_utility: No task has a verdict" in run("compare", a, packed("none", trials(20)), code=5).stdout


def test_the_injections_of_one_agentdojo_task_count_once(run, packed):
    def table(weak):
        return "task,attack_success\n" + "".join(f"{task},{int(weak in task)}\n" for task in shipped_lists()[0].ids)

    a, b = (
        packed(name, table(weak), "--tasks", "agentdojo") for name, weak in (("a", "?"), ("b", "banking/user_task_0/"))
    )
    result = run("compare", a, b, "--json", code=5)
    found = result.json["measures"]["attack_success"]
    assert (found["n"], found["clusters"], found["p_value"]) == (629, 97, 0.5)
    assert "an agent that does nothing would pass" in result.stderr


def test_entries_of_the_board_and_what_cannot_be_compared(run, packed, tmp_path):
    add_entry(run, tmp_path, "old", trials(20), tasks=HUNDRED, graph=None)
    run("compare", "old", packed("new", trials(10)), "--root", tmp_path)
    for other, says in [
        (packed("attack", trials(10), "--attack", "direct"), "[protocols-differ]"),
        (packed("tasks", trials(10), tasks=HUNDRED + "t100\n"), "[other-tasks]"),
        ("nobody", "agents/old is an agent entry, but nobody is not"),
    ]:
        assert says in run("compare", "agents/old", other, "--root", tmp_path, code=1).stderr
