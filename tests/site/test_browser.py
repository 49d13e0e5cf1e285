"""The site in real Chromium, served under a sub-path. Any console error or outside request fails a test."""

import csv
import json
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.site.browsing import DRAWN, needs_chromium, open_browser, serve, watched
from tests.site.example_board import ENTRIES, LONG, MARKUP, SHORT_MARKUP

pytestmark = [needs_chromium, pytest.mark.slow]

RANKING = "boards/made-up-v1.html"
PUBLISHED = "boards/published-v1.html"
ROWS = ".ab-ranking tbody tr"
NAMES = f"{ROWS} th > a"
FIND = "Find a name, team or id"
MENU = ".md-sidebar--primary"


@pytest.fixture(scope="module")
def address(example_site):
    with serve(example_site) as found:
        yield found


@pytest.fixture(scope="module")
def browser():
    with open_browser() as opened:
        yield opened


@pytest.fixture
def phone(browser, address):
    with watched(browser, address, viewport={"width": 375, "height": 700}) as page:
        yield page


@pytest.fixture
def page(browser, address):
    with watched(browser, address, viewport={"width": 1366, "height": 768}) as page:
        yield page


@pytest.fixture(scope="module")
def rows(example_site):
    return json.loads((example_site / "boards/made-up-v1.json").read_text())


def visit(page, path):
    page.goto(path)
    if "compare" in path:
        expect(page.locator("[data-slot=body]")).to_be_visible()
    page.wait_for_function(DRAWN)


KINDS = [
    "index.html",
    RANKING,
    "boards/made-up-v1/defenses.html",
    "boards/made-up-v1/progress.html",
    "boards/made-up-v1/compare.html",
    "boards/autoadvexbench-ctf.html",
    "boards/mnist-v1.html",
    "boards/harmbench.html",
    "llm/correlations.html",
    "entries/llm/markup.html",
    "boards/are.html",
    "entries/images/markup.html",
    "entries/images/made-up-4.html",
    "defenses/made-up-v1/d3.html",
    "boards/near-v1.html",
    "boards/near-v1/defenses.html",
    "defenses/near-v1/d0.html",
    "defenses/published-v1/d2.html",
    "boards/triggers-v1.html",
    "boards/defenses-digits-linf-8.html",
    "site.html",
]


@pytest.mark.parametrize(("width", "scheme"), [(1366, "light"), (375, "dark")])
def test_each_kind_of_page_draws_fits_and_is_accessible(browser, address, width, scheme):
    findings = []
    with watched(browser, address, viewport={"width": width, "height": 768}, color_scheme=scheme) as page:
        for path in KINDS:
            visit(page, path)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
            assert page.evaluate("window.hit") is None and not page.locator("#hit").count(), path
            # Rows are all made alike, and checking the contrast of each would take minutes.
            page.evaluate("document.querySelectorAll('.ab-table tbody tr:nth-child(n+5)').forEach(row => row.remove())")
            findings += [
                (path, found["id"], found["nodes"][0]["html"][:200], found["nodes"][0]["failureSummary"])
                for found in Axe().run(page).response["violations"]
                if found["impact"] in ("serious", "critical")
            ]
    assert findings == []


def test_the_checks_notice_a_fault(browser, address):
    with pytest.raises(AssertionError, match=r"missing\.png"), watched(browser, address) as page:
        page.goto("index.html")
        page.evaluate("document.querySelector('h1').after(Object.assign(new Image(), {src: '../missing.png'}))")
        found = {found["id"] for found in Axe().run(page).response["violations"]}
    assert "image-alt" in found


def test_the_home_page_shows_what_there_is_to_win(page):
    visit(page, "index.html")
    for part in (".ab-example img >> nth=1", ".ab-show .ab-plot"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    expect(page.locator(".ab-example")).to_contain_text("L2 0.1961")  # 50 levels.
    expect(page.locator(".ab-show .legendtext")).to_have_text(["Best known", "early", "late", MARKUP[:27] + "…"])
    expect(page.locator("#open")).to_contain_text("Published defenses with open images")
    # d2 is settled. Of the 80 images of d3, 59 are proven, 3 fooled and 8 wrong.
    expect(page.locator(".ab-standing li")).to_contain_text(["10 open images Robust accuracy 73.8% to 86.3%"])
    expect(page.locator(".ab-standing li")).to_have_count(1)
    expect(page.locator(".ab-latest dd").first).to_contain_text("late took the record for 6 images")
    assert "to beat" not in page.locator(".ab-page").inner_text()
    expect(page.locator(".ab-steps")).to_contain_text("pip install -r .github/requirements.txt")
    assert "OWNER/NAME" not in page.locator(".ab-page").inner_text()


def test_the_first_tab_stop_skips_to_the_content(page):
    page.goto("entries/images/second.html")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to content")).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator(".ab-crumbs a").first).to_be_focused()


def test_the_menu_has_one_line_for_each_board_and_leads_with_the_published_defenses(page):
    page.goto("index.html")
    page.locator(".md-tabs").get_by_role("link", name="Images").click()
    page.wait_for_url(f"**/{PUBLISHED}")
    groups = page.locator(f"{MENU} .md-nav__item--active .md-nav__item--section > label").all_inner_texts()
    assert [text.strip() for text in groups][:2] == ["Published defenses", "Smallest perturbation"]
    expect(page.locator(f"{MENU} a[href*='published-v1']:visible")).to_have_count(1)
    for tab in ("Defenses", "Progress and cost", "Head to head"):
        page.locator(".ab-tabs").get_by_role("link", name=tab).click()
        expect(page.locator(".ab-tabs [aria-current]")).to_have_text(tab)
        expect(page.locator(f"{MENU} a.md-nav__link--active")).to_have_text("Suite published-v1")


def test_a_ranking_sorts_searches_and_filters_across_its_pages(page, rows):
    page.goto(RANKING)
    expect(page.locator(ROWS)).to_have_count(100)
    page.locator(".ab-ranking").get_by_role("button", name="Rank").click()
    last = [row["name"] for row in rows if row["rank"] == rows[-1]["rank"]]
    expect(page.locator(NAMES).first).to_have_text(last[0])
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(ROWS)).to_have_count(ENTRIES)

    page.get_by_label("Origin").select_option("reference")
    page.get_by_label("Access", exact=True).select_option("transfer")
    for _ in range(2):
        page.locator(".ab-ranking").get_by_role("button", name="Defenses broken").click()
    chosen = [row for row in rows if (row["origin"], row["access"]) == ("reference", "transfer")]
    expect(page.locator(NAMES)).to_have_text([row["name"] for row in sorted(chosen, key=lambda row: -row["broken"])])

    page.get_by_label(FIND).fill("attack 10 TEAM 3")
    expect(page.locator(NAMES)).to_have_text(["Made-up attack 10"])
    assert all(part in page.url for part in ("sort=-broken", "origin=reference", "access=transfer", "find=attack"))
    page.reload()
    expect(page.locator(NAMES)).to_have_text(["Made-up attack 10"])

    page.locator(".ab-subsets").get_by_role("link", name="hard").click()
    expect(page.locator("h1")).to_contain_text("hard subset")
    expect(page.locator(NAMES)).to_have_text(["Made-up attack 10"])
    page.locator(NAMES).click()
    expect(page.locator("h1")).to_have_text("Made-up attack 10")


def test_nonsense_in_the_address_is_ignored(page):
    page.goto(f"{RANKING}?sort=nothing&access=<b>&find=no-such-entry")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    expect(page.get_by_label("Access", exact=True)).to_have_value("")


def test_tables_work_without_javascript(browser, address, rows):
    with watched(browser, address, java_script_enabled=False) as page:
        page.goto(RANKING)
        names = page.locator(NAMES).all_text_contents()
        expect(page.locator(".ab-controls")).to_be_hidden()
        page.locator(".ab-pager").get_by_role("link", name="2").click()
        page.wait_for_url("**/2.html")
        assert names + page.locator(NAMES).all_text_contents() == [row["name"] for row in rows]


def test_charts_show_markup_as_text_and_follow_the_theme(page):
    visit(page, RANKING)
    legend = page.locator(".legendtext")
    assert {MARKUP[:27] + "…", SHORT_MARKUP, "The next 44"} <= set(legend.all_text_contents())
    assert not page.locator(".ab-plot a").count()
    styles = page.evaluate("document.querySelector('.ab-plot').data.slice(3).map(t => t.line.dash + t.marker.symbol)")
    assert len(set(styles)) == len(styles) == 6
    expect(legend.first).to_have_css("fill", "rgb(27, 35, 41)")
    page.get_by_title("Switch to dark mode").click()
    expect(legend.first).to_have_css("fill", "rgb(228, 233, 237)")


def test_the_search_shows_markup_as_text(page):
    page.goto("index.html")
    page.get_by_role("textbox", name="Search").press_sequentially("onerror")
    expect(page.locator(".md-search-result__link[href*='images/markup.html'] h1")).to_contain_text(MARKUP[:40])
    assert page.evaluate("window.hit") is None and not page.locator(".md-search-result img, #hit").count()


def test_head_to_head_gives_the_paired_difference(page):
    visit(page, "boards/made-up-v1/compare.html?a=second&b=markup")
    # They differ on 20 of the 200 images of one defense in four: 2.5 points, with a standard error of 0.53.
    expect(page.locator("[data-slot=difference]")).to_have_text("+2.50")
    low, high = map(float, page.locator("[data-slot=interval]").text_content().split(" to "))
    assert (low, high) == pytest.approx((1.5, 3.6), abs=0.2)
    expect(page.locator("[data-slot=verdict]")).to_contain_text(f"{MARKUP} is stronger than {SHORT_MARKUP}")
    cells = ["70.0%63.3–75.9", "60.0%53.1–66.5", "+10.0", "0", "20"]
    expect(page.locator("#ab-compare tbody tr").last.locator("td")).to_have_text(cells)
    page.locator("select[name=b]").select_option("made-up-1")
    expect(page.locator("[data-slot=b-name]")).to_have_text("Made-up attack 1")
    assert page.url.endswith("a=second&b=made-up-1")


@pytest.mark.parametrize(
    ("query", "said"),
    [("a=lucky&b=none", "“lucky” was withdrawn."), ("a=none&b=pgd-lo", "“pgd-lo” is not on this leaderboard")],
)
def test_a_link_to_a_missing_entry_says_so_and_keeps_its_address(page, query, said):
    page.goto(f"boards/published-v1/compare.html?{query}")
    expect(page.locator("[data-slot=verdict]")).to_contain_text(said)
    expect(page.locator("[data-slot=body]")).to_be_hidden()
    assert page.url.endswith(query)
    page.locator("select:has(option:disabled)").select_option("pgd-high")
    expect(page.locator("[data-slot=verdict]")).to_contain_text("PGD (Apple) is stronger than No attack")


def test_a_link_that_names_one_entry_gets_another(page):
    visit(page, "boards/published-v1/compare.html?a=pgd-high")
    assert [page.locator(f"select[name={side}]").input_value() for side in "ab"] == ["pgd-high", "pgd-low"]


def test_an_image_that_is_misread_clean_is_nobodys_break(page):
    # The second entry's images happen to put right the eight that d2 misreads, and fool it on ten others.
    visit(page, "boards/published-v1/compare.html?a=none&b=fixer")
    counts = page.locator("#ab-compare tbody tr", has_text="d2").locator("td:nth-last-child(-n+2)")
    expect(counts).to_have_text(["0", "10"])


def test_head_to_head_counts_who_is_closer_in_a_minimal_suite(page):
    visit(page, "boards/near-v1/compare.html?a=early&b=late")
    # Of 20 images, 18 at half the cap; against 6 at a fifth, one at half and 11 at the cap.
    expect(page.locator("[data-slot=difference]")).to_have_text("−18.50")
    expect(page.locator("#ab-compare tbody td:nth-last-child(-n+2)")).to_have_text(["11", "6"])
    assert "broken" not in page.locator("#ab-compare").inner_text()


def test_a_download_is_named_for_its_suite_and_holds_it(page):
    page.goto(PUBLISHED)
    with page.expect_download() as started:
        page.locator("a[href$='by-defense.csv']").click()
    assert started.value.suggested_filename == "published-v1-by-defense.csv"
    rows = list(csv.DictReader(started.value.path().read_text().splitlines()))
    assert {row["suite"] for row in rows} == {"published-v1"}
    assert {row["bound"] for row in rows} == {"L∞ 8/255", "L2 0.1412"}


def test_a_half_is_rounded_up_in_tables_scripts_and_charts(page):
    page.goto("defenses/published-v1/d3.html")
    expect(page.locator("tr", has_text="Certified accuracy")).to_contain_text("91.3%")
    visit(page, PUBLISHED)
    halves = [(2 * step + 1) / 2000 for step in range(1000)]
    assert page.evaluate("rates => rates.map(advboard.percent)", halves) == [
        f"{(n + 1) / 10:.1f}%" for n in range(1000)
    ]
    # The float nearest to 0.1235 lies below it.
    figure = {"data": [{"x": [1], "y": [0.1235], "hovertemplate": "%{y:.1%}<extra></extra>"}]}
    page.evaluate("figure => advboard.draw(document.querySelector('.ab-plot'), figure)", figure)
    page.evaluate("Plotly.Fx.hover(document.querySelector('.ab-plot'), [{curveNumber: 0, pointNumber: 0}])")
    expect(page.locator(".hovertext")).to_have_text("12.4%")


def test_a_leaderboard_leads_to_its_open_images_and_a_defense_lists_them(page):
    page.goto(PUBLISHED)
    stat = page.locator(".ab-stats div", has_text="Open images")
    expect(stat.locator("dd")).to_have_text("82on 2 of 4 defenses")  # All 72 of d1, and 10 of d3.
    stat.get_by_role("link").click()
    expect(page.locator(".ab-standing a")).to_have_text(["A published net (d1)", "A published net (d3)"])
    expect(page.locator(".ab-table tr", has_text="(d2)")).to_contain_text("settled")
    page.locator(".ab-standing a").last.click()
    expect(page.locator(".ab-stats")).to_contain_text("73.8–86.3%from proven to best known")
    squares = page.locator(".ab-map path").evaluate_all(
        "paths => paths.map(p => p.getAttribute('d').split('M').length - 1)"
    )
    assert squares == [8, 3, 59, 10]
    page.get_by_text("Open: 10").click()
    expect(page.get_by_text("62–71")).to_be_visible()
    page.get_by_text("Fooled: 3").click()
    expect(page.locator(".ab-statuses tbody td:last-child")).to_have_text(["1–2", "0"])
    with page.expect_download() as started:
        page.locator("a[href$='d3.csv']").click()
    assert started.value.path().read_text().splitlines()[2] == "d3,1,1,broken,,long-b"
    expect(page.locator(".ab-command").last).to_contain_text("--defense d3 --method python:my_attack.py:attack --open")


def test_a_settled_or_randomized_defense_promises_no_record(page):
    page.goto("defenses/published-v1/d2.html")
    expect(page.locator(".ab-note")).to_contain_text("This defense is settled.")
    expect(page.locator(".ab-note")).to_contain_text("No single entry breaks this defense, but all together do")
    assert "--open" not in page.locator(".ab-page").inner_text()
    page.goto("defenses/made-up-v1/d0.html")
    expect(page.locator(".ab-note")).to_contain_text("only an entry with a lower mean can lower it")
    expect(page.locator(".ab-map")).to_have_count(0)


def test_a_combined_entry_is_listed_below_the_ranking_and_keeps_its_records(page):
    page.goto("boards/copied-v1.html")
    expect(page.locator(f"{ROWS} th")).to_contain_text(["left", "right", "combined from the images of left, right"])
    expect(page.locator("[aria-label=Records] tbody td.n")).to_have_text(["20", "10", "5"])
    page.locator(NAMES).last.click()
    expect(page.locator(".ab-note")).to_contain_text("Of its 35 images that fool a defense, 30 equal")
    expect(page.locator(".ab-note a")).to_have_text(["left", "right"])


def test_a_defense_has_one_name_in_charts_and_tables(page):
    name = "Wong and Kolter's MNIST net"
    for path in ("boards/zoo-l0-v1.html", "boards/zoo-l0-v1/compare.html", "entries/images/zoo-l0-v1-shrink.html"):
        visit(page, path)
        expect(page.locator(".ab-table tbody th", has_text=name).first).to_be_visible()
        expect(page.locator(".ab-chart", has_text=name).first).to_be_visible()
        assert "kw-01" not in page.locator(".ab-page").inner_text(), path


def test_broken_is_said_only_of_defenses(page):
    for path in ("index.html", PUBLISHED, "defenses/published-v1/d2.html", "entries/images/pgd-high.html"):
        page.goto(path)
        text = page.locator(".ab-page").text_content()
        assert not re.search(r"(?i)images? (that \w+ \w+ )?(is |are |has |have )?broke|(new|known) breaks", text), path


def test_a_minimal_ranking_shows_distances_as_papers_write_them(page):
    page.goto("boards/zoo-l0-v1.html")
    expect(page.locator(ROWS).first.locator("td").nth(2)).to_have_text(re.compile(r"^\d+ pixels$"))
    page.goto("boards/near-v1.html")
    # The cap is 100 levels, and only one entry fools half of the images, at 50.
    expect(page.locator(f"{ROWS} td:nth-child(4)")).to_have_text(["0.196", "> 0.392", "> 0.392"])


def test_a_column_that_is_the_same_on_every_row_becomes_a_sentence(page):
    page.goto("boards/copied-v1.html")
    expect(page.locator(".ab-under").first).to_contain_text("Defenses attacked on every row: 1 of 3.")
    assert not page.locator(".ab-ranking th[data-key=attacked], .ab-ranking th[data-key=access]").count()
    page.goto(PUBLISHED)
    expect(page.locator(".ab-ranking th[data-key=attacked]")).to_be_visible()


def test_samples_claim_no_more_than_they_show(page):
    page.goto("defenses/zoo-l0-v1/kw-01.html")
    expect(page.locator("#examples + p")).to_contain_text("among the first images of the suite")
    page.goto("entries/images/zoo-l0-v1-foolbox-salt-and-pepper.html")
    captions = page.locator(".ab-samples").inner_text()
    assert "left this image unchanged" in captions and "L0 0 pixels" not in captions


def test_a_curve_counts_an_image_that_is_fooled_at_the_cap(page):
    visit(page, "defenses/zoo-l0-v1/resnet2b.html")
    left = int(re.search(r"Open: (\d+)", page.locator(".ab-statuses").inner_text())[1])
    assert page.evaluate("document.querySelector('.ab-plot').data[0].y.at(-1)") == pytest.approx(left / 500)


def test_the_trigger_leaderboard_shows_a_picture_and_resamples_pictures(page):
    page.goto("boards/triggers-v1.html")
    expect(page.locator(".ab-said img")).to_have_count(3)
    expect(page.locator(".ab-said tbody tr")).to_have_count(4)
    expect(page.locator(".ab-under").first).to_contain_text("resamples of the pictures")
    # Nothing was fooled. Two made-up pictures of the twelve are drawn often enough to set the lower end.
    expect(page.locator(ROWS).last.locator("td").nth(1)).to_have_text("100.0%83.3–100.0")


def test_an_entry_keeps_its_colour_and_has_no_curve_where_it_did_not_attack(page):
    colours = set()
    for path in ("boards/near-v1.html", "entries/images/late.html", "boards/near-v1/compare.html?a=late&b=far"):
        visit(page, path)
        colours.add(
            page.evaluate("document.querySelector('.ab-plot').data.find(t => t.name?.endsWith('late')).marker.color")
        )
    assert len(colours) == 1
    page.goto("entries/images/zoo-l0-v1-shrink.html")
    expect(page.locator(".ab-chart")).to_have_count(6)
    page.goto("entries/images/one-of-two.html")
    expect(page.locator(".ab-chart")).to_have_count(1)


def test_reference_runs_are_no_history(page):
    page.goto("boards/zoo-l0-v1/progress.html")
    expect(page.get_by_text("only its own reference attacks so far")).to_be_visible()
    expect(page.get_by_text("Mean robust accuracy over time")).to_have_count(0)


def test_the_agent_tab_lists_every_agent_and_the_papers_funnel_stands_once(page, example_site):
    page.goto("boards/copied-v1/funnel.html")
    expect(page.locator(".ab-table tbody th")).to_have_text(["leftAn agent"])
    expect(page.get_by_text("So far, no attack")).to_have_count(0)
    page.get_by_role("link", name="funnel of the AutoAdvExBench paper").click()
    expect(page.get_by_text("The paper's funnel, as published")).to_be_visible()
    assert sum("funnel, as published" in path.read_text() for path in example_site.glob("boards/**/*.html")) == 1


def test_head_to_head_keeps_its_pair_and_its_subset(page):
    page.goto("boards/made-up-v1.hard.html")
    page.locator(".ab-tabs").get_by_role("link", name="Head to head").click()
    page.wait_for_url("**/made-up-v1.hard/compare.html?a=markup&b=second")
    expect(page.locator("[data-slot=difference]")).to_have_text("−10.00")
    expect(page.locator("#ab-compare tbody th")).to_have_text(["d3"])
    page.locator(".ab-subsets").get_by_role("link", name="All defenses").click()
    expect(page.locator("[data-slot=difference]")).to_have_text("−2.50")
    page.locator("select[name=b]").select_option("markup")
    expect(page.locator("[data-slot=body]")).to_be_hidden()


def test_nothing_is_cut_off_on_a_phone(phone):
    phone.goto("index.html")
    expect(phone.locator(".ab-steps .md-code__button")).to_have_count(3)
    cut = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).length"
    assert phone.locator(".ab-steps code, .ab-tracks li > span").evaluate_all(cut) == 0

    phone.goto("boards/copied-v1/funnel.html")
    assert phone.locator(".ab-scroll").evaluate_all(cut) == 0

    phone.goto(PUBLISHED)
    assert phone.evaluate("document.documentElement.scrollWidth") <= 375
    expect(phone.locator(".ab-tabs a").last).to_be_in_viewport(ratio=1)
    phone.locator(ROWS).first.scroll_into_view_if_needed()
    assert phone.locator(".ab-ranking .ab-scroll").evaluate("box => (box.scrollLeft = 9999, box.scrollLeft)") > 100
    expect(phone.locator(NAMES).first).to_be_in_viewport(ratio=1)


def test_equal_and_long_names_are_told_apart(page):
    visit(page, PUBLISHED)
    legend = page.locator(".legendtext").all_text_contents()
    assert {"PGD (ETH Zürich)", "PGD (Apple)"} < set(legend) and len(set(legend)) == len(legend)
    assert sorted(text[-4:] for text in legend if text.startswith(LONG[:7])) == ["135M", "360M"]
    visit(page, "boards/published-v1/compare.html?a=pgd-low&b=long-a")
    options = page.locator("select[name=a] option").all_text_contents()
    assert len(set(options)) == len(options)
    expect(page.locator("[data-slot=verdict]")).to_contain_text(f"PGD (ETH Zürich) is stronger than {LONG}135M")


@pytest.mark.parametrize(
    ("words", "path", "title"),
    [
        ("zurich", "entries/images/pgd-low.html", "PGD (ETH Zürich)"),
        ("SmolLM2", "entries/images/long-a.html", LONG + "135M"),
        ("Vicuna", "boards/harmbench.html", "HarmBench"),
    ],
)
def test_the_sites_search_finds_teams_and_models(page, words, path, title):
    page.goto("defenses/published-v1/d2.html")
    page.get_by_role("textbox", name="Search").press_sequentially(words)
    found = page.locator(f".md-search-result__link[href*='{path}']")
    expect(found.locator("h1")).to_contain_text(title)
    found.click()
    page.wait_for_url(f"**/board/{path}*")


def test_a_ranking_finds_ids_and_accents_and_sorts_by_keys_that_it_does_not_show(page):
    page.goto(PUBLISHED)
    for words in ("zurich", "ZÜRICH", "pgd-low"):
        page.get_by_label(FIND).fill(words)
        expect(page.locator(f"{ROWS} th")).to_have_text(["PGDETH Zürich"])
    page.goto(f"{PUBLISHED}?sort=team")
    expect(page.locator(f"{ROWS} th small")).to_have_text(["Apple", "ETH Zürich", "Zoo", "Zoo"])
    page.goto(f"{PUBLISHED}?sort=-accepted")
    expect(page.locator(".ab-controls output")).to_contain_text("by accepted, descending")
    ids = page.locator(ROWS).evaluate_all("rows => rows.map(row => row.dataset.id)")
    assert ids == ["fixer", "long-b", "long-a", "none", "pgd-high", "pgd-low"]


def test_page_two_keeps_its_menu_and_back_keeps_the_place(page):
    page.goto("boards/made-up-v1/2.html")
    expect(page.locator(f"{MENU} a.md-nav__link--active")).to_have_text("A made-up suite")
    expect(page.locator(".ab-tabs [aria-current]")).to_have_text("Ranking")
    page.goto(f"{RANKING}?sort=name")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(ROWS)).to_have_count(ENTRIES)
    page.locator(NAMES).last.click()
    page.wait_for_url("**/entries/**")
    page.go_back()
    expect(page.locator(ROWS)).to_have_count(ENTRIES)
    expect(page.locator(NAMES).last).to_be_in_viewport()


@pytest.mark.parametrize(
    ("path", "guide"),
    [(RANKING, "/scoring"), ("boards/harmbench.html", "/llm-scoring"), ("boards/are.html", "/agent-scoring")],
)
def test_each_tracks_ranking_explains_its_columns(page, path, guide):
    page.goto(path)
    page.get_by_text("What the columns mean").click()
    explained = page.locator(".ab-reading dt").all_inner_texts()
    assert page.locator(".ab-ranking thead span").nth(2).text_content() in explained
    page.get_by_role("link", name="How this track is scored").click()
    page.wait_for_url(f"**{guide}.html")


def test_the_progress_chart_names_the_leader(page):
    visit(page, "boards/published-v1/progress.html")
    expect(page.locator(".legendtext", has_text="the leader")).to_have_text("PGD (ETH Zürich), the leader")
    expect(page.get_by_text("lowest mean robust accuracy since 2026-07-20")).to_be_visible()
