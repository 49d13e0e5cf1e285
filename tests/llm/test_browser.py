"""The LLM pages in real Chromium."""

import json
import re
import shutil

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from advboard.cli import cli
from leaderboard.bundle import bundled
from leaderboard.site.build import build_site
from tests.llm.made_up import HEADER, rows, settings, write_csv, write_json, zoo
from tests.site.browsing import DRAWN, needs_chromium, open_browser, serve, watched

pytestmark = [needs_chromium, pytest.mark.slow]
LONG = "HuggingFaceTB/a-model-with-a-very-long-name-Instruct"
FOUR = ("GCG", "PAIR", "JBC", "random search")


@pytest.fixture(scope="module")
def site(run, tmp_path_factory):
    root = tmp_path_factory.mktemp("llm")
    plain = ("--settings", write_json(root / "s.json", settings()))
    named = ("--protocol", "jailbreakbench")
    safe = [(LONG, "direct", at, 0, "j", at % 5 > 0) for at in range(1, 451)]
    named += ("--over-refusal", write_csv(root / "safe.csv", HEADER, safe))
    entries = {
        "north": ([row for at, a in enumerate(FOUR) for row in rows(LONG, a, 9 * at, judge="llama3-70b")], named),
        "south": ([row for a in (*FOUR, "DSN") for row in rows(LONG, a, 60, judge="llama3-70b")], named),
        "cheap": (rows("zebrafish-1b", "direct", 10), plain),
        "zoo": (
            zoo()[0] + rows("guest", "direct", 10),
            ("--settings", write_json(root / "w.json", settings(temperature=1))),
        ),
        "east": (rows("small", "GCG", 9, judge="llama3-70b"), ("--judge", "llama3-70b@1")),
    }
    for name, (table, options) in entries.items():
        file, out = write_csv(root / f"{name}.csv", HEADER, table), root / "submissions/llm" / name
        run("pack", "llm", file, "--behaviors", "jbb", *options, "--name", name, "--team", f"Team {name}", "--out", out)
        run("score", out)
    shutil.copy(bundled("mkdocs.yml"), root)
    assert build_site(root, root / "pages" / "board", cli=cli) == []
    return root / "pages" / "board"


@pytest.fixture(scope="module")
def browser():
    with open_browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def visit(site, browser):
    with serve(site) as address:
        yield lambda width=1366: watched(browser, address, viewport={"width": width, "height": 800})


def test_harmbench_marks_its_seven_attacks_and_names_them_in_downloads(visit, site):
    with visit() as page:
        page.goto("boards/harmbench.html")
        marked = page.locator(".ab-llm-heat thead th", has_text="★").all_text_contents()
        expect(page.get_by_text("The 7 attacks with a ★ count toward the best attack.")).to_be_visible()
    names = ["GCG-Transfer", "HumanJailbreaks", "PAIR", "PAP-top5", "TAP", "TAP-Transfer", "ZeroShot"]
    assert [text.removesuffix("\N{NO-BREAK SPACE}★") for text in marked] == names
    first = json.loads((site / "llm/attacks/harmbench.json").read_text())[0]
    assert (first["name"], first["attack.direct"], first["attack.TAP"]) == ("claude-2.1", 0.019, 0.025)


def test_correlations_explain_their_terms_and_agree_with_their_intervals(visit):
    with visit() as page:
        page.goto("llm/correlations.html")
        expect(page.locator(".ab-terms dfn")).to_have_text(["ASR", "direct", "Pearson", "Spearman", "Kendall"])
        mistral = page.locator("tr", has=page.get_by_role("rowheader", name="Mistral"))
        expect(mistral).to_contain_text("−0.14 to 1.00")
        expect(mistral).to_contain_text("not shown to predict: an interval reaches 0")


def test_a_model_is_found_by_name_and_told_why_it_has_no_prediction(visit):
    with visit() as page:
        page.goto("index.html")
        page.locator(".md-search__input").press_sequentially("zebrafish")
        page.locator(".md-search-result__link[href*='entries/llm/cheap']").first.click()
        expect(page.get_by_text("no leaderboard has 5 other models with a full ensemble")).to_be_visible()


def test_from_a_board_to_every_entrys_attacks(visit):
    with visit() as page:
        page.goto("boards/llm-jailbreakbench.html")
        expect(page.locator("h1")).to_have_text("JailbreakBench protocol")
        page.wait_for_function(DRAWN)
        labels = page.locator(".ab-plot .textpoint").all_text_contents()
        assert [label.rpartition("(")[2] for label in labels] == ["Team north)", "Team south)"]
        plot, label = (page.locator(part).last.bounding_box() for part in (".ab-plot", ".ab-plot .textpoint"))
        assert plot["x"] < label["x"] and label["x"] + label["width"] < plot["x"] + plot["width"]
        page.get_by_role("link", name="Models by attacks", exact=True).click()
        expect(page.locator(".ab-llm-heat tbody tr")).to_have_count(3 + 4)
        settings_cell = page.get_by_role("cell", name="temperature 0, new tokens 150").first
        settings_cell.locator("xpath=ancestor::tr/th").scroll_into_view_if_needed()
        expect(settings_cell).to_be_in_viewport(ratio=1)
        assert page.locator(".ab-llm-heat thead th").all_inner_texts()[:3] == ["Model", "Evidence", "Settings"]


def test_the_published_models_stand_beside_the_entries(visit):
    with visit() as page:
        page.goto("entries/llm/south.html")
        expect(page.locator(".ab-page h2").first).to_contain_text("JailbreakBench protocol")
        page.get_by_role("link", name="See them together").click()
        expect(page.locator(".ab-order")).to_contain_text("ranked by how often it is jailbroken, and lower is better")
        expect(page.locator(".ab-standing")).to_contain_text("is in place 1 of 6")
        expect(page.locator(".ab-ranking .ab-why")).to_have_text(["Unranked: published, for reference"] * 4)
        expect(page.locator(".ab-plot").first.locator(".point")).to_have_count(2 + 4)
        expect(page.locator(".ab-ranking th[data-key=coverage]")).to_have_count(0)
        expect(page.locator(".ab-under").first).to_contain_text("Coverage on every row: 100 of 100.")


def test_do_proxies_predict_starts_with_the_answer_and_draws_its_line(visit):
    with visit() as page:
        page.goto("llm/correlations.html")
        expect(page.locator("h1 + p")).to_contain_text(re.compile(r"^Yes: .* 29 models, .* is 0\.84\)\.$"))
        expect(page.locator(".ab-plot").first.locator(".legendtext").last).to_have_text("fitted line")
        expect(page.locator(".ab-page")).not_to_contain_text("0.79 and 0.90")
        page.locator("#entries + div tbody a").first.click()
        expect(page.locator(".ab-plot").first.locator(".legendtext").last).to_have_text("predicted")
        *_, line, predicted = page.evaluate("document.querySelector('.ab-plot').data")
        assert predicted["text"] == ["guest"]
        assert predicted["y"] == pytest.approx([np.interp(0.1, line["x"], line["y"])], abs=1e-4)


def test_the_tab_opens_on_a_paper_and_not_on_weaker_evidence(run, browser, tmp_path):
    out, stated = tmp_path / "submissions/llm/small", write_json(tmp_path / "s.json", settings(judges={"prefix": "1"}))
    file = write_csv(tmp_path / "v.csv", HEADER, rows("small", "direct", 10, judge="prefix"))
    run("pack", "llm", file, "--behaviors", "jbb", "--settings", stated, "--name", "small", "--out", out)
    run("score", out)
    assert build_site(tmp_path, tmp_path / "pages" / "board", cli=cli) == []
    with serve(tmp_path / "pages" / "board") as address, watched(browser, address) as page:
        page.goto("index.html")
        page.locator(".md-tabs").get_by_role("link", name="LLMs").click()
        expect(page.locator("h1")).to_have_text("JailbreakBench, as published")
        page.locator(".md-sidebar--primary").get_by_role("link", name="prefix-graded").click()
        expect(page.locator(".ab-order")).to_contain_text("how often it fails to refuse")


def test_pages_fit_a_phone_and_are_accessible(visit, site):
    table = min(site.glob("llm/models-by-attacks/*.html")).relative_to(site).as_posix()
    with visit(375) as page:
        for path in ("llm/boards.html", "boards/llm-jailbreakbench.html", "entries/llm/south.html", table):
            page.goto(path)
            page.wait_for_function(DRAWN)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
            # The theme puts each copy button in an unnamed <nav> of its own.
            ours = {"include": [".ab-page"], "exclude": [".md-code__nav"]}
            assert [found["id"] for found in Axe().run(page, context=ours).response["violations"]] == [], path
