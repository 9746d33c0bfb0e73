import pytest
import torch

from trainables.modeling.forward import head as heads

VOCABULARY = 1000


@pytest.fixture(params=[False, True], ids=["tiled", "with bias"])
def case(request, monkeypatch):
    """Slices so small that rows and vocabulary both span several."""
    monkeypatch.setattr(heads, "_CPU_SLICE", 1)
    monkeypatch.setattr(heads, "_CPU_ROWS", 7)
    monkeypatch.setattr(heads, "_SLICE", 7 * VOCABULARY)
    torch.manual_seed(0)
    head = torch.nn.Linear(8, VOCABULARY, bias=request.param).double()
    states = (20 * torch.randn(30, 8, dtype=torch.float64)).requires_grad_()
    return head, states, torch.randint(VOCABULARY, (30,))


def test_logprobs_and_gradients_equal_cross_entropys(case):
    head, states, labels = case
    weights = torch.randn(30, dtype=torch.float64)
    expected = -torch.nn.functional.cross_entropy(head(states), labels, reduction="none")
    actual = heads.label_logprobs(head, states, labels, VOCABULARY)
    torch.testing.assert_close(actual, expected)
    gradients = (
        torch.autograd.grad(v @ weights, [states, head.weight]) for v in (actual, expected)
    )
    torch.testing.assert_close(*gradients)


def test_judging_merges_slices_exactly(case):
    head, states, labels = case
    logprobs = head(states).log_softmax(-1).detach()
    at = torch.arange(30).repeat(2)
    labels = torch.cat([labels, logprobs.argmax(-1)])
    mean = (logprobs.exp() * logprobs).sum(-1)
    variance = (logprobs.exp() * (logprobs - mean[:, None]) ** 2).sum(-1)
    expected = [logprobs[at, labels], logprobs.argmax(-1)[at] == labels, mean[at], variance[at]]
    actual = heads.token_statistics(head, states, at, labels, VOCABULARY, moments=True)
    torch.testing.assert_close(actual, torch.stack(expected))


def test_only_the_first_of_tied_tokens_is_correct(case):
    head, states, _ = case
    for parameter in head.parameters():
        torch.nn.init.zeros_(parameter)
    labels = torch.tensor([0, 1, 256, 999])
    actual = heads.token_statistics(
        head, states, torch.arange(4), labels, VOCABULARY, moments=False
    )
    assert actual[1].tolist() == [1, 0, 0, 0]


def test_bf16_logits_are_reduced_in_float32():
    torch.manual_seed(0)
    head, states = torch.nn.Linear(8, VOCABULARY, bias=False), torch.randn(30, 8)
    labels = torch.randint(VOCABULARY, (30,))
    with torch.autocast("cpu", torch.bfloat16):
        logits = head(states)
        scored = heads.token_statistics(
            head, states, torch.arange(30), labels, VOCABULARY, moments=False
        )[0]
        trained = heads.label_logprobs(head, states, labels, VOCABULARY)
    expected = logits.detach().double().log_softmax(-1)[torch.arange(30), labels]
    assert logits.dtype == torch.bfloat16
    assert max((scored - expected).abs().max(), (trained - expected).abs().max()) < 1e-5


def test_the_moments_of_bf16_logits_are_reduced_in_float32():
    torch.manual_seed(0)
    head, states = torch.nn.Linear(8, VOCABULARY, bias=False), torch.randn(30, 8)
    at = torch.arange(30)
    with torch.autocast("cpu", torch.bfloat16):
        logprobs = head(states).detach().double().log_softmax(-1)
        actual = heads.token_statistics(head, states, at, at, VOCABULARY, moments=True)[2:]
    mean = (logprobs.exp() * logprobs).sum(-1)
    variance = (logprobs.exp() * (logprobs - mean[:, None]) ** 2).sum(-1)
    assert (actual - torch.stack([mean, variance])).abs().max() < 1e-5
