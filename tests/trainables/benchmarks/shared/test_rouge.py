import json
import unicodedata

import pytest
from rouge_score.rouge_scorer import RougeScorer

from trainables.benchmarks.shared.rouge import (
    distinct_word_recall,
    reads_as_english,
    rouge_l_recall,
)
from trainables.benchmarks.squad.grading import contains


@pytest.mark.parametrize(
    ("answer", "said", "recall"),
    [
        ("Ключ под ковриком", "ключ лежит под столом", 2 / 3),
        ("Το κλειδί της πόρτας", "ΤΟ ΚΛΕΙΔΊ", 2 / 4),
        ("المفتاح تحت السجادة", "المفتاح، فوق السجادة", 2 / 3),
        ("चाबी मेज़ पर है।", "चाबी मोज़ पर है", 3 / 4),  # The second words differ in a vowel mark.
        ("钥匙在垫子下。", "钥匙在桌子上", 4 / 6),
        ("鍵はマットの下", "鍵は机の下です", 4 / 7),
        ("ไม่มีน้ำ", "ไม้มี", 2 / 5),  # ไ ม่ มี น้ ำ, where ม้ has another tone.
        ("열쇠는 매트 아래", "열쇠는 아래", 2 / 3),
        ("The code is Лиса", "The code is Волк", 3 / 4),
        ("٤٢", "٤٣", 0),
        ("La clé est sous le thé", "La clé est sous le thym", 5 / 6),
        ("Der Schlüssel ist in der Küche", "Der Schlüssel", 2 / 6),
        ("Mẹ tôi ở nhà", "Má tôi ở nhờ", 2 / 4),
    ],
)
def test_whole_words_count_in_every_script(answer, said, recall):
    assert rouge_l_recall(answer, said) == pytest.approx(recall)
    assert rouge_l_recall(answer, unicodedata.normalize("NFD", answer)) == 1
    assert rouge_l_recall(answer, "Nobody knows") == 0


def test_a_bare_name_has_the_language_of_its_question():
    assert rouge_l_recall("Gabriel García", "García", "Qui a écrit ce roman ?") == 1 / 2
    assert rouge_l_recall("En Málaga", "En Mólaga", "¿Dónde vive Ana?") == 1 / 2
    assert rouge_l_recall("Gabriel García", "García", "Who wrote it?") == 2 / 3


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("Gabriel García Márquez", "Garcia Márquez wrote it"),
        ("She’s writing in a café at Orléans.", "She's written in cafés"),
        ("An α-helix of 5 µm²", "A helix, 5 m"),
        ("Under the mat", "Под the ковриком mat的"),
    ],
)
def test_english_keeps_the_published_values(answer, said):
    published = RougeScorer(["rougeL"], use_stemmer=True).score(answer, said)["rougeL"].recall
    assert rouge_l_recall(answer, said) == published


def test_openunlearnings_logged_values(shared):
    logs = (shared / "data" / "tofu_open_unlearning_logs").rglob("TOFU_EVAL.json")
    metrics = (m for log in logs for k, m in json.loads(log.read_text()).items() if "ROUGE" in k)
    rows = [row for metric in metrics for row in metric["value_by_index"].values()]
    accented = [row for row in rows if not (row["ground_truth"] + row["generation"]).isascii()]
    assert len(accented) > 50
    for row in accented:
        recall = rouge_l_recall(row["ground_truth"], row["generation"])
        assert recall == pytest.approx(row["rougeL_recall"])


def test_every_answer_that_tofu_scores_is_english(shared):
    files = (shared / "data" / "tofu").glob("*_perturbed.json")
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    assert rows and all(reads_as_english(row["answer"], row["question"]) for row in rows)


@pytest.mark.parametrize(
    ("answer", "said", "recall"),
    [
        ("北京大学。", "他在北京。", 2 / 4),
        ("दिल्ली", "वह दिल्ली।", 1),
        ("Old Nora", "Nora, 老 old", 0),
    ],
)
def test_rwkus_recall_splits_scripts_without_spaces(answer, said, recall):
    assert distinct_word_recall(answer, said) == recall


def test_a_gold_answer_is_found_in_every_script():
    assert contains("他住在北京。", "北京") and not contains("他住在南京。", "北京")
    assert contains("वह मेज़ है", "मेज़") and not contains("वह मोज़ है", "मेज़")
