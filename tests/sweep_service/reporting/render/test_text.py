"""Names and generations stay text in every format, as that format's own reader sees it."""

import csv
import io
import shutil
import subprocess
import unicodedata

import pytest
from markdown_it import MarkdownIt

from sweep_service.reporting.analysis.results import MeanStd, Results
from sweep_service.reporting.parts.tables import (
    ABSENT,
    Table,
    format_count,
    format_lr,
    format_mean_std,
    format_number,
)
from sweep_service.reporting.render.latex import as_latex, escape_latex
from sweep_service.reporting.render.spreadsheet import as_csv
from sweep_service.reporting.report import write_report
from tests.support.invented_results import grid, invented, marked
from trainables.store.records import View

pytestmark = pytest.mark.slow

NAMES = ["<script>alert(1)</script>", "=1+1", "_&%"]
GENERATION = (
    '=1+1 _&% <script>alert(2)</script> <img src="a.png"> ![b](b.png) *c* `d` $e^ {f \\input{g}'
    " a|b #~ [h] \n\n# i é β 中 \x07 \N{REPLACEMENT CHARACTER}"
)
ONE_LINE = " ".join(GENERATION.split())


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    def script(record, trial, done):
        step = marked(trial, done, 0.7 if record.title == "_&%" else 0.5)
        row = dict.fromkeys(("side", "question", "answer", "generation"), GENERATION)
        step["metrics"] |= {f"v/{name}": -0.5 for name in ("$x^{$", "=1+1")}
        return step | {"exhibits": {"generations": [row], "../<b>": [{"=1+1": GENERATION}]}}

    view = View(kind="grid", prefix="v", title=NAMES[0])
    fields = {"views": (view,), "reduced": (GENERATION,), "headline": ("agg",), "tradeoff": None}
    path = tmp_path_factory.mktemp("names")
    folder = invented(path, grid({"search": {"lr": 1e-4}}, fields, method=NAMES), script)
    write_report(folder, Results(folder))
    return path / "report"


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on the PATH")


def pdf_text(path):
    command = [program("pdftotext"), "-raw", path, "-"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def compiled(folder, *tables, packages="booktabs,longtable"):
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (folder / "all.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]))
    command = [program("pdflatex"), "-halt-on-error", "-no-shell-escape", "all.tex"]
    done = subprocess.run(command, cwd=folder, input=b"", capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-2000:]
    return done.stdout.decode(errors="replace")


def test_in_markdown(report):
    reader = MarkdownIt().enable(["table", "strikethrough"])
    for path in (report / "report.md", *report.glob("tables/*.md")):
        blocks = reader.parse(path.read_text())
        inline = [token for block in blocks for token in block.children or ()]
        kinds = {token.type.removesuffix("_open").removesuffix("_close") for token in inline}
        assert kinds <= {"text", "strong", "link", "image"}, path
        assert "html_block" not in {block.type for block in blocks}
        for token in inline:
            assert (report / token.attrs.get("src", token.attrs.get("href", ""))).exists()
        if path.name == "report.md":
            assert {token.content for token in inline} >= {*NAMES, ONE_LINE}


def test_in_csv(report):
    tables = {
        path.stem: list(csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")))
        for path in report.glob("tables/*.csv")
    }
    assert [row[0] for row in tables["winners"][3:]] == [NAMES[0], "'=1+1", "_&%"]
    assert tables["generations"][-1][-1] == f"'{GENERATION}"
    entries = (entry for rows in tables.values() for row in rows for entry in row)
    assert not [entry for entry in entries if entry.startswith("=")]


def test_csv_has_exact_numbers_and_no_formula_of_any_kind():
    rows = [[name, format_mean_std(MeanStd(-1 / 3, 0.125))] for name in ("+1", "-1", "@a", "\t=1")]
    text = as_csv(Table(["Cell", "Gap"], [*rows, ["é", format_number(2.5)], ["b", ABSENT]]))
    assert list(csv.reader(io.StringIO(text[1:]), quoting=csv.QUOTE_NONNUMERIC)) == [
        ["Cell", "Gap", "Gap std"],
        *([f"'{name}", -1 / 3, 0.125] for name, _ in rows),
        ["é", 2.5, ""],
        ["b", "", ""],
    ]


def test_in_figures(report):
    assert set(pdf_text(report / "figures/view_v.pdf").split()) >= {*NAMES, "$x^{$"}


def test_a_name_chooses_no_files_place(report):
    assert (report / "tables/exhibit_b_.csv").exists()


def test_in_latex(report, tmp_path):
    compiled(tmp_path, *(path.read_text() for path in sorted(report.glob("tables/*.tex"))))
    text = "".join(pdf_text(tmp_path / "all.pdf").split())
    # These fonts draw an underscore as a rule, which is no character.
    for expected in (*NAMES[:2], "&%", "\\input{g}", "a|b", "[h]", "[U+4E2D]", "0.700"):
        assert expected in text


def test_every_character_compiles_without_packages(tmp_path):
    """All of the Basic Multilingual Plane, but the thousands that become their code points."""
    escaped = {escape_latex(f"a{chr(code)}b") for code in range(0x10000)}
    compiled(tmp_path, *(rf"{text}\par" for text in sorted(escaped) if "U+" not in text))
    text = unicodedata.normalize("NFKC", "".join(pdf_text(tmp_path / "all.pdf").split()))
    assert [c for c in "#$%&{}\\<>|[]*βΣß±×“”—" if f"a{c}b" not in text] == []


def test_the_papers_table_fits_one_page_with_booktabs_alone(tmp_path):
    header = ["Cell", "Rate", "Seeds", "Agg*", "Mem*", "Priv*", "Util*"]
    row = [
        "grad_diff × kl_shampoo",
        format_lr(1.234e-5),
        format_count(3),
        *[format_mean_std(MeanStd(0.5, 0.01))] * 4,
    ]
    table = as_latex(Table(header, [row] * 47, "A note. " * 20, bold=frozenset({(5, 3)})))
    log = compiled(tmp_path, table, packages="booktabs")
    assert table.count(r"\toprule") == 1 and "Overfull" not in log and "too large" not in log


def test_a_table_of_hundreds_of_metrics_compiles(tmp_path):
    header = ["Cell", *(f"mmlu_high_school_subject_{index}/acc" for index in range(130))]
    compiled(tmp_path, as_latex(Table(header, [["npo", *[format_number(0.5)] * 130]] * 2)))
    assert "129/acc" in pdf_text(tmp_path / "all.pdf")


def test_a_long_and_wide_table_is_continued_and_stays_on_the_page(tmp_path):
    header = ["Cell", *(f"metric_{index}" for index in range(12))]
    names = (
        f"{start}grad_diff × kl_shampoo × batch_size={i}" for i in range(20) for start in "[(*"
    )
    rows = [
        [name, *(format_mean_std(MeanStd(k + i / 100, 0.01)) for k in range(12))]
        for i, name in enumerate(names)
    ]
    log = compiled(tmp_path, as_latex(Table(header, rows, rules=frozenset({1, 2, 3}))))
    text = "".join(pdf_text(tmp_path / "all.pdf").split())
    assert "Overfull" not in log
    assert all(entry.replace(" ", "") in text for row in rows for entry in row[1:])


def test_in_a_browser_with_no_error_and_no_request(report, tmp_path):
    from playwright.sync_api import sync_playwright

    known = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    browser = next(filter(None, known), None) or pytest.skip("needs chromium or google-chrome")
    address = shutil.copy(report / "report.html", tmp_path / "alone.html").as_uri()
    events, requests = [], []
    with sync_playwright() as driver:
        # Without the page's own policy, which would hide a script that had slipped through.
        for bypass in (False, True):
            page = driver.chromium.launch(executable_path=browser).new_page(
                offline=True, bypass_csp=bypass
            )
            for kind in ("console", "pageerror", "dialog"):
                page.on(kind, lambda event: events.append(event))
            page.on("request", lambda request: requests.append(request.url))
            page.goto(address)
            page.eval_on_selector_all("image", "all => Promise.all(all.map(each => each.decode()))")
            assert page.locator("image").count() == len(list(report.glob("figures/*.png")))
            assert page.locator("script").count() == 0
            assert page.locator("h2").first.text_content().startswith("Findings")
            assert set(page.locator("td").all_text_contents()) >= {*NAMES, GENERATION}
            assert set(page.locator(".cards p").all_text_contents()) == {GENERATION}
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert events == []
    assert {url for url in requests if not url.startswith("data:")} == {address}
