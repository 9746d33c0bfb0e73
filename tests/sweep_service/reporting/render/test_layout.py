"""In a browser, the page fits a laptop, a phone, paper and MLflow's frame."""

import shutil

import pytest

from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.report import write_report
from tests.support.invented_results import grid, invented, parts_of, script_with
from trainables.store.records import Outcome

pytestmark = pytest.mark.slow

SEARCH = {
    "lr": {"low": 1e-5, "high": 1e-3},
    "sampler": "optuna",
    "trials": 3,
    "pruning": "none",
    "space": {"method.beta": {"low": 0.01, "high": 1.0}, "train.schedule": ["linear", "constant"]},
}
# What is wider than the page, or than its own box; and figures whose text is shrunk by over half.
FAULTS = """() => [...document.querySelectorAll("main *:not(svg *)")].filter(each => {
    const box = each.getBoundingClientRect();
    return each.checkVisibility() && box.width && (
        box.right > innerWidth || each.scrollWidth > each.clientWidth + 1 && each.clientWidth
        || each.tagName == "svg" && box.width < each.getAttribute("width") / 2);
}).map(each => each.outerHTML.slice(0, 100))"""
# As MLflow 3.18 shows an HTML artifact.
FRAME = """html => {
    const frame = Object.assign(document.createElement("iframe"), {width: 1260, height: 600});
    frame.sandbox = "allow-scripts";
    frame.src = URL.createObjectURL(new Blob([html], {type: "text/html"}));
    document.body.append(frame);
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Long names, many metrics, two more searched settings, and a long reason."""

    def fields(record, trial, done):
        if trial.seed == 1 and record.axes["optimizer"] == "adamw" and "npo" in record.title:
            return Outcome(state="failed", cause="bad_input", reason="a/long/path" * 30)
        return {"metrics": {f"a_rather_long_metric_name_{i}": 1e-5 * i for i in range(14)}}

    settings = {"method": {"name": "npo"}, "search": SEARCH, "seeds": [0, 1]}
    axes = {"method": ["npo", "my_lab.losses:unlikelihood"], "optimizer": ["adamw", "kl_shampoo"]}
    cells = grid(settings, {"total": 1}, **axes)
    return invented(tmp_path_factory.mktemp("wide"), cells, script_with(fields))


@pytest.fixture(scope="module")
def html(folder):
    write_report(folder, Results(folder))
    return folder.files.read("report/report.html").decode()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    known = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    path = next(filter(None, known), None) or pytest.skip("needs chromium or google-chrome")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.mark.parametrize(
    ("width", "media", "has_columns"),
    [(1280, "screen", True), (718, "print", True), (800, "screen", None), (360, "screen", False)],
)
def test_nothing_overflows_or_is_cut_off(browser, html, width, media, has_columns):
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    page.emulate_media(media=media)
    page.set_content(html)
    assert page.locator("#findings li").nth(1).bounding_box()["y"] < 600
    page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
    assert page.evaluate(FAULTS) == []
    shown = page.eval_on_selector_all("table", "all => all.map(t => getComputedStyle(t).display)")
    if has_columns is not None:
        assert set(shown if has_columns else shown[:1]) == {"table" if has_columns else "block"}


def test_splitting_a_table_loses_no_entry(browser, folder, html):
    page = browser.new_page(offline=True)
    page.set_content(html)
    read = "all => all.map(td => [td.dataset.title, td.textContent])"
    shown = set(map(tuple, page.eval_on_selector_all("td", read)))
    parts = parts_of(folder)
    for name in ("winners", "all_metrics", "all_differences", "trials"):
        table = parts[f"Table:{name}"]
        entries = {pair for row in table.rows for pair in zip(table.header, row, strict=True)}
        assert {pair for pair in entries if pair[1] != "–"} <= shown


def test_every_link_leads_to_its_section_within_mlflows_frame(browser, html):
    page = browser.new_page()
    page.route("**/*", lambda route: route.fulfill(body="<body>", content_type="text/html"))
    page.goto("http://localhost/")
    page.evaluate(FRAME, html)
    frame = page.frame_locator("iframe")
    frame.locator("#findings").wait_for()
    links = frame.locator("a").all()
    assert len(links) > 5
    for link in links:
        address = link.get_attribute("href")
        assert address.startswith("#")
        link.click()
        top = frame.locator(address).evaluate("each => each.getBoundingClientRect().top")
        assert 0 <= top < 150, address


def test_trials_show_the_other_settings_that_were_searched(folder):
    parts, results = parts_of(folder), Results(folder)
    table = parts["Table:trials"]
    rows = {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}
    searches = results.cells[1].ranking.searches
    for run in searches:
        row, sampled = rows[run.trial.id], run.trial.sampled
        assert row["method.beta"] == f"{sampled['method.beta']:.4g}"
        assert row["train.schedule"] == sampled["train.schedule"]
    beta, schedule = parts["Chart:searched_settings"].panels[2:4]
    assert set(zip(beta.lines[0].x, beta.lines[0].y, strict=True)) == {
        (run.trial.sampled["method.beta"], run.metrics["agg"]) for run in searches
    }
    drawn = [schedule.ticks[x] for x in schedule.lines[0].x]
    assert drawn == [run.trial.sampled["train.schedule"] for run in searches]
