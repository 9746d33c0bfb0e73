"""Checks of packed scoring and of generation, against plain transformers in float32.

How much bfloat16 may differ depends on the model's depth and the card's kernels. So the limit is a
multiple of the plain code's own error under bfloat16, measured in the same run.
"""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch

from tests.gpu.comparison import Comparison
from tests.speed import plain
from trainables.interfaces import BarePrompt
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.generation.step_graph import graphs_refused
from trainables.modeling.precision import scoring_weights
from trainables.modeling.scoring.predictor import ModelPredictor

PRECISIONS = {"float32": False, "bfloat16": True}
_FLOAT32_NATS = 1e-3
_TIMES_PLAIN_ERROR = 4


def check_scoring(setting):
    """The largest error of a token's log-probability, or of the mean and variance of all."""
    examples = _examples(setting)
    expected, limits = _plain_scores(setting, examples)
    for name, bf16 in PRECISIONS.items():
        with scoring_weights(setting.load(bf16)) as model:
            assert model.fast_paths.prefix_trees, "the model was found unfit for packing"
            actual = _scores(ModelPredictor(model), examples)
        yield Comparison(f"scoring, {name}", np.abs(actual - expected).max(), limits[name])


def check_generation(setting):
    """Our tokens are those of `generate`, up to a tie that rounding may break either way.

    The error is the most by which a float32 pass prefers another token to one of ours, or, where
    the two first part, prefers either side's token to the other's.
    """
    reference, steps = setting.load(False), setting.size.new_tokens
    questions = [BarePrompt(row.question) for row in setting.episode(4).forget]
    prompts = list(map(reference.chat.prompt, questions))
    unended = plain.generate(reference.module, prompts, steps)
    # A random model never ends its answer. These end most rows, each at its own step, so that the
    # batch shrinks. Every eighth row goes on to the limit.
    stops = {row[i * steps // len(unended) * 3 // 4] for i, row in enumerate(unended)}
    stops = {0} | stops.difference(*unended[::8])
    expected = [_until(stops, row) for row in unended]
    limits = _plain_scores(setting, _examples(setting))[1]

    for name, bf16 in PRECISIONS.items():
        with scoring_weights(setting.load(bf16)) as model, _counting_replays() as replays:
            model.chat.stop_ids, model.chat.decode = frozenset(stops), list
            actual = ModelPredictor(model).generate(questions, steps)
        if setting.on_gpu:
            assert replays and not graphs_refused(model.module), "decoding gave up CUDA graphs"
        rows = zip(prompts, actual, expected, strict=True)
        error = np.max([_row_error(reference.module, stops, steps, *row) for row in rows])
        same = sum(ours == theirs for ours, theirs in zip(actual, expected, strict=True))
        facts = f"{same} of {len(actual)} rows equal, {len(replays)} graph replays"
        yield Comparison(f"generation, {name} ({facts})", error, limits[name])


def _examples(setting):
    """A question's several answers come together, so they share more than the template."""
    return setting.benchmark.test_examples()[: 4 * setting.size.batch]


def _scores(predictor, examples):
    scores = predictor.score(examples, [True] * len(examples))
    return np.concatenate([array for row in scores for array in _float_arrays(row)])


def _float_arrays(scores):
    return [value for value in vars(scores).values() if getattr(value, "dtype", None) == np.float64]


def _plain_scores(setting, examples):
    """The scores in float32, and the error to allow at each precision."""
    model = setting.load(bf16=True)
    predictor = plain.PlainPredictor(model.module, model.chat)
    expected = _scores(predictor, examples)
    with torch.autocast(setting.device.type, torch.bfloat16):
        error = np.abs(_scores(predictor, examples) - expected).max()
    return expected, {"float32": _FLOAT32_NATS, "bfloat16": _TIMES_PLAIN_ERROR * error}


def _until(stops, tokens):
    return tokens[: next((i for i, token in enumerate(tokens) if token in stops), len(tokens))]


@torch.no_grad()
def _row_error(module, stops, steps, prompt, ours, theirs):
    if len(ours) > steps or stops & set(ours):
        return np.inf
    output = plain.forward(module, [Tokens((*prompt, *ours), len(prompt))])[0]
    logits = output.logits[0, len(prompt) - 1 :][:steps].cpu().numpy()

    def logit(tokens, step):
        """A row that has ended chose the likeliest of the stops."""
        return logits[step, tokens[step] if step < len(tokens) else list(stops)].max()

    errors = [logits[step].max() - logit(ours, step) for step in range(len(logits))]
    parted = [i for i in range(len(logits)) if ours[i : i + 1] != theirs[i : i + 1]]
    return np.max(errors + [abs(logit(ours, step) - logit(theirs, step)) for step in parted[:1]])


@contextmanager
def _counting_replays():
    replays, replay = [], torch.cuda.CUDAGraph.replay

    def counted(graph):
        replays.append(None)
        replay(graph)

    with patch.object(torch.cuda.CUDAGraph, "replay", counted):
        yield replays
