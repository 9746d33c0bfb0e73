"""The manual's links, commands, public names and generated page, against the product."""

import csv
import importlib
import json
import re
import shlex
from functools import cache
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from search_spaces.loading import PRESETS, load_sweep
from sweep_service.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


@cache
def anchors(page):
    """As GitHub makes them of the headings."""
    found = []
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            found.append(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-"))
    return {f"{name}-{n}" if (n := found[:i].count(name)) else name for i, name in enumerate(found)}


def links(page):
    parts = (part for token in tokens(page) for part in token.children or ())
    targets = (part.attrs.get("href") or part.attrs.get("src") for part in parts)
    return [target for target in targets if target and not re.match(r"[a-z]+:", target)]


def commands(page):
    """The words of each `sweep` command in a shell block, its continued lines included."""
    for block in tokens(page):
        if block.type == "fence" and block.info in ("", "sh", "bash"):
            command = r"(?:^|\$\(|&& |/bin/) *sweep ((?:'[^']*'|\"[^\"]*\"|\\\n|[^\n)#>|])*)"
            for found in re.findall(command, block.content, re.MULTILINE):
                # A synopsis has its options in brackets.
                yield shlex.split(re.sub(r"\[(--[^\]]*)\]", r"\1", found.replace("\\\n", " ")))


@each_page
def test_links_and_anchors_resolve(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize(
    "words",
    [
        pytest.param(words, id=f"{page.name}: {' '.join(words[:2])}")
        for page in PAGES
        for words in commands(page)
    ],
)
def test_commands_parse_and_their_presets_load(words):
    name, *arguments = words
    given = main.commands[name].make_context(name, arguments, parent=click.Context(main)).params
    spec = given.get("spec") or given.get("preset")
    if spec and not spec.endswith(".yaml"):
        assert spec in PRESETS
        if given.get("overrides"):
            assert load_sweep(spec, given["overrides"]).cells


def test_no_command_escapes_that_check():
    for page in PAGES:
        blocks = "".join(token.content for token in tokens(page) if token.type == "fence")
        written = re.findall(rf"^[^#`\n]*\bsweep (?:{'|'.join(main.commands)})\b", blocks, re.M)
        assert len(list(commands(page))) >= len(written), page.name


def test_the_settings_page_is_current():
    printed = CliRunner().invoke(main, ["schema", "--markdown"]).stdout
    stored = (ROOT / "docs/settings.md").read_text("utf-8")
    assert printed.splitlines() == stored.splitlines(), "sweep schema --markdown > docs/settings.md"


def test_the_settings_page_has_every_key_of_the_json_schema():
    schema = json.loads(CliRunner().invoke(main, ["schema"]).stdout)
    keys = {
        key for each in (schema, *schema["$defs"].values()) for key in each.get("properties", ())
    }
    page = (ROOT / "docs/settings.md").read_text("utf-8")
    assert keys <= set(re.findall(r"^(?:\||###) `(?:\w+\.)*(\w+)`", page, re.MULTILINE))


def test_the_public_names_exist():
    page = (ROOT / "docs/extending.md").read_text("utf-8").partition("## What is public")[2]
    rows = re.findall(r"^\| `([\w.]+)` \|(.*?)\|", page, re.MULTILINE)
    public = {module: set(re.findall(r"`(\w+)`", names)) for module, names in rows}
    assert public["sweep_service.api"] == set(importlib.import_module("sweep_service.api").__all__)
    for module, names in public.items():
        assert names <= set(dir(importlib.import_module(module))), module


def test_the_open_unlearning_example_has_its_tofu_experiments_settings(tmp_path):
    blocks = tokens(ROOT / "docs/open-unlearning.md")
    (tmp_path / "npo.yaml").write_text(next(b.content for b in blocks if b.info == "yaml"))
    (cell,) = load_sweep(str(tmp_path / "npo.yaml")).cells
    train, method = cell.settings.train, cell.settings.method
    # From its configs/experiment/unlearn/tofu/default.yaml and configs/trainer, at d3d7cf9.
    assert cell.settings.search.grid() == (1e-5,)
    assert (train.epochs, train.warmup_epochs, train.weight_decay) == (10, 1, 0.01)
    assert (train.batch_size, method.name, method.alpha, method.beta) == (8 * 4, "npo", 1, 0.1)


def test_the_studys_table_is_its_reports():
    root = Path(__file__).parents[1]
    page, readme = ((root / name).read_text() for name in ("docs/results.md", "README.md"))
    with (root / "docs/study/winners.csv").open(encoding="utf-8-sig") as file:
        cells = [row for row in csv.DictReader(file) if row["Rate"]]
    assert len(cells) == 10
    for row in cells:
        keys = ("Agg*", "Mem*", "Priv*", "Util*")
        scores = [f"{float(row[key]):.3f} ± {float(row[f'{key} std']):.3f}" for key in keys]
        line = next(each for each in page.splitlines() if each.startswith(f"| {row['Cell']} |"))
        assert " | ".join(scores) in line and scores[0] in readme
