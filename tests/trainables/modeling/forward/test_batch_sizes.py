from dataclasses import astuple

from transformers import LlamaConfig

from trainables.modeling.forward.batch_sizes import BatchSizes, cache_bytes_per_position
from trainables.modeling.forward.packing import group_by_length

LLAMA_1B = LlamaConfig(
    hidden_size=2048, num_hidden_layers=16, num_attention_heads=32, num_key_value_heads=8
)


def test_all_of_tofus_questions_share_one_batch_of_a_1b_model():
    sizes = BatchSizes.from_config(LLAMA_1B, on_gpu=True, bf16=True)
    assert cache_bytes_per_position(LLAMA_1B, bf16=True) == 32 * 1024
    assert len(group_by_length([100 + 200] * 1017, sizes.static_cache, sizes.rows)) == 1
    assert list(map(len, group_by_length([2] * 2050, sizes.static_cache, sizes.rows))) == [2048, 2]


def test_each_halving_halves_every_size():
    whole, halved = (astuple(BatchSizes.from_config(LLAMA_1B, True, True, n)) for n in (0, 1))
    assert halved == tuple(size // 2 for size in whole)


def test_a_long_text_is_read_in_one_pass_only_where_attention_stores_no_scores():
    assert BatchSizes.from_config(LLAMA_1B, True, True).causal == 32768
    assert BatchSizes.from_config(LLAMA_1B, True, bf16=False).causal == 2048
    assert BatchSizes.from_config(LLAMA_1B, True, True, causal_kernel=False).causal == 2048
