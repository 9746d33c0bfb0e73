"""`stress_tests`: one name for all the stress tests."""

from collections.abc import Iterable
from typing import Any

from search_spaces.errors import BadSetting
from search_spaces.schema.documents import validate
from search_spaces.schema.tasks.stress.base import StressTestSettings


class StressTestsSettings(StressTestSettings):
    """Run every stress test that the benchmark's rows and the sweep's models allow.

    Its keys go to each test. Name a test beside it to change that one, or to switch it off.
    """


def expand_group(tasks: dict[str, Any], group: str, members: Iterable[str]) -> dict[str, Any]:
    """`tasks`, with the entry `group` replaced by one for each of its `members`."""
    if (shared := tasks.get(group, False)) is False:
        return tasks
    try:
        validate(StressTestsSettings, shared)
    except BadSetting as errors:
        first = errors.errors[0]
        raise BadSetting(f"{group}: {first}", f"{group}.{first.key}", first.value) from None
    expanded = {name: settings for name, settings in tasks.items() if name != group}
    for name in members:
        own = tasks.get(name, {"optional": True} | dict(shared))
        expanded[name] = dict(shared) | own if isinstance(own, dict) else own
    return expanded
