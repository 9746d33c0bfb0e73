"""The manual's rendering, public names, figures and generated page, against the product.

`make docs` checks the links and anchors of the site's pages.
"""

import csv
import html
import importlib
import json
import re

import markdown
import pytest
import yaml
from click.testing import CliRunner
from markdown.extensions.toc import slugify

from search_spaces.loading.sweep_file import load_sweep
from sweep_service.cli import main
from tests.support.manual import GITHUB_MARKDOWN, ROOT, SITE_PAGES, blocks, tokens


def site_html(page):
    extensions = yaml.safe_load((ROOT / "mkdocs.yml").read_text())["markdown_extensions"]
    names = [entry if isinstance(entry, str) else next(iter(entry)) for entry in extensions]
    return markdown.markdown(page.read_text("utf-8"), extensions=names)


def structure(page_html):
    """The tags that give a page its shape, and the text of its inline code."""
    page_html = re.sub(r"<pre.*?</pre>", "<pre>", page_html, flags=re.DOTALL)
    parts = re.findall(r"<(h\d|tr|td|ul|ol|li|pre|em|strong|a)\b|<code>([^<]*)", page_html)
    return [tag or " ".join(html.unescape(code).split()) for tag, code in parts]


@pytest.mark.parametrize("path", sorted(ROOT.glob("docs/studies/*/*.yaml")), ids=lambda p: p.name)
def test_a_studys_sweep_file_loads(path):
    assert load_sweep(str(path)).cells


@pytest.mark.parametrize("page", SITE_PAGES, ids=lambda page: page.name)
def test_the_site_reads_a_page_as_github_does(page):
    assert structure(site_html(page)) == structure(GITHUB_MARKDOWN.render(page.read_text("utf-8")))


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_links_resolve_in_the_pages_outside_the_site(name):
    parts = [part for token in tokens(ROOT / name) for part in token.children or ()]
    links = [part.attrs["href"] for part in parts if part.type == "link_open"]
    for link in (link for link in links if "://" not in link):
        path, _, anchor = link.partition("#")
        text = (ROOT / (path or name)).read_text("utf-8")
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert not anchor or anchor in [slugify(heading, "-") for heading in headings], link


def test_the_commands_page_has_every_command():
    page = (ROOT / "docs/reference/commands.md").read_text("utf-8")
    visible = {name for name, command in main.commands.items() if not command.hidden}
    assert set(re.findall(r"^\| `sweep (\w+)", page, re.MULTILINE)) == visible


def test_the_tutorials_sweep_file_is_the_one_that_init_writes(tmp_path):
    example = blocks("yaml", pages=[ROOT / "docs/tutorial.md"])[0]
    CliRunner().invoke(main, ["init", str(tmp_path / "my.yaml")])
    assert yaml.safe_load(example.text) == yaml.safe_load((tmp_path / "my.yaml").read_text())


def test_the_settings_page_is_current():
    printed = CliRunner().invoke(main, ["schema", "--markdown"]).stdout
    stored = (ROOT / "docs/reference/settings.md").read_text("utf-8")
    assert printed.splitlines() == stored.splitlines(), (
        "sweep schema --markdown > docs/reference/settings.md"
    )


def test_the_settings_page_has_every_key_of_the_json_schema():
    schema = json.loads(CliRunner().invoke(main, ["schema"]).stdout)
    keys = {
        key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())
    }
    page = (ROOT / "docs/reference/settings.md").read_text("utf-8")
    assert keys <= set(re.findall(r"^(?:\||###) `(?:\w+\.)*(\w+)`", page, re.MULTILINE))


def test_the_public_names_exist():
    page = (ROOT / "docs/extending.md").read_text("utf-8").partition("## What is public")[2]
    rows = re.findall(r"^\| `([\w.]+)` \|(.*?)\|", page, re.MULTILINE)
    public = {module: set(re.findall(r"`(\w+)`", names)) for module, names in rows}
    assert public["sweep_service.api"] == set(importlib.import_module("sweep_service.api").__all__)
    for module, names in public.items():
        assert names <= set(dir(importlib.import_module(module))), module


def test_the_open_unlearning_example_has_its_tofu_experiments_settings(tmp_path):
    (example,) = blocks("yaml", pages=[ROOT / "docs/how-to/open-unlearning.md"])
    (tmp_path / "npo.yaml").write_text(example.text)
    (cell,) = load_sweep(str(tmp_path / "npo.yaml")).cells
    train, method = cell.settings.train, cell.settings.method
    # From its configs/experiment/unlearn/tofu/default.yaml and configs/trainer, at d3d7cf9.
    assert cell.settings.search.grid() == (1e-5,)
    assert (train.epochs, train.warmup_epochs, train.weight_decay) == (10, 1, 0.01)
    assert (train.batch_size, method.name, method.alpha, method.beta) == (8 * 4, "npo", 1, 0.1)


def test_the_studys_table_is_its_reports():
    page, readme = (
        (ROOT / name).read_text() for name in ("docs/studies/spectral-unlearning.md", "README.md")
    )
    with (ROOT / "docs/studies/spectral-unlearning/winners.csv").open(encoding="utf-8-sig") as file:
        cells = [row for row in csv.DictReader(file) if row["Rate"]]
    assert len(cells) == 15
    for row in cells:
        keys = ("Agg*", "Mem*", "Priv*", "Util*")
        scores = [f"{float(row[key]):.3f} ± {float(row[f'{key} std']):.3f}" for key in keys]
        line = next(line for line in page.splitlines() if line.startswith(f"| {row['Cell']} |"))
        assert " | ".join(scores) in line and scores[0] in readme
