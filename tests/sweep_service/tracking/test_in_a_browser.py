"""From the address that `sweep ui` prints to the winner, as a first-time visitor.

One MLflow server does for all: `sweep ui` on a moved folder, and for other sweeps a remote server.
"""

import re
import shutil
from contextlib import contextmanager

import pytest
import requests
from mlflow import MlflowClient
from playwright.sync_api import expect, sync_playwright

from search_spaces.schema.sweep import Tracking
from sweep_service.tracking.tracker import Tracker
from tests.support.commands import GUARD, OFFLINE, SWEEP, invoke
from tests.support.invented_results import ONE_RATE, grid, invented
from tests.support.servers import Server, free_port, wait_for
from trainables.store.layout import SWEEP_FILE
from trainables.store.records import Outcome

pytestmark = pytest.mark.slow
PATIENCE = 180_000  # Milliseconds. It is used up only by a test that fails.
MARKUP = "<img src=x> [a](http://127.0.0.1:1) **b** `c` @d :smile: www.e.invalid | $1 &amp;"
LEVELS = {"grad_diff": 0.412, "npo": 0.734, MARKUP: 0.05}  # Below Original, so there is a warning.


def script(record, trial, done):
    if (record.title, trial.lr) == ("fails", 1e-3):
        return Outcome(state="failed", cause="code", reason="KeyError: 'loss'")
    level = 0.1 if trial.role else LEVELS.get(record.title, 0.5)
    return {"metrics": dict.fromkeys(("agg", "mem", "util"), level)}


def tracked(path, tracking, cells, **options):
    folder = invented(path, cells, script, **options)
    manifest = folder.manifest.model_copy(update={"tracking": tracking})
    folder.write_manifest(manifest, folder.files.read(SWEEP_FILE).decode())
    return folder


def address_in(output):
    found = re.search(r"http://\S+(?=\n)", output)
    return found and found[0]


@pytest.fixture(scope="module")
def browser():
    known = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    program = next(filter(None, known), None) or pytest.skip("needs chromium or google-chrome")
    with sync_playwright() as driver:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        options = [only_loopback, "--no-proxy-server", "--disable-gpu"]
        yield driver.chromium.launch(executable_path=program, args=options, timeout=PATIENCE)


@pytest.fixture(scope="module")
def printed(browser, empty_database, tmp_path_factory):
    """The address that `sweep ui` prints for a finished sweep whose folder was moved."""
    root = tmp_path_factory.mktemp("ui")
    invented(root / "first", grid(ONE_RATE | {"seeds": [0, 1]}, method=LEVELS), script)
    shutil.copy(empty_database, root / "first")
    for command in ("report", "sync"):
        assert invoke(command, root / "first").exit_code == 0
    moved = (root / "first").rename(root / "moved")
    (root / "sitecustomize.py").write_text(GUARD)
    paths = f"{root}:{OFFLINE.get('PYTHONPATH', '')}".rstrip(":")
    environment = OFFLINE | {"PYTHONPATH": paths, "STRAY_HOSTS": str(root / "stray")}
    server = Server([SWEEP, "ui", moved, "--port", free_port()], root / "log", environment)
    try:
        address = wait_for(lambda: address_in((root / "log").read_text()), "the address", 600)
        wait_for(lambda: requests.get(address, timeout=60).ok, "MLflow", 600)
        yield address
    finally:
        server.stop()
        print((root / "log").read_text()[-2000:])
    assert not (root / "stray").exists()


@pytest.fixture(scope="module")
def remote(printed):
    return printed.partition("/#")[0]


@contextmanager
def visit(browser, address):
    """A laptop's browser that has never seen MLflow, and may ask no other server."""
    own, asked = (address.partition("#")[0], "data:", "blob:"), []
    with browser.new_context(viewport={"width": 1366, "height": 768}, reduced_motion="reduce") as c:
        c.set_default_timeout(PATIENCE)
        c.on("request", lambda request: asked.append(request.url))
        page = c.new_page()
        page.goto(address)
        yield page
    assert [url for url in asked if not url.startswith(own)] == []


def in_sight(locator):
    """Its text, once it is on the first screen and nothing covers it or cuts it short."""
    locator.wait_for()
    is_legible = """element => {
        const {left, right, top, bottom} = element.getBoundingClientRect();
        const isOnTop = x => element.contains(document.elementFromPoint(x, (top + bottom) / 2));
        const isWhole = element.scrollWidth <= element.clientWidth;
        return isWhole && isOnTop(left + 2) && isOnTop(right - 2);
    }"""
    locator.page.wait_for_function(is_legible, arg=locator.element_handle(), polling=200)
    return locator.inner_text()


def table_row(page, index):
    """The name and the score in a row of MLflow's table, whose first row is the sweep's run."""
    row = page.locator(f"[role=row][row-index='{index}']")
    name = row.locator("[col-id*='Run Name']").get_by_role("link")
    name.wait_for()
    return name.inner_text(), in_sight(row.locator("[col-id*='result.score']"))


def open_the_findings(page):
    page.locator("[role=row][row-index='0']").get_by_role("link", name="sweep").click()
    description = page.get_by_test_id("note-editor-preview-content")
    description.wait_for()
    return description


def test_a_moved_folder_opens_on_its_winner_and_has_its_report(browser, printed):
    with visit(browser, printed) as page:
        assert table_row(page, 1) == ("npo", "Agg 0.734 ± 0.000")
        description = open_the_findings(page)
        assert "npo has the highest Agg of 3 cells: 0.734" in description.inner_text()
        links = description.get_by_role("link")
        winners = [text for name in ("npo", "grad_diff", MARKUP) for text in (name, "lr=1e-4")]
        assert links.all_inner_texts() == ["The report", "All cells", "All trials", *winners]
        assert description.locator("img, strong, code, table").count() == 0

        winner, report = (links.nth(i).evaluate("link => link.href") for i in (3, 0))
        page.goto(winner)
        page.get_by_text("with Agg 0.734 ± 0.000 on 2 seeds").wait_for()
        page.goto(report)
        pane = page.frame_locator("iframe.mlflow-html-iframe")
        pane.get_by_text("npo has the highest Agg of 3 cells: 0.734").wait_for()
        # A link that navigates would blank the pane, which has no address of its own.
        link = pane.get_by_role("link", name=re.compile(r"^\d+ warning"))
        section = pane.locator(link.get_attribute("href"))
        expect(section).not_to_be_in_viewport()
        link.click()
        expect(section).to_be_in_viewport(timeout=PATIENCE)


def test_a_sweep_with_a_failed_trial_on_a_remote_server(browser, remote, tmp_path):
    settings = {"search": {"lr": [1e-4, 1e-3], "pruning": "none"}, "seeds": [0]}
    cells = grid(settings, method=["fails", "npo"])
    tracked(tmp_path, Tracking(uri=remote, experiment="failed"), cells)
    assert address_in(invoke("ui", tmp_path).output) == remote
    address = address_in(invoke("sync", tmp_path).output)
    assert address_in(invoke("ui", tmp_path).output) == address
    with visit(browser, address) as page:
        assert table_row(page, 1) == ("npo", "Agg 0.734")
        description = open_the_findings(page)
        assert "fails: Agg 0.500 at lr=1e-4; a trial failed" in description.inner_text()
        page.goto(description.get_by_role("link", name="All trials").evaluate("link => link.href"))
        failed = page.get_by_role("link", name="lr=1e-3 seed=0, failed · fails")
        failed.wait_for()
        page.get_by_text("KeyError").wait_for()


def test_a_sweep_in_progress_shows_its_leader_so_far(browser, remote, tmp_path):
    tracking = Tracking(uri=remote, experiment="running")
    cells = grid(ONE_RATE | {"seeds": [0]}, {"total": 1}, method=["grad_diff", "npo"])
    folder = tracked(tmp_path, tracking, cells, steps=3)
    experiment, client = MlflowClient(remote).create_experiment("running"), MlflowClient(remote)
    described = "tags.level = 'sweep' and tags.`mlflow.note.content` LIKE '%'"
    with Tracker(folder, tracking, print) as tracker:
        for history in folder.histories().values():
            tracker.enqueue(history)
        wait_for(lambda: client.search_runs([experiment], described), "the findings", 600, every=1)
        with visit(browser, address_in(invoke("ui", tmp_path).output)) as page:
            assert table_row(page, 1) == ("grad_diff", "Agg 0.412")
            assert "unfinished: 1 of 2 cells finished" in open_the_findings(page).inner_text()
            page.get_by_text("Running", exact=True).wait_for()
