"""Tables of labelled rows, as text for a terminal and as HTML for a notebook."""

from collections.abc import Iterable, Mapping
from html import escape

_CELL = 'style="text-align: left; vertical-align: top"'  # notebooks align cells to the right


def text_table(rows: Mapping[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join(f"{label:{width}}  {text}" for label, text in rows.items())


def html_table(title: str, rows: Mapping[str, str], notes: Iterable[str] = ()) -> str:
    """Return a titled table with a paragraph for each note. All of the text is escaped."""
    cells = "".join(
        f"<tr><th {_CELL}>{escape(label)}</th><td {_CELL}>{escape(text)}</td></tr>"
        for label, text in rows.items()
    )
    below = "".join(f"<p>{escape(note)}</p>" for note in notes)
    # The classes keep MathJax from reading the text between two dollar signs as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{escape(title)}</strong></p><table>{cells}</table>{below}</div>"
    )
