"""What the PDF needs beyond Sphinx's LaTeX: typeset tables, the site's parts, and link targets."""

import itertools
from collections import defaultdict
from pathlib import Path

from bs4 import BeautifulSoup, Tag
from docutils import nodes
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.util.texescape import escape
from sphinx_exercise.nodes import exercise_enumerable_node

from tools import contents, markup

ROWS_PER_PAGE = 40
MAX_UNWRAPPED_LENGTH = 45


def remove_hidden_inputs(notebook: NotebookNode) -> None:
    """Retag each `hide-input` cell, so that the PDF has only its output."""
    for cell in notebook.cells:
        if markup.is_input_hidden(cell):
            cell.metadata.tags = ["remove-input"]


def typeset_tables(notebook: NotebookNode) -> None:
    """Add a LaTeX form to each DataFrame, which the PDF would otherwise show as wrapped text."""
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            html = output.get("data", {}).get("text/html", "")
            if table := BeautifulSoup(html, "html.parser").select_one("table.dataframe"):
                # MyST-NB would parse a text/latex output as maths.
                output.data["text/markdown"] = f"```{{raw}} latex\n{_convert_table(table)}\n```"
                cell.metadata.setdefault("mystnb", {})["markdown_format"] = "myst"


def _extract_rows(table: Tag) -> list[list[str]]:
    """Return the LaTeX of each cell of an HTML table, by row."""
    rows: dict[int, list[str]] = defaultdict(list)
    for row_index, row in enumerate(table.select("tr")):
        for cell in row.select("th, td"):
            text = escape(" ".join(cell.text.split()), "xelatex")
            if column_span := cell.get("colspan"):
                text = rf"\multicolumn{{{column_span}}}{{c}}{{{text}}}"
            rows[row_index].append(text)
            # pandas uses rowspan only in the leading columns, so later rows can be padded now.
            row_span = int(str(cell.get("rowspan", "1")))
            for offset in range(1, row_span):
                rows[row_index + offset].append("")
    return [rows[row_index] for row_index in sorted(rows)]


def _format_column_spec(body_rows: list[list[str]], index_column_count: int) -> str:
    """Return the argument of `tabular`: long text wraps, labels align left and values right."""
    specifiers = []
    for column_index, column in enumerate(zip(*body_rows, strict=True)):
        if max(map(len, column)) > MAX_UNWRAPPED_LENGTH:
            specifiers.append(r">{\raggedright\arraybackslash}p{0.4\linewidth}")
        elif column_index < index_column_count:
            specifiers.append("l")
        else:
            specifiers.append("r")
    return "".join(specifiers)


def _convert_table(table: Tag) -> str:
    """Convert pandas' HTML to one `tabular` per page, scaled down if it exceeds the page."""
    rows = _extract_rows(table)
    header_row_count = len(table.select("thead tr"))
    index_column_count = len(table.select("tbody tr:first-child th"))
    column_spec = _format_column_spec(rows[header_row_count:], index_column_count)
    row_lines = [" & ".join(row) + r" \\" for row in rows]
    lines = []
    for page_lines in itertools.batched(row_lines[header_row_count:], ROWS_PER_PAGE, strict=False):
        lines += [
            r"\begin{center}\small\begin{adjustbox}{max size={\linewidth}{0.85\textheight}}",
            rf"\begin{{tabular}}{{{column_spec}}}\toprule",
            *row_lines[:header_row_count],
            r"\midrule",
            *page_lines,
            r"\bottomrule\end{tabular}\end{adjustbox}\end{center}",
        ]
    return "\n".join(lines)


def _make_raw_node(command: str) -> nodes.raw:
    return nodes.raw(text=command, format="latex")


def _set_chapter_numbering(*, is_numbered: bool) -> nodes.raw:
    depth = 0 if is_numbered else -1
    return _make_raw_node(rf"\setcounter{{secnumdepth}}{{{depth}}}")


def _make_contents_heading(caption: str) -> nodes.raw:
    """Return a line for the table of contents, which links to the next page."""
    entry = rf"\addcontentsline{{toc}}{{part}}{{{escape(caption, 'xelatex')}}}"
    return _make_raw_node(rf"\clearpage\phantomsection{entry}")


def arrange_parts(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    """Make the front page a preface, and list and number the parts as `_toc.yml` does."""
    if app.builder.format != "latex":
        return
    front_page = doctree.next_node(nodes.section)
    compounds = doctree.findall(nodes.compound)
    part_nodes = [node for node in compounds if "toctree-wrapper" in node["classes"]]
    for part_node in part_nodes:
        part_node.parent.remove(part_node)
    preface = nodes.section("", nodes.title(text="Preface"), *front_page.children[1:])
    front_page[1:] = [_set_chapter_numbering(is_numbered=False), preface]

    parts = contents.list_parts(Path(app.srcdir))
    for part, part_node in zip(parts, part_nodes, strict=True):
        is_appendix = part is parts[-1]
        front_page.append(_make_contents_heading(part["caption"]))
        front_page.append(_set_chapter_numbering(is_numbered=is_appendix or "numbered" in part))
        if is_appendix:
            front_page.append(_make_raw_node(r"\appendix"))
        front_page.append(part_node)


def label_exercises(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    """Give each exercise the LaTeX label that Sphinx links to, which sphinx-exercise omits."""
    if app.builder.format != "latex":
        return
    for exercise in list(doctree.findall(exercise_enumerable_node)):
        label = f"{exercise['docname']}:{exercise['label']}"
        anchor = _make_raw_node(rf"\phantomsection\label{{\detokenize{{{label}}}}}")
        exercise.parent.insert(exercise.parent.index(exercise), anchor)
