"""A hash of the code that computes a value, for values that outlive the sweep that made them."""

import site
import sys
from functools import cache
from importlib import metadata
from pathlib import Path
from uuid import uuid4

import search_spaces
import trainables
from trainables.store.hashing import digest, file_checksum
from trainables.store.patches import is_patched

LIBRARIES = frozenset(
    {
        *("torch", "triton", "flash-attn", "kernels", "deepspeed", "numpy", "scipy"),
        *("transformers", "peft", "tokenizers", "sentencepiece", "tiktoken", "jinja2"),
        *("rouge", "rouge-score", "nltk", "rapidfuzz", "regex", "math-verify", "sympy"),
    }
)
"""Those that turn rows into weights and scores. The ones that only read rows are left out, since
the rows themselves are hashed."""


_THIS_PROCESS = uuid4().hex


def environment(device: str, every_package: bool = False) -> str:
    """A hash of this process's training and scoring code, its libraries, and the kind of device.

    It covers the source itself, since an installation for editing keeps its version number. A
    plug-in may use any library, so for its results pass `every_package`. A process that was
    patched has a hash of its own, and so shares nothing.
    """
    return digest(_source_hash(), _versions(every_package), device, is_patched() and _THIS_PROCESS)


@cache
def _source_hash() -> str:
    roots = [Path(package.__path__[0]) for package in (search_spaces, trainables)]
    files = {str(f.relative_to(root.parent)): f for root in roots for f in root.rglob("*.py")}
    return digest({name: file_checksum(file) for name, file in files.items() if file.is_file()})


@cache
def _versions(every_package: bool) -> dict[str, str]:
    """Without a build's suffix, as a cluster's head may have `+cpu` and its nodes not."""
    # Ray and setuptools put the packages that they bundle on the path, in some processes only.
    sites = set(map(Path, (*site.getsitepackages(), site.getusersitepackages())))
    path = [folder for folder in sys.path if sites.isdisjoint(Path(folder).parents)]
    versions: dict[str, str] = {}
    for name in [None] if every_package else LIBRARIES:
        for fields in (found.metadata for found in metadata.distributions(name=name, path=path)):
            if "Name" in fields and "Version" in fields:
                versions.setdefault(fields["Name"], fields["Version"].partition("+")[0])
    return versions
