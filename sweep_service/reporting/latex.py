"""A table as LaTeX with booktabs rules, which pdflatex compiles whatever the entries hold."""

import re
import unicodedata

from sweep_service.reporting.tables import Number, Table

# What fits a page: beyond these, a table runs on over pages, or is continued in another.
_MOST_ROWS, _MOST_CHARACTERS = 50, 89.5
# In characters: the widest table in the larger type, and column that does not wrap; their gap.
_ROOMY, _WIDEST_COLUMN, _GAP = 78, 40, 1.5
_NARROWEST_LINE = 15
# LaTeX stops at 52 floats that wait for a page; a longtable does not float.
_MOST_FLOATS = 3

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SYMBOLS = {
    **{
        letter: f"$\\{name}$"
        for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split(), strict=True)
    },
    **{each: f"\\{each}" for each in "#$%&_{}"},
    # After the `\\` that ends a row, a bracket or a star would be read as its argument.
    **{each: f"{{{each}}}" for each in "[]*"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"},
    **{'"': r"\texttt{\char34}", "‘": "`", "’": "'", "“": "``", "”": "''", "…": r"\dots{}"},
    **{"×": r"$\times$", "±": r"$\pm$", "−": "$-$", "–": "--", "—": "---", "→": r"$\to$"},
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "Ł": r"\L{}"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0308\u030a\u030c\u0327", "`'^~=u\"rvc", strict=True)
)


def as_latex(table: Table) -> str:
    widths = [
        max(len(_tight(row[index])) for row in (table.header, *table.rows))
        for index in range(len(table.header))
    ]
    labels = list(range(table.labels))
    parts = [labels.copy()]
    for index in range(table.labels, len(widths)):
        used = sum(min(widths[each], _WIDEST_COLUMN) + _GAP for each in (*parts[-1], index))
        if used > _MOST_CHARACTERS and parts[-1] != labels and not table.cards:
            parts.append(labels.copy())
        parts[-1].append(index)
    lines = 1 if max(widths) <= _WIDEST_COLUMN else 1 + max(widths) // _NARROWEST_LINE
    tall = len(table.rows) * lines > _MOST_ROWS or len(parts) > _MOST_FLOATS
    caption = latex_text(f"{table.title}. {table.note}")
    captions = [caption, *[latex_text(f"{table.title}, continued.")] * (len(parts) - 1)]
    pieces = (_part(table, *each, widths, tall) for each in zip(parts, captions, strict=True))
    return f"% \\usepackage{{booktabs{',longtable' * tall}}}\n" + "\n".join(pieces)


def latex_text(text: str) -> str:
    """A character that pdflatex's own fonts lack is written as its code point."""
    plain = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub(r"-(?=-)|[^A-Za-z0-9 .,:;()/=+@!?'-]", lambda found: _escaped(found[0]), plain)


def _escaped(character: str) -> str:
    if character == "-":
        return "-{}"
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return _SYMBOLS.get(character) or f"{{[}}U+{ord(character):04X}{{]}}"


def _tight(entry: str) -> str:
    return re.sub("^-", "−", entry).replace(" ± ", "±") if isinstance(entry, Number) else entry


def _part(table: Table, columns: list[int], caption: str, widths: list[int], tall: bool) -> str:
    def entry(row: int, column: int) -> str:
        text = latex_text(_tight(table.rows[row][column]))
        return f"\\textbf{{{text}}}" if (row, column) in table.bold else text

    wrapped = [each for each in columns if widths[each] > _WIDEST_COLUMN]
    taken = sum(_GAP + widths[each] * (each not in wrapped) for each in columns)
    share = max(1 - taken / _MOST_CHARACTERS, 0.3) / max(len(wrapped), 1)
    layout = "".join(
        f"p{{{share:.2f}\\linewidth}}" if each in wrapped else "lr"[table.is_numeric(each)]
        for each in columns
    )
    size = "scriptsize" if wrapped or taken > _ROOMY else "footnotesize"
    style, layout = f"\\{size}\\setlength{{\\tabcolsep}}{{3pt}}", f"@{{}}{layout}@{{}}"
    head = [r"\toprule", _row([latex_text(table.header[each]) for each in columns]), r"\midrule"]
    body = [
        "\\midrule\n" * (row in table.rules) + _row([entry(row, each) for each in columns])
        for row in range(len(table.rows))
    ]
    if tall:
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
