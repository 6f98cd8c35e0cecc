"""A report as blocks of plain text, and its forms. Each form escapes all text, so users' words stay words."""

import base64
import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import rich.box
import rich.table
from rich.console import Console

CSS = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2329; background: #fff; max-width: 64rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin: 2.2rem 0 .4rem }
.verdict { font-size: 1.15rem; background: #eef4fb; border-left: 4px solid #2f6fb3; padding: .8rem 1rem }
.warning { background: #fdf3e4; border-left: 4px solid #c77700; padding: .6rem 1rem }
.note { color: #55606b; font-size: .92rem }
.table { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .92rem }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #e1e5e9; text-align: right; white-space: nowrap;
         vertical-align: top }
th { border-bottom: 2px solid #9aa5b0; white-space: normal; vertical-align: bottom }
.words { text-align: left; white-space: pre-wrap }
img { max-width: 100%; zoom: .77 } pre { background: #f4f6f8; padding: .8rem 1rem; white-space: pre-wrap }
"""


@dataclass(frozen=True)
class Text:
    text: str
    kind: Literal["title", "heading", "verdict", "warning", "plain", "note", "code"] = "plain"


@dataclass(frozen=True)
class Table:
    """The first `word_columns` hold words, and the rest figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    word_columns: int = 1


@dataclass(frozen=True)
class Picture:
    """`file` is where the Markdown form looks for it."""

    file: str
    description: str
    png: bytes


Block = Text | Table | Picture


def printable(text: str) -> str:
    """Without control characters, which a terminal would obey, or stray surrogates, which UTF-8 can't hold."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def as_html(blocks: Sequence[Block]) -> str:
    head = (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>batchlab report</title>\n<style>{CSS}</style>"
    )
    return printable("\n".join([head, *map(_html, blocks), "</html>\n"]))


def as_markdown(blocks: Sequence[Block]) -> str:
    return printable("\n\n".join(map(_markdown, blocks)) + "\n")


def plain_console() -> Console:
    """Prints text as it is, with no markup read in it, and does not wrap it in a pipe."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000
    return console


def print_blocks(blocks: Sequence[Block]) -> None:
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
    if isinstance(block, Picture):
        data = base64.b64encode(block.png).decode()
        return f'<img alt="{html.escape(block.description)}" src="data:image/png;base64,{data}">'
    if isinstance(block, Text):
        tag = {"title": "h1", "heading": "h2", "code": "pre"}.get(block.kind, "p")
        return f'<{tag} class="{block.kind}">{html.escape(block.text)}</{tag}>'

    def row(tag: str, cells: Sequence[str]) -> str:
        kinds = [' class="words"' if column < block.word_columns else "" for column in range(len(cells))]
        return "".join(f"<{tag}{kind}>{html.escape(cell)}</{tag}>" for kind, cell in zip(kinds, cells, strict=True))

    rows = [row("th", block.header), *(row("td", cells) for cells in block.rows)]
    return '<div class="table"><table>\n' + "".join(f"<tr>{cells}</tr>\n" for cells in rows) + "</table></div>"


def _markdown(block: Block) -> str:
    if isinstance(block, Picture):
        return f"![{_escaped(block.description)}]({block.file})"
    if isinstance(block, Table):
        rule = ["---" if column < block.word_columns else "--:" for column in range(len(block.header))]
        rows = [map(_escaped, block.header), rule, *(map(_escaped, row) for row in block.rows)]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if block.kind == "code":
        fence = "`" * (1 + max(map(len, ["``", *re.findall("`+", block.text)])))
        return f"{fence}\n{block.text}\n{fence}"
    form = {"title": "# {}", "heading": "## {}", "verdict": "**{}**", "warning": "> {}"}.get(block.kind, "{}")
    return form.format(_escaped(block.text))


def _escaped(text: str) -> str:
    # An underscore between two letters is never emphasis, and names are full of them.
    marked = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return html.escape(marked, quote=False)
