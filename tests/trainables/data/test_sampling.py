import itertools

import pytest

from trainables.data.sampling import epoch_batches, micro_batches, paired_rows


def test_an_epoch_covers_every_row_once_in_a_new_order():
    first, second = (epoch_batches(10, 4, seed=0, epoch=epoch) for epoch in range(2))
    assert list(map(len, first)) == [4, 4, 2]
    assert sorted(itertools.chain(*first)) == list(range(10))
    assert first != second


def test_paired_rows_differ_within_and_between_steps():
    assert len(set(paired_rows(10, 10, seed=0, step=0))) == 10
    assert paired_rows(100, 8, seed=0, step=0) != paired_rows(100, 8, seed=0, step=1)
    assert len(paired_rows(2, 8, seed=0, step=0)) == 8


@pytest.mark.parametrize("micro", [None, 1, 2, 5])
def test_ranks_get_disjoint_parts_of_one_draw(micro):
    for rows, world in itertools.product(range(1, 12), range(1, 5)):
        ranks = [micro_batches(range(rows), rank, world, micro) for rank in range(world)]
        parts = list(itertools.chain(*ranks))
        assert sorted(itertools.chain(*parts)) == list(range(rows))
        assert len({len(share) for share in ranks}) == 1
        assert max(map(len, parts)) <= (micro or rows)
