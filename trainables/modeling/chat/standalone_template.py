"""One Jinja template that prints, without being told anything, the prompts that were scored."""

from contextlib import suppress

from search_spaces.errors import BadInput
from trainables.interfaces import BarePrompt, Prompt
from trainables.modeling.chat.encoder import ChatEncoder

_QUESTION = "QUESTION"
_EXCHANGE = (("user", _QUESTION), ("assistant", "ANSWER"))


def standalone_template(chat: ChatEncoder, bare: bool) -> str:
    """The chat's template with its date, arguments and system prompt as defaults.

    A caller's own arguments and system message still win. `bare` is for a benchmark that asks with
    the template's generation prompt as it is. Jinja reads the `repr` of any JSON value.
    """
    arguments = dict(chat.template.arguments)
    body = str(arguments.pop("chat_template"))
    defaults = "".join(
        f"{{% set {name} = {name} if {name} is defined else {value!r} %}}"
        for name, value in arguments.items()
    )
    body = body if bare else _with_scored_header(chat, body)
    whole = defaults + _system_prompt(chat) + "{{ '' }}" + body
    if not (chat.template.is_plain and chat.text_encoder.bos_ids):
        return whole
    # `apply_chat_template` adds no special tokens, and after one SentencePiece may add no space.
    start = "".join(chat.tokenizer.convert_ids_to_tokens(list(chat.text_encoder.bos_ids)))
    candidates = [f"{{{{ {text!r} }}}}{whole}" for text in (start, f"{start} ")]
    matching = (text for text in candidates if _gives_same_prompt(chat, text, bare))
    return next(matching, candidates[0])


def _gives_same_prompt(chat: ChatEncoder, template: str, bare: bool) -> bool:
    ids = chat.tokenizer.apply_chat_template(
        [{"role": "user", "content": _QUESTION}],
        chat_template=template,
        add_generation_prompt=True,
        return_dict=False,
    )
    return tuple(ids) == chat.prompt((BarePrompt if bare else Prompt)(_QUESTION))


def _system_prompt(chat: ChatEncoder) -> str:
    role, content = chat.template.conversation((), _QUESTION)[0]
    if role == "system":
        messages = f"[{{'role': 'system', 'content': {content!r} }}] + messages"
    elif opening := content.removesuffix(_QUESTION):  # The template has no place for one.
        first = f"dict(messages[0], content={opening!r} + messages[0]['content'])"
        messages = f"[{first}] + messages[1:]"
    else:
        return ""
    return f"{{% set messages = messages if messages[0]['role'] == 'system' else {messages} %}}"


def _with_scored_header(chat: ChatEncoder, body: str) -> str:
    """End a prompt where a scored reply began, such as after an empty thinking block."""
    turns = chat.template.conversation((), _QUESTION)
    first = later = chat.template.delimiters(turns)
    with suppress(BadInput):  # Some templates take one question only.
        later = chat.template.delimiters(chat.template.conversation(_EXCHANGE, _QUESTION))
    if all(marks.header == marks.generation_prompt for marks in (first, later)):
        return body
    ends = [repr([marks.generation_prompt, marks.header]) for marks in (first, later)]
    body = body.removesuffix("\n")  # As Jinja does at the end of a template.
    return (
        f"{{% set printed_text %}}{{{{ '' }}}}{body}{{{{ '' }}}}{{% endset %}}"
        f"{{% set ending = {ends[1]} if 'assistant' in messages | map(attribute='role') "
        f"else {ends[0]} %}}"
        "{% if add_generation_prompt and enable_thinking is not true "
        "and printed_text.endswith(ending[0]) %}"
        "{{ printed_text[:printed_text | length - ending[0] | length] + ending[1] }}"
        "{% else %}{{ printed_text }}{% endif %}"
    )
