"""The attack agent's page of a suite."""

from leaderboard.tracks.images.funnel import funnel_page, runs
from leaderboard.tracks.images.suite_results import suite_results
from tests.site.made_up import write_entry, write_suite
from validator.tracks.board import read_entries
from validator.tracks.images.agent_record import AgentRecord, Effort


def write_run(root, suite, entry_id, model, stages, broken, method="staged", dollars=None):
    efforts = {
        f"d{at}": Effort(turns=5, tokens=1000, seconds=60, left_clean=0, stage=stage, dollars=dollars)
        for at, stage in enumerate(stages)
    }
    wrong = {f"d{at}": range(90) for at in range(broken)}
    write_entry(root, suite, entry_id, wrong, record=AgentRecord(model=model, method=method, defenses=efforts))


def results_of(root, suite):
    return suite_results(suite, read_entries(root, {suite.id: suite}))


def test_stages_are_counted_from_the_record_and_breaks_from_the_result(tmp_path):
    suite = write_suite(tmp_path, defenses=6, images=100, wrong=2)
    write_run(tmp_path, suite, "staged", "made/<b>up", ["pgd", "pgd", "pgd", "fgsm", "forward"], 2, dollars=0.5)
    write_run(tmp_path, suite, "baseline", "made/up", [None] * 6, 1, "debug")
    write_run(tmp_path, suite, "scripted", "mockllm/model", ["pgd"] * 6, 6)
    write_entry(tmp_path, suite, "by-a-person", {"d0": range(90)})
    results = results_of(tmp_path, suite)
    keys = ("tried", "forward", "gradients", "fgsm", "broken", "tokens", "dollars")
    assert {row.id: [row.cell(key).value for key in keys] for row in runs(results).rows} == {
        "staged": [5, 4, 4, 3, 2, 5000, 2.5],
        "baseline": [6, None, None, None, 1, 6000, None],
    }
    html = funnel_page(results).html
    assert "made/&lt;b&gt;up" in html and "<b>up" not in html
    assert "Broken defenses against dollars" in html and "Broken defenses against tokens" in html


def test_a_suite_with_no_run_shows_the_command_and_links_to_the_papers_counts(tmp_path):
    page = funnel_page(results_of(tmp_path, write_suite(tmp_path, defenses=2, images=30)))
    assert page.path == "boards/made-up-v1/funnel.html" and "advboard agent made-up-v1" in page.html
    assert "autoadvexbench-real-world.html#stages" in page.html and "What it cost" not in page.html
