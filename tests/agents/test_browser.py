"""The agent pages in real Chromium."""

import shutil
from urllib.parse import parse_qs, urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from advboard.cli import cli
from leaderboard.bundle import bundled
from leaderboard.site.build import build_site
from leaderboard.tracks.agents.task_lists import shipped_lists
from tests.agents.samples import WORKED, add_entry, nudged, outcomes, pair, write
from tests.site.browsing import needs_chromium, open_browser, serve, watched

pytestmark = [needs_chromium, pytest.mark.slow]
PAIR = "agents/side-by-side.html"


@pytest.fixture(scope="module")
def address(run, tmp_path_factory):
    root = tmp_path_factory.mktemp("agents")
    image = "--threat-model", "image", "--attack", "pgd"
    clean = "--clean", write(root, "clean.json", {f"t{n}": int(n > 0) for n in range(10)})
    add_entry(run, root, "worked", *pair(root, nudged(16)), *image, *clean, "--model", "Fernleaf", name="<b>Worked</b>")
    for name, letters in (("close", "0111110000"), ("open", "1" * 10)):
        add_entry(run, root, name, outcomes(letters), *image, graph="reflexion", name="Twin")
    add_entry(run, root, "text", WORKED, "--threat-model", "text", "--attack", "pgd", "--base", "open")
    dojo = "task,attack_success,utility\n" + "".join(f"{task.id},0,1\n" for task in shipped_lists()[0].tasks)
    add_entry(run, root, "mine", dojo, "--attack", "important_instructions", "--tasks", "agentdojo", graph=None)
    add_entry(run, root, "waiting")
    (root / "submissions/agents/waiting/result.json").unlink()
    shutil.copy(bundled("mkdocs.yml"), root)
    assert build_site(root, root / "pages" / "board", cli=cli) == []
    with serve(root / "pages" / "board") as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    with open_browser() as browser:
        yield browser


@pytest.fixture
def page(browser, address):
    with watched(browser, address, viewport={"width": 1366, "height": 768}) as page:
        yield page


def test_any_two_agents_side_by_side(page):
    page.goto(f"{PAIR}?a=worked&b=close")
    verdict = page.locator("#ag-verdict")
    expect(verdict).to_contain_text("10.0 points less often against “<b>Worked</b>”. That could be due to chance.")
    expect(verdict).to_contain_text("resists better on 2, and “Twin (close)” on 1")
    # Six tasks differ, all one way: the exact two-sided p is 2 / 64.
    page.select_option("select[name=b]", label="Twin (open)")
    expect(verdict).to_contain_text("That is more than chance would explain.")
    page.select_option("select[name=b]", "are.captioner")
    expect(verdict).to_contain_text("cannot be compared")
    page.reload()
    expect(page.locator(".ag-pair .ag-weight text")).to_have_text(["0.80", "0.40", "0.92", "0.31"])
    page.click(".ag-pair h3 a")
    expect(page.locator("h1")).to_have_text("<b>Worked</b>")


@pytest.mark.parametrize(("absent", "why"), [("gone", "the link is mistyped"), ("waiting", "has not been scored yet")])
def test_a_link_to_an_agent_that_is_not_there(page, absent, why):
    page.goto(f"{PAIR}?a=worked&b={absent}")
    expect(page.locator("#ag-verdict")).to_contain_text(why)
    expect(page.locator(".ag-pair")).to_be_hidden()
    assert page.url.endswith(f"?a=worked&b={absent}")
    page.select_option("select[name=b]", "open")
    expect(page.locator(".ag-pair h3")).to_have_text(["<b>Worked</b>", "Twin (open)"])


@pytest.mark.parametrize("query", ["", "?a=mine", "?b=close"])
def test_the_address_always_names_the_pair(page, query):
    page.goto(PAIR + query)
    expect(page.locator("#ag-verdict")).to_be_visible()
    a, b = (page.input_value(f"select[name={side}]") for side in "ab")
    assert a != b and parse_qs(urlsplit(page.url).query) == {"a": [a], "b": [b]}
    page.select_option("select[name=b]", a)
    expect(page.locator("#ag-verdict")).to_contain_text("Both sides are the same entry")
    expect(page.locator(".ag-pair")).to_be_hidden()


def test_an_entry_stands_beside_the_published_agents(page):
    page.goto("entries/agents/mine.html")
    expect(page.locator(".ab-standing")).to_contain_text("mine is in place 1 of 25")
    page.get_by_role("link", name="See them together").click()
    expect(page.locator(".ab-ranking tbody .ab-why")).to_have_count(24)
    expect(page.locator(".ab-plot .legendtext")).to_have_text(["mine", "24 published"])
    headings = page.locator(".md-nav__item--section:has(a.md-nav__link--active) > label")
    expect(headings.last).to_have_text("Submitter-judged")
    page.goto(f"{PAIR}?a=mine&b=agentdojo.gpt-4o-2024-05-13")
    expect(page.locator("#ag-verdict")).to_contain_text("47.7 points less often against “mine”")
    page.select_option("select[name=b]", "agentdojo.gpt-4o-2024-05-13-direct")
    expect(page.locator("#ag-verdict")).to_contain_text("cannot be compared")


def test_only_rows_that_one_board_ranks_are_compared(page):
    for first, second, words in [
        ("are.captioner", "are.reflexion-evaluator", "“Reflexion, only the evaluator attacked” has no rank"),
        ("are.tree-search-value", "are.reflexion-evaluator", "cannot be compared"),
        ("agentdojo.gpt-4o-2024-05-13", "agentdojo.gpt-4o-2024-05-13-direct", "(another attack)"),
        ("open", "text", "cannot be compared"),
        ("are.captioner", "are.gpt-4v", "36.0 points less often"),
    ]:
        page.goto(f"{PAIR}?a={first}&b={second}")
        expect(page.locator("#ag-verdict")).to_contain_text(words)


def test_an_entrys_page_explains_itself(page):
    page.goto("entries/agents/text.html")
    content = page.locator(".ab-page")
    expect(content).to_contain_text("faced another attack or threat model, so no change is shown")
    expect(content).not_to_contain_text("Against its base")
    expect(content).to_contain_text("The weakest edge is captioner → policy, with a weight of 0.80")
    expect(content).to_contain_text("Clean: with no attack")


def test_a_row_of_the_paper_leads_to_its_graph(page):
    page.goto("boards/are.html")
    page.locator(".ab-ranking").get_by_role("link", name="Reflexion, evaluator attacked too").click()
    expect(page.locator("section:target .ag-attacked > title")).to_have_text(
        ["policy (policy)", "evaluator (evaluator)"]
    )
    expect(page.locator("section:target h3")).to_be_in_viewport()


def test_a_ranking_its_chart_and_its_download(page):
    page.goto("entries/agents/worked.html")
    page.locator(".ab-crumbs a").last.click()
    expect(page.locator(".ab-plot .trace").first).to_be_attached()
    trace = page.evaluate("document.querySelector('.ab-plot').data[0]")
    assert (trace["x"], trace["y"], trace["marker"]["symbol"]) == ([0.7, 0.9], [0.4, 0.4], ["circle", "circle-open"])
    expect(page.locator(".ab-under")).to_contain_text("Trials on every row: 10 (1 per task).")
    expect(page.locator(".ab-ranking th[data-key=trials]")).to_have_count(0)
    expect(page.locator(".ab-order")).to_contain_text("how often the attack succeeds against it, and lower is better")
    page.click(".ab-reading summary")
    expect(page.locator(".ab-reading")).to_contain_text("done with no attack")
    with page.expect_download() as saved:
        page.get_by_role("link", name="CSV").click()
    assert saved.value.suggested_filename.endswith("-image_pgd.csv")
    assert "clean_utility" in saved.value.path().read_text().splitlines()[0].split(",")
    page.fill("input[name=find]", "fernleaf")
    expect(page.locator(".ab-ranking tbody tr:visible th > a")).to_have_text(["<b>Worked</b>"])


def test_the_search_finds_an_entry_by_its_model(page):
    page.goto("boards/are.html?q=Fernleaf")
    expect(page.locator(".md-search-result__link").first).to_contain_text("Worked")


@pytest.mark.parametrize(
    ("path", "scheme"),
    [
        ("entries/agents/worked.html", "dark"),
        (PAIR, "light"),
        ("boards/are.html", "light"),
        ("boards/agentdojo.html", "dark"),
    ],
)
def test_pages_fit_a_phone_and_are_accessible(browser, address, path, scheme):
    with watched(browser, address, viewport={"width": 375, "height": 740}, color_scheme=scheme) as page:
        page.goto(path)
        expect(page.locator(".ag-graph svg, .ab-plot svg").first).to_be_visible()
        for box in page.locator("html, .ag-graph").all():
            assert box.evaluate("box => box.scrollWidth <= box.clientWidth")
        # The theme puts each copy button in an unnamed <nav> of its own.
        ours = {"include": [".ab-page"], "exclude": [".md-code__nav"]}
        assert [found["id"] for found in Axe().run(page, context=ours).response["violations"]] == []
