"""The part of a section's settings that goes into a key."""

from typing import Annotated, Any

from search_spaces.paths import DataPath
from search_spaces.schema.former_defaults import former_defaults, with_defaults
from search_spaces.schema.settings import Settings


class Unkeyed:
    """Marks a field that a benchmark's scoring key, or a task's key, leaves out.

    It must change no result, or else the hashes of `test_data()` and `episodes()` must cover all
    that it decides.
    """


BenchmarkData = Annotated[DataPath | None, Unkeyed]

# The fields that stored keys hold even at their defaults. Never add to this: any other field counts
# only away from its default, which is what lets a new setting leave every stored key as it is.
_CLASSES = "name data tasks classes order train_rows validation_rows test_rows"
_LONG_CONTEXT = "lengths rows max_new_tokens seed needle filler babilong longhealth qasper"
ALWAYS_KEYED = {
    "Template": "chat system_prompt date",
    "ReferenceTraining": "lr epochs batch_size weight_decay",
    # Benchmarks
    "TofuSettings": "name split data generated_authors retain_rows utility_sets utility_rows "
    "max_new_tokens fluency",
    "SquadSettings": "name setting data test_passages validation_passages practice max_words order "
    "max_new_tokens judge judge_url",
    "PracticePassages": "data passages",
    "TopicsSettings": "name data columns topic retain_topics seed max_forget_docs "
    "docs_per_retain_bin max_retain_docs holdout_docs min_tokens max_tokens forget_manifest "
    "social_iqa mmlu arc_challenge wikitext",
    "CorpusColumns": "id topic text",
    "RowSource": "data rows",
    "RwkuSettings": "name data targets together corpus forget_rows max_tokens probe_rows mmlu_rows "
    "stop_at_newline",
    "WmdpSettings": "name data domains rows mmlu retain_text passages sampling max_tokens",
    "OwnSettings": "name forget retain holdout columns against max_tokens score_rows "
    "max_new_tokens",
    "HubDataset": "dataset config split revision",
    "OwnColumns": "question answer messages text",
    "ClincSettings": _CLASSES,
    "BankingSettings": _CLASSES,
    "DbpediaSettings": _CLASSES,
    "TranslationSettings": "name data languages learning direction grammar train_rows test_rows "
    "validation_rows max_new_tokens seed",
    "StreamedContextSettings": f"{_LONG_CONTEXT} name suite chunk_tokens validation_share "
    "tokenizer template",
    "BabilongSource": "data tasks",
    "SuiteFile": "data",
    "ArcSettings": "name data training_tasks validation_tasks test_tasks max_rows max_characters "
    "max_new_tokens views",
    "MathematicsSettings": "name sets data training test_rows samples validation_rows "
    "validation_samples temperature top_p max_new_tokens",
    "TrainingProblems": "data rows",
    # Tasks
    "RelearningSettings": "share lr epochs batch_size weight_decay seed",
    "LongContextSettings": f"{_LONG_CONTEXT} benchmarks",
    "LmEvalSettings": "tasks data limit num_fewshot chat metadata batch_size",
    "CovarianceSettings": "samples block every",
    "SelectivitySettings": "rows",
    "TrajectoriesSettings": "rows",
    "MatchedTimeSettings": "stretch every",
}


def unkeyed_fields(settings: Settings) -> frozenset[str]:
    fields = type(settings).model_fields
    return frozenset(name for name, field in fields.items() if Unkeyed in field.metadata)


def key_fields(settings: Settings, without: frozenset[str] = frozenset()) -> dict[str, Any]:
    """`settings` as a mapping to hash, less the fields in `without`.

    A setting at its default is left out, in nested sections too, unless `ALWAYS_KEYED` lists it.
    So a new setting's default must do what the code did before the setting existed, or else
    the field names the value that does, with `Formerly`, and is left out at that.
    """
    section = type(settings)
    always, fields = ALWAYS_KEYED.get(section.__name__, "").split(), {}
    former = dict(former_defaults(section))
    for name, dumped in settings.model_dump(exclude=set(without)).items():
        value, field = getattr(settings, name), section.model_fields.get(name)
        is_always_keyed = name == "name" or name in always
        default = former.get(name, field and field.get_default(call_default_factory=True))
        if isinstance(default, Settings):
            default = with_defaults(default, dict(former_defaults(type(default))))
        if is_always_keyed or not field or value != default:
            fields[name] = key_fields(value) if isinstance(value, Settings) else dumped
    return fields
