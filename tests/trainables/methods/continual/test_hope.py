"""Reduced Hope-Attention."""

import pytest
import torch
from torch.nn.functional import cross_entropy

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.methods.continual.hope import HopeSettings
from search_spaces.schema.sweep import CellSettings
from tests.support.architectures import ARCHITECTURES, build, module_of
from tests.support.sleep import LESSON, STEPWISE, logprobs
from tests.support.sweeps import own_trials, run_inline
from tests.support.training import FORGET, RETAIN, language_model, method_on, through_a_file
from trainables.interfaces import Benchmark, Episode, Objective
from trainables.methods.continual.hope import mlp_levels
from trainables.methods.factory import check_method
from trainables.modeling.loading.tiny import tiny_model
from trainables.modeling.scoring.predictor import ModelPredictor

HOPE = {"name": "hope", "intervals": [1, 3], "lr_scales": [0.5, 2]}
PLAIN_SGD = STEPWISE | {"optimizer": "torch.optim:SGD", "lr": 0.05, "epochs": 7}
PLAIN_SGD |= {"schedule": "constant", "max_grad_norm": None}


def copy_of(module):
    return {name: weight.detach().clone() for name, weight in module.named_parameters()}


@pytest.mark.parametrize(("accumulate", "divisor"), [("sum", 1), ("mean", 3)])
def test_its_weights_equal_a_hand_written_loops_after_every_batch(accumulate, divisor):
    model, plain = language_model(tiny_model().double()), tiny_model().double()
    rows = list(map(model.chat.encode, FORGET))
    labels = torch.tensor([label for row in rows for label in row.labels])
    fast, slow = (list(block.mlp.parameters()) for block in plain.model.layers)
    waiting, slow_moved_at = [], []
    with method_on(model, HOPE | {"accumulate": accumulate}, **PLAIN_SGD) as hope:
        hope.begin(LESSON)
        for batch in range(1, 8):
            before = model.blocks[1].mlp.up_proj.weight.clone()
            hope.advance()
            slow_moved_at += [batch] * (not torch.equal(before, model.blocks[1].mlp.up_proj.weight))

            logits = [
                plain(torch.tensor([r.ids])).logits[0, r.prompt_length - 1 : -1] for r in rows
            ]
            gradients = torch.autograd.grad(cross_entropy(torch.cat(logits), labels), fast + slow)
            for weight, gradient in zip(fast, gradients, strict=False):
                weight.data -= 0.05 * 0.5 * gradient
            waiting.append(gradients[len(fast) :])
            if batch % 3 == 0:
                for weight, *three in zip(slow, *waiting[-3:], strict=True):
                    weight.data -= 0.05 * 2 * sum(three) / divisor
            # Llama's norms compute in float32, even in a model of float64.
            torch.testing.assert_close(copy_of(model.module), copy_of(plain), rtol=0, atol=1e-7)
    assert slow_moved_at == [3, 6]
    start = copy_of(tiny_model().double())
    moved = {name for name, w in copy_of(model.module).items() if not torch.equal(w, start[name])}
    assert moved == {name for name in start if ".mlp." in name}


def test_it_is_the_original_model_until_its_first_update():
    model = language_model(tiny_model().double())
    original, same = logprobs(ModelPredictor(model)), []
    with method_on(model, HOPE | {"intervals": [2, 3]}, **PLAIN_SGD) as hope:
        hope.begin(LESSON)
        for _ in range(3):
            same.append(torch.allclose(logprobs(hope.predictor()), original, rtol=0, atol=1e-12))
            hope.advance()
    assert same == [True, True, False]


class Documents(Benchmark):
    """B, after A if `first` is set. At one row a batch, A ends within the slow level's interval."""

    objective = Objective("nll", "min")

    def __init__(self, first):
        self.rows = [FORGET] * first + [RETAIN]

    def episodes(self):
        return [Episode(learn=rows, fresh_start=True) for rows in self.rows]

    def score(self, predictor, episode):
        return [{"split": "b", "row": episode, "nll": -float(logprobs(predictor).sum())}]

    def aggregate(self, examples, retrain):
        return {"nll": examples[-1]["nll"]}

    def test_data(self):
        return {"test": FORGET}


@pytest.mark.slow
def test_a_document_scores_the_same_alone_as_after_another(tmp_path):
    (tmp_path / "sweep.yaml").write_text(f"""
        model: {{original: tiny-random}}
        benchmark: tests.trainables.methods.continual.test_hope:Documents
        cells: {{benchmark.first: [0, 1]}}
        method: {HOPE}
        search: {{lr: 1e-2, pruning: none}}
        seeds: 0
        train: {{engine: torch, epochs: 1, batch_size: 1, warmup_epochs: 0, schedule: constant}}""")
    run = run_inline(load_sweep(str(tmp_path / "sweep.yaml")), tmp_path / "run")
    alone, second = sorted(own_trials(run).values(), key=lambda trial: trial.done)
    assert (alone.done, second.done) == (1, 2)
    assert alone.metrics == second.metrics != second.steps[0].metrics


def test_pending_steps_and_the_count_outlast_an_episode_and_a_checkpoint():
    def weights(*lengths, resumes=False):
        with method_on(model := language_model(), HOPE, **PLAIN_SGD) as hope:
            for length in lengths:
                hope.begin(LESSON)
                for _ in range(length):
                    hope.advance()
            state = through_a_file(hope.state())
        if resumes:
            with method_on(model := language_model(), HOPE, **PLAIN_SGD) as hope:
                hope.begin(LESSON, state)
                hope.advance()
        return copy_of(model.module)

    for actual in (weights(2, 1), weights(2, resumes=True)):
        torch.testing.assert_close(actual, weights(3), rtol=0, atol=0)


def test_blocks_are_dealt_to_the_levels_in_order():
    module = module_of("llama", num_hidden_layers=5)
    names = {weight: name for name, weight in module.named_parameters()}
    blocks = [{names[w].split(".")[2] for w in level} for level in mlp_levels(module, 3)]
    assert blocks == [{"0", "1"}, {"2", "3"}, {"4"}]
    with pytest.raises(BadInput, match="each of its 6 levels, but only 5"):
        mlp_levels(module, 6)


@pytest.mark.slow
def test_it_finds_the_mlps_of_each_architecture_and_refuses_one_without():
    modules = {name: build(name).module for name in ARCHITECTURES}
    with pytest.raises(BadInput, match="none can train here"):
        mlp_levels(modules.pop("mamba"), 1)
    for module in (*modules.values(), module_of("opt", ffn_dim=16, word_embed_proj_dim=16)):
        names = {weight: name.lower() for name, weight in module.named_parameters()}
        for level in mlp_levels(module, 2):
            assert len(level) >= 2
            assert not any("att" in names[w] or "norm" in names[w] for w in level)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": "hope", "train": {"zero_stage": 1}}, "zero_stage=0"),
        ({"method": HOPE | {"intervals": [11, 22]}}, "an episode has only 10"),
    ],
)
def test_what_cannot_run_is_refused_beforehand(settings, cause):
    with pytest.raises(BadInput, match=cause):
        check_method(CellSettings(model={"original": "tiny-random"}, **settings), [LESSON])


@pytest.mark.parametrize(
    ("levels", "intervals"),
    [(1, (64,)), (2, (2, 64)), (3, (2, 11, 64)), (6, (2, 4, 8, 16, 32, 64))],
)
def test_the_slowest_interval_is_set_apart_from_the_number_of_levels(levels, intervals):
    settings = HopeSettings(intervals=2, levels=levels, slowest=64)
    assert (settings.active_intervals, settings.shares) == (intervals, [1] * levels)
    with pytest.raises(ValueError, match="raise slowest"):
        HopeSettings(intervals=2, levels=levels + 2, slowest=3)
