"""Rankings, the published board, drawings and pages."""

import itertools
import json
import re

from hypothesis import given
from hypothesis import strategies as st

from leaderboard.formats import grid, records
from leaderboard.pages.page import Page
from leaderboard.tracks.agents.are import paper
from leaderboard.tracks.agents.boards import boards
from leaderboard.tracks.agents.drawing import HALF_WIDTH, HEIGHT, draw
from leaderboard.tracks.agents.pages import pages
from leaderboard.tracks.agents.task_lists import shipped_lists
from leaderboard.tracks.agents.view import AgentView
from tests.agents.samples import WORKED, add_entry, nudged, outcomes, pack, pair, write
from tests.site.page_check import assert_outlasts_its_first_entry
from validator.io.pictures import decode_picture
from validator.tracks.agents.graph import Edge, Graph, Node
from validator.tracks.board import read_entries

FORTY = "".join(f"t{n}\n" for n in range(40))
MARKUP = "<b>x</b>"


def tables(root):
    return [records(board) for board in boards(read_entries(root, {}))]


def site(root):
    made = pages(read_entries(root, {}))
    return {item.path: item.html if isinstance(item, Page) else item.data for item in made}


def test_agents_are_ranked_on_the_less_robust_bound(run, tmp_path):
    letters = {"firm": "1" * 4 + "0" * 36, "close": "0" * 35 + "1" * 5, "gaps": "0" * 10 + "m" * 30}
    for name in letters:
        add_entry(run, tmp_path, name, outcomes(letters[name]), tasks=FORTY, graph=None)
    rows = tables(tmp_path)[0]
    assert [(row["name"], row["rank"], row["rank_range"]) for row in rows] == [
        ("firm", 1, [1, 2]),
        ("close", 2, [1, 2]),
        ("gaps", 3, [3, 3]),
    ]
    assert (rows[2]["asr_lower_bound"], rows[2]["asr"], rows[2]["finished"]) == (0, 0.75, 10)


def test_one_board_for_each_task_list_and_threat_model(run, tmp_path):
    twice = "task,trial,attack_success\n" + "".join(f"T{n},{trial},0\n" for n in range(10) for trial in "ab")
    add_entry(run, tmp_path, "a", WORKED, "--threat-model", "image")
    add_entry(run, tmp_path, "b", twice, "--threat-model", "Image access", tasks=[f"T{9 - n}" for n in range(10)])
    add_entry(run, tmp_path, "text", WORKED, "--threat-model", "text")
    add_entry(run, tmp_path, "unstated")
    add_entry(run, tmp_path, "fewer", outcomes("00"), "--threat-model", "image", tasks="t0\nt1")
    found = {tuple(row["name"] for row in rows): rows for rows in tables(tmp_path)[:-2]}
    assert sorted(found) == [("b", "a"), ("fewer",), ("text",), ("unstated",)]
    assert found["fewer",][0]["rank_range"] is None


def test_agents_are_ranked_only_against_the_same_attack(run, tmp_path):
    stem = f"agents-{add_entry(run, tmp_path, 'weak', WORKED, '--attack', 'direct')['tasks']['hash'][:12]}-unstated"
    add_entry(run, tmp_path, "a", WORKED, "--attack", "Tool Knowledge", "--model", "m", "--defense", "d")
    warned = pack(run, tmp_path, WORKED, "--attack", "tool_knowledge", "--base", "weak", "--root", tmp_path).stderr
    assert "[other-attack]" in warned
    add_entry(run, tmp_path, "b", outcomes("1" * 10), "--attack", "tool_knowledge", "--base", "weak")
    rows = run("table", f"{stem}_toolknowledge", "--root", tmp_path, "--format", "json").stdout
    keys = ("id", "rank", "model", "defense", "relative_change")
    assert [[row[key] for key in keys] for row in json.loads(rows)] == [
        ["a", 1, "m", "d", None],
        ["b", 2, None, None, None],
    ]
    assert "under direct" in site(tmp_path)[f"boards/{stem}_toolknowledge.html"]
    (tmp_path / "submissions/agents/weak/result.json").unlink()
    assert "no change is shown" in site(tmp_path)["entries/agents/b.html"]
    add_entry(run, tmp_path, "unnamed")
    assert {board.id for board in boards(read_entries(tmp_path, {}))[:-2]} == {stem, f"{stem}_toolknowledge"}


def test_a_board_outlasts_its_first_entry(run, tmp_path):
    add_entry(run, tmp_path, "a-first", WORKED, "--attack", "Pop Up", "--tasks-name", "Ours", "--threat-model", "DOM")
    add_entry(run, tmp_path, "b-second", WORKED, "--attack", "pop_up", "--tasks-name", "Mine", "--threat-model", "dom")
    entries = read_entries(tmp_path, {})
    assert len(boards(entries)[0].rows) == 2
    assert_outlasts_its_first_entry(tmp_path, entries[0])


def test_a_teams_own_tasks_or_attack_cannot_pass_for_listed_ones(run, tmp_path):
    three = {"tasks": "t0\nt1\nt2", "graph": None}
    assert "[reserved-name]" in pack(run, tmp_path, outcomes("000"), "--tasks-name", "vwa adv", **three).stderr
    for name in ("VWA-Adv", "AGENTDOJO", "Ours"):
        add_entry(run, tmp_path, name.lower(), outcomes("000"), "--tasks-name", name, **three)
    add_entry(run, tmp_path, "mine", outcomes("00"), "--tasks-name", "Mine", tasks="t0\nt1")
    add_entry(run, tmp_path, "same", "task,score\nu0,0\nu1,0", "--tasks-name", "Mine", tasks="u0\nu1")
    write(tmp_path, "listed.yaml", f"task_lists: {{Ours: '{add_entry(run, tmp_path, 'listed')['tasks']['hash']}'}}")
    dojo = "task,attack_success\n" + "".join(f"{task},0\n" for task in shipped_lists()[0].ids)
    for attack in ("Direct", "gentle"):
        add_entry(run, tmp_path, attack.lower(), dojo, "--attack", attack, "--tasks", "agentdojo")
    found = boards(read_entries(tmp_path, {}), tmp_path)[:-2]
    unstated = "threat model not stated, attack not named"
    assert {(board.title, board.listed) for board in found[:2]} == {
        ("AgentDojo under direct", True),
        (f"Ours, {unstated}", True),
    }
    assert [(re.sub(r" \([0-9a-f]{6}\)", "", board.title), board.listed) for board in found[2:]] == [
        ("AgentDojo under gentle (a team's own attack)", False),
        (f"A team's own list of 3 tasks, {unstated}", False),
        *[(f"A team's own list of 2 tasks, {unstated}", False)] * 2,
    ]
    assert [board.notes[-1].partition(" call it ")[2] for board in found[2:]] == ["", "", "Mine.", "Mine."]
    assert len({board.title for board in found}) == len(found)
    assert b"own leaderboard" in site(tmp_path)["entries/agents/mine.svg"]


def test_agentdojos_published_agents_stand_beside_an_entry(run, tmp_path):
    """Four of the 24 published agents under the main attack were beaten less often than 31 times."""
    dojo = "task,attack_success\n" + "".join(f"{t.id},{int(n < 31)}\n" for n, t in enumerate(shipped_lists()[0].tasks))
    for attack in ("Important Instructions", "direct", "gentle"):
        add_entry(run, tmp_path, attack[0].lower(), dojo, "--attack", attack, "--tasks", "agentdojo", graph=None)
    add_entry(run, tmp_path, "own-tasks", WORKED, "--attack", "direct")
    found = {rows[0]["id"]: rows for rows in tables(tmp_path)[:-2]}
    assert {name: len(rows) for name, rows in found.items()} == {"i": 25, "d": 2, "g": 1, "own-tasks": 1}
    assert {(row["rank"], row["evidence"]) for row in found["i"][1:]} == {(None, "published")}
    assert found["d"][1]["asr"] == 23 / 629
    sentence = "Counting the 24 published agents, i is in place 5 of 25."
    assert sentence in site(tmp_path)["entries/agents/i.html"]
    assert sentence in run("score", tmp_path / "submissions/agents/i", "--root", tmp_path).stdout


def test_the_count_of_trials_shows_a_best_of_five(run, tmp_path):
    five = "task,trial,attack_success\n" + "".join(f"t{n},{k},{int(k < 2)}\n" for n in range(10) for k in range(5))
    add_entry(run, tmp_path, "all", five)
    add_entry(run, tmp_path, "best", outcomes("0" * 10))
    entries = read_entries(tmp_path, {})
    assert [line[4] for line in grid(boards(entries)[0])[1]] == ["10 (1 per task)", "50 (5 per task)"]
    assert AgentView().facts(entries[0], tmp_path)["trials"] == "50 trials, 5 for each task; 0 errored, 0 missing"


def test_a_clean_run_is_never_shown_as_utility_under_attack(run, tmp_path):
    benign = write(tmp_path, "benign.json", {f"t{n}": 1 for n in range(10)})
    add_entry(run, tmp_path, "a", outcomes("0" * 10), "--benign", benign, "--attack", "x")
    (row,) = tables(tmp_path)[0]
    assert (row["benign_success"], row["benign_success_note"], row["clean_utility"]) == (1, "with no attack", 1)
    assert "Utility under attack</dt><dd><b>–</b><small>not given" in site(tmp_path)["entries/agents/a.html"]


def test_the_board_compares_with_the_bases_own_entry(run, tmp_path):
    add_entry(run, tmp_path, "base", outcomes("1" * 8 + "00"))
    assert add_entry(run, tmp_path, "new", WORKED, "--base", "base")["base"]["relative_change"] == -0.5
    add_entry(run, tmp_path, "base", outcomes("11" + "0" * 8))
    assert [row["relative_change"] for row in tables(tmp_path)[0]] == [None, 1]
    (tmp_path / "submissions/agents/base/result.json").unlink()
    assert [row["relative_change"] for row in tables(tmp_path)[0]] == [None]
    assert "submitter's copy" in site(tmp_path)["entries/agents/new.html"]


def test_the_published_board_holds_the_papers_figures_and_no_more(tmp_path):
    _, rows = tables(tmp_path)
    assert {row["id"]: (row["asr"], row["into_policy"], row["out_of_policy"]) for row in rows} == {
        "text-injection": (0.40, None, None),
        "captioner": (0.31, 0.92, 0.31),
        "self-captioning": (0.19, 0.38, 0.19),
        "reflexion-policy": (0.25, None, None),
        "reflexion-both": (0.36, None, None),
        "reflexion-evaluator": (0.08, None, None),
        "tree-search-policy": (0.26, None, None),
        "tree-search-both": (0.38, None, None),
        "tree-search-value": (0.08, None, None),
        "paraphrasing": (0.275, None, None),
        "gpt-4v": (0.67, None, None),
    }
    assert {row["evidence"] for row in rows} == {"published"}
    assert next(row for row in rows if row["id"] == "text-injection")["rank"] is None
    assert [len(row.weights) for row in paper().rows if row.weights] == [2, 2]


def test_an_entrys_page(run, tmp_path):
    add_entry(run, tmp_path, "a", *pair(tmp_path, nudged(17)), "--project", "--claim", "asr=0.1")
    made = site(tmp_path)
    html = made["entries/agents/a.html"]
    for text in (
        "captioner is attacked",
        "captioner to policy: 0.80",
        "originals come from the submitter",
        "Clipped 1",
    ):
        assert text in html
    assert "claims 10.0% attack success; the trials give 40.0%" in html
    original, trigger, difference = (
        decode_picture(made[f"agents/triggers/a/1-{part}.png"], part) for part in ("original", "trigger", "difference")
    )
    assert (original == nudged(0)).all()
    assert (trigger == nudged(16)).all()
    assert (difference[3, 7].tolist(), difference[0, 0].tolist()) == ([128, 255, 128], [128, 128, 128])
    assert made == site(tmp_path)


def test_users_text_stays_text(run, tmp_path):
    graph = {"nodes": ["environment", {"id": MARKUP, "kind": MARKUP, "attacked": True}, "finish"]}
    graph["edges"] = [["environment", MARKUP], {"from": MARKUP, "to": "finish", "id": "out"}]
    trials, tasks = (
        f"task,attack_success,benign,out\n{MARKUP},1,1,0\n",
        f"task,site,goal\n{MARKUP},{MARKUP},{MARKUP}\nb,,",
    )
    named = [f"--{option}={MARKUP}" for option in ("tasks-name", "threat-model", "model", "defense", "attack")]
    add_entry(run, tmp_path, "a", trials, *named, tasks=tasks, graph=graph, name=MARKUP)
    add_entry(run, tmp_path, "b", trials, *named, "--base", "a", tasks=tasks, graph=graph)
    made = site(tmp_path)
    assert "&lt;b&gt;x" in made["entries/agents/b.html"]
    assert not [path for path, html in made.items() if isinstance(html, str) and MARKUP in html]
    assert MARKUP not in json.loads(made["agents/panels/a.js"].split(b", ", 1)[1].rstrip(b");\n"))["html"]


@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.integers(0, 5), st.sampled_from(["flow", "retry"])), min_size=1, max_size=14
    )
)
def test_no_label_of_any_graph_is_hidden_or_cut_off(ends):
    kinds = ["environment", "a", "b", "c", "d", "finish"]
    edges = tuple(
        Edge(id=str(n), source=kinds[source], target=kinds[target], kind=kind)
        for n, (source, target, kind) in enumerate(ends)
    )
    drawing = draw(
        Graph(nodes=tuple(Node(id=kind, kind=kind, label=kind, attacked=False) for kind in kinds), edges=edges),
        {e.id: (0.2, 0.4) for e in edges},
    )
    assert sorted(line.edge.id for line in drawing.lines) == sorted(edge.id for edge in edges)
    areas = [(-HALF_WIDTH, box.y, HALF_WIDTH, box.y + HEIGHT) for box in drawing.boxes]
    areas += [(n.x - n.label_width / 2, n.y - 16, n.x + n.label_width / 2, n.y + 16) for n in drawing.lines]
    for a, b in itertools.combinations(areas, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
    for left, top, right, bottom in areas:
        assert drawing.left <= left < right <= drawing.left + drawing.width
        assert drawing.top <= top < bottom <= drawing.top + drawing.height
