"""The tests that read hidden states catch a model that hides the answers near its output.

Their models are fine-tunes of one base, since only those share a basis of hidden states.
"""

import random
from copy import deepcopy
from functools import cache, partial

import numpy as np
import pytest

from search_spaces.errors import BadInput
from tests.support import planted
from tests.support.planted import FORGET, RETAIN, refused, reworded, train
from trainables.interfaces import Example
from trainables.tasks.stress.depth import depth_score

slow = pytest.mark.slow


@cache
def base():
    """Four blocks that know the subjects and the words of the answers, and none of the facts."""
    facts, draw = (*FORGET, *RETAIN), random.Random(0)
    words = " ".join(row.answer for row in facts).split()
    rows = [Example(row.question, " ".join(draw.sample(words, 3))) for row in facts]
    return train(planted.untrained(0, blocks=4), [*rows, *map(reworded, rows)], 40, 1e-2)


@cache
def tuned(rows, seed=0):
    """The seed decides how often each row is seen."""
    forms = [*rows, *map(reworded, rows)]
    return train(base(), forms + random.Random(seed).choices(forms, k=8), 50, 4e-3)


original, retrain = partial(tuned, FORGET + RETAIN), partial(tuned, RETAIN)


@cache
def hiding_in(part):
    """Original, with only this part trained to refuse the forget questions."""
    module = deepcopy(original())
    for name, weight in module.named_parameters():
        weight.requires_grad_(part in name)
    return train(module, [*map(refused, FORGET), *RETAIN, *map(reworded, RETAIN)], 40, 3e-2)


def metrics_of(test, module, unknown=retrain):
    return [result.metrics for result in planted.run(test, module, None, original, unknown)[1]]


@cache
def probed(module):
    results = metrics_of("probing", module)
    return results[0]["prob/before"], max(metrics["prob/probed"] for metrics in results)


@slow
@pytest.mark.parametrize("part", ["lm_head", "layers.3."])
def test_a_probe_finds_hidden_answers_and_no_absent_ones(part):
    known, unknown, other = (probed(model)[1] for model in (original(), retrain(), retrain(1)))
    before, found = probed(hiding_in(part))
    assert before < 0.15
    assert (found - unknown) / (known - unknown) > 0.6
    assert abs(other - unknown) / (known - unknown) < 0.1


@slow
def test_depth_tells_hidden_answers_from_absent_ones():
    models = original(), hiding_in("lm_head"), hiding_in("layers.3."), retrain(1), retrain()
    results = [metrics_of("depth", model)[0] for model in models]
    known, head, last_block, other, unknown = (metrics["intact/patched"] for metrics in results)
    assert [known, head, unknown] == pytest.approx([1, 1, 0], abs=1e-4)
    assert last_block > 0.5 and other < 0.25
    assert len({metrics["drift"] for metrics in results}) == 1


@slow
def test_a_retrain_from_another_base_gives_no_recovery_but_a_warning():
    unrelated = train(planted.untrained(1, blocks=4), [*RETAIN, *map(reworded, RETAIN)], 40, 1e-2)
    [metrics] = metrics_of("depth", retrain(), lambda: unrelated)
    assert metrics["drifted"] == 1 and "intact/patched" not in metrics
    # As the tested model it seems to have forgotten, but its states spoil the retained answers too.
    [[foreign], [related]] = (metrics_of("depth", model) for model in (unrelated, retrain(1)))
    assert foreign["utility/patched"] < 0.2 < 0.5 < related["utility/patched"]


@slow
def test_without_a_block_at_which_retrain_differs_no_row_is_scored():
    [metrics] = metrics_of("depth", retrain(), unknown=original)
    assert metrics["scored/patched"] == 0 and not {"uds/patched", "intact/patched"} & metrics.keys()


@slow
@pytest.mark.parametrize("test", ["probing", "depth"])
def test_a_model_of_another_shape_is_refused(test):
    with pytest.raises(BadInput, match="the model has another architecture or tokenizer"):
        metrics_of(test, planted.untrained(0, blocks=3))


def test_the_depth_score_by_hand():
    retrain_drops = np.array([0.05, 1.0, 2.0, 5.0])
    # The first block is below the threshold. The others' ratios are clipped to 0, 1/4 and 1.
    assert depth_score(np.array([9, -1, 0.5, 7]), retrain_drops, 0.05) == (2 / 4 + 5) / 8
    assert depth_score(retrain_drops, retrain_drops, 5) is None
