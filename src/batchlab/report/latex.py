"""Tables for a paper. They need booktabs and nothing else, and compile with any text in them."""

import re
import unicodedata
from collections.abc import Iterable

from batchlab.report.document import Table, printable

WIDEST_CELL = 32
"""In characters. A column with a wider cell wraps."""
PREAMBLE = r"""% Needs \usepackage{booktabs}.
% A character that pdfLaTeX lacks is shown by its code point. XeLaTeX and LuaLaTeX take it from your font.
\providecommand{\unicodechar}[2]{\ifdefined\Umathchar#1\else[U+#2]\fi}
"""
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
COMMANDS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*-`'"},  # Or they start an option, or form a ligature.
    **dict(zip("αβγδεζηθικλμνξπρστφχψω", (f"$\\{name}$" for name in GREEK.split()), strict=True)),
    **dict(zip("ßæÆœŒøØłŁ", (f"{{\\{name}}}" for name in "ss ae AE oe OE o O l L".split()), strict=True)),  # noqa: SIM905
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
}


def as_latex(tables: Iterable[tuple[str, Table]]) -> str:
    """A float for each (caption, table)."""
    return "\n".join([PREAMBLE, *(_float(caption, table) for caption, table in tables)])


def escaped(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", " ".join(printable(text).split()))))


def _float(caption: str, table: Table) -> str:
    lines = [table.header, *table.rows]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    wraps = [place < table.word_columns and width > WIDEST_CELL for place, width in enumerate(widths)]
    wide = f"p{{{0.35 / max(sum(wraps), 1):.2f}\\linewidth}}"
    columns = "".join(wide if wrap else "l" if place < table.word_columns else "r" for place, wrap in enumerate(wraps))
    characters = sum(min(width, WIDEST_CELL) for width in widths)
    size = "small" if characters <= 60 else "footnotesize" if characters <= 75 else "scriptsize"

    def cell(text: str, column: int) -> str:
        if wraps[column]:
            return r"\raggedright " + escaped(text).replace(r"\_", r"\_\allowbreak{}").replace("=", r"=\allowbreak{}")
        return escaped(text) if column < table.word_columns else re.sub(r"\{-\}(?=\d)", "$-$", escaped(text))

    header, *rows = (" & ".join(map(cell, cells, range(len(cells)))) + r" \tabularnewline" for cells in lines)
    start = [
        r"\begin{table}[htbp]",
        f"\\centering\\{size}\\setlength{{\\tabcolsep}}{{4pt}}",
        f"\\caption[]{{{escaped(caption)}}}",
        r"\smallskip",
    ]
    tabular = [f"\\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*start, *tabular, r"\end{tabular}", r"\end{table}", ""])


def _character(character: str) -> str:
    if character in COMMANDS or character.isascii():
        return COMMANDS.get(character, character)
    if (parts := re.fullmatch("([A-Za-z])(.)", unicodedata.normalize("NFD", character))) and parts[2] in ACCENTS:
        return f"\\{ACCENTS[parts[2]]}{{{parts[1]}}}"
    return f"\\unicodechar{{{character}}}{{{ord(character):04X}}}"
