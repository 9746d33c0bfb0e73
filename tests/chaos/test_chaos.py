import pytest

from tests.chaos.storm import SHORT, weather
from tests.support.servers import missing


@pytest.mark.slow
@pytest.mark.skipif(missing("weed", "postgres", "initdb"), reason="needs `make servers`")
def test_a_submitted_sweep_loses_nothing_to_one_kill_of_each_kind():
    assert weather(SHORT, seed=0)["kills"] == 6
