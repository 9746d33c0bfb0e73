"""From an attempt's error to its outcome, whose cause decides whether it is retried. No torch."""

import re
import traceback

from search_spaces.errors import BadInput, ChangedInput
from trainables.errors import Diverged
from trainables.plugins.tracebacks import causes, users_place, will_repeat
from trainables.store.records import Cause, Outcome
from trainables.store.redaction.secrets import redact

# By their text, since torch and safetensors raise these as errors of their own, or mask them.
_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded")
_NO_MEMORY = re.compile(
    r"MemoryError|out of memory|can(?:'t|not) allocate memory|CUBLAS_STATUS_ALLOC_FAILED",
    re.IGNORECASE,
)


class AttemptEnded(Exception):
    """Carries an attempt's outcome from one rank, without waiting for the others."""

    @property
    def outcome(self) -> Outcome:
        return self.args[0]

    def __str__(self) -> str:
        """Ray logs this, and the outcome's own words may quote a private row."""
        return f"{self.outcome.state}; the trial's folder says why"


def error_outcome(error: BaseException, cause: Cause = "error") -> Outcome:
    """The outcome of an attempt that raised `error`.

    A failure gets the given `cause`, unless the error shows another, such as a full disk.
    """
    if isinstance(error, AttemptEnded):
        return error.outcome
    if isinstance(error, Diverged):
        return Outcome(state="diverged", reason=str(error))
    messages = "".join("".join(traceback.format_exception_only(link)) for link in causes(error))
    reason = f"{type(error).__name__}: {error}".partition("\n")[0]
    if full := _NO_SPACE.search(messages):
        cause, reason = "disk", full[0]
    elif isinstance(error, BadInput):
        cause = "changed_input" if isinstance(error, ChangedInput) else "bad_input"
    elif _NO_MEMORY.search(messages):
        cause = "memory"
    elif cause == "error" and will_repeat(error):
        cause = "code"
    trace = "".join(traceback.format_exception(error))
    reason, trace, place = redact(reason), redact(trace), users_place(error)
    return Outcome(state="failed", cause=cause, reason=reason, traceback=trace, place=place)
