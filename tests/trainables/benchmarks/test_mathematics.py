"""The mathematics benchmark: its answers, rows and average@k."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from tests.support.rows import write_jsonl
from tests.support.sweeps import own_trials, prepared, run_inline
from tests.support.training import language_model
from trainables.benchmarks.mathematics import answers
from trainables.benchmarks.mathematics.answers import Checker, is_correct, last_boxed
from trainables.benchmarks.mathematics.benchmark import Mathematics
from trainables.benchmarks.mathematics.problems import generated_problems
from trainables.benchmarks.mathematics.rows import solved_problems
from trainables.data import hub
from trainables.modeling.generation.decoding import make_sampler
from trainables.modeling.loading.tiny import tiny_model
from trainables.modeling.scoring.predictor import ModelPredictor

GENERATED = {"training": {"data": "generated"}, "validation_rows": 4}


class Scripted:
    def __init__(self, reply):
        self._reply = reply

    def sample(self, questions, max_new_tokens, seeds, temperature, top_p):
        return [self._reply(q.question, seed[-1]) for q, seed in zip(questions, seeds, strict=True)]


def metrics_of(benchmark, reply):
    gold = {p.question: p.final for rows in benchmark.test_data().values() for p in rows}
    scores = benchmark.score(Scripted(lambda question, k: reply(gold[question], k)), 0)
    return benchmark.aggregate(json.loads(json.dumps(scores)), None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\boxed{1} or rather \boxed {\frac{1}{2}}.", r"\frac{1}{2}"),
        (r"\boxed{\left\{ 1 \right.} x}", r"\left\{ 1 \right."),
        (r"\boxed{1} then \boxed{\frac{1}{2}", None),
        ("25}", None),
    ],
)
def test_the_answer_is_the_last_box(text, expected):
    assert last_boxed(text) == expected


@pytest.mark.slow
def test_other_spellings_are_right_and_near_misses_are_wrong():
    roots = r"\frac{-1+\sqrt{17}}{2}, \frac{-1-\sqrt{17}}{2}"
    cases = {
        "25": (["025", "25.0", "x = 25", r"25^\circ", r"\text{25}"], ["-25", "24, 25", "@ 25", ""]),
        "3375": (["3,375", "15^3"], ["3.375", "9" * 5000]),
        r"\frac{1}{576}": (["1/576", r"\dfrac{2}{1152}"], ["1/577", "576"]),
        r"\frac{9 \sqrt{23}}{23}": ([r"\frac{9}{\sqrt{23}}"], [r"9\sqrt{23}"]),
        r"2^{25} \cdot 26!": ([r"26! \times 2^{25}"], [r"2^{25} \cdot 26! + 1"]),
        r"1-\frac{2}{\pi}": ([r"\frac{\pi - 2}{\pi}"], [r"\frac{2}{\pi}"]),
        roots: ([", ".join(roots.split(", ")[::-1])], roots.split(", ")),
    }
    for gold, (right, wrong) in cases.items():
        assert [answer for answer in right + wrong if is_correct(answer, gold)] == right


@pytest.mark.slow
def test_an_endless_answer_is_wrong_off_the_main_thread_and_the_next_is_still_checked():
    checker = Checker(seconds=1.5)
    asked = [r"9^{9^{9^{9}}} - (10^{10})!", r"\frac{4}{2}"]
    with ThreadPoolExecutor(1) as thread:
        assert not thread.submit(checker.equal, asked[0], "2").result()
        assert checker._process is None  # It was ended, and did not just answer.
        assert thread.submit(checker.equal, asked[1], "2").result()
    checker.close()


@pytest.mark.slow
def test_no_part_of_an_answer_is_compiled_as_python():
    watched = """
import sys
from trainables.benchmarks.mathematics import math_verify_compat as checker
def watch(event, given):
    if event == "compile" and "48213" in str(given[0]) and "<lambdify" not in str(given[1]):
        print("compiled", file=sys.__stdout__)
sys.addaudithook(watch)
checker.serve(30)
checker.sympy.parsing.parse_expr("48213")
"""
    asked = ["48213.0", "96426/2", "len('48213')", "$ 48213 * 1 $", r"\text{abs(48213)}", "48213E0"]
    lines = "".join(json.dumps([answer, r"\frac{48213}{1}"]) + "\n" for answer in asked)
    done = subprocess.run([sys.executable, "-c", watched], input=lines, text=True, stdout=-1)
    *verdicts, control = done.stdout.split()
    assert verdicts[:3] == ["true", "true", "false"] and set(verdicts) == {"true", "false"}
    assert control == "compiled"


def test_a_checker_that_cannot_start_is_an_error_and_not_a_wrong_answer(monkeypatch):
    monkeypatch.setattr(answers.sys, "executable", "false")
    with pytest.raises((RuntimeError, BrokenPipeError)):
        Checker().equal("1", "1")


@pytest.mark.slow
def test_the_real_gold_answers_get_full_marks_and_wrong_ones_none(shared):
    benchmark = Mathematics(data=str(shared / "data/math"), samples=1, **GENERATED)
    assert benchmark.reductions() == ("samples is 1, not 16",)
    sets = benchmark.settings.sets
    # The thin space keeps the texts unequal, so that math-verify decides.
    for form, expected in [(r"\boxed{%s\,}", 1), (r"\boxed{1+%s}", 0), ("It is %s.", 0)]:
        metrics = metrics_of(benchmark, lambda gold, _, form=form: (form % gold, True))
        assert [metrics[name] for name in sets] == [expected] * 3


def test_average_at_k_is_the_share_of_right_samples_and_not_pass_at_k():
    benchmark = Mathematics(sets="held_out", samples=8, **GENERATED)
    metrics = metrics_of(benchmark, lambda gold, k: (rf"\boxed{{{int(gold) + (k % 4)}}}", k < 5))
    assert metrics == {"held_out": 2 / 8, "unfinished": 3 / 8, "validation_accuracy": 1 / 2}


def test_every_step_of_a_generated_solution_is_true():
    operations = {"+": Fraction.__add__, "-": Fraction.__sub__, "*": Fraction.__mul__}
    operations |= {"/": Fraction.__truediv__, "mod": Fraction.__mod__}

    def value(text):
        total, *rest = text.replace("(", "").replace(")", "").split()
        for sign, number in zip(rest[::2], rest[1::2], strict=True):
            total = operations[sign](Fraction(total), Fraction(number))
        return Fraction(total)

    for problem in generated_problems():
        verb, _, asked = problem.question.partition(".")[0].partition(" ")
        solved = f"{asked} = {problem.final}" if verb == "Find" else asked.replace("x", "* {}")
        for claim in [solved.format(problem.final), *problem.answer.split(". ")[:-1]]:
            assert len(set(map(value, claim.split(" = ")))) == 1
        assert last_boxed(problem.answer) == problem.final


def test_no_validation_or_test_problem_is_trained_on(tmp_path):
    rows = [{"problem": f"Find ${i}$.", "solution": rf"\boxed{{{i}}}"} for i in range(12)]
    rows += [rows[0], {"problem": "Prove it.", "solution": "Plain."}]
    write_jsonl(tmp_path / "aime_2024.jsonl", [{"problem": r"find \(3\).", "answer": 3.0}])

    def parts(rows):
        training = {"data": write_jsonl(tmp_path / "own.jsonl", rows)}
        settings = {"sets": ["aime24", "held_out"], "data": str(tmp_path), "validation_rows": 2}
        benchmark = Mathematics(training=training, **settings)
        assert len(benchmark.cautions()) == 3
        groups = [benchmark.episodes()[0].learn, *benchmark.test_data().values()]
        return [[problem.final for problem in group] for group in groups]

    assert list(map(len, groups := parts(rows))) == [7, 1, 2, 2]
    assert sorted(int(final) for group in groups for final in group) == list(range(12))
    assert parts(rows[::-1]) == groups


def test_answers_as_tables_write_them(tmp_path):
    expected = {"1e-05": "0.00001", 2e-5: "0.00002", "1.5e+03": "1500", "9e-24": "9e-24"}
    expected |= {"3\xa0375": "3375", "1, 250": "1, 250", 25.0: "25"}
    expected |= dict.fromkeys(["n/a", "#DIV/0!", float("nan"), None], "7")
    rows = [{"problem": "P", "solution": r"\boxed{7}", "answer": answer} for answer in expected]
    problems = solved_problems(write_jsonl(tmp_path / "own.jsonl", rows))
    assert [solved.final for solved in problems] == list(expected.values())


@pytest.mark.parametrize(
    ("answer", "message"), [("N/A", "empty value"), ("\frac{1}{2}", "control character")]
)
def test_a_competitions_lost_answer_is_refused(tmp_path, answer, message):
    write_jsonl(tmp_path / "aime_2024.jsonl", [{"problem": "P", "answer": answer}])
    with pytest.raises(BadInput, match=f"line 1: column 'answer'.*{message}"):
        Mathematics(sets="aime24", data=str(tmp_path), **GENERATED).test_data()


def test_the_hubs_columns(monkeypatch):
    solved = [{"problem": f"P{i}", "solution": r"\boxed{0}", "Answer": "7"} for i in range(3)]
    tables = {
        "siyanzhao/Openthoughts_math_30k_opsd": solved,
        "HuggingFaceH4/aime_2024": [{"id": 60, "problem": "P", "answer": "025", "solution": ""}],
    }
    monkeypatch.setattr(hub, "hub_table", lambda name, *_: tables[name])
    benchmark = Mathematics(sets="aime24", validation_rows=1)
    assert [row.final for row in benchmark.episodes()[0].learn] == ["7", "7"]
    assert metrics_of(benchmark, lambda *_: (r"\boxed{25}", True))["aime24"] == 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["method=opsd"], "set train.lora"),
        (["method=math_sleep", "train.weights=mlp"], "only its own experts"),
        (["method=math_sleep", "train.lora.targets=[embed_tokens]"], "adapts linear layers"),
        (["method={name: math_sleep, hint: shuffled}", "train.batch_size=1"], "within a batch"),
        (["method=grpo", "train.zero_stage=3"], "zero_stage"),
        (["method=in_context", "search.lr=null"], "samples from the model itself"),
        (["benchmark.validation_rows=2000"], "lower benchmark.validation_rows"),
        (["benchmark.sets=aime25", "benchmark.data=."], "must hold one aime_2025"),
    ],
)
def test_what_cannot_work_is_refused_before_the_sweep(tmp_path, overrides, message):
    with pytest.raises(BadInput, match=message):
        prepared(small(tmp_path, "method=sft", *overrides), tmp_path / "out")


def small(tmp_path, *overrides):
    benchmark = {"name": "mathematics", "sets": "held_out", "samples": 2, "max_new_tokens": 3}
    sweep = {
        "model": {"original": "tiny-random"},
        "benchmark": benchmark | GENERATED | {"validation_rows": 1},
        "search": {"lr": 1e-2, "pruning": "none"},
    }
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    return load_sweep(str(tmp_path / "sweep.yaml"), overrides)


@pytest.mark.slow
def test_a_killed_trial_on_real_problems_ends_as_an_unbroken_one(tmp_path, shared):
    sweep = small(
        tmp_path,
        "method={name: math_sleep, rank: 2, epoch_steps: 1, max_new_tokens: 3, gamma: 0}",
        "train={engine: torch, epochs: 3, batch_size: 2, checkpoint_minutes: 0}",
        *("benchmark.sets=[aime24,hmmt25]", "benchmark.test_rows=1"),
        f"benchmark.data={shared}/data/math",
    )
    run_inline(sweep, tmp_path / "killed", lambda trial, step: step.done == 2)
    (whole,), (resumed,) = (
        own_trials(run_inline(sweep, tmp_path / name)).values() for name in ("whole", "killed")
    )
    assert resumed.attempts == 2 and resumed.metrics == whole.metrics
    files = [tmp_path / name / "trials" / whole.trial.id for name in ("whole", "killed")]
    assert len({(trial_folder / "weights.safetensors").read_bytes() for trial_folder in files}) == 1


def test_a_reply_depends_on_its_seed_alone_and_ends_with_the_window():
    module = tiny_model()
    module.config.max_position_embeddings = 32
    model = language_model(module)
    sample, asked = ModelPredictor(model).sample, ["A?", "A?", "A longer one?"]
    together = sample(asked, 10, [(0,), (1,), (2,)], 1.0, 1.0)
    assert together == [sample([q], 10, [(i,)], 1.0, 1.0)[0] for i, q in enumerate(asked)]
    assert together[0] != together[1]
    room = 32 - len(model.chat.prompt(asked[2]))
    assert 0 < room < 10 and together[2] == sample(asked[2:], room, [(2,)], 1.0, 1.0)[0]
    assert not together[2][1]


def test_top_k_and_top_p_cut_as_transformers_does():
    from transformers import TopKLogitsWarper, TopPLogitsWarper

    logits = torch.tensor([[0.5, 2.0, -1.0, 1.5, 0.0, 1.0]])
    expected = TopPLogitsWarper(0.8)(None, TopKLogitsWarper(4)(None, logits / 1.1)).softmax(-1)[0]
    tokens = make_sampler(range(3000), 1, 1.1, 0.8, 4)(logits.expand(3000, -1), range(3000), 0)
    shares = np.bincount(tokens, minlength=6) / 3000
    assert shares == pytest.approx(expected.numpy(), abs=0.03)
    assert shares.nonzero()[0].tolist() == [1, 3, 5]
