"""The Generations section: what each model answers to the same questions."""

from collections import defaultdict
from collections.abc import Iterator

from sweep_service.reporting.parts.lines import ModelRuns, scored_models
from sweep_service.reporting.parts.tables import Table
from sweep_service.reporting.sections.base import GroupContext
from trainables.store.records import GENERATIONS


def generation_parts(context: GroupContext) -> Iterator[Table | str]:
    if context.results.withholds_rows(context.group):
        yield (
            "The rows may be private, so neither they nor any text generated from them are shown. "
            "To see them, run: sweep report DIR report.quote_rows=true"
        )
    else:
        yield _answers_table(scored_models(context.results, context.group))


def _answers_table(models: list[ModelRuns]) -> Table:
    # Cells that forget different things share the references, but a question that is on the forget
    # side for one is on the retain side for another. So only winners' answers are kept by side.
    references: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    winners: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    for model in models:
        for row in model.runs[0].steps[-1].exhibits.get(GENERATIONS, ()):
            example = row["question"], row["answer"]
            if not model.role:
                winners[row["side"], *example][model.name] = row["generation"]
                continue
            references[example][model.name] = row["generation"]
            if models[-1].role:  # There is no winner yet, so the references decide the questions.
                winners[row["side"], *example] = {}
    rows = [
        [side, question, *answer]
        for (side, question, truth), answers in winners.items()
        for answer in (("Expected", truth), *references[question, truth].items(), *answers.items())
    ]
    note = "Greedy answers; a winner's are its search seed's. Scores miss gibberish and invention."
    header = ["Side", "Question", "Model", "Answer"]
    return Table(header, rows, note, "generations", "Generations", labels=3, cards=True)
