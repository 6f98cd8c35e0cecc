"""LaTeX tables for a paper, which need only booktabs and compile with any text in them."""

import re
import unicodedata
from collections.abc import Iterable

from pylatexenc.latexencode import (
    RULE_DICT,
    UnicodeToLatexConversionRule,
    UnicodeToLatexEncoder,
    get_builtin_uni2latex_dict,
)

from batchlab.report.document import Table, printable

WIDEST_CELL = 32
"""The most characters that a cell may have before its column wraps."""
PREAMBLE = r"""% Needs \usepackage{booktabs}.
% A character that pdfLaTeX lacks is shown by its code point. XeLaTeX and LuaLaTeX take it from your font.
\providecommand{\unicodechar}[2]{\ifdefined\Umathchar#1\else[U+#2]\fi}
"""
PLAIN_LATEX = {*range(0x20, 0x180), *range(0x391, 0x3CA), *map(ord, "–—‘’“”…")} - set(map(ord, "«»ÐðÞþĄąĐđĘęĮįŉŊŋŲų"))  # noqa: RUF001
"""The characters that pylatexenc may convert. Its commands for Cyrillic, ogoneks and most symbols need packages."""
# pylatexenc leaves ASCII that starts an option or forms a ligature (--, !`) alone, prints | as a dash and " as ''.
OWN_RULES = {**{ord(mark): f"{{{mark}}}" for mark in "[]*-`'"}, ord("|"): r"\textbar{}", ord('"'): r"\texttt{\char34}"}
RULES = {code: latex for code, latex in get_builtin_uni2latex_dict().items() if code in PLAIN_LATEX} | OWN_RULES
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030c\u0323\u0327", "`'^~=u.\"vdc", strict=True))


def _encode_other(character: str) -> str:
    """Compose a letter that pylatexenc lacks, as pinyin and Vietnamese have, or else fall back on its code point."""
    if (parts := re.fullmatch("([A-Za-z])(.)", unicodedata.normalize("NFD", character))) and parts[2] in ACCENTS:
        return f"\\{ACCENTS[parts[2]]}{{{parts[1]}}}"
    return f"\\unicodechar{{{character}}}{{{ord(character):04X}}}"


ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[UnicodeToLatexConversionRule(RULE_DICT, RULES)],
    replacement_latex_protection="braces-after-macro",
    unknown_char_policy=_encode_other,
    unknown_char_warning=False,
)


def as_latex(tables: Iterable[tuple[str, Table]]) -> str:
    """Return LaTeX source with a float for each (caption, table)."""
    return "\n".join([PREAMBLE, *(_float(caption, table) for caption, table in tables)])


def _escape(text: str) -> str:
    return ENCODER.unicode_to_latex(" ".join(printable(text).split()))


def _float(caption: str, table: Table) -> str:
    lines = [table.header, *table.rows]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    wraps = [index < table.word_columns and width > WIDEST_CELL for index, width in enumerate(widths)]
    wide = f"p{{{0.35 / max(sum(wraps), 1):.2f}\\linewidth}}"
    columns = "".join(wide if wrap else "l" if index < table.word_columns else "r" for index, wrap in enumerate(wraps))
    characters = sum(min(width, WIDEST_CELL) for width in widths)
    size = "small" if characters <= 60 else "footnotesize" if characters <= 75 else "scriptsize"

    def cell(text: str, column: int) -> str:
        if wraps[column]:  # A line may break after _ and =, but \= is an accent.
            return r"\raggedright " + re.sub(r"\\_|(?<!\\)=", r"\g<0>\\allowbreak{}", _escape(text))
        return _escape(text) if column < table.word_columns else re.sub(r"\{-\}(?=\d)", "$-$", _escape(text))

    header, *rows = (" & ".join(map(cell, cells, range(len(cells)))) + r" \tabularnewline" for cells in lines)
    start = [
        r"\begin{table}[htbp]",
        f"\\centering\\{size}\\setlength{{\\tabcolsep}}{{4pt}}",
        f"\\caption[]{{{_escape(caption)}}}",
        r"\smallskip",
    ]
    tabular = [f"\\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*start, *tabular, r"\end{tabular}", r"\end{table}", ""])
