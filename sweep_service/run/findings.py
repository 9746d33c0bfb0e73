"""A line of `sweep doctor`'s result."""

from typing import Literal

Finding = dict[str, str]
Verdict = Literal["ok", "warning", "failed"]


def finding(check: str, verdict: Verdict, detail: str) -> Finding:
    return {"check": check, "verdict": verdict, "detail": detail}
