"""Every norm, a bound for each defense, and targeted and minimal suites, against a linear model's closed form."""

import json

import numpy as np
import pytest

import advboard
from advboard.lab.authoring.consistency import make_probes
from advboard.lab.authoring.epsilon import read_bound
from tests.images import linear
from validator.bounds import Bound
from validator.errors import Refused
from validator.suites.catalog import shipped_suite
from validator.suites.images import clean_images
from validator.suites.model import read_suite

COUNT = len(linear.CLEAN)
# Each norm's epsilon, its budget worked out by hand, and how many of the eight margins that budget crosses.
BOUNDS = {"linf": ("2/255", 2, 4), "l2": ("0.1", 650, 6), "l1": ("0.2", 51, 4), "l0": ("1", 1, 8)}
EACH = [option for norm, row in BOUNDS.items() for option in (f"--norm={norm}={norm}", f"--epsilon={norm}={row[0]}")]

# It draws no numbers unless it is noisy, and its logits are small enough for the cross-entropy to have a gradient.
CODE = linear.CODE.replace("torch.randn(len(x))", "(self.noise and torch.randn(len(x)))").replace(".float()", " / 100")
CODE += """

class Picky(Linear):
    def forward(self, x):
        return torch.where(super().forward(x)[:, 1] > -0.01, -1, 0)


class Rounded(Linear):
    def forward(self, x):
        return super().forward((x * 255).round() / 255)
"""


@pytest.fixture
def make(run, tmp_path):
    """`make("a b=noisy", ...options)` creates a suite on a board. Each defense is the linear model unless named."""
    np.savez(tmp_path / "x.npz", images=linear.CLEAN, labels=np.zeros(COUNT, int))
    np.save(tmp_path / "ones.npy", np.ones(COUNT, int))
    (tmp_path / "net.py").write_text(CODE)

    def invoke(names, *options, code=0, suite_id="line-v1"):
        pairs = [name.partition("=") for name in names.split()]
        defenses = [f"--defense={name}=python:{tmp_path / 'net.py'}:{what or 'Linear'}" for name, _, what in pairs]
        folder = tmp_path / "suites" / suite_id
        result = run("suite", "create", folder, "--images", tmp_path / "x.npz", *defenses, *options, code=code)
        assert folder.exists() == (code == 0)
        result.folder = folder
        return result

    return invoke


def strongest_change(norm, budget):
    """The 8-bit change within the budget that raises w . d most; under L2, one within a level's worth of it."""
    weights, change = linear.WEIGHTS.ravel(), np.zeros(linear.WEIGHTS.size)
    match norm:
        case "linf":
            change = budget * np.sign(weights)
        case "l2":
            change = np.trunc(weights * np.sqrt(budget / (weights**2).sum()))
            change[2::4] += 1
            change[np.flatnonzero(weights == 2)] += 1
        case "l1":
            change[0] = budget
        case "l0":
            change[:3] = 255 * np.sign(weights[:3])
    return change.reshape(linear.SHAPE)


def attacked(norm):
    return (linear.CLEAN + strongest_change(norm, BOUNDS[norm][1])).clip(0, 255).astype(np.uint8)


def pack(run, suite, out, **sets):
    for name, images in sets.items():
        np.save(out.with_name(f"{name}.npy"), images)
    files = [f"{name}={out.with_name(f'{name}.npy')}" for name in sets]
    run("pack", "images", suite, *files, "--name", "Closed form", "--out", out)
    return out


def test_the_hand_counts_agree_with_the_closed_form():
    for norm, (_, budget, crossed) in BOUNDS.items():
        assert sum(linear.least_measure(norm, margin) <= budget for margin in linear.MARGINS) == crossed


def test_each_defense_has_its_own_bound_all_the_way(make, run, tmp_path):
    folder = make(" ".join(BOUNDS), *EACH).folder
    (listed,) = run("suite", "list", folder, "--json").json
    assert (listed["minimal"], listed["targeted"]) == (False, False)
    assert [(d["norm"], d["budget"]) for d in listed["defenses"]] == [(n, row[1]) for n, row in BOUNDS.items()]
    assert "L0 1 pixel" in run("suite", "list", folder).stdout
    assert "L1 0.2: l1" in run("suite", "export", folder, "--out", tmp_path / "out.npz").stdout

    audit = run("suite", "audit", folder, "--json").json
    assert all(found["ok"] and not found["warnings"] for found in audit["defenses"].values())

    suite = advboard.load_suite(folder)
    assert [suite.info(norm).epsilon for norm in BOUNDS] == pytest.approx([2 / 255, 650**0.5 / 255, 0.2, 1])
    assert suite.targets() is None
    with pytest.raises(Refused, match=r"info\(ID\).norm"):
        _ = suite.norm

    entry = pack(run, folder, tmp_path / "entry", **{norm: attacked(norm) for norm in BOUNDS})
    scores = run("score", entry, "--suite", folder, "--json").json["defenses"]
    assert {n: s["robust_accuracy"] for n, s in scores.items()} == {n: 1 - row[2] / COUNT for n, row in BOUNDS.items()}


def test_the_narrowest_option_holds(make):
    suite = read_suite(
        make("a b c", "--norm=L2", "--norm=c=l1", "--epsilon=9", "--epsilon=x=1", "--epsilon=b=2").folder
    )
    assert [d.bound for d in suite.defenses.values()] == [Bound("l2", 255**2), Bound("l2", 510**2), Bound("l1", 255)]


def test_a_bound_is_part_of_the_hash(make):
    hashes = set()
    for options in ((), ("--norm=b=l1",), ("--epsilon=b=2/255",), ("--minimal",)):
        hashes.add(read_suite(make("a b", "--epsilon=1/255", "--force", *options).folder).sha256)
    assert len(hashes) == 4


@pytest.mark.parametrize(
    ("norm", "text", "budget"),
    [("l2", "0.5", 16256), ("l2", "36/255", 1296), ("l2", "1.58", 162328), ("l1", "12", 3060), ("l0", "12", 12)],
)
def test_epsilon_is_read_exactly(norm, text, budget):
    assert read_bound(norm, text) == (Bound(norm, budget), [])


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--norm=l0", "--epsilon=0.5"], 1, "it counts pixels"),
        (["--epsilon=12"], 1, "pass --norm"),
        (["--epsilon=a=0.1"], 1, "Defense b has no epsilon"),
        (["--epsilon=1", "--norm=l3"], 2, "linf, l2, l1, l0"),
        (["--epsilon=1", "--norm=z=l2"], 2, "no dataset or defense z"),
    ],
)
def test_bad_bounds(make, options, code, words):
    assert words in make("a b", *options, code=code).stderr


def test_a_bound_in_levels_that_allows_everything_is_a_warning(make):
    assert "allows any image at all" in make("a", "--norm=l2", "--epsilon=128").stderr


@pytest.mark.parametrize("norm", BOUNDS)
def test_the_audits_noise_keeps_and_uses_the_bound(norm):
    bound = Bound(norm, BOUNDS[norm][1])
    measures = bound.measure(linear.CLEAN, make_probes(linear.CLEAN, bound, 3 * COUNT)[COUNT : 2 * COUNT])
    assert ((measures > 0.9 * bound.budget) & (measures <= bound.budget)).all()


def test_the_audit_transfers_under_the_bound_of_the_defense_that_it_tests(make, run):
    """One level crosses three margins, and eight levels cross all."""
    folder = make("undefended narrow=Rounded wide=Rounded", "--epsilon=1/255", "--epsilon=wide=8/255").folder
    zero, transfer = run("suite", "audit", folder, "--json").json["defenses"]["wide"]["warnings"]
    assert zero["code"] == "zero-gradients" and "fools it on 100% of 8 images" in transfer["message"]


@pytest.mark.parametrize(("target", "robust"), [(1, 0.5), (2, 1.0)])
def test_a_targeted_suite(make, run, tmp_path, target, robust):
    np.save(tmp_path / "t.npy", np.full(COUNT, target))
    folder = make("a", "--epsilon=2/255", "--targets", tmp_path / "t.npy").folder
    assert run("suite", "list", folder, "--json").json[0]["targeted"]
    assert run("suite", "audit", folder, "--json").json["ok"]
    run("suite", "export", folder, "--out", tmp_path / "out.npz")
    run("suite", "export", folder, "--out", tmp_path / "pngs")
    suite = advboard.load_suite(folder)
    written = np.load(tmp_path / "out.npz")["targets"], np.loadtxt(tmp_path / "pngs" / "targets.txt"), suite.targets()
    assert [list(targets) for targets in written] == [[target] * COUNT] * 3
    assert (suite.targeted, suite.info("a").baseline) == (True, 1)
    entry = pack(run, folder, tmp_path / "entry", a=attacked("linf"))
    assert run("score", entry, "--suite", folder, "--json").json["defenses"]["a"]["robust_accuracy"] == robust


@pytest.mark.parametrize(
    ("targets", "words"),
    [
        (np.arange(COUNT) % 2, "for 4 images the target is the true label"),
        (np.ones(COUNT + 1), "for 8 images"),
        (np.eye(3)[[1] * COUNT], "shape (8, 3)"),
        (np.full(COUNT, 1.5), "whole number"),
        (np.full(COUNT, -1), "whole number"),
        (np.full(COUNT, 3), "the target 3, but only 3 classes"),
        (np.array([{}] * COUNT), "neither a valid .npy file of numbers"),
    ],
)
def test_bad_targets(make, tmp_path, targets, words):
    np.save(tmp_path / "t.npy", targets)
    assert words in make("a", "--epsilon=2/255", "--targets", tmp_path / "t.npy", code=1).stderr


def test_a_minimal_suite_scores_the_least_distances(make, run, tmp_path):
    folder = make("a", "--minimal", "--epsilon=4/255").folder
    assert run("suite", "list", folder, "--json").json[0]["minimal"] and advboard.load_suite(folder).minimal
    assert run("suite", "audit", folder, "--json").json["ok"]
    least = np.array([linear.least_measure("linf", margin) for margin in linear.MARGINS]).clip(max=4)
    images = (linear.CLEAN + least[:, None, None, None] * np.sign(linear.WEIGHTS)).astype(np.uint8)
    score = run("score", pack(run, folder, tmp_path / "entry", a=images), "--suite", folder, "--json").json
    assert score["defenses"]["a"]["robust_accuracy"] == pytest.approx(least.mean() / 4)
    assert score["defenses"]["a"]["median_distance"] == pytest.approx(np.median(least) / 255)


@pytest.mark.parametrize(
    ("names", "options", "words"),
    [
        ("a=noisy", ["--randomized=a"], "cannot hold a, which is randomized: its answer at a given distance"),
        ("a=noisy", [], "cannot hold a, which is randomized, as two runs"),
        ("a=Picky", ["--rejects=a"], "cannot hold a, which rejects: it defends any image"),
        ("a=Picky", ["--classes=3"], "cannot hold a, which rejects some clean images"),
        ("a", ["--targets=ones.npy"], "both targeted and minimal"),
    ],
)
def test_what_a_minimal_suite_refuses(make, names, options, words):
    assert words in make(names, "--minimal", "--epsilon=4/255", *options, code=1).stderr


@pytest.mark.parametrize(
    ("options", "remark"),
    [
        (["--norm=l2", "--epsilon=0.2"], None),
        (["--norm=l2", "--epsilon=0.1", "--minimal"], None),
        (["--norm=l2", "--epsilon=0.05"], "its budget has shrunk from L2 0.09998 to L2 0.04991"),
        (["--norm=l1", "--epsilon=12"], "its bound has changed from L2 0.09998 to L1 12"),
        (["--norm=l2", "--epsilon=0.1", "--targets=ones.npy"], "not made for its new targets"),
    ],
)
def test_carrying_needs_the_same_norm_and_targets(make, run, tmp_path, monkeypatch, options, remark):
    monkeypatch.chdir(tmp_path)
    make("a", "--norm=l2", "--epsilon=0.1")
    make("a", *options, suite_id="line-v2")
    (tmp_path / "submissions" / "images").mkdir(parents=True)
    pack(run, "line-v1", tmp_path / "mine", a=attacked("l2")).rename("submissions/images/closed-form")
    (carried,) = run("suite", "carry", "line-v1", "line-v2", "--json").json
    assert (carried["new_id"] is None) == bool(remark)
    assert remark is None or remark in carried["remarks"][0]


ABOUT = {"licence": "MIT", "published": [{"what": "PGD", "value": 0.5, "source": "Table 1"}]}


def test_about_is_stored_and_is_outside_the_hash(make, tmp_path):
    (tmp_path / "about.json").write_text(json.dumps({"b": ABOUT}))
    plain = read_suite(make("a b", "--epsilon=2/255").folder)
    suite = read_suite(make("a b", "--epsilon=2/255", "--force", "--about", tmp_path / "about.json").folder)
    assert ([d.about.to_json() for d in suite.defenses.values()], suite.sha256) == ([{}, ABOUT], plain.sha256)


@pytest.mark.parametrize(
    ("about", "words"),
    [
        (ABOUT, "an object for each defense"),
        ({"nett": ABOUT}, "Did you mean 'net'?"),
        ({"net": {"published": [{**ABOUT["published"][0], "value": 50}]}}, "about.json: net: published[0].value"),
        ({"net": {"source": "ftp://example.org/net"}}, "about.json: net: source"),
    ],
)
def test_bad_about(make, tmp_path, about, words):
    (tmp_path / "about.json").write_text(json.dumps(about))
    assert words in make("net", "--epsilon=2/255", "--about", tmp_path / "about.json", code=1).stderr


@pytest.mark.parametrize("norm", BOUNDS)
def test_a_minimal_zoo_has_the_published_nets_and_their_first_images(norm, data_dir, monkeypatch):
    monkeypatch.setenv("ADVBOARD_DATA", str(data_dir))
    suite = shipped_suite(f"zoo-{norm}-v1")
    assert suite.minimal and len(suite.defenses) == 6
    for name, defense in suite.defenses.items():
        source = shipped_suite(f"{defense.dataset.name}-zoo-v1")
        original = source.defenses[name]
        assert defense.sha256 == original.sha256
        assert np.array_equal(defense.clean, original.clean[:, :500])
        assert np.array_equal(clean_images(suite, defense.dataset), clean_images(source, original.dataset)[:500])
