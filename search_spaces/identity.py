"""The part of a section's settings that goes into a key."""

from typing import Any

from search_spaces.settings import Settings

# The fields that stored keys hold even at their defaults. Never add to this: any other field counts
# only away from its default, which is what lets a new setting leave every stored key as it is.
_CLASSES = "name data tasks classes order train_rows validation_rows test_rows"
_LONG_CONTEXT = "lengths rows max_new_tokens seed needle filler babilong longhealth qasper"
ALWAYS_KEYED = {
    "Template": "chat system_prompt date",
    "ReferenceTraining": "lr epochs batch_size weight_decay",
    # Benchmarks
    "Tofu": "name split data generated_authors retain_rows utility_sets utility_rows "
    "max_new_tokens fluency",
    "Squad": "name setting data test_passages validation_passages practice max_words order "
    "max_new_tokens judge judge_url",
    "Practice": "data passages",
    "Topics": "name data columns topic retain_topics seed max_forget_docs docs_per_retain_bin "
    "max_retain_docs holdout_docs min_tokens max_tokens forget_manifest social_iqa mmlu "
    "arc_challenge wikitext",
    "CorpusColumns": "id topic text",
    "RowSource": "data rows",
    "Rwku": "name data targets together corpus forget_rows max_tokens probe_rows mmlu_rows "
    "stop_at_newline",
    "Wmdp": "name data domains rows mmlu retain_text passages sampling max_tokens",
    "Own": "name forget retain holdout columns against max_tokens score_rows max_new_tokens",
    "HubSet": "dataset config split revision",
    "OwnColumns": "question answer messages text",
    "Clinc": _CLASSES,
    "Banking": _CLASSES,
    "Dbpedia": _CLASSES,
    "Translation": "name data languages learning direction grammar train_rows test_rows "
    "validation_rows max_new_tokens seed",
    "StreamedContext": f"{_LONG_CONTEXT} name suite chunk_tokens validation_share tokenizer "
    "template",
    "Babilong": "data tasks",
    "Files": "data",
    "Arc": "name data training_tasks validation_tasks test_tasks max_rows max_characters "
    "max_new_tokens views",
    "Mathematics": "name sets data training test_rows samples validation_rows validation_samples "
    "temperature top_p max_new_tokens",
    "Solutions": "data rows",
    # Tasks
    "Relearning": "share lr epochs batch_size weight_decay seed",
    "LongContext": f"{_LONG_CONTEXT} benchmarks",
    "LmEval": "tasks data limit num_fewshot chat metadata batch_size",
    "Covariance": "samples block every",
    "Selectivity": "rows",
    "Trajectories": "rows",
    "MatchedTime": "stretch every",
}


def identity(settings: Settings, without: frozenset[str] = frozenset()) -> dict[str, Any]:
    """`settings` as a mapping to hash, less the fields in `without`.

    A setting at its default is left out, in nested sections too, unless `ALWAYS_KEYED` lists it.
    So a new setting's default must do what the code did before the setting existed.
    """
    kind = type(settings)
    always, found = ALWAYS_KEYED.get(kind.__name__, "").split(), {}
    for name, dumped in settings.model_dump(exclude=set(without)).items():
        value, field = getattr(settings, name), kind.model_fields.get(name)
        names_it = name == "name" or name in always
        if names_it or not field or value != field.get_default(call_default_factory=True):
            found[name] = identity(value) if isinstance(value, Settings) else dumped
    return found
