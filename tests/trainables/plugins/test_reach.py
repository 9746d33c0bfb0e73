"""Which edits change a plug-in's hash. Python itself says which of them change its result."""

import importlib
import sys

import pytest

from search_spaces.schema.components import PlugIn
from trainables.plugins.hashes import CodeHashes

MODULES = ("lab", "aid", "far")
USE = "def loss(): return "
OTHER = "\ndef other(): return @@\n"
# Each is `lab.py`, or several files. An edit turns `@@` from 1 into 2.
REACHED = {
    "its body": f"{USE}@@",
    "a constant": f"A = @@\nB = A * 2\n{USE}B",
    "a helper's helper": f"def a(): return @@\ndef b(): return a()\n{USE}b()",
    "a default": "A = @@\ndef loss(a=A): return a",
    "a default of the same name": "a = @@\ndef loss(a=a): return a",
    "a decorator": f"def by(f): return lambda: f() * @@\n@by\n{USE}3",
    "a base class": f"class A:\n  x = @@\nclass B(A): pass\n{USE}B.x",
    "a class's name for a global": f"x = @@\nclass A:\n  x = x\n{USE}A.x",
    "a comprehension": f"x = [@@]\n{USE}[x for x in x]",
    "the first binding": f"a = @@\nb = a\na = 0\n{USE}b",
    "the second binding": f"{USE}0\n{USE}@@",
    "an augmented name": f"a = 1\na += @@\n{USE}a",
    "a table, through an alias": f"T = [0]\nU = T\nU[0] = @@\n{USE}T",
    "a table, in a value": f"T = []\nunused = T.append(@@)\n{USE}T",
    "a table, in a default": f"T = []\ndef other(a=T.append(@@)): pass\n{USE}T",
    "a table, in a class": f"T = []\nclass Other:\n  T.append(@@)\n{USE}T",
    "a registry": f"T = []\n@T.append\ndef other(): return @@\n{USE}T[0]()",
    "a shadowed built-in": f"T = []\nlen = T.append\nunused = len(@@)\n{USE}T",
    "a global": f"def setup():\n  global a\n  a = @@\nsetup()\n{USE}a",
    "a walrus": f"unused = (a := @@)\n{USE}a",
    "a seed": f"import random\nr = random.Random()\nr.seed(@@)\n{USE}r.random()",
    "a class hook": "T = []\nclass A:\n  def __init_subclass__(c): T.append(c.x)\n"
    f"class B(A):\n  x = @@\n{USE}T",
    "a descriptor's hook": "T = []\nclass D:\n  def __set_name__(d, c, name): T.append(c.x)\n"
    f"d = D()\nclass B:\n  x, y = @@, d\n{USE}T",
    "a generator": f"g = (x for x in [1, 2, 3])\nunused = @@ in g\n{USE}list(g)",
    "subclasses": f"class A: pass\nclass B(A):\n  x = @@\n{USE}A.__subclasses__()[0].x",
    "globals": f"{USE}globals()['oth' + 'er'](){OTHER}",
    "eval": f"{USE}eval('other()'){OTHER}",
    "eval by another name": f"run = eval\n{USE}run('other()'){OTHER}",
    "sys.modules": f"from sys import modules as m\n{USE}m[__name__].other(){OTHER}",
    "a function's globals": f"{USE}loss.__globals__['other'](){OTHER}",
    "a docstring that is read": "def loss():\n  '@@'\n  return loss.__doc__",
    "a module's __getattr__": "def __getattr__(name):\n"
    "  if name == 'loss': return lambda: @@\n  raise AttributeError",
    "a partial": "from functools import partial\nloss = partial(abs, @@)",
    "the else of a main guard": f"if __name__ == '__main__': pass\nelse: a = @@\n{USE}a",
    "an import": {"lab": f"from aid import a as b\n{USE}b", "aid": "a = @@"},
    "an attribute": {"lab": f"import aid as b\n{USE}b.a", "aid": "a = @@"},
    "getattr": {"lab": f"import aid\n{USE}getattr(aid, 'a')", "aid": "a = @@"},
    "a module's dict": {"lab": f"import aid\n{USE}aid.__dict__['a']", "aid": "a = @@"},
    "a star": {"lab": f"from aid import *\n{USE}a", "aid": "from far import *", "far": "a = @@"},
    "a star's list": {
        "lab": f"a1 = a2 = 0\nfrom aid import *\n{USE}a1",
        "aid": "__all__ = ['a@@']\na1 = a2 = 5",
    },
    "a star's submodule": {
        "lab": f"from aid import *\n{USE}b.a",
        "aid/__init__": "__all__ = ['b']",
        "aid/b": "a = @@",
    },
    "an import in a function": {"lab": "def loss():\n  import aid\n  return aid.a", "aid": "a=@@"},
    "an import in try": {
        "lab": f"try: from aid import a\nexcept ImportError: pass\n{USE}a",
        "aid": "a = @@",
    },
    "a star in try": {
        "lab": f"try: from aid import *\nexcept ImportError: pass\n{USE}a",
        "aid": "a = @@",
    },
    "a relative import": {
        "lab/__init__": "from .x.y import loss",
        "lab/x/y": f"from .. import z\n{USE}z.a",
        "lab/z": "a = @@",
    },
    "a namespace package": {"lab": f"import aid.b\n{USE}aid.b.a", "aid/b": "a = @@"},
    "a patch by another module": {
        "lab": f"import aid, far\n{USE}aid.a",
        "aid": "a = 0",
        "far": "import aid\naid.a = @@",
    },
    "which patch is imported": {
        "lab": f"import aid, far@@\n{USE}aid.a",
        "aid": "a = 0",
        "far1": "import aid\naid.a = 1",
        "far2": "import aid\naid.a = 2",
    },
    "the order of patches": {
        "lab": f"import aid, far@@, far1, far2\n{USE}aid.a",
        "aid": "a = 0",
        "far1": "import aid\naid.a = 1",
        "far2": "import aid\naid.a = 2",
    },
    "importlib": {"lab": f"import importlib\n{USE}importlib.import_module('aid').a", "aid": "a=@@"},
    "a computed import": {
        "lab/__init__": f"from importlib import import_module as get\n{USE}get('lab.' + 'b').a",
        "lab/b": "a = @@",
    },
}
UNREACHED = {
    "a comment": f"# @@\n{USE}0",
    "docstrings": "'@@'\ndef loss():\n  '@@'\n  return 0",
    "another function": f"{USE}0{OTHER}",
    "another's constant": f"import math\nA = math.log(@@)\ndef other(): return A\n{USE}0",
    "another's import": f"import math as m@@\n{USE}0",
    "a local of the same name": f"def loss():\n  other = 0\n  return other{OTHER}",
    "a function that calls it": f"{USE}0\ndef other(): return @@ * loss()",
    "another's eval": f"{USE}0\ndef other(): return eval('@@')",
    "a method named eval": f"def loss(model=None): return model and model.eval(){OTHER}",
    "a cached function": f"from functools import cache\n{USE}0\n@cache{OTHER}",
    "another class": "import dataclasses as d\n@d.dataclass(frozen=True)\n"
    f"class A(Exception):\n  x: int = @@\n{USE}0",
    "another in a package that gathers its names": {
        "lab/__init__": "from .x import *\nfrom .y import *\nfrom .z import z",
        "lab/x": f"from lab.z import z\n{USE}z{OTHER}",
        "lab/y": "a = @@",
        "lab/z": "z = 0",
    },
    "the main block": f"{USE}0\nif __name__ == '__main__': print(@@)",
    "another module's other name": {"lab": f"import aid\n{USE}aid.a", "aid": "a = 0\nb = @@"},
    "a name beside a starred one": {"lab": f"from aid import *\n{USE}a", "aid": "a = 0\nb = @@"},
}


@pytest.fixture
def measure(tmp_path, monkeypatch):
    """Writes the files, and gives the hash of `lab:loss` and what it returns."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def hash_and_result(files, value=""):
        for name, text in ({"lab": files} if isinstance(files, str) else files).items():
            (file := tmp_path / f"{name}.py").parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text.replace("@@", value))
        importlib.invalidate_caches()
        try:
            return CodeHashes().of(PlugIn(name="lab:loss")), sys.modules["lab"].loss()
        finally:
            for name in [name for name in sys.modules if name[:4].strip(".12") in MODULES]:
                del sys.modules[name]

    return hash_and_result


@pytest.mark.parametrize("case", REACHED)
def test_an_edit_that_changes_the_result_changes_the_hash(measure, case):
    (one, result), (other, edited_result) = (measure(REACHED[case], value) for value in "12")
    assert result != edited_result
    assert one != other


@pytest.mark.parametrize("case", UNREACHED)
def test_an_edit_that_cannot_reach_it_does_not(measure, case):
    assert measure(UNREACHED[case], "1") == measure(UNREACHED[case], "2")


def test_formatting_changes_nothing(measure):
    before = "import os, math\ndef loss(): return [math.pi,os.sep,u'a',1000]"
    after = """import math
import os


def loss():
    return [
        (math.pi),
        os.sep,
        "a",
        1_000,
    ]
"""
    assert measure(before) == measure(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{USE}1", f"{USE}1.0"),
        (f"{USE}0", f"{USE}False"),
        (f"a = 1\na = 2\n{USE}a", f"a = 2\na = 1\n{USE}a"),
        (f"it = iter('ab')\n{USE}list(it)", f"it = iter('ab')\nb = list(it)\n{USE}list(it)"),
        (
            f"from math import e as a\nfrom math import pi as a\n{USE}a",
            f"from math import pi as a\nfrom math import e as a\n{USE}a",
        ),
    ],
)
def test_what_only_looks_like_formatting_is_an_edit(measure, before, after):
    (one, result), (other, edited_result) = measure(before), measure(after)
    assert repr(result) != repr(edited_result)
    assert one != other


def test_a_new_library_may_patch_anything(measure):
    assert measure(f"{USE}0")[0] != measure(f"import yaml\n{USE}0")[0]


def test_the_installed_module_that_defines_it_is_read(measure, tmp_path, monkeypatch):
    monkeypatch.setattr("site.getusersitepackages", lambda: str(tmp_path / "site"))
    (tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site")
    files = {"lab": "import aid\nloss = aid.loss", "site/aid/__init__": "from .x import loss"}
    files["site/aid/x"] = f"{USE}@@"
    assert measure(files, "1")[0] != measure(files, "2")[0]


def test_modules_that_import_each_other(measure):
    files = {"lab": f"import aid\nfrom aid import *\n{USE}aid.lab.a", "aid": "import lab\na = @@"}
    assert measure(files, "1")[0] != measure(files, "2")[0]
