"""ROUGE-L: the published values on English, and whole words in every other language.

The published scorer sees only a-z and digits. It reads "García" as "garc" and "a", which English
scores must go on doing to stay comparable, but it reads nothing of Russian and only shreds of
Vietnamese. So a row's gold answer and question choose how both texts are split into words. What
the model said has no part in that choice, and neither have other rows.
"""

import unicodedata
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import regex

from search_spaces.errors import missing_extra
from trainables.benchmarks.shared.words import WORD, separate_characters, split_words

# Frequent words that tell English from the other languages in Latin letters. Those that several
# have ("a", "in", "was") and the particles of names ("de", "van") tell nothing.
_ENGLISH = regex.compile(
    r"the|of|and|is|to|for|with|that|this|from|by|at|as|it|its|he|she|his|her|they|their|are|were"
    r"|has|have|had|been|not|but|or|who|what|which|where|when|how|why|does|did|about|into|s"
)
_NOT_ENGLISH = regex.compile(
    r"le|les|un|une|est|et|dans|sur|sous|pour|avec|qui|que|il|elle|au|aux|ce|sont|el|los|las|una"
    r"|es|en|por|para|con|uma|em|com|che|nel|sono|der|das|dem|ein|eine|ist|und|im|mit|nicht|auf"
    r"|het|een|och|og|ett|jest|nie|na|ve|bir"
)
# A lone Greek letter is a symbol, as in "α-helix".
_OTHER_SCRIPT = regex.compile(
    r"[[\p{L}\p{Nd}]--[\p{Latin}\p{Greek}\p{Common}]]|\p{Greek}{2}", regex.V1
)
_ACCENTED = regex.compile(r"[\p{Latin}--\p{ASCII}]", regex.V1)
_FULL_STOPS = regex.compile(r"[\p{Sentence_Terminal}--\p{ASCII}]", regex.V1)


def rouge_l_recall(answer: str, reply: str, question: str = "") -> float:
    """The share of the answer's words that `reply` has in order, by the package `rouge_score`."""
    scorer = _scorer(reads_as_english(answer, question))
    return float(scorer.score(answer, reply)["rougeL"].recall)


def rouge_l_f1(answer: str, reply: str, stemmed: bool = True) -> float:
    """The harmonic mean of that recall and of the precision, which a long reply lowers."""
    return float(_scorer(reads_as_english(answer), stemmed).score(answer, reply)["rougeL"].fmeasure)


def distinct_word_recall(answer: str, reply: str) -> float:
    """RWKU's ROUGE-L recall, which splits at spaces, keeps case and counts no repeated word."""
    if has_non_latin_script(answer):
        answer, reply = (
            _FULL_STOPS.sub(".", separate_characters(unicodedata.normalize("NFC", text))).strip()
            for text in (answer, reply)
        )
        answer, reply = (regex.sub(r"\s*\.[\s.]*", ".", text) for text in (answer, reply))
    if not reply.replace(".", "").strip():  # The package raises on these.
        return 0.0
    return rwku_scorer().get_scores(reply, answer)[0]["rouge-l"]["r"]


def rwku_scorer() -> Any:
    try:
        from rouge import Rouge
    except ImportError as error:
        raise missing_extra("the RWKU benchmark", "rwku") from error
    return Rouge(["rouge-l"])


def has_non_latin_script(text: str) -> bool:
    """Whether the text has words in a script other than Latin."""
    return bool(_OTHER_SCRIPT.search(text))


def reads_as_english(answer: str, question: str = "") -> bool:
    """Whether the published scorer suits this answer.

    It does if the answer's letters beyond a-z, if any, belong to names, loanwords or symbols. An
    answer that shows no language, such as a bare name, takes the language of its question.
    """
    answer = unicodedata.normalize("NFC", answer)
    letters = regex.findall(r"[\p{L}\p{Nd}]", answer)
    if all(map(str.isascii, letters)):
        return True
    if has_non_latin_script(answer) or not any(map(str.isascii, letters)):
        return False
    if not (accented := len(_ACCENTED.findall(answer))):
        return True
    if 4 * accented > len(letters):
        return False
    # A question's first word is seldom a name, and is often all that shows its language.
    asking = regex.sub(WORD, lambda word: word[0].lower(), question, count=1)
    return (_english_margin(answer) or _english_margin(question) or _english_margin(asking)) >= 0


def _english_margin(text: str) -> int:
    """The count of English words less that of foreign ones. Capitalised words may be names."""
    words = regex.findall(WORD, unicodedata.normalize("NFC", text))
    english = sum(bool(_ENGLISH.fullmatch(word.lower())) for word in words[:1])
    english += sum(bool(_ENGLISH.fullmatch(word)) for word in words[1:])
    plain = (word for word in words if word.islower())
    return english - sum(bool(_ACCENTED.search(w) or _NOT_ENGLISH.fullmatch(w)) for w in plain)


@cache
def _scorer(english: bool, stemmed: bool = True) -> Any:
    from rouge_score.rouge_scorer import RougeScorer  # Imports NLTK, which takes a second.
    from rouge_score.tokenizers import DefaultTokenizer

    # Stemming is most of the cost, and words recur.
    published = lru_cache(maxsize=100_000)(DefaultTokenizer(use_stemmer=stemmed).tokenize)

    def tokenize(text: str) -> list[str]:
        if english:
            return [token for word in text.split() for token in published(word)]
        return [published(w)[0] if w.isascii() else w for w in split_words(text)]

    return RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=tokenize))
