"""Small tokenizers of the kinds that real models have, with merges across every boundary."""

from functools import cache

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

BOS, EOS = "<bos>", "<eos>"
SPECIAL = (BOS, EOS, "<open>", "<close>", "<seal>")
KINDS = ("bytes", "byte_pairs", "sentencepiece")


@cache
def tokenizer(kind="bytes", around="$A"):
    """`around` is what it makes of a text, such as `<bos> $A <eos>`."""
    core = _sentencepiece() if kind == "sentencepiece" else _byte_level(kind == "byte_pairs")
    core.add_special_tokens([AddedToken(name, normalized=False) for name in SPECIAL])
    ends = [(name, core.token_to_id(name)) for name in (BOS, EOS)]
    core.post_processor = processors.TemplateProcessing(single=around, special_tokens=ends)
    return PreTrainedTokenizerFast(tokenizer_object=core, bos_token=BOS, eos_token=EOS)


def _byte_level(merging):
    merges = _merges("Ġ", "Ċ") if merging else []
    core = Tokenizer(models.BPE(_vocabulary(pre_tokenizers.ByteLevel.alphabet(), merges), merges))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    return core


def _sentencepiece():
    """Puts a space before a text, and spells what it does not know in bytes."""
    merges = _merges("▁", "\n")
    symbols = {f"<0x{byte:02X}>" for byte in range(256)} | {c for pair in merges for c in pair}
    core = Tokenizer(models.BPE(_vocabulary(symbols, merges), merges, byte_fallback=True))
    core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    core.decoder = decoders.Sequence(steps)
    return core


def _merges(space, line):
    return [(line, line), (":", "("), ("]", "("), (".", "]"), *((space, c) for c in "AUZ(")]


def _vocabulary(symbols, merges):
    return {symbol: i for i, symbol in enumerate([*sorted(symbols), *map("".join, merges)])}


def turns(opening, closing):
    every = f"{{% for m in messages %}}{opening}{{{{ m.content }}}}{closing}{{% endfor %}}"
    cue = opening.replace("{{ m.role }}", "assistant")
    return f"{every}{{% if add_generation_prompt %}}{cue}{{% endif %}}"


MARKED = turns("<open>{{ m.role }}: ", "<close>")
