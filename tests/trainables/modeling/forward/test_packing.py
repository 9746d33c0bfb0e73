import numpy as np
import pytest
import torch

from trainables.modeling.forward.packing import group_by_prefix, pack_trees


@pytest.mark.parametrize("seed", range(20))
def test_every_token_sees_its_own_sequence_so_far_and_nothing_else(seed):
    random = np.random.default_rng(seed)
    rows = [tuple(random.integers(3, size=n).tolist()) for n in random.geometric(0.12, 25)]
    width = int(random.integers(4, 60))
    layout = pack_trees(rows + rows[:3], width, torch.float32)
    ids, positions, mask = (value.numpy() for value in layout.inputs.values())
    assert ids.shape[1] <= width + 2 * max(map(len, rows))
    for row, indices in zip(rows + rows[:3], layout.token_indices, strict=True):
        [tree], columns = set(indices // ids.shape[1]), indices % ids.shape[1]
        assert tuple(ids[tree, columns]) == row
        assert list(positions[tree, columns]) == list(range(len(row)))
        seen = mask[tree, 0, columns] == 0
        assert (seen[:, columns] == np.tri(len(row))).all() and seen.sum() == seen[:, columns].sum()


@pytest.mark.parametrize("batch_tokens", [2048, 16384])
def test_questions_of_very_unequal_lengths_leave_few_positions_idle(batch_tokens):
    """As in multiple choice: a common opening, and each question once for each of its options."""
    random, opening = np.random.default_rng(0), tuple(range(14))
    lengths = random.lognormal(4.3, 0.9, 300).astype(int).clip(10, 1200)
    rows = [(*opening, i, *[0] * (n - 1)) for i, n in enumerate(lengths)] * 4
    batches = ([rows[i] for i in batch] for batch in group_by_prefix(rows, batch_tokens))
    layouts = (pack_trees(batch, 768, torch.bfloat16) for batch in batches)
    assert lengths.sum() > 0.9 * sum(layout.inputs["input_ids"].numel() for layout in layouts)
