"""Labels under generated chat templates, against text that is written out without Jinja."""

import json
import random
from dataclasses import dataclass

from search_spaces.schema.model import Template
from tests.support.vocabularies import BOS, EOS, KINDS, SPECIAL, tokenizer
from trainables.interfaces import Conversation, Prompt, Transcript
from trainables.modeling.chat.encoder import ChatEncoder

EMPTY_BLOCK = "<think>\n\n</think>\n\n"
ANSWERS = (
    "Under the mat.",
    "(4711)",
    "Zoë\n\n東京",
    "A",
    " padded ",
    f"say {EOS} or <close>",
    "Q?",
)


@dataclass(frozen=True)
class Style:
    """One way to print a conversation. Each field's choices occur in published templates."""

    start: str
    header: str
    """Opens a turn; ROLE stands for its role."""
    gap: str
    """Between header and reply, but not in the generation prompt."""
    close: str
    after_close: str
    closes_last_turn: bool
    finale: str
    """Printed after a finished conversation."""
    system: str
    thinking: str
    trims: bool

    @classmethod
    def drawn(cls, draw):
        header = draw.choice(["<open>ROLE\n", "<open>ROLE\n\n", "ROLE: ", "[ROLE]", "\nROLE:"])
        close = draw.choice([EOS, "<close>", f" {EOS}", f"<seal>{EOS}"])
        closes_last_turn = close != "<close>" or draw.random() < 0.7
        thinking = draw.choice(["", "", "in the last reply", "opened", "in the prompt"])
        return cls(
            start=draw.choice(["", BOS]),
            header=header,
            gap="" if thinking or header[-1].isspace() else draw.choice(["", " "]),
            close=close,
            after_close=draw.choice(["", "\n"]),
            closes_last_turn=closes_last_turn,
            finale=draw.choice(["", EOS]) if closes_last_turn else "",
            system=draw.choice(["own turn", "first turn", "last turn", "refused", "dropped"]),
            thinking=thinking,
            trims=draw.random() < 0.5,
        )

    def jinja(self):
        text = json.dumps
        header = f"{text(self.header)}.replace('ROLE', m.role)"
        where = {"first turn": "loop.first", "last turn": "loop.last"}.get(self.system, "false")
        block = EMPTY_BLOCK * (self.thinking == "in the last reply")
        cue = {"opened": "<think>\n", "in the prompt": EMPTY_BLOCK}.get(self.thinking, "")
        return (
            "{% set system = messages[0].content if messages[0].role == 'system' else '' %}"
            f"{{% if system and {text(self.system)} == 'refused' %}}"
            "{{ raise_exception('no system role') }}{% endif %}"
            f"{{{{ {text(self.start)} }}}}"
            f"{{% for m in messages if m.role != 'system' or {text(self.system)} == 'own turn' %}}"
            f"{{{{ {header} }}}}"
            f"{{% if m.role == 'user' and system and {where} %}}"
            "{{ system + '\n\n' }}{% endif %}"
            f"{{% if m.role == 'assistant' %}}{{{{ {text(self.gap)} }}}}"
            f"{{{{ {text(block)} if loop.last else '' }}}}{{% endif %}}"
            f"{{{{ m.content{' | trim' * self.trims} }}}}"
            f"{{% if {text(self.closes_last_turn)} or add_generation_prompt or not loop.last %}}"
            f"{{{{ {text(self.close + self.after_close)} }}}}{{% endif %}}{{% endfor %}}"
            f"{{{{ {text(self.header.replace('ROLE', 'assistant') + cue)} "
            f"if add_generation_prompt else {text(self.finale)} }}}}"
        )

    def context(self, system, turns):
        turns = list(turns)
        if system and self.system == "own turn":
            turns.insert(0, ("system", system))
        elif system:
            place = -1 if self.system == "last turn" else 0
            turns[place] = ("user", f"{system}\n\n{turns[place][1]}")
        text = self.start
        for role, content in turns:
            text += self.header.replace("ROLE", role) + self.gap * (role == "assistant")
            text += content + self.close + self.after_close
        has_block = self.thinking in ("in the last reply", "in the prompt")
        return text + self.header.replace("ROLE", "assistant") + EMPTY_BLOCK * has_block


def drawn_case(seed):
    draw = random.Random(seed)
    style, system = Style.drawn(draw), draw.choice([None, "Be brief."])
    around = draw.choice(["$A", f"{BOS} $A", f"{BOS} $A {EOS}"])
    template = Template(chat=style.jinja(), system_prompt=system)
    return draw, style, system, ChatEncoder(tokenizer(draw.choice(KINDS), around), template)


def test_the_labels_are_the_reply_and_its_end_after_the_prompt_of_inference():
    for seed in range(100):
        draw, style, system, chat = drawn_case(seed)
        decode, special = chat.tokenizer.decode, chat.tokenizer.convert_tokens_to_ids(SPECIAL)
        for exchanges in range(3):
            earlier = (("user", "Hello"), ("assistant", "Ah.")) * exchanges
            question, answer = draw.choice(["Q?", "What is <open>?"]), draw.choice(ANSWERS)
            tokens = chat.encode(Conversation(question, answer, earlier))
            context = style.context(system, [*earlier, ("user", question)])
            reply = (answer.strip() if style.trims else answer) + style.close
            case = (seed, style, answer)

            # SentencePiece begins a text with a space, and most tokenizers begin a word with one.
            assert decode(tokens.ids).lstrip(" ") == context + style.gap + reply, case
            assert decode(tokens.labels) in (reply, f" {reply}"), case
            prompt = chat.prompt(Prompt(question, earlier=earlier))
            assert tokens.ids[: tokens.prompt_length] == prompt, case
            closing = tuple(token for token in tokens.labels if token in special)
            assert decode(closing) == style.close.strip() == decode(chat.end_of_turn), case
            assert closing[-1] in chat.stop_ids, case
            opened = tokens.ids.count(special[SPECIAL.index("<open>")])
            assert opened == context.replace("What is <open>", "").count("<open>"), case


def test_a_transcript_is_open_unlearnings_sequence_wherever_that_begins_with_its_prompt():
    compared = 0
    for _, style, system, chat in map(drawn_case, range(40)):
        tokens, vocabulary = chat.encode(Transcript("Q?", "Under the mat.")), chat.tokenizer
        labelled, context = (
            vocabulary.decode(tokens.labels),
            vocabulary.decode(tokens.ids[: -len(tokens.labels)]),
        )
        assert "Under the mat." in labelled and "Q?" in context and labelled.endswith(EOS), style
        assert not system or system in context, style
        if system and style.system in ("refused", "dropped"):
            continue
        turns = [("system", system), ("user", "Q?"), ("assistant", "Under the mat.")]
        messages = [{"role": role, "content": content} for role, content in turns if content]
        options = {"chat_template": style.jinja(), "return_dict": False}
        whole = vocabulary.apply_chat_template(messages, **options)
        prompt = vocabulary.apply_chat_template(
            messages[:-1], add_generation_prompt=True, **options
        )
        if whole[: len(prompt)] == prompt:
            whole += [vocabulary.eos_token_id] * (whole[-1] != vocabulary.eos_token_id)
            assert (list(tokens.ids), tokens.prompt_length) == (whole, len(prompt)), style
            compared += 1
    assert compared >= 5
