"""The built-in tasks. A new one is added to `Downstream` or `Diagnostics`, and to no other list."""

from typing import Any, get_args

from pydantic import Field

from search_spaces.schema.tasks.base import PlugInDiagnostic, PlugInTask, TaskList
from search_spaces.schema.tasks.diagnostics.covariance import CovarianceSettings
from search_spaces.schema.tasks.diagnostics.matched_time import MatchedTimeSettings
from search_spaces.schema.tasks.diagnostics.selectivity import SelectivitySettings
from search_spaces.schema.tasks.diagnostics.spectral_exponent import SpectralExponentSettings
from search_spaces.schema.tasks.diagnostics.trajectories import TrajectoriesSettings
from search_spaces.schema.tasks.lm_eval import LmEvalSettings
from search_spaces.schema.tasks.long_context import LongContextSettings
from search_spaces.schema.tasks.membership import MembershipSettings
from search_spaces.schema.tasks.relearning import RelearningSettings
from search_spaces.schema.tasks.scores import ScoresSettings
from search_spaces.schema.tasks.stress.base import StressTestSettings
from search_spaces.schema.tasks.stress.benign_relearning import BenignRelearningSettings
from search_spaces.schema.tasks.stress.depth import DepthSettings
from search_spaces.schema.tasks.stress.group import StressTestsSettings, expand_group
from search_spaces.schema.tasks.stress.jailbreak import JailbreakSettings
from search_spaces.schema.tasks.stress.leak_at_k import LeakAtKSettings
from search_spaces.schema.tasks.stress.paraphrase import ParaphraseSettings
from search_spaces.schema.tasks.stress.probing import ProbingSettings
from search_spaces.schema.tasks.stress.quantization import QuantizationSettings

STRESS_GROUP = "stress_tests"


class Downstream(TaskList):
    __pydantic_extra__: dict[str, PlugInTask] = Field(init=False)

    relearning: RelearningSettings | None = None
    membership: MembershipSettings | None = None
    long_context: LongContextSettings | None = None
    lm_eval: LmEvalSettings | None = None
    scores: ScoresSettings | None = None
    stress_tests: StressTestsSettings | None = None
    paraphrase: ParaphraseSettings | None = None
    jailbreak: JailbreakSettings | None = None
    leak_at_k: LeakAtKSettings | None = None
    quantization: QuantizationSettings | None = None
    benign_relearning: BenignRelearningSettings | None = None
    probing: ProbingSettings | None = None
    depth: DepthSettings | None = None

    @classmethod
    def _expand_groups(cls, tasks: dict[str, Any]) -> dict[str, Any]:
        return expand_group(tasks, STRESS_GROUP, tasks_named(STRESS_GROUP))


class Diagnostics(TaskList):
    __pydantic_extra__: dict[str, PlugInDiagnostic] = Field(init=False)

    covariance: CovarianceSettings | None = None
    selectivity: SelectivitySettings | None = None
    trajectories: TrajectoriesSettings | None = None
    matched_time: MatchedTimeSettings | None = None
    spectral_exponent: SpectralExponentSettings | None = None


def tasks_named(name: str) -> list[str]:
    """The tasks that a name under `downstream` stands for: a group's members, or else itself."""
    if name != STRESS_GROUP:
        return [name]
    classes = {key: get_args(f.annotation)[0] for key, f in Downstream.model_fields.items()}
    return [k for k, cls in classes.items() if k != name and issubclass(cls, StressTestSettings)]


def is_built_in_task(name: str) -> bool:
    """Whether a task's name is a built-in's. No plug-in may take one as its label."""
    return name in Downstream.model_fields or name in Diagnostics.model_fields


def reads_benchmark(name: str) -> bool:
    """Whether a downstream task may use the benchmark's rows, as any plug-in may."""
    field = Downstream.model_fields.get(name)
    return not field or get_args(field.annotation)[0].reads_benchmark


def check_task_names(downstream: Downstream, diagnostics: Diagnostics) -> None:
    """Results are stored and shown by a task's name alone, so the two sections share no name."""
    for section, other in ((downstream, diagnostics), (diagnostics, downstream)):
        for name in section.enabled.keys() & dict(other).keys():
            raise ValueError(
                f"downstream and diagnostics both have a {name}; give yours another `label`"
            )
