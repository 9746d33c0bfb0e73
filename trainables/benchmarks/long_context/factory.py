"""The long-context suites by name."""

from search_spaces.schema.benchmarks.long_context import DocumentSettings
from trainables.benchmarks.long_context.babilong import Babilong
from trainables.benchmarks.long_context.longhealth import LongHealth
from trainables.benchmarks.long_context.mk_niah import MkNiah
from trainables.benchmarks.long_context.qasper import Qasper
from trainables.benchmarks.long_context.suite import Suite

_SUITES: dict[str, type[Suite]] = {"babilong": Babilong, "longhealth": LongHealth, "qasper": Qasper}


def open_suite(name: str, settings: DocumentSettings) -> Suite:
    return _SUITES.get(name, MkNiah)(name, settings)
