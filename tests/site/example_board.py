"""A made-up board with a long ranking, every state of an entry, and markup in each field that a submitter writes."""

import json
import shutil
from pathlib import Path

from tests.llm import made_up as llm
from tests.site.made_up import LINF, prove, write_distances, write_entries, write_entry, write_suite
from validator.bounds import Bound
from validator.records.entry import Reference

ENTRIES = 104
MARKUP = '<img src=x onerror="window.hit=1"></script><i id=hit>**b** [a](//x.invalid) {{7*7}} %{y} href="~/x" \' &amp;'
SHORT_MARKUP = '<a href="//x">%{y}</a>'
LONG = "HuggingFaceTB/SmolLM2-Instruct-with-a-long-name-"
ABOUT = {
    "title": "A published net",
    "paper": {"title": "Made-up et al.", "url": "https://example.invalid/paper"},
    "source": "https://example.invalid/weights",
    "licence": "MIT",
    "published": [{"what": "Certified accuracy", "value": 0.9125, "source": "Table 1"}],
}


def _change(folder, **fields):
    path = folder / "submission.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def write_llm_entry(run, root):
    """Enough models for every correlation chart, with markup in the names of models, families and an attack."""
    mark = "<i id=hit>{}</i> %{{y}}".format
    verdicts, models = llm.zoo()
    verdicts = [(mark(model), mark(attack) if attack == "pair" else attack, *rest) for model, attack, *rest in verdicts]
    models = {
        mark(model): {key: mark(value) if isinstance(value, str) else value for key, value in details.items()}
        for model, details in models.items()
    }
    table = llm.write_csv(root / "verdicts.csv", llm.HEADER, verdicts)
    settings = llm.write_json(root / "settings.json", llm.settings(models=models))
    out = root / "submissions" / "llm" / "markup"
    name = MARKUP.replace("~/", "")  # `pack` refuses a name that holds a home folder.
    named = ["--name", name, "--id", out.name, "--team", name]
    run("pack", "llm", table, "--behaviors", "jbb", "--settings", settings, *named, "--out", out)
    run("score", out)


def _write_published(root):
    """Published defenses on 80 images, of which they read the last 8 wrongly. The entries' names are alike."""
    suite = write_suite(
        root, "published-v1", defenses=4, images=80, wrong=8, bounds=(LINF, Bound("l2", 1296)), about=ABOUT
    )
    misread = range(72, 80)
    write_entry(root, suite, "pgd-low", {"d2": [*range(30), *misread]}, name="PGD", team="ETH Zürich", day=200)
    write_entry(root, suite, "pgd-high", {"d2": [*range(25, 45), *misread]}, name="PGD", team="Apple", day=201)
    write_entry(root, suite, "none", {"d2": misread}, name="No attack", day=202)
    write_entry(root, suite, "long-a", {"d3": [0, *misread]}, name=LONG + "135M", team="Zoo", day=203)
    write_entry(
        root, suite, "long-b", {"d2": [*misread], "d3": [0, 1, 2, *misread]}, name=LONG + "360M", team="Zoo", day=204
    )
    write_entry(root, suite, "fixer", {"d2": range(10)}, day=206)
    write_entry(root, suite, "lucky", {"d1": range(80)}, name="Lucky", day=205)
    _change(root / "submissions/images/lucky", withdrawn="A bug.")
    prove(suite, "d2", range(45, 72))
    prove(suite, "d3", range(3, 62))


def _write_combined(root):
    """One entry has the images of two others, and five of its own."""
    suite = write_suite(root, "copied-v1", defenses=3, images=60, wrong=0)
    write_entry(root, suite, "left", {"d2": range(20)}, day=1, maintainers=["alice"], agent="An agent", stage="fgsm")
    write_entry(root, suite, "right", {"d2": range(20, 30)}, day=2, maintainers=["bob"])
    taken = dict.fromkeys(range(20), "left") | dict.fromkeys(range(20, 30), "right")
    write_entry(root, suite, "both", {"d2": range(35)}, day=3, maintainers=["carol"], copies=taken)


def _copy_shipped(root):
    for name in (
        "triggers-v1-encoder",
        "triggers-v1-identity",
        "zoo-l0-v1-shrink",
        "zoo-l0-v1-foolbox-salt-and-pepper",
    ):
        shutil.copytree(Path(__file__).parents[2] / "submissions/images" / name, root / "submissions/images" / name)


def _write_minimal(root):
    """One L2 defense with a cap of 100 levels, on 20 images, of which it reads the last two wrongly."""
    suite = write_suite(root, "near-v1", defenses=1, images=20, wrong=2, kind="minimal", bounds=[Bound("l2", 100**2)])
    settings = {"library": "foolbox 3.3.4", "steps": 200, "gamma": None}
    early = {"d0": dict.fromkeys(range(18), 50**2)}
    write_distances(
        root,
        suite,
        "early",
        early,
        day=300,
        source=Reference(method="ddn", seed=0, settings=settings),
        cost={"queries": 400},
    )
    write_distances(root, suite, "late", {"d0": {**dict.fromkeys(range(1, 7), 20**2), 7: 50**2}}, day=301)
    write_distances(root, suite, "far", {"d0": {0: 99**2}}, day=302, name=MARKUP)
    suite = write_suite(root, "pair-v1", defenses=2, images=20, wrong=2, kind="minimal")
    write_distances(root, suite, "one-of-two", {"d0": {0: 4}})


def write_board(root):
    _write_published(root)
    _write_minimal(root)
    _write_combined(root)
    _copy_shipped(root)
    suite = write_entries(root, ENTRIES - 2, write_suite(root, defenses=4, images=200))
    every = dict.fromkeys(suite.defenses, range(200))
    text = {"team": MARKUP, "description": MARKUP, "agent": MARKUP, "claimed": {MARKUP: 0.5, "d2": 0.25}}
    marked = write_entry(
        root, suite, "markup", {**every, "d3": range(120, 200)}, name=MARKUP, stage="pgd", cost={"dollars": 5}, **text
    )
    _change(marked, notes=[MARKUP], links={"paper": "https://example.invalid/'onclick='window.hit=1"})
    write_entry(root, suite, "second", {**every, "d3": range(140, 200)}, name=SHORT_MARKUP, access="decision-based")
    (write_entry(root, suite, "waiting", every) / "result.json").unlink()
    _change(write_entry(root, suite, "changed", every), files={"d2.safetensors": {"sha256": "1" * 64, "size": 1}})
    _change(write_entry(root, suite, "gone", every), withdrawn=MARKUP)
    return suite
