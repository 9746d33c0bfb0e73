"""math-verify as a subprocess. It reads a line `[answer, gold]`, and writes `true` or `false`.

math-verify's own time limits are alarms, which fail outside the main thread and so in a Ray actor.
Here the kernel ends the process after so much CPU time, which a busy machine does not use up any
sooner.

This is the only module that patches sympy: it replaces `parse_expr`, so that no part of a model's
answer is run as Python.
"""

import json
import logging
import re
import resource
import signal
import sys
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, parse, verify
from sympy.parsing import sympy_parser

_MEMORY_BYTES = 2**31


def _literal(text: str, *_: Any, **__: Any) -> Any:
    """What sympy makes of a text, without the `eval` that it would use even for digits."""
    if re.fullmatch(r"[+-]?[0-9]+", text):
        return sympy.Integer(int(text))
    if re.fullmatch(r"[+-]?[0-9]*\.?[0-9]*([eE][+-]?[0-9]+)?", text):
        return sympy.Float(text)
    if text.isidentifier():
        return sympy.Symbol(text)
    raise sympy.SympifyError(text)


def _refuse_generated_code(event: str, arguments: tuple[Any, ...]) -> None:
    """sympy sums some series by writing their terms out as Python."""
    if event == "compile" and str(arguments[1]).startswith("<lambdify"):
        raise PermissionError("an answer is never run")


def _read(latex: str) -> list[Any]:
    # LaTeX alone: the default also takes plain expressions, and hands those to `eval`.
    return parse(
        f"\\boxed{{{latex}}}",
        [LatexExtractionConfig(boxed_match_priority=0)],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=None,
    )


def serve(seconds: float) -> None:
    logging.disable()
    sympy_parser.parse_expr = _literal
    sys.addaudithook(_refuse_generated_code)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    verdicts, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        answer, gold = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        same = bool(verify(_read(gold), _read(answer), timeout_seconds=None))
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(same), file=verdicts, flush=True)


if __name__ == "__main__":
    serve(float(sys.argv[1]))
