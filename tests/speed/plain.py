"""The baseline: TOFU scoring and the three losses, written the obvious way.

Padded batches in file order, every block and the whole head at every position, a second model as
the reference, and `generate` from transformers. Each sequence is still scored only once.
"""

import torch

from trainables.interfaces import TokenScores

BATCH = 32


def forward(module, rows, **options):
    """The output, and a mask of the labelled positions."""
    width = max(len(row.ids) for row in rows)
    ids = torch.tensor([row.ids + (0,) * (width - len(row.ids)) for row in rows])
    real = torch.arange(width) < torch.tensor([len(row.ids) for row in rows])[:, None]
    labelled = real & (
        torch.arange(width) >= torch.tensor([r.prompt_length for r in rows])[:, None]
    )
    ids, real, labelled = (tensor.to(module.device) for tensor in (ids, real, labelled))
    return module(ids, attention_mask=real.long(), use_cache=False, **options), ids, labelled


def token_nll(module, rows):
    output, ids, labelled = forward(module, rows)
    logits = output.logits[:, :-1].flatten(0, 1)
    nll = torch.nn.functional.cross_entropy(logits, ids[:, 1:].flatten(), reduction="none")
    return nll.view(len(rows), -1) * labelled[:, 1:], labelled.sum()


def loss(name, module, frozen, forget, retain, block=7):
    if name == "rmu":
        return _rmu(module, frozen, forget, retain, block)
    (forget_nll, forget_count), (retain_nll, retain_count) = (
        token_nll(module, rows) for rows in (forget, retain)
    )
    if name == "grad_diff":
        return retain_nll.sum() / retain_count - forget_nll.sum() / forget_count
    with torch.no_grad():
        before = token_nll(frozen, forget)[0]
    preference = torch.nn.functional.logsigmoid(0.1 * (forget_nll - before).sum(1))
    return retain_nll.sum() / retain_count - 20 * preference.mean()


def _rmu(module, frozen, forget, retain, block):
    def hidden(model, rows):
        output, _, labelled = forward(model, rows, output_hidden_states=True)
        return output.hidden_states[block + 1], labelled

    def mean_square(difference, labelled):
        return ((difference.square().mean(-1) * labelled).sum(1) / labelled.sum(1)).mean()

    with torch.no_grad():
        before = hidden(frozen, retain)[0]
    (steered, in_forget), (kept, in_retain) = hidden(module, forget), hidden(module, retain)
    direction = torch.rand(steered.shape[-1], generator=torch.Generator().manual_seed(0))
    target = 2 * (direction / direction.norm()).to(module.device)
    return mean_square(steered - target, in_forget) + mean_square(kept - before, in_retain)


class PlainPredictor:
    def __init__(self, module, chat):
        self.module, self.chat = module, chat

    @torch.no_grad()
    def score(self, examples, moments):
        scores = []
        for start in range(0, len(examples), BATCH):
            rows = [self.chat.encode(example) for example in examples[start : start + BATCH]]
            output = forward(self.module, rows)[0]
            for row, logits in zip(rows, output.logits, strict=True):
                logp = logits[row.prompt_length - 1 : len(row.ids) - 1].float().log_softmax(-1)
                labels = torch.tensor(row.labels, device=logits.device)
                parts = [logp[range(len(labels)), labels].double(), logp.argmax(-1) == labels]
                if moments[len(scores)]:
                    mean = (logp.exp() * logp).sum(-1).double()
                    parts += [mean, (logp.exp() * logp**2).sum(-1) - mean**2]
                scores.append(
                    TokenScores(self.chat.decode(row.labels), *(p.cpu().numpy() for p in parts))
                )
        return scores

    def generate(self, questions, max_new_tokens):
        prompts = list(map(self.chat.prompt, questions))
        return list(map(self.chat.decode, generate(self.module, prompts, max_new_tokens)))


def generate(module, all_prompts, max_new_tokens):
    """Each prompt's new tokens, and the padding that follows its end."""
    rows = []
    for start in range(0, len(all_prompts), BATCH):
        prompts = all_prompts[start : start + BATCH]
        width = max(map(len, prompts))
        ids = torch.tensor([(0,) * (width - len(prompt)) + prompt for prompt in prompts])
        mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts])
        ids, mask = ids.to(module.device), mask.to(module.device)
        options = {"do_sample": False, "max_new_tokens": max_new_tokens}
        rows += module.generate(ids, attention_mask=mask, **options)[:, width:].tolist()
    return rows
