"""The built-in models: two-block Llamas with random weights, which need no download.

`tiny-random` reads bytes. `tiny-words` also has a token for each word of the generated dreaming,
mathematics and ARC tasks, and larger weights at the start. So it learns those tasks in seconds.
"""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from search_spaces.schema.model import TINY_RANDOM, TINY_WORDS

_END = "<|end|>"
_WIDTH = 64
_WORDS = """
0 1 2 3 4 5 6 7 8 9 + \\ Question Answer Topic What briefly List what this passage states or implies
as short sentences one a line is on the by It Its its has town name trade flag Ash Elm Oak Yew Ben
Cap Dun Fell salt wool tin fur red blue gray pink Please reason step and put your final answer
within boxed So A correct solution Now work it out yourself Al Bo Cy Di Ed Flo Gus Hal cats cups
eggs figs hats keys nuts pens One rule turns each input into output Input Output Write nothing else
"""


def tiny_tokenizer(name: str = TINY_RANDOM) -> PreTrainedTokenizerFast:
    vocabulary = {symbol: i for i, symbol in enumerate(_symbols(name))}
    # Without merges, a word is one token if the vocabulary has it, and else a token for each byte.
    tokenizer = Tokenizer(models.BPE(vocabulary, [], ignore_merges=name == TINY_WORDS))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=_END)


def tiny_model(name: str = TINY_RANDOM) -> LlamaForCausalLM:
    config = LlamaConfig(
        vocab_size=len(_symbols(name)),
        hidden_size=_WIDTH,
        intermediate_size=2 * _WIDTH,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=1024,
        initializer_range=0.08 if name == TINY_WORDS else 0.02,
        bos_token_id=0,
        eos_token_id=0,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return LlamaForCausalLM(config)


def _symbols(name: str) -> list[str]:
    words = _WORDS.split() if name == TINY_WORDS else []
    after_a_space = (f"Ġ{word}" for word in words)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    return list(dict.fromkeys([_END, *alphabet, *words, *after_a_space]))
