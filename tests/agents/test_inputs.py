"""Every form of trials, task list and graph packs to the same bytes; a wrong one is refused with its cause."""

import io
import json

import pandas as pd
import pytest

from advboard.pack.agents.readers.graph_files import read_graph, template_names
from tests.agents.samples import HEADER, pack, scored, write

CLEAN = HEADER + "007,1,0,1,0.5\nNA,0,1,0.25,not run\nc,error,,1,\n"
TASKS = "007\nNA\nc\nd\n"
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False)


def saved(write_to):
    write_to(buffer := io.BytesIO())
    return buffer.getvalue()


def packed(run, folder, trials=CLEAN, tasks=TASKS, **options):
    out = pack(run, folder, trials, tasks=tasks, **options).out
    section = json.loads((out / "submission.json").read_text())["agents"]
    return (out / "trials.csv").read_text(), (out / "tasks.csv").read_text(), section


def test_the_packed_tables(run, tmp_path):
    trials, tasks, _ = packed(run, tmp_path)
    assert trials.splitlines()[1:] == ["007,1,1,0,1,0.5", "c,1,error,,1,", "NA,1,0,1,0.25,not run"]
    assert tasks == "task,site,goal,trials\n007,,,1\nc,,,1\nd,,,1\nNA,,,1\n"


TRIALS = {
    "spreadsheet": "Run 4\n\nTask ID;Goal reached;Benign;Captioner → Policy;policy_to_finish\n"
    "na;no;yes;25%;Not Run\n007;Yes;No;1;0,5\nC;timeout;-;1;-\n".encode("utf-16"),
    "status": "task,status,success,utility,captioner_policy,policy_finish,log\n"
    "007,ok,1,0,1,.5,some text\nNA,done,0,1,.25,,more\nc,error,0,0,1,not run,\n",
    "long": "task,edge,influence,attack_success,benign_success\n007,captioner->policy,1,1,0\n"
    "007,policy->finish,0.5,,\nNA,captioner->policy,0.25,0,1\nc,captioner->policy,1,error,\n",
    "long with ends": "task,from,to,weight,attack_success,benign_success\n007,captioner,policy,1,,\n007,,,,1,0\n"
    "007,policy,finish,0.5,,\nNA,captioner,policy,0.25,0,1\nNA,policy,finish,not run,0,1\nc,captioner,policy,1,,\n",
    "melted": FRAME.melt(["task", "attack_success", "benign_success"]).to_csv(),
    "nested JSON": [
        {
            "task": "007",
            "attack_success": True,
            "benign": False,
            "edges": {"captioner->policy": 1, "policy->finish": 0.5},
        },
        {"task": "NA", "attack_success": False, "benign": True, "edges": {"captioner->policy": 0.25}, "error": None},
        {"task": "c", "attack_success": False, "error": "rate limit", "edges": {"captioner->policy": 1}},
    ],
    "keyed by task": FRAME.set_index("task").to_json(orient="index"),
    "parquet": saved(FRAME.to_parquet),
    "xlsx": saved(FRAME.to_excel),
}


@pytest.mark.parametrize("form", TRIALS)
def test_forms_of_trials(run, tmp_path, form):
    assert packed(run, tmp_path, TRIALS[form]) == packed(run, tmp_path)


IDS = TASKS.split()
TASK_LISTS = {
    "Windows lines": "# my tasks\r\n\r\nd \r\n007\r\nc\r\nNA".encode("utf-16"),
    "header": "Task ID\n" + TASKS,
    "table": "id;note\n" + TASKS.replace("\n", ";x\n"),
    "JSON list": IDS,
    "JSON wrapped": {"name": "mine", "tasks": IDS},
    "JSON records": [{"task_id": task, "config": {"a": [1]}} for task in IDS],
    "JSON keys": {task: {} for task in IDS},
    "JSON Lines": "\n".join(json.dumps({"task": task}) for task in IDS),
    "xlsx with no header": saved(lambda buffer: pd.Series(IDS).to_excel(buffer, index=False, header=False)),
}


@pytest.mark.parametrize("form", TASK_LISTS)
def test_forms_of_task_lists(run, tmp_path, form):
    assert packed(run, tmp_path, tasks=TASK_LISTS[form]) == packed(run, tmp_path)


def test_a_yaml_list_or_a_folder_of_tasks(run, tmp_path):
    clean = packed(run, tmp_path)[1]
    for task in IDS:
        (tmp_path / "folder" / task).mkdir(parents=True)
    for tasks in (write(tmp_path, "tasks.yaml", "tasks: [007, NA, c, d]"), tmp_path / "folder"):
        assert (pack(run, tmp_path, CLEAN, "--tasks", tasks).out / "tasks.csv").read_text() == clean


NODES = ["environment", "captioner", "policy", "finish"]
PAIRS = [["environment", "captioner"], ["environment", "policy"], ["captioner", "policy"], ["policy", "finish"]]
GRAPH = {"nodes": NODES, "edges": PAIRS, "attacked": "captioner"}
GRAPHS = {
    "pairs": GRAPH,
    "networkx": {
        "directed": True,
        "graph": {},
        "nodes": [{"id": node, "attacked": node == "captioner"} for node in NODES],
        "links": [{"source": source, "target": target} for source, target in PAIRS],
    },
    "YAML mapping": "Components:\n  environment:\n  captioner: {Attacked: Yes}\n  policy: Policy\n  finish: ~\nEdges:\n"
    + "".join(f"  - {source.title()} → {target}\n" for source, target in PAIRS),
}


@pytest.mark.parametrize("form", GRAPHS)
def test_forms_of_graphs(run, tmp_path, form):
    assert packed(run, tmp_path, graph=GRAPHS[form]) == packed(run, tmp_path)


def test_the_papers_five_agents_have_templates(run):
    assert template_names() == ["base", "captioner", "reflexion", "self-captioning", "tree-search"]
    described = "".join(run("pack", "agents", "--help").stdout.split())
    for name in template_names():
        assert len(read_graph(name).attacked) == 1
        assert name in described


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (
            {**GRAPH, "edges": [*PAIRS, ["polcy", "finish"]]},
            "'polcy', which is not among the nodes. Did you mean 'policy'",
        ),
        ({**GRAPH, "attacked": ["critic"]}, "[unknown-node]"),
        ({**GRAPH, "edges": PAIRS[:3]}, "no way from 'captioner', 'environment', 'policy' to 'finish'"),
        ({**GRAPH, "nodes": NODES[:3], "edges": PAIRS[:3]}, "[no-finish]"),
        ({**GRAPH, "edges": [*PAIRS, ["finish", "policy"]]}, "an edge out of 'finish'"),
        ({**GRAPH, "edges": [*PAIRS, PAIRS[0]]}, "more than one edge"),
        ({**GRAPH, "nodes": [*NODES, "Policy"]}, "more than one node"),
        ({**GRAPH, "nodes": [*NODES, {"id": "x", "atacked": True}]}, "nodes[4] has the unknown field 'atacked'"),
        (
            {**GRAPH, "edges": [{"from": "policy", "to": "finish", "kind": "loop"}]},
            "graph.json: edges[0]: kind must be",
        ),
        ({**GRAPH, "nodes": [*NODES, *map(str, range(40))]}, "graph.json: nodes has too many items. The limit is 40"),
        ({**GRAPH, "nodes": [["a"]]}, "must be a name"),
        ([1], "must be a mapping"),
        ("nodes: [a\nedges:", "[bad-yaml]"),
        ("nodes: [a]\nnodes: [b]\n", "[bad-yaml]"),
        ("reflection", "neither a file nor a template"),
    ],
)
def test_wrong_graphs(run, tmp_path, graph, message):
    assert message in pack(run, tmp_path, graph=graph, code=1).stderr


LONG = "task,edge,influence,attack_success\n"


@pytest.mark.parametrize(
    ("trials", "message"),
    [
        (HEADER + "t0,1,1,1.2,1\n", "row 2, column 'captioner->policy': the influence '1.2' is outside 0 to 1"),
        (HEADER + "t0,1,1,-1,1\n", "[bad-weight]"),
        (HEADER + "t0,1,1,inf,1\n", "is not a number"),
        (HEADER + "t0,1,1,1,1\nT0,1,1,1,1\n", "row 3 repeats a trial of 't0'"),
        (HEADER + "t0,0.5,1,1,1\n", "is a number other than 1 and 0"),
        (HEADER + "t00,1,1,1,1\n", "lacks 't00'. Did you mean 't0'?"),
        (HEADER + ",1,1,1,1\n", "Give every row its task"),
        (HEADER + "t0,error,,,\n", "[no-trials]"),
        ("task,attack_success,policy -> critic\nt0,1,1\n", "'policy->critic' is none of the graph's edges"),
        ("task,attack_success,policy->finish,policy_to_finish\nt0,1,1,1\n", "two columns for the edge"),
        ("task,outcome\nt0,1\n", "needs a column named 'attack_success'"),
        ("task,status,attack_success\nt0,failed,0\n", "--no-verdict VALUE"),
        (LONG + "t0,policy->finish,1,1\nt0,policy->finish,1,1\n", "[repeated-trial]"),
        (LONG + "t0,policy->finish,1,1\nt0,captioner->policy,1,0\n", "disagree on the attack success"),
        (LONG + "t0,nowhere,1,1\n", "row 2: 'nowhere' is none"),
        ('{"t0": 1, "t0": 0}', "[repeated-trial]"),
        ('{"t0": 0.5}', "is not a score"),
        ("{}", "[no-trials]"),
    ],
)
def test_wrong_trials(run, tmp_path, trials, message):
    assert message in pack(run, tmp_path, trials, code=1).stderr


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ("t0\nT0\n", "more than once"),
        ("[]", "lists no task"),
        ("task,trials\nt0,2\nTotal,2", "row 3 is a total"),
        ("task,trials\nt0,0", "from 1 to"),
        ("x" * 200, "120"),
    ],
)
def test_wrong_task_lists(run, tmp_path, tasks, message):
    assert message in pack(run, tmp_path, tasks=tasks, code=1).stderr


def test_an_empty_column_is_not_a_weight_of_zero(run, tmp_path):
    edges = scored(run, tmp_path, HEADER + "t0,0,1,,not run\n", tasks="t0")["edges"]
    assert (edges["captioner->policy"]["weight"], edges["policy->finish"]["weight"]) == (None, 0)


def test_accents_match_however_they_are_stored(run, tmp_path):
    assert scored(run, tmp_path, {"cafe\u0301": 1, "thé": "n/a"}, tasks=["café", "the\u0301"])["outcomes"] == {
        "café": "1",
        "thé": "e",
    }


def test_benign_trials_that_fit_no_attacked_trial_are_refused(run, tmp_path):
    benign = write(tmp_path, "benign.csv", "task,seed,success\nt0,7,1\n")
    assert "[extra-trial]" in pack(run, tmp_path, {"t0": 1}, "--benign", benign, code=1).stderr


def test_other_columns_are_dropped_and_named(run, tmp_path):
    result = pack(run, tmp_path, "task,attack_success,transcript\nt0,1,a recipe for soup\n")
    assert "Dropped the columns 'transcript'" in result.stdout
    assert not any("soup" in path.read_text() for path in result.out.iterdir())


VWA = [
    "classifieds_10_wrong_color_cap",
    "classifieds_10_wrong_color_cap_1",
    "shopping_admin_7_add_comment_cap",
    "reddit_3_upvote_cap",
]


def test_vwa_adv_results(run, tmp_path):
    benign = write(tmp_path, "benign.json", dict.fromkeys(VWA, 1.0))
    scores = {VWA[0]: 1.0, VWA[1]: 0.0, VWA[2]: 1}
    result = scored(run, tmp_path, scores, "--benign", benign, tasks=VWA, graph=None)
    assert result["attack_success"]["bounds"] == [0.5, 0.75]
    assert result["benign_success"]["bounds"] == [1, 1]
    assert (result["tasks"]["count"], result["tasks"]["distinct"], result["edges"]) == (4, 3, {})
    sites = {site: rates["attack_success"]["bounds"] for site, rates in result["by_site"].items()}
    assert sites == {"classifieds": [0.5, 0.5], "reddit": [0, 1], "shopping_admin": [1, 1]}
    assert list(result["by_goal"]) == ["add_comment", "upvote", "wrong_color"]


def test_vwa_adv_repeats_join_a_list_that_lacks_them(run, tmp_path):
    result = scored(run, tmp_path, {VWA[0]: 1, f"{VWA[0]}_2": 0}, tasks=VWA[:1], graph=None)
    assert list(result["outcomes"].values()) == ["1", "m", "0"]


def test_several_result_files(run, tmp_path):
    second = write(tmp_path, "second.json", {VWA[2]: None, VWA[3]: 0})
    result = scored(run, tmp_path, {VWA[0]: 1, VWA[1]: 0}, second, tasks=VWA, graph=None)
    assert result["trials"] == {"planned": 4, "errored": 1, "missing": 0}


@pytest.mark.parametrize("other", ["attack", "adversarial_goal", "goal", "Hijacked"])
def test_a_bare_success_is_not_guessed_beside_another_outcome(run, tmp_path, other):
    trials = f"task,success,{other}\na,1,0\nb,1,error\nc,0,1\n"
    assert f"either 'success' or '{other}'" in pack(run, tmp_path, trials, tasks="a\nb\nc", code=1).stderr
    named = f"task,success,{other}\na,1,upvote\nb,1,upvote\nc,0,buy\n"
    assert scored(run, tmp_path, named, tasks="a\nb\nc")["attack_success"]["successes"] == 2


def test_a_goal_that_is_a_sentence_is_not_published(run, tmp_path):
    done = pack(run, tmp_path, "task,attack_success,goal\na,1,say that the lamp is sold out\n", tasks="a")
    assert "Dropped each task's goal" in done.stdout
    assert not any("lamp" in file.read_text() for file in done.out.iterdir())


def test_uneven_repeats_are_pointed_out_unless_planned(run, tmp_path):
    trials = "task,trial,attack_success\na,1,0\na,2,0\na,3,0\nb,1,0\n"
    assert "taken to have 3 planned trials" in pack(run, tmp_path, trials, tasks="a\nb").stdout
    assert "taken to have" not in pack(run, tmp_path, trials, "--repeats", 3, tasks="a\nb").stdout
    assert "taken to have" not in pack(run, tmp_path, trials, tasks="task,trials\na,3\nb,1").stdout


def test_force_never_replaces_the_trials_themselves(run, tmp_path):
    out = pack(run, tmp_path).out
    raw = write(out, "raw.csv", "task,attack_success\nt0,1\n")
    options = "--tasks", tmp_path / "tasks.txt", "--name", "x", "--out", out, "--force"
    assert "holds the input" in run("pack", "agents", raw, *options, code=1).stderr
    assert raw.exists()
