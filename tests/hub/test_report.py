"""What the report says, and that it is safe to post."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from advboard.ci.render import render_report
from advboard.ci.report import EntryReport, Report, rates, worst
from advboard.pack.upload import upload_files
from tests import tiny
from tests.hub.fake_hub import REPO
from tests.hub.support import codes
from validator.errors import Problem, Refused
from validator.records.entry import MANIFEST, Source
from validator.tracks.registry import read_manifest


def reviewed(board, *args, **options):
    return board.review("--json", *args, **options).json["entries"][0]


def test_scores_rank_and_new_breaks(board):
    board.accept("weak", {"undefended": tiny.attacked(board.suite, 6)})
    board.accept("strong", {"detector": tiny.attacked(board.suite, 20), "undefended": tiny.attacked(board.suite, 8)})
    sets = {"undefended": tiny.attacked(board.suite, 11, 5), "detector": tiny.attacked(board.suite, 12)}
    board.submit(board.pack("new", sets, claimed={"undefended": 0.25, "mean_robust_accuracy": 0.6, "typo": 0.1}))
    entry = reviewed(board)
    # 11 + 12 images are broken. `strong` had 8 of the 11 and all of the 12; with 8 of 20, undefended still stood.
    assert entry["breaks"] == {"defenses": 3, "broken": 2, "newly_broken": ["undefended"], "own": 23, "new": 3}
    assert [(place["board"], place["rank"], place["ranked"]) for place in entry["places"]["shown"]] == [
        ("tiny-v1", 2, 3)
    ]
    assert [tuple(rate.values()) for rate in entry["rates"]["shown"][:3]] == [
        ("undefended", 0.25, 0.45),
        ("mean_robust_accuracy", 0.6, pytest.approx((0.45 + 0.4 + 1) / 3)),
        ("typo", 0.1, None),
    ]
    assert board.git("status", "--porcelain", "submissions") == ""
    text = board.review().stdout
    assert "| 2 of 3 |" in text and "| 45.0% | 25.0% | +20.0 |" in text and "23, of which 3 are new" in text


def test_the_rows_of_others_that_would_change_are_listed(board):
    board.accept("weak", {"undefended": tiny.attacked(board.suite, 6)})
    board.submit(board.pack("weaker", {"undefended": tiny.attacked(board.suite, 3)}))
    assert "it would change no other entry's row" in board.review().stdout
    board.submit(board.pack("weaker", {"undefended": tiny.attacked(board.suite, 12)}))
    [change] = reviewed(board)["changed_rows"]["shown"]
    assert (change["entry"], change["before"][:6], change["after"][:5]) == ("weak", "100.0%", "50.0%")
    board.run("score", "--pending")
    board.publish()
    board.run("withdraw", "weaker")
    assert f"| ` weak ` | ` An example ` | ` {change['what']} ` | ` 50.0%" in board.review().stdout


@pytest.mark.parametrize("options", [(), ("--no-score",)])
def test_an_entry_whose_page_fails_is_refused_and_another_teams_is_not(board, monkeypatch, options):
    from leaderboard.site import content

    def items(track, entries, *args, whole=content.track_items):
        return {}["spearman"] if any(e.manifest.id == "fatal" for e in entries) else whole(track, entries, *args)

    monkeypatch.setattr(content, "track_items", items)
    report = board.run("review", board.pack("fatal"), "--json", *options, code=1).json
    assert codes(report) == ["page-failed"] and "KeyError" in report["problems"][0]["message"]
    board.accept("fatal")
    board.run("review", board.pack("other"), *options)


def test_an_update_is_neither_ranked_against_nor_a_copy_of_its_old_self(board):
    board.accept("first")
    board.submit(board.pack("first", {"undefended": tiny.attacked(board.suite, 13)}))
    entry = reviewed(board)
    assert (entry["places"]["shown"][0]["ranked"], entry["copies"]["shown"]) == (1, [])


def test_no_score_shows_claims_alone(board, tmp_path):
    board.submit(board.pack("first", claimed={"undefended": 0.125}))
    text = board.review("--no-score", "--out", tmp_path / "report.md").stdout
    assert "12.5%" in text and "40.0%" not in text and "rank" not in text
    assert (tmp_path / "report.md").read_text() == text


def test_a_folder_is_reviewed_without_git_or_the_hub(board, hub):
    assert "| 1 of 1 |" in board.run("review", board.pack("first")).stdout
    assert hub.log == []


def test_an_outage_is_the_boards_failure(board, hub):
    board.submit(board.pack("first"))
    hub.fail(".", 503)
    text = board.review(code=3).stdout
    assert "The submission is not at fault" in text and "HTTP 503" in text and "efused" not in text


def test_a_hub_pull_request_that_would_not_be_merged_is_pointed_out(board, hub):
    board.submit(board.pack("first"))
    hub.pulls[1].head = hub.add_commit(hub.pulls[1].head, {"README.md": b"Changed."})
    assert "moved on from the pinned commit" in board.review("--no-score").stdout


def test_the_worst_excess_is_cropped(board):
    slight, far = tiny.attacked(board.suite, levels=9), tiny.clean(board.suite)
    step = 30 if far[3, 7, 1, 2] < 128 else -30
    far[3, 7, 1, 2] = int(far[3, 7, 1, 2]) + step
    packed = board.pack("first", {"undefended": slight, "noisy": far})
    manifest = read_manifest(packed)
    manifest.replace(source=Source(hub=upload_files(manifest, packed, REPO))).write(
        board.manifest("first").parent / MANIFEST
    )
    report = board.review("--json", code=1).json
    crop = report["entries"][0]["crop"]
    assert codes(report) == ["over-budget", "over-budget"]
    assert [crop[key] for key in ("defense", "image", "channel", "top", "left")] == ["noisy", 3, 2, 4, 0]
    assert f"| 7 | 0 | **{step:+d}** | 0 | 0 | 0 |" in render_report(report)


def test_an_unreadable_entry_of_the_board_is_named_and_refuses_nothing(board):
    board.manifest("garbled").parent.mkdir(parents=True)
    board.manifest("garbled").write_text("{")
    assert "images/garbled cannot be read" in board.run("review", board.pack("first"), "--no-score").stdout


def test_uncommitted_changes_are_pointed_out(board):
    board.submit(board.pack("first"))
    assert "not committed" in board.run("review").stderr


def outside_code(markdown):
    """The structure and the running text of a page, as a CommonMark parser with tables reads it."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    return [
        (part.type, part.content * (part.type != "code_inline"))
        for token in tokens
        for part in token.children or [token]
    ]


def report_with(text):
    entry = EntryReport(text, "add", {"name": text}, worst([Problem(text, text)]), text, rates=rates({text: 0.5}, {}))
    return render_report(Report("0" * 40, worst([Problem(text, text)]), (entry,)).to_json())


_MARKUP = ["@team", "#1", "`", "``", "|", "\\", "\n", "\r", "<b>", "-->", "[a](https://example.org)", "$x$", " ", "*"]


@given(st.lists(st.sampled_from(_MARKUP) | st.text(max_size=3), max_size=8))
def test_no_text_changes_anything_outside_its_code_span(parts):
    text = "".join([*parts[:4], "x", *parts[4:]])
    assert outside_code(report_with(text)) == outside_code(report_with("x"))


def test_a_forged_report_is_inert_or_refused(board):
    board.submit(board.pack("first", claimed={"undefended": 0.5}))
    document = board.review("--json").json

    def leaves(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            if isinstance(item, dict | list):
                yield from leaves(item)

    rendered = 0
    for holder, key in list(leaves(document))[::3]:
        holder[key], kept = "@team <b>", holder[key]
        try:
            assert "@team" not in json.dumps(outside_code(render_report(document)))
            rendered += 1
        except Refused:
            pass
        holder[key] = kept
    assert rendered > 10


def test_the_report_fits_a_comment_and_keeps_one_problem_of_each_kind():
    problems = worst([Problem("note", "w", True), *[Problem("common", "é" * 5000)] * 500, Problem("rare", "once")])
    assert ([problem.code for problem in problems.shown[:2]], problems.more) == (["common", "rare"], 487)
    text = render_report(Report("0" * 40, problems, (EntryReport("e", "add", findings=problems),) * 10).to_json())
    assert len(text.encode()) < 65_000 and text.startswith("## advboard: refused") and "cut here" in text
