import pytest
import torch
from safetensors.torch import load_file, save_file

from search_spaces.errors import BadInput
from search_spaces.model import Template
from tests.support.training import EPISODE, method_on
from trainables.modeling.loading import load_module
from trainables.modeling.shelf import Shelf
from trainables.modeling.sources import locate
from trainables.modeling.tiny import tiny_model


@pytest.mark.parametrize("train", [{}, {"lora": {}, "gradient_checkpointing": True}])
def test_the_shelf_gives_back_the_same_model_at_its_starting_weights(train):
    shelf, wanted = Shelf(torch.device("cpu")), (locate("tiny-random"), Template(), False, True)
    model = shelf.take(*wanted)
    with method_on(model, **train) as method:
        method.begin(EPISODE)
        method.advance()
    assert model.digest is None
    assert shelf.take(*wanted) is model
    torch.testing.assert_close(model.module.state_dict(), tiny_model().state_dict(), rtol=0, atol=0)


def test_a_folder_is_known_by_its_weights_and_not_its_name(tmp_path):
    module = tiny_model()
    for name in ("a", "b"):
        module.save_pretrained(tmp_path / name)
    before = locate(str(tmp_path / "a")).digest
    assert locate(str(tmp_path / "b")).digest == before
    module.lm_head.weight.data[0, 0] += 1
    module.save_pretrained(tmp_path / "a")
    assert locate(str(tmp_path / "a")).digest != before


def test_missing_weights_are_not_filled_at_random(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    weights = {k: v.clone() for k, v in load_file(tmp_path / "model.safetensors").items()}
    del weights["lm_head.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(BadInput, match=r"lacks 1 of its weights, such as lm_head\.weight"):
        load_module(locate(str(tmp_path)))
