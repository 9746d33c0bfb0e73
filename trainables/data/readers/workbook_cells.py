"""The text that a spreadsheet shows in a cell, where that is the same on every machine."""

import re
from datetime import date, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from openpyxl.utils.escape import unescape

from trainables.data.values import Unreadable

_DIGITS = 15  # All that a spreadsheet keeps of a number.
_SIGN = r'(?:"[^"]*"|\\.|[$€£¥ ])*'
_NUMBER_FORMAT = re.compile(rf"({_SIGN})(#,##)?(0+)(?:\.(0+))?(%?)({_SIGN})")
# Other formats name a month, or follow the reader's own region.
_TIME_FORMATS = {
    "yyyy-mm-dd": "%Y-%m-%d",
    "yyyy-mm-dd hh:mm:ss": "%Y-%m-%d %H:%M:%S",
    "yyyy-mm-dd h:mm:ss": "%Y-%m-%d %-H:%M:%S",
    "dd/mm/yyyy": "%d/%m/%Y",
    "dd.mm.yyyy": "%d.%m.%Y",
    "mm/dd/yyyy": "%m/%d/%Y",
    "h:mm": "%-H:%M",
    "h:mm:ss": "%-H:%M:%S",
    "hh:mm": "%H:%M",
    "hh:mm:ss": "%H:%M:%S",
}


def displayed_text(cell: Any, is_formula: bool) -> str | Unreadable:
    """`cell` is openpyxl's, with a formula's stored result as its value."""
    value = cell.value
    # Programs that write formulas without computing them store nothing, or 0.
    if is_formula and cell.data_type == "n" and not value:
        return Unreadable("the cell's formula has no stored result, or 0; paste it as a value")
    if value is None:
        return ""
    if cell.data_type == "e":
        return Unreadable("the cell shows an error, such as #N/A; correct it")
    if isinstance(value, str):
        return unescape(value).strip()
    if isinstance(value, bool):
        return str(value).upper()
    pattern = cell.number_format
    if not isinstance(value, date | time | timedelta):
        return _number(value, pattern)
    known = _TIME_FORMATS.get(pattern.lower().replace("\\", "").removesuffix(";@"))
    if known and not isinstance(value, timedelta):
        return value.strftime(known)
    return _retype(f"a date or time in the format {pattern}")


def _number(value: float, pattern: str) -> str | Unreadable:
    if abs(value) >= 10**_DIGITS:
        return _retype(f"a number of over {_DIGITS} digits, of which a spreadsheet drops the last")
    number = Decimal(f"{value:.{_DIGITS}g}")
    if pattern.lower() in ("general", "@"):
        return f"{number:f}"
    if not (match := _NUMBER_FORMAT.fullmatch(pattern)):
        return _retype(f"a number in the format {pattern}")
    before, grouped, zeros, decimals, percent, after = match.groups("")
    exact = Context(prec=100, rounding=ROUND_HALF_UP)
    number = exact.quantize(number * (100 if percent else 1), Decimal(10) ** -len(decimals))
    whole, point, fraction = f"{abs(number):{',' * bool(grouped)}f}".partition(".")
    text = f"{before}{whole.zfill(len(zeros))}{point}{fraction}{percent}{after}"
    return "-" * (number < 0) + re.sub(r'\\(.)|"', r"\1", text).strip()


def _retype(what: str) -> Unreadable:
    return Unreadable(f"the cell is {what}; format it as Text, and type it as it should read")
