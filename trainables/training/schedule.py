"""The learning rate of each step."""

from search_spaces.schema.train import Train


def learning_rates(peak: float, steps_per_epoch: int, train: Train) -> list[float]:
    """A linear warm-up that reaches `peak` on its last step, then a constant or a linear decay.

    No step has a rate of zero: with one or two steps an epoch, that would waste a tenth of them.
    """
    steps = steps_per_epoch * train.epochs
    warmup = min(round(train.warmup_epochs * steps_per_epoch), steps)
    rising = [(step + 1) / warmup for step in range(warmup)]
    after = [
        (steps - step) / (steps - warmup) if train.schedule == "linear" else 1.0
        for step in range(warmup, steps)
    ]
    return [peak * factor for factor in rising + after]
