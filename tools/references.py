"""The bibliography, in the one style that the site and the notebooks share."""

import re
from functools import cache
from pathlib import Path

from pybtex.backends.markdown import Backend
from pybtex.database import parse_file
from pybtex.style import FormattedBibliography
from pybtex.style.formatting.plain import Style

# Pybtex escapes these needlessly, and some renderers parse an escaped parenthesis as maths.
REDUNDANT_ESCAPE = re.compile(r"\\([.()-])")


def format_bibliography(path: Path) -> FormattedBibliography:
    """Format a BibTeX file's entries, sorted by author and year."""
    style = Style(name_style="lastfirst", abbreviate_names=True)
    return style.format_bibliography(parse_file(path, encoding="utf-8"))


@cache
def format_as_markdown(path: Path) -> dict[str, str]:
    """Map each key of a BibTeX file to one line of Markdown."""
    lines = {}
    for entry in format_bibliography(path):
        words = entry.text.render(Backend()).split()
        lines[entry.key] = REDUNDANT_ESCAPE.sub(r"\1", " ".join(words))
    return lines
