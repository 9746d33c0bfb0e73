"""One TOFU evaluation of SmolLM2: the first 8 rows of each set, 32 new tokens, no fluency."""

from collections import Counter
from unittest.mock import patch

from tests.speed.plain import PlainPredictor
from tests.speed.setting import cpu_seconds, load, tofu_folder
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.modeling.forward.packing import common_prefix_length
from trainables.modeling.generation.static_batch import supports_static_batch
from trainables.modeling.scoring import predictor as predicting


def measure(baseline=True):
    model, tofu = load(), Tofu(data=tofu_folder(), max_new_tokens=32, fluency=None)
    tofu._tests = {split: rows[:8] for split, rows in tofu._tests.items()}
    import rouge_score.rouge_scorer  # noqa: F401  (so that neither side is timed importing it)

    counts, statistics, greedy = Counter(), predicting.token_statistics, predicting.generate_greedy
    supports_static_batch(model, 1)  # Its probe runs once a model, not once an evaluation.

    def counted_statistics(head, states, *rest):
        counts["head"] += len(states)
        return statistics(head, states, *rest)

    def counted_greedy(model, prompts, limit, *rest):
        outputs = greedy(model, prompts, limit, *rest)
        counts["generated"] += sum(min(len(output) + 1, limit) for output in outputs)
        counts["prompts"] += len(prompts)
        return outputs

    embeddings, head = model.module.get_input_embeddings(), model.module.get_output_embeddings()
    with (
        patch.multiple(
            predicting, token_statistics=counted_statistics, generate_greedy=counted_greedy
        ),
        embeddings.register_forward_pre_hook(lambda _, ids: counts.update(body=ids[0].numel())),
        head.register_forward_pre_hook(lambda _, states: counts.update(head=len(states[0]))),
    ):
        ours, examples = cpu_seconds(lambda: tofu.score(predicting.ModelPredictor(model)))
    body_floor, head_floor = floors(model.chat, tofu.test_examples(), counts)
    result = {
        "ours_seconds": ours,
        "body_positions": counts["body"],
        "body_over_floor": counts["body"] / body_floor,
        "head_positions": counts["head"],
        "head_over_floor": counts["head"] / head_floor,
    }
    if baseline:
        plain, expected = cpu_seconds(lambda: tofu.score(PlainPredictor(model.module, model.chat)))
        metrics, other = tofu.aggregate(examples, None), tofu.aggregate(expected, None)
        difference = max(abs(metrics[key] - other[key]) for key in metrics)
        result |= {"plain_seconds": plain, "ratio": plain / ours, "largest_difference": difference}
    return result


def floors(chat, examples, counts):
    """The common start once, the rest of each prompt once, and every token that predicts one."""
    prompts = list({chat.prompt(example.question) for example in examples})
    common, labels = common_prefix_length(prompts), [len(chat.encode(e).labels) for e in examples]
    body = common + sum(len(prompt) - common for prompt in prompts) + sum(labels) - len(labels)
    return body + counts["generated"] - counts["prompts"], sum(labels) + counts["generated"]
