"""Finding a reply's final answer, and comparing it with the gold one."""

import atexit
import json
import re
import signal
import subprocess
import sys
import threading
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from search_spaces.errors import missing_extra

_LONGEST = 1000
_INTEGER = re.compile(r"-?[0-9]+")
_BOX = re.compile(r"\\boxed\s*\{")
# An escaped brace is a character, not a group.
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_STYLED_NUMBER = re.compile(r"\\(?:mathbf|textbf|boldsymbol|bm|mathrm|text)\s*\{\s*(-?[0-9]+)\s*\}")
_THOUSANDS = re.compile(r"(?<=[0-9])(?:\\,|\{,\}|,\\!)\s*(?=[0-9]{3}(?![0-9]))")
_PLUS_MINUS = re.compile(r"\\pm(?![a-zA-Z])|±")


class Checker:
    """Compares answers in a math-verify subprocess, from any thread.

    An answer that takes over `seconds` of CPU time is wrong, and the subprocess is started anew.
    """

    def __init__(self, seconds: float = 5.0) -> None:
        self._seconds, self._lock = seconds, threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def equal(self, answer: str, gold: str) -> bool:
        with self._lock:
            self._process = process = self._process or self._start()
            assert process.stdin and process.stdout
            try:
                print(json.dumps([answer, gold]), file=process.stdin, flush=True)
                verdict = process.stdout.readline()
            except BaseException:
                self.close()  # Or the next question would get this one's verdict.
                raise
            if verdict:
                return json.loads(verdict)
            status = process.wait()
            self.close()
            if status != -signal.SIGPROF:
                raise RuntimeError(f"math-verify's process ended with status {status}")
            return False

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()

    def _start(self) -> subprocess.Popen[str]:
        require_math_verify()
        script = Path(__file__).with_name("math_verify_compat.py")
        command = [sys.executable, "-P", str(script), str(self._seconds)]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True)


def require_math_verify() -> None:
    if not find_spec("math_verify"):
        raise missing_extra("the mathematics benchmark", "mathematics")


_checker = Checker()
atexit.register(_checker.close)


def last_boxed(text: str) -> str | None:
    """The inside of the last \\boxed{}; None if there is none, or it is never closed."""
    start, depth = max((box.end() for box in _BOX.finditer(text)), default=len(text)), 1
    for brace in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return text[start : brace.start()].strip()
    return None


def is_correct(answer: str | None, gold: str) -> bool:
    if not answer or len(answer) > _LONGEST:
        return False
    spellings = dict.fromkeys([(normalize_latex(answer), normalize_latex(gold)), (answer, gold)])
    return any(_matches(*pair) for pair in spellings)


def normalize_latex(latex: str) -> str:
    """Rewrite what math-verify misreads: a number's font, gaps between thousands, and one ±."""
    latex = _STYLED_NUMBER.sub(r"\1", _THOUSANDS.sub("", latex))
    if len(_PLUS_MINUS.findall(latex)) != 1:
        return latex
    return ", ".join(_PLUS_MINUS.sub(sign, latex) for sign in "+-")


def _matches(answer: str, gold: str) -> bool:
    if _INTEGER.fullmatch(answer) and _INTEGER.fullmatch(gold):
        return int(answer) == int(gold)
    return answer == gold or _equal(answer, gold)


def is_readable(gold: str) -> bool:
    """Whether math-verify can parse a gold answer. If not, only the same characters match it."""
    return bool(_INTEGER.fullmatch(gold)) or _equal(gold, gold)


@lru_cache(maxsize=100_000)
def _equal(answer: str, gold: str) -> bool:
    return _checker.equal(answer, gold)
