"""The manual's pages, and the code blocks in them."""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
SITE_PAGES = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *SITE_PAGES]
GITHUB_MARKDOWN = MarkdownIt().enable("table")

# From `sweep` to the end of its command, over quoted text and continued lines.
_SWEEP_COMMAND = re.compile(
    r"""(?:^|\$\(|&& |/bin/) *sweep ((?:'[^']*'|"[^"]*"|\\\n|[^\n)#>|])*)""", re.MULTILINE
)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"

    def sweep_commands(self):
        """The words of each `sweep` command, without the program's name."""
        commands = _SWEEP_COMMAND.findall(self.text)
        return [shlex.split(command.replace("\\\n", " ")) for command in commands]


@cache
def tokens(page):
    return GITHUB_MARKDOWN.parse(page.read_text("utf-8"))


def blocks(*languages, pages=PAGES):
    """The code blocks in these languages, or all of them, in the order of reading."""
    return [
        Block(page, token.map[0] + 1, token.info, token.content)
        for page in pages
        for token in tokens(page)
        if token.type in ("fence", "code_block") and (not languages or token.info in languages)
    ]
