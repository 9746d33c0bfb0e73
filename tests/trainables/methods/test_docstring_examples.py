"""The examples in the public classes' docstrings, run as written."""

import inspect
import textwrap
from contextlib import closing

import pytest
import torch

from tests.support.training import EPISODE, language_model, method_on
from trainables.method import Advance, Method, State
from trainables.modeling.loading.tiny import tiny_model
from trainables.optim.kl_shampoo import KLShampoo
from trainables.optim.muon import Muon
from trainables.optim.routing import recipe
from trainables.optim.shampoo import Shampoo
from trainables.optim.soap import Soap
from trainables.optim.spectral import Spectral
from trainables.unlearning.batch import Batch, Logged
from trainables.unlearning.descent import Descent


def run_example(documented, **names):
    """Execute the indented block after the docstring's first `::`, and return its namespace."""
    lines = inspect.getdoc(documented).partition("::\n")[2].splitlines()
    end = next((i for i, line in enumerate(lines) if line[:1].strip()), len(lines))
    names[documented.__name__] = documented
    exec(textwrap.dedent("\n".join(lines[:end])), names)
    return names


@pytest.fixture
def context():
    with method_on(language_model(), lr=0.25, batch_size=5) as method:
        yield method.context


def test_the_method_shrinks_the_weights(context):
    method = run_example(Method, Advance=Advance, State=State)["Shrink"](context)
    method.begin(EPISODE)
    method.advance()
    expected = 0.75 * tiny_model().lm_head.weight
    torch.testing.assert_close(context.model.module.lm_head.weight, expected)


def test_the_descent_raises_its_weight(context):
    with closing(run_example(Descent, Logged=Logged, State=State)["Adaptive"](context)) as method:
        method.begin(EPISODE)
        method.advance()
        assert method.state().rank_state["weight"] == 1.1


def test_the_loss_starts_at_two_ln_two_over_beta(context):
    npo = run_example(Batch, softplus=torch.nn.functional.softplus)["npo"]
    with closing(Descent(context, npo)) as method:
        method.begin(EPISODE)
        assert method.advance().logged["loss_forget"] == pytest.approx(13.8629, abs=1e-3)


@pytest.mark.parametrize("optimizer", [KLShampoo, Muon, Shampoo, Soap, Spectral])
def test_a_matrix_optimizer_leaves_the_second_group_to_adamw(optimizer):
    first, second = ([torch.zeros(2, 2, requires_grad=True)] for _ in range(2))
    built = run_example(optimizer, block_matrices=first, embeddings=second)["optimizer"]
    assert type(built) is optimizer
    assert [group["adamw"] for group in built.param_groups] == [False, True]


def test_the_recipe_builds_the_optimizer_that_is_named():
    built = run_example(recipe, model=tiny_model())["optimizer"]
    assert type(built) is Soap
