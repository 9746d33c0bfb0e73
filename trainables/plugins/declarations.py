"""Taking the declarations of paths out of a plug-in's source, to see if they are its only edit.

A run folder stores a hash of the source and not the source, so each way in which the file may have
looked before is tried. Only a file that is the same to the byte gives the stored hash.
"""

import re
from collections.abc import Iterator
from itertools import chain, islice, product

_TYPE = rb"\b(?:DataPath|ModelLocation)\b"
# A parameter's whole annotation, such as `: DataPath | None`, or else the type alone; then any `=`.
_DECLARATION = re.compile(
    rb"""((?<=\w): *[\w\["| ]*%s[\w\]"| ]*?(?= *[=,)\r\n])|%s)( *= *|)""" % (_TYPE, _TYPE)
)
# Enough for five annotations in a file that each replaced something else.
_MAX_MIXTURES = 4**5


def earlier_sources(source: bytes) -> Iterator[bytes]:
    """The file as it is, and then as it may have been before its paths were declared."""
    yield source
    for blank_lines in range(3):
        import_line = rb"(?m)^from search_spaces\.paths import .*\n(?:\r?\n){0,%d}" % blank_lines
        parts = _DECLARATION.split(re.sub(import_line, b"", source))
        code, forms = parts[::3], list(map(_earlier_forms, parts[1::3], parts[2::3]))
        all_alike = zip(*forms, strict=True)
        for choice in chain(all_alike, islice(product(*forms), _MAX_MIXTURES)):
            yield b"".join(chain(*zip(code, (*choice, b""), strict=True)))


def _earlier_forms(annotation: bytes, equals: bytes) -> tuple[bytes, ...]:
    """`data: DataPath = x` may have been `data=x`, `data = x`, `data: str = x` or a `Path`."""
    typed = (re.sub(_TYPE, name, annotation) + equals for name in (b"str", b"Path"))
    return equals.strip(), equals, *typed
