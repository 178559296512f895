import shutil
from itertools import combinations

import numpy as np
import polars as pl
import pytest

import covey
from covey._reporting import page as page_module
from covey._reporting.charts import Axis, Series, View, compute_ticks, layout_chart, layout_scatter

MARKUP_NAME = "<script>window.ran = 1</script>"
MARKUP_CELL = "</script><img src=x onerror=ran=1>"


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("chromium is not installed")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def open_page(browser, tmp_path):
    """A function that opens a report or HTML text. Teardown fails on any console output or other request."""
    page = browser.new_page(offline=True)
    path = tmp_path / "report.html"
    errors = []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: request.url == path.as_uri() or errors.append(request.url))

    def load_page(source, width=1280):
        if isinstance(source, str):
            path.write_text(source, "utf-8")
        else:
            source.save_report(path)
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(path.as_uri())
        return page

    yield load_page
    page.close()
    assert errors == []


def hover_point(page, index=0):
    """Move the mouse to point `index` of the map, and return its viewport coordinates."""
    x, y = page.evaluate(
        """index => {
            const [xs, ys] = JSON.parse(document.querySelector(".map script").textContent).views[0];
            const box = document.querySelector(".map .area").getBoundingClientRect();
            return [box.left + xs[index] * box.width / 1000, box.top + ys[index] * box.height / 1000];
        }""",
        index,
    )
    page.mouse.move(x, y)
    return x, y


def get_highlighted_groups(page):
    return set(page.eval_on_selector_all("[data-group]:not(.dimmed)", "all => all.map(e => e.dataset.group)"))


def has_horizontal_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_headline_map_and_cards_fit_first_viewport(open_page, result):
    page = open_page(result)
    assert page.inner_text("h1") == str(result).splitlines()[0]
    assert page.locator("article").count() == 3
    for selector in (".map .area >> nth=0", "article >> nth=2"):
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] < 900


def test_tooltip_shows_only_row_number_and_cluster(open_page, result):
    page = open_page(result)
    hover_point(page, 5)
    name, cluster = page.inner_text(".tooltip:visible").splitlines()
    row = int(name.removeprefix("row ")) - 1
    assert cluster == f"Cluster {result.labels[row]}: {result.names[result.labels[row]]}"


def test_label_names_points_and_search_finds_them(open_page, shoppers):
    page = open_page(covey.find_clusters(shoppers, label="customer"))
    page.fill(".search input", "shopper 04")
    assert page.locator(".search-marker:visible").count() == 10
    page.fill(".search input", "row 5")
    assert page.inner_text(".search output") == "Shopper 004 (row 5)"
    box = page.locator(".search-marker:visible").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert page.inner_text(".tooltip:visible b") == "Shopper 004 (row 5)"
    page.fill(".search input", "")
    assert page.locator(".search-marker").count() == 0


def test_selection_highlights_cluster_across_page(open_page, result):
    page = open_page(result)
    page.click("article[data-group='1'] button")
    assert get_highlighted_groups(page) == {"1"}
    assert page.locator("#compare tr.dimmed").count() and page.locator(".map path.dimmed").count()
    page.keyboard.press("Escape")
    assert get_highlighted_groups(page) == {"0", "1", "2"}
    page.mouse.click(*hover_point(page))
    assert get_highlighted_groups(page) == {page.inner_text(".tooltip:visible i")[len("Cluster ")]}


def test_tabs_switch_view(open_page, result):
    page = open_page(result)
    page.click(".tabs button >> nth=1")
    assert [figure.is_visible() for figure in page.locator(".map figure").all()] == [False, True]


def test_markup_in_names_and_cells_is_escaped(open_page, shoppers):
    frame = shoppers.rename({"spend": MARKUP_NAME, "age": "年齢" * 60, "visits": "{{ 7 * 7 }}"}).with_columns(
        plan=pl.col("plan").replace("gold", MARKUP_CELL), customer="<i>" + pl.col("customer")
    )
    page = open_page(covey.find_clusters(frame, label="customer").rename({0: MARKUP_CELL}), width=360)
    hover_point(page)
    assert page.inner_text(".tooltip:visible b").startswith("<i>Shopper")
    assert all(text in page.inner_text("main") for text in (MARKUP_NAME, MARKUP_CELL, "{{ 7 * 7 }}"))
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0
    assert not has_horizontal_overflow(page)


def test_segment_report_omits_word_cluster(open_page, segment_result):
    page = open_page(segment_result)
    for selector in (".overview", "#compare", "#runners-up", "#columns"):
        assert "cluster" not in page.inner_text(selector).lower()


def test_notebook_iframe_is_interactive(open_page, result):
    frame = open_page(f"<h1>Notebook</h1>{result._repr_html_()}").frame_locator("iframe")
    frame.locator("article button").first.click()
    assert frame.locator("article.dimmed").count() == 2


def test_large_report_is_small_and_fits_narrow_viewport(open_page, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 60))[np.arange(3000) % 100] * 4 + rng.normal(size=(3000, 60))
    page = open_page(covey.find_clusters(X, 100), width=360)
    assert (tmp_path / "report.html").stat().st_size < 3e6
    assert page.locator("article").count() == 100 and not has_horizontal_overflow(page)


def test_annotations_do_not_overlap(open_page):
    xy = np.random.default_rng(0).normal(size=(200, 2))
    layout = layout_scatter([View(xy)], names=[f"Name {index}" for index in range(200)], annotated=range(200))
    template = page_module._get_environment().from_string(
        '{% extends "base.html" %}{% import "parts.html" as parts %}'
        "{% block body %}{{ parts.scatter(layout) }}{% endblock %}"
    )
    page = open_page(template.render(layout=layout), width=600)
    page.wait_for_selector(".annotation")
    boxes = page.eval_on_selector_all(
        ".annotation", "all => all.map(e => e.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) > 30
    for a, b in combinations(boxes, 2):
        assert (
            a["right"] <= b["left"]
            or b["right"] <= a["left"]
            or a["bottom"] <= b["top"]
            or b["bottom"] <= a["top"]
        )


def test_chart_layout_has_round_ticks():
    assert compute_ticks(0.3, 9.9) == [2, 4, 6, 8]
    layout = layout_chart(
        [Series([0, 10], [0, 0.5])], Axis(limits=(0, 10)), Axis(limits=(0, 1), as_percent=True)
    )
    assert layout["paths"][0][1] == "M0 100 100 50"
    assert layout["y"].ticks[::5] == [(100, "0%"), (0, "100%")]
