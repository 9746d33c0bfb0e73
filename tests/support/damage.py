"""What befalls files and folders, and a run folder as a release without checksums wrote it."""

import json
import shutil
from contextlib import contextmanager

from safetensors.torch import load_file, save_file

# As file managers, sync tools and editors name them.
COPIES = (
    *("{0} copy{1}", "{0} 2{1}", "{0} - Copy{1}", "Copy of {0}{1}", "{0} (copy){1}", "{0}(1){1}"),
    *("{0} (Ann's conflicted copy 2026-01-02){1}", "{0}.sync-conflict-20260102-A{1}"),
    *("{0}-LAPTOP{1}", "._{0}{1}", "{0}{1}.bak", "{0}{1}~"),
)


def zeroed(content, start, end):
    start, end = int(start * len(content)), int(end * len(content))
    return content[:start] + bytes(end - start) + content[end:]


EDITS = {
    "emptied": lambda content: b"",
    "halved": lambda content: content[: len(content) // 2],
    "cut at a line": lambda content: content[: content.rfind(b"\n", 0, len(content) // 2) + 1],
    "zeroed": lambda content: zeroed(content, 0, 1),
    "zeroed within": lambda content: zeroed(content, 0.6, 0.7),
    "zeroed at its end": lambda content: zeroed(content, 0.75, 1),
}


def damages_of(path):
    return ("deleted", "duplicated", *(EDITS if path.is_file() else ()))


@contextmanager
def suffering(path, damage, aside):
    """Damage a file or folder for a while. `aside` is a free path outside the run folder."""
    copy = shutil.copy if path.is_file() else shutil.copytree
    if damage == "duplicated":
        copies = [path.with_name(each.format(path.stem, path.suffix)) for each in COPIES]
        copies = copies if path.is_file() else copies[::6]
        for each in copies:
            copy(path, each)
        yield
        for each in copies:
            each.unlink() if each.is_file() else shutil.rmtree(each)
        return
    path.rename(aside)
    if damage != "deleted":
        path.write_bytes(EDITS[damage](aside.read_bytes()))
    yield
    aside.replace(path)


def strip_to_format_2(run):
    """Take out all that format 3 added to tell damage by."""
    shutil.rmtree(run / "trial-index")
    (run / "report/.written.json").unlink(missing_ok=True)
    for path in [
        run / "manifest.json",
        *run.glob("trials/*/*.json"),
        *run.glob("trials/*/*/0*.json"),
    ]:
        record = json.loads(path.read_text())
        added = {"checksum", "examples_checksum", "sweep_file", "carries", "repeated"}
        added |= {"done"} if "state" in record else set()
        record |= {"format_version": 2} if "format_version" in record else {}
        path.write_text(json.dumps({k: v for k, v in record.items() if k not in added}))
    for path in [*run.glob("trials/*/weights.safetensors"), *run.glob("cache/*.safetensors")]:
        save_file({name: each.clone() for name, each in load_file(path).items()}, path)
    return run
