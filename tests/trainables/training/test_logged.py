from trainables.training.logged import means_by_step


def test_a_short_epoch_keeps_every_step():
    assert means_by_step([{"loss": 3}, {"loss": 1}]) == {1: {"loss": 3}, 2: {"loss": 1}}


def test_a_long_epoch_is_averaged_in_stretches_and_ends_at_its_last_step():
    points = means_by_step([{"loss": step} for step in range(1, 102)])
    assert len(points) == 34
    assert (points[3], points[101]) == ({"loss": 2}, {"loss": 100.5})
