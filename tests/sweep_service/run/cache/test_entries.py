import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from sweep_service.run.cache import entries as module
from sweep_service.run.cache.entries import Entries, Miss
from sweep_service.run.cache.places import Places
from tests.support.commands import invoke

NAME, OTHER = "model-" + "a" * 20, "scores-" + "b" * 20


@pytest.fixture
def entries(tmp_path):
    return Entries(tmp_path / "cache")


def add(entries, name=NAME, content="weights", **options):
    (source := entries.root.parent / f"source-{content}").write_text(content)
    entries.add(name, {"a": source, "sub/b": source}, **options)


def contents(entries, name=NAME):
    entry, target = entries.read(name), entries.root.parent / "target"
    return [entries.copy(name, entry, file, target) or target.read_text() for file in entry.files]


def test_of_many_writers_one_is_kept_whole(entries):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: add(entries, content=f"writer{n}"), range(8)))
    first, second = contents(entries)
    assert first == second and first.startswith("writer")
    assert sorted(os.listdir(entries.root)) == [".gitignore", NAME]  # noqa: PTH208


@pytest.mark.parametrize("file", ["entry.json", "files/a", "files/sub/b"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: path.write_text("weighty")])
def test_a_damaged_entry_is_a_miss_and_can_be_stored_again(entries, file, damage):
    add(entries)
    damage(entries.root / NAME / file)
    with pytest.raises(Miss):
        contents(entries)
    add(entries)
    assert contents(entries) == ["weights"] * 2


def test_an_entry_under_another_name_is_a_miss(entries):
    add(entries)
    (entries.root / NAME).rename(entries.root / OTHER)
    with pytest.raises(Miss):
        entries.read(OTHER)


def test_files_that_were_damaged_in_the_run_folder_are_not_stored(entries):
    add(entries, expected={"a": "0", "sub/b": "0"})
    assert entries.names() == []


def test_another_users_entry_is_a_miss(entries, monkeypatch):
    add(entries)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(Miss):
        entries.read(NAME)


def test_a_killed_writer_leaves_no_entry_and_its_draft_is_removed_a_day_later(entries, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module.shutil, "rmtree", lambda *_, **__: None)
        patch.setattr(module, "write_record", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        add(entries)
    [draft] = entries.usage()
    assert (draft.kind, draft.bytes, entries.names()) == ("unfinished", 14, [])
    os.utime(entries.root / draft.name, (0, 0))
    add(entries)
    assert [use.name for use in entries.usage()] == [NAME]


def test_only_the_owner_can_read_it_and_git_ignores_it(entries, tmp_path):
    umask = os.umask(0)
    try:
        add(entries)
    finally:
        os.umask(umask)
    assert not any(p.stat().st_mode & 0o077 for p in (entries.root, *entries.root.rglob("*")))
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    status = subprocess.check_output(["git", "status", "-s", "-uall"], cwd=tmp_path, text=True)
    assert status == "?? source-weights\n"


def test_the_tests_use_no_cache(tmp_path):
    assert Places.find(tmp_path).all == []


def test_the_command_sizes_and_clears_only_its_own_files(entries, tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEP_CACHE", str(entries.root))
    private = Entries(tmp_path / ".sweep-cache")
    add(entries), add(entries, OTHER), add(private)
    os.utime(entries.root / OTHER, (0, 0))
    (entries.root / "notes.txt").write_text("mine")
    stored = [p for e in (entries, private) for p in e.root.glob("*-*/**/*") if p.is_file()]

    shown = json.loads(invoke("cache", tmp_path, "--json").stdout)
    assert shown["bytes"] == sum(path.stat().st_size for path in stored)
    assert [(f["private"], f["entries"]) for f in shown["folders"]] == [
        (True, {"model": 1}),
        (False, {"model": 1, "scores": 1}),
    ]
    invoke("cache", tmp_path, "--clear", "--unused-days", 30)
    assert entries.names() == private.names() == [NAME]
    assert "freed" in invoke("cache", tmp_path, "--clear").stdout
    assert entries.names() == private.names() == []
    assert (entries.root / "notes.txt").read_text() == "mine"
