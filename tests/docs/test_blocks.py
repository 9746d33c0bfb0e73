"""Every code block of every page, checked in the way that fits its language."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from types import ModuleType

import click
import pytest

from search_spaces.loading.sweep_file import PRESETS, load_sweep
from sweep_service import api
from sweep_service.cli import main
from sweep_service.run.evaluate.settings import evaluation_settings
from tests.support.commands import invoke
from tests.support.manual import ROOT, blocks

SHELL = ("bash", "sh")
MENTIONS_A_COMMAND = re.compile(rf"^[^#`\n]*\bsweep (?:{'|'.join(main.commands)})\b", re.MULTILINE)


def for_blocks(*languages):
    return pytest.mark.parametrize("block", blocks(*languages), ids=str)


def test_every_block_is_in_a_language_that_is_checked():
    checked = blocks(*SHELL, "yaml", "python", "json", "csv")
    # Output, listings and formulas are `text`, which must not hide a command.
    output = [block for block in blocks("text") if not block.sweep_commands()]
    assert [str(block) for block in blocks() if block not in checked + output] == []


@for_blocks("yaml")
def test_sweep_files_and_their_fragments_load(block, tmp_path):
    has_model = re.search(r"^model\b", block.text, re.MULTILINE)
    model = "" if has_model else "model: {base: tiny-random}\n"
    (tmp_path / "sweep.yaml").write_text(model + block.text, "utf-8")
    assert load_sweep(str(tmp_path / "sweep.yaml")).cells
    code = "".join(python.text for python in blocks("python", pages=[block.page]))
    for plugin in re.findall(r"my_lab:(\w+)", block.text):
        assert re.search(rf"^(def|class) {plugin}\b", code, re.MULTILINE), plugin


@for_blocks("json")
def test_json_parses(block):
    try:
        assert json.loads(block.text)
    except json.JSONDecodeError:
        assert all(json.loads(line) for line in block.text.splitlines())


@for_blocks("csv")
def test_csv_rows_fit_their_header(block):
    header, *rows = csv.reader(block.text.splitlines())
    assert {len(row) for row in rows} == {len(header)}


@for_blocks(*SHELL)
def test_shell_commands_parse_and_their_settings_load(block, monkeypatch):
    monkeypatch.chdir(ROOT)
    subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
    for target in re.findall(r"^make ([\w-]+)", block.text, re.MULTILINE):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
    commands = block.sweep_commands()
    assert len(commands) >= len(MENTIONS_A_COMMAND.findall(block.text))
    for name, *words in commands:
        params = main.commands[name].make_context(name, words, parent=click.Context(main)).params
        overrides = params.get("overrides", ())
        spec = params.get("spec") or params.get("preset")
        if name == "evaluate":
            # The page's own model might need a download.
            evaluation_settings("tiny-random", overrides, params["benchmark"], params["task"])
        elif spec and not spec.endswith(".yaml"):
            assert spec in PRESETS
            assert load_sweep(spec, overrides).cells
        elif overrides:
            # The reader's file or folder is taken to be the tutorial's.
            assert load_sweep("quickstart", overrides).cells


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "words"),
    [
        pytest.param(block.page, words, id=str(block))
        for block in blocks(*SHELL)
        for words in block.sweep_commands()
        if words[:2] == ["evaluate", "tiny-random"]
    ],
)
def test_evaluations_that_need_no_download_run(page, words, tmp_path, monkeypatch):
    code = "".join(block.text for block in blocks("python", pages=[page]))
    (tmp_path / "my_lab.py").write_text(code, "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    result = invoke(*words)
    sys.modules.pop("my_lab", None)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    "page", dict.fromkeys(block.page for block in blocks("python")), ids=lambda page: page.name
)
def test_python_runs(page, tmp_path, monkeypatch, request):
    """A page's blocks run in order, as one module, after the exports that the page makes.

    The shared finished sweep stands in for each one that the page runs or reads.
    """

    def copy_finished_sweep(out):
        shutil.copytree(request.getfixturevalue("finished").files.url, out)

    def run_sweep_without_ray(spec, *overrides, out):
        load_sweep(spec, overrides)
        copy_finished_sweep(out)
        return api.open_sweep(out)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(api, "run_sweep", run_sweep_without_ray)
    monkeypatch.setitem(sys.modules, "my_lab", module := ModuleType("my_lab"))
    for block in blocks("python", *SHELL, pages=[page]):
        if block.language == "python":
            # The padding makes a traceback give the page's line numbers.
            exec(compile("\n" * block.line + block.text, page, "exec"), vars(module))
        for words in block.sweep_commands():
            if words[0] == "export":
                copy_finished_sweep(words[1])
                assert invoke(*words).exit_code == 0
