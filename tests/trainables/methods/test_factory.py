from dataclasses import replace

import pytest

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import CellSettings
from tests.support.training import EPISODE
from trainables.methods.factory import check_method


def test_zero_3_is_refused_where_an_episode_goes_on_from_sharded_weights():
    stage = {n: CellSettings(model={"base": "x"}, train={"zero_stage": n}) for n in (2, 3)}
    with pytest.raises(BadInput, match=r"train\.zero_stage to 2 or less"):
        check_method(stage[3], [EPISODE, EPISODE])
    assert check_method(stage[2], [EPISODE, EPISODE]) == {}
    assert check_method(stage[3], [EPISODE, replace(EPISODE, fresh_start=True)]) == {}
