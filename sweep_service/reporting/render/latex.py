"""A table as LaTeX with booktabs rules, which pdflatex compiles whatever the entries hold."""

import re
import unicodedata

from pylatexenc.latexencode import unicode_to_latex

from sweep_service.reporting.parts.tables import Number, Table

# What fits a page. A taller table runs on over pages, and a wider one is continued in another.
_PAGE_LINES, _PAGE_CHARACTERS = 50, 89.5
# In characters: the widest table in the larger font, the widest column that does not wrap, the gap
# between columns, and the shortest line of a column that wraps.
_MAX_WIDTH_IN_LARGER_FONT, _MAX_COLUMN_WIDTH, _COLUMN_GAP, _MIN_WRAPPED_WIDTH = 78, 40, 1.5, 15
# LaTeX stops at 52 floats that wait for a page; a longtable does not float.
_MAX_FLOATS = 3

# pylatexenc knows 1,500 characters, but half of its macros need packages that a paper may not load.
_ENCODED_BY_LIBRARY = "#$%&_{}\\~^‘’“”…—→ßøØæłŁαβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_SYMBOLS = {
    # After the `\\` that ends a row, a bracket or a star would be read as its argument.
    **{"[": "{[}", "]": "{]}", "*": "{*}"},
    # The default fonts have other glyphs in these places, or join two hyphens into a dash.
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"},
    **{'"': r"\texttt{\char34}", "-": "-{}"},
    # The report's own symbols, as an author would type them.
    **{"×": r"$\times$", "±": r"$\pm$", "−": "$-$", "–": "--", "≥": r"$\geq$"},
}
# A combining mark → its accent command. pylatexenc lacks letters such as ǎ and ỹ.
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0308\u030a\u030c\u0327", "`'^~=u\"rvc", strict=True)
)


def as_latex(table: Table) -> str:
    """One or more `table` or `longtable` environments, after a comment that names the packages."""
    widths = [
        max(len(_compact(row[index])) for row in (table.header, *table.rows))
        for index in range(len(table.header))
    ]
    labels = list(range(table.labels))
    pieces = [labels.copy()]  # The columns of each environment. Each repeats the labels.
    for index in range(table.labels, len(widths)):
        width = sum(min(widths[i], _MAX_COLUMN_WIDTH) + _COLUMN_GAP for i in (*pieces[-1], index))
        if width > _PAGE_CHARACTERS and pieces[-1] != labels and not table.cards:
            pieces.append(labels.copy())
        pieces[-1].append(index)
    row_lines = 1 if max(widths) <= _MAX_COLUMN_WIDTH else 1 + max(widths) // _MIN_WRAPPED_WIDTH
    is_long = len(table.rows) * row_lines > _PAGE_LINES or len(pieces) > _MAX_FLOATS
    environments = (
        _environment(table, columns, widths, is_long, is_continued=index > 0)
        for index, columns in enumerate(pieces)
    )
    return f"% \\usepackage{{booktabs{',longtable' * is_long}}}\n" + "\n".join(environments)


def escape_latex(text: str) -> str:
    """Escape text. A character that pdflatex's own fonts lack is written as its code point."""
    one_line = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub(r"-(?=-)|[^A-Za-z0-9 .,:;()/=+@!?'-]", _escape_character, one_line)


def _escape_character(match: re.Match[str]) -> str:
    if (character := match[0]) in _ENCODED_BY_LIBRARY:
        macro = unicode_to_latex(character, replacement_latex_protection="braces-after-macro")
        return re.sub(r"\\ensuremath\{(.*)\}", r"$\1$", macro)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return _SYMBOLS.get(character) or f"{{[}}U+{ord(character):04X}{{]}}"


def _compact(entry: str) -> str:
    """A number gets a real minus sign, and no spaces around its ±."""
    if not isinstance(entry, Number):
        return entry
    return re.sub(r"(?<!e)-", "−", entry).replace(" ± ", "±")


def _environment(
    table: Table, columns: list[int], widths: list[int], is_long: bool, is_continued: bool
) -> str:
    def entry(row: int, column: int) -> str:
        text = escape_latex(_compact(table.rows[row][column]))
        return f"\\textbf{{{text}}}" if (row, column) in table.bold else text

    wrapped = [i for i in columns if widths[i] > _MAX_COLUMN_WIDTH]
    fixed_width = sum(_COLUMN_GAP + widths[i] * (i not in wrapped) for i in columns)
    share = max(1 - fixed_width / _PAGE_CHARACTERS, 0.3) / max(len(wrapped), 1)
    layout = "".join(
        f"p{{{share:.2f}\\linewidth}}" if i in wrapped else "r" if table.is_numeric(i) else "l"
        for i in columns
    )
    size = "scriptsize" if wrapped or fixed_width > _MAX_WIDTH_IN_LARGER_FONT else "footnotesize"
    style, layout = f"\\{size}\\setlength{{\\tabcolsep}}{{3pt}}", f"@{{}}{layout}@{{}}"
    caption = escape_latex(table.title + (", continued." if is_continued else f". {table.note}"))
    head = [r"\toprule", _row([escape_latex(table.header[i]) for i in columns]), r"\midrule"]
    body = [
        "\\midrule\n" * (row in table.rules) + _row([entry(row, i) for i in columns])
        for row in range(len(table.rows))
    ]
    if is_long:
        opening = [f"{{{style}", f"\\begin{{longtable}}{{{layout}}}"]
        opening += [f"\\caption{{{caption}}} \\\\", *head, r"\endfirsthead", *head, r"\endhead"]
        closing = [r"\end{longtable}}"]
    else:
        opening = [r"\begin{table}[htbp]", f"\\centering{style}", f"\\caption{{{caption}}}"]
        opening += [f"\\begin{{tabular}}{{{layout}}}", *head]
        closing = [r"\end{tabular}", r"\end{table}"]
    return "\n".join([*opening, *body, r"\bottomrule", *closing, ""])


def _row(entries: list[str]) -> str:
    # booktabs reads a parenthesis after a rule as that rule's argument.
    return re.sub(r"^\(", "{(}", " & ".join(entries)) + r" \\"
