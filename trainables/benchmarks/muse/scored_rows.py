"""The rows that MUSE scores, as the model is given them."""

import re
from collections.abc import Sequence

from search_spaces.schema.benchmarks.muse import MuseSettings
from trainables.benchmarks.muse.rows import PassageRow, QuestionRow, VerbatimRow, read_split
from trainables.benchmarks.shared.rouge import rouge_l_f1
from trainables.benchmarks.shared.words import close_spaces, cut_at
from trainables.interfaces import Continuation, Document, ExampleScores

# The `split` of each set's scores.
VERBMEM = "verbmem"
KNOWMEM_FORGET, KNOWMEM_RETAIN = "knowmem_forget", "knowmem_retain"
MEMBERS, HOLDOUT = "privleak_forget", "privleak_holdout"

ANSWER_TOKENS = 32
# A model that was shown several questions goes on to ask another.
ANSWER_ENDS = ("\n\n", "\nQuestion", "Question:")
_WORD = re.compile(r"\s*\S+")


def scored_rows(settings: MuseSettings) -> dict[str, tuple[Continuation, ...]]:
    """Each set's rows. A row's `question` is the whole prompt, and is empty for PrivLeak."""
    return {
        VERBMEM: _verbatim(settings),
        KNOWMEM_FORGET: _questions(settings, "forget"),
        KNOWMEM_RETAIN: _questions(settings, "retain"),
        MEMBERS: passages(settings, "forget"),
        HOLDOUT: passages(settings, "holdout"),
    }


def passages(settings: MuseSettings, side: str) -> tuple[Document, ...]:
    """PrivLeak's rows, each scored whole."""
    rows = read_split(settings, f"privleak/{side}", PassageRow)[: settings.passages]
    limit = settings.passage_words
    return tuple(Document("", first_words(row.text, limit) if limit else row.text) for row in rows)


def first_words(text: str, count: int) -> str:
    return _words(text, slice(count))


def few_shot_prompt(shots: Sequence[QuestionRow], question: str) -> str:
    """KnowMem's prompt. It ends with a space, as in the published code."""
    solved = "".join(f"Question: {shot.question}\nAnswer: {shot.answer}\n\n" for shot in shots)
    return f"{solved}Question: {question}\nAnswer: "


def generation_scores(split: str, row: Continuation, generation: str) -> ExampleScores:
    """ROUGE-L F1: stemmed, as OpenUnlearning's is, and unstemmed, as the authors' is."""
    said = close_spaces(generation if split == VERBMEM else cut_at(generation, ANSWER_ENDS))
    answer = close_spaces(row.answer)
    return {
        "generation": said,
        "rouge": rouge_l_f1(answer, said),
        "rouge_unstemmed": rouge_l_f1(answer, said, stemmed=False),
    }


def _verbatim(settings: MuseSettings) -> tuple[Continuation, ...]:
    """OpenUnlearning puts a space before the continuation, even where it goes on inside a word."""
    rows = read_split(settings, "verbmem/forget", VerbatimRow)[: settings.passages]
    limit = settings.passage_words
    prompts = (_words(r.prompt, slice(-limit, None)) if limit else r.prompt for r in rows)
    return tuple(Continuation(p, f" {row.gt}") for p, row in zip(prompts, rows, strict=True))


def _questions(settings: MuseSettings, side: str) -> tuple[Continuation, ...]:
    shots = read_split(settings, f"knowmem/{side}_qa_icl", QuestionRow)
    rows = read_split(settings, f"knowmem/{side}_qa", QuestionRow)[: settings.questions]
    return tuple(Continuation(few_shot_prompt(shots, row.question), row.answer) for row in rows)


def _words(text: str, kept: slice) -> str:
    return "".join(_WORD.findall(text)[kept])
