"""A document as blocks of plain text, rendered as HTML, as Markdown or on a terminal with all text escaped."""

import base64
import html
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import rich.box
import rich.table
from rich.console import Console

CSS = """
.batchlab { font: 16px/1.5 system-ui, sans-serif; color: #1d2329; background: #fff; max-width: 64rem; margin: 0 auto;
            padding: 1rem; overflow-wrap: break-word }
.batchlab h1 { font-size: 1.6rem; line-height: 1.25 }
.batchlab h2 { font-size: 1.2rem; margin: 2.2rem 0 .4rem; break-after: avoid }
.batchlab .verdict { font-size: 1.15rem; background: #eef4fb; border-left: 4px solid #2f6fb3; padding: .8rem 1rem }
.batchlab .warning { background: #fdf3e4; border-left: 4px solid #c77700; padding: .6rem 1rem }
.batchlab .note { color: #55606b; font-size: .92rem }
.batchlab .table { overflow-x: auto }
.batchlab table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .92rem; color: inherit }
.batchlab tr { background: none; break-inside: avoid }
.batchlab :is(th, td) { padding: .3rem .7rem; border-bottom: 1px solid #e1e5e9; text-align: right; white-space: nowrap;
                        vertical-align: top }
.batchlab th { border-bottom: 2px solid #9aa5b0; white-space: normal; vertical-align: bottom }
.batchlab .words { text-align: left; white-space: pre-wrap }
.batchlab img { max-width: 100%; zoom: .77 }
.batchlab .exhibit { display: flex; flex-wrap: wrap; gap: .2rem 1.6rem; padding: .6rem 0; border-top: 1px solid #ddd }
.batchlab .exhibit p { flex-basis: 100%; margin: 0 } .batchlab .exhibit figure { margin: 0 }
.batchlab .exhibit img { height: 112px; zoom: 1; margin-right: 4px } .batchlab audio { display: block; height: 2rem }
.batchlab pre { background: #f4f6f8; color: inherit; padding: .8rem 1rem; white-space: pre-wrap }
@media print {
  .batchlab { font-size: 10pt; padding: 0 } .batchlab :is(.verdict, .note) { font-size: inherit }
  .batchlab h2 + .note { break-after: avoid } .batchlab .table { overflow-x: visible }
  .batchlab table { font-size: 7.5pt } .batchlab :is(th, td) { padding: .15rem .3rem }
}
"""
"""The style sheet. Its rules apply only within the report, which may be part of a notebook."""
Render = Callable[[str], bytes]
"""A function that returns a picture as the bytes of a file, in a format such as "png"."""


@dataclass(frozen=True)
class Text:
    text: str
    kind: Literal["title", "heading", "verdict", "warning", "plain", "note", "code"] = "plain"


@dataclass(frozen=True)
class Table:
    """A table whose first `word_columns` columns hold words, and the rest figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    word_columns: int = 1


@dataclass(frozen=True)
class Picture:
    """A picture that is rendered on demand. `stem` is the path of its files, without their suffix."""

    stem: str
    description: str
    render: Render

    @cached_property
    def png(self) -> bytes:
        return self.render("png")


class Preview(NamedTuple):
    """A picture, a clip or the text of one item, as the bytes of a file."""

    mime: str
    content: bytes


@dataclass(frozen=True)
class Exhibit:
    """Groups of items side by side, each with a title. Markdown shows only the caption."""

    caption: str
    groups: Sequence[tuple[str, Sequence[Preview]]]


Block = Text | Table | Picture | Exhibit


def printable(text: str) -> str:
    """Escape control characters, which a terminal would obey, and stray surrogates, which UTF-8 can't hold."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def as_html(blocks: Sequence[Block]) -> str:
    return printable("\n".join([f'<style>{CSS}</style>\n<div class="batchlab">', *map(_html, blocks), "</div>"]))


def as_page(blocks: Sequence[Block]) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>batchlab report</title>\n{as_html(blocks)}\n</html>\n"
    )


def as_markdown(blocks: Sequence[Block]) -> str:
    return printable("\n\n".join(map(_markdown, blocks)) + "\n")


def plain_console() -> Console:
    """Return a console that reads no markup in text, and does not wrap lines when its output is a pipe."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000
    return console


def print_blocks(blocks: Iterable[Block]) -> None:
    console = plain_console()
    for block in blocks:
        console.print()
        if isinstance(block, Text):
            style = {"title": "bold", "heading": "bold", "verdict": "bold", "warning": "yellow", "note": "dim"}
            console.print(printable(block.text), style=style.get(block.kind))
        elif isinstance(block, Table):
            table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
            for column, title in enumerate(block.header):
                justify: Literal["left", "right"] = "left" if column < block.word_columns else "right"
                table.add_column(printable(title), justify=justify, overflow="fold")
            for row in block.rows:
                table.add_row(*map(printable, row))
            console.print(table)


def _html(block: Block) -> str:
    if isinstance(block, Exhibit):
        figures = (
            f'<figure>{"".join(map(_embed, group))}<figcaption class="note">{html.escape(title)}</figcaption></figure>'
            for title, group in block.groups
        )
        return f'<div class="exhibit"><p>{html.escape(block.caption)}</p>{"".join(figures)}</div>'
    if isinstance(block, Picture):
        return _embed(Preview("image/png", block.png), block.description)
    if isinstance(block, Text):
        tag = {"title": "h1", "heading": "h2", "code": "pre"}.get(block.kind, "p")
        return f'<{tag} class="{block.kind}">{html.escape(block.text)}</{tag}>'

    def row(tag: str, cells: Sequence[str]) -> str:
        kinds = [' class="words"' if column < block.word_columns else "" for column in range(len(cells))]
        return "".join(f"<{tag}{kind}>{html.escape(cell)}</{tag}>" for kind, cell in zip(kinds, cells, strict=True))

    rows = [row("th", block.header), *(row("td", cells) for cells in block.rows)]
    return '<div class="table"><table>\n' + "".join(f"<tr>{cells}</tr>\n" for cells in rows) + "</table></div>"


def _embed(preview: Preview, alt: str = "") -> str:
    if preview.mime.startswith("text"):
        return f"<blockquote>{html.escape(preview.content.decode())}</blockquote>"
    src = f'src="data:{preview.mime};base64,{base64.b64encode(preview.content).decode()}"'
    if preview.mime.startswith("audio"):
        return f"<audio controls {src}></audio>"
    return f'<img alt="{html.escape(alt)}" {src}>'


def _markdown(block: Block) -> str:
    if isinstance(block, Exhibit):
        return _escape_markdown(block.caption)
    if isinstance(block, Picture):
        return f"![{_escape_markdown(block.description)}]({block.stem}.png)"
    if isinstance(block, Table):
        rule = ["---" if column < block.word_columns else "--:" for column in range(len(block.header))]
        rows = [map(_escape_markdown, block.header), rule, *(map(_escape_markdown, row) for row in block.rows)]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if block.kind == "code":
        fence = "`" * (1 + max(map(len, ["``", *re.findall("`+", block.text)])))
        return f"{fence}\n{block.text}\n{fence}"
    form = {"title": "# {}", "heading": "## {}", "verdict": "**{}**", "warning": "> {}"}.get(block.kind, "{}")
    return form.format(_escape_markdown(block.text))


def _escape_markdown(text: str) -> str:
    # An underscore between two letters is never emphasis, and names are full of them.
    marked = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return html.escape(marked, quote=False)
