"""Tests of `batchlab compare` and the files that it writes."""

import csv
import itertools
import json
import re
import shutil
import string
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

import batchlab
from batchlab.cli import main
from batchlab.comparison.runs import Run, read_run
from batchlab.report.document import Table
from batchlab.report.latex import as_latex
from tests.support import python

HIGH, LOW = [0.80, 0.82, 0.81], [0.50, 0.521, 0.512]


class Page(HTMLParser):
    """The tags of a page, and the text of its elements."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.sources = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        if text.strip():
            self.texts.append(text)


def pages(folder):
    markdown = MarkdownIt("commonmark").enable("table").render((folder / "report.md").read_text())
    return Page((folder / "report.html").read_text()), Page(markdown)


def summary(folder):
    with (folder / "summary.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_the_report_in_every_form_without_torch(sweep):
    sweep.add("random", LOW), sweep.add("meta", HIGH)
    done = python("-X", "importtime", "-m", "batchlab", "compare", sweep.folder, "--baseline", "random")
    assert re.search(r"^meta +3 +0\.8100 ± 0\.0248 +0\.1900 ± 0\.0248 +\+0\.2990 +<0\.001", done.stdout, re.MULTILINE)
    assert re.search(r"\| +matplotlib$", done.stderr, re.MULTILINE)
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)

    html, markdown = pages(sweep.folder)
    assert markdown.texts[1].startswith("Use meta: ")
    assert [" ".join(text.split()) for text in html.texts[2:]] == [" ".join(text.split()) for text in markdown.texts]
    assert {"Learning curves", "DET curves", "What the samplers drew", "Throughput"} <= set(html.texts)
    assert "batchlab train -m sampler=random,meta seed=0,1,2" in html.texts
    assert html.texts[2] == "map_at_r on vectors.npz (720 items, 60 classes): higher is better"
    assert json.loads((sweep.folder / "verdict.json").read_text()) == batchlab.compare(sweep.folder, baseline="random")
    assert [source[:22] for source in html.sources] == ["data:image/png;base64,"] * 4
    assert [(sweep.folder / source).is_file() for source in markdown.sources] == [True] * 4

    best, baseline = summary(sweep.folder)
    test = stats.ttest_rel(HIGH, LOW)
    assert (best["sampler"], best["rank"], best["reference"], baseline["p"]) == ("meta", "1", "random", "")
    found = [
        float(best[key]) for key in ("validation_mean", "test_mean", "difference_low", "difference_high", "p_holm")
    ]
    assert found == pytest.approx([0.81, 0.19, *test.confidence_interval(), test.pvalue])


@pytest.mark.usefixtures("no_figures")
def test_a_sweep_over_two_things_shows_a_grid(sweep, capsys):
    for sampler, rate, score in [("meta", 0.1, 0.1), ("meta", 0.02, 0.2), ("random", 0.02, 0.4)]:
        sweep.add(sampler, [score], {"optimizer.lr": rate})
    assert main(["compare", str(sweep.folder)]) == 0
    grid = r"optimizer.lr=0.02 +optimizer.lr=0.1\s.*\smeta +0.2000 +0.1000\s+random +0.4000 +-"
    assert re.search(grid, capsys.readouterr().out)
    assert main(["compare", str(sweep.folder), "--baseline", "meta"]) == 2
    assert "--baseline 'meta optimizer.lr=0.02'" in capsys.readouterr().err


@pytest.mark.usefixtures("no_figures")
def test_three_things_get_a_grid_short_rates_and_names_of_the_users(sweep, capsys):
    for sampler, size, rate in itertools.product(["meta", "m_per_class"], [32, 64], [0.0012345678901234567, 0.01]):
        sweep.add(sampler, [size / 100], {"batch_size": size, "optimizer.lr": rate})
    renames = [
        "m_per_class=M=4",
        "optimizer.lr=rate",
        "batch_size=32=small",
        "meta batch_size=64 optimizer.lr=0.00123=mine",
    ]
    assert main(["compare", str(sweep.folder), *(f"--rename={each}" for each in renames)]) == 0
    assert re.search(r"rate=0.00123 +rate=0.01\s.*\sM=4 +small +0.3200 +0.3200", capsys.readouterr().out)
    lines = {line["label"]: line for line in summary(sweep.folder)}
    assert {"mine", "M=4 small rate=0.00123", "meta batch_size=64 rate=0.01"} < lines.keys()
    assert lines["mine"]["optimizer.lr"] == "0.0012345678901234567"
    assert main(["compare", str(sweep.folder), "--rename", "meta=m_per_class"]) == 2


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="It needs pdflatex")
def test_the_files_for_a_paper_take_any_label(sweep, tmp_path):
    labels = [
        string.punctuation,
        "[x] *y* --z !` $^$",
        "\\input{secret} \\end{document}",
        "é ß τ ą Привет ≤ 日本語 🙂 \x1b\udcff\n\n",
        "long_" * 40,
    ]
    for label in labels:
        sweep.add(label, HIGH)
    batchlab.compare(sweep.folder, formats=["pdf", "svg", "tex"], out=tmp_path)
    # Latin, Greek, Cyrillic, punctuation and symbols: pylatexenc has commands for many that need more packages.
    characters = "".join(map(chr, [*range(0x500), *range(0x2000, 0x2300)]))
    alphabets = Table(["characters"], [[characters[start : start + 32]] for start in range(0, len(characters), 32)])
    (tmp_path / "alphabets.tex").write_text(as_latex([(characters, alphabets)]), encoding="utf-8")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\input{alphabets}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stdout
    assert r"\textbackslash{}input\{secret\}" in (tmp_path / "table.tex").read_text()
    pictures = list(tmp_path.glob("figures/*.png"))
    assert len(pictures) == 4
    for picture in pictures:
        assert b"/Type3" not in picture.with_suffix(".pdf").read_bytes()
        assert ElementTree.parse(picture.with_suffix(".svg")).getroot().tag.endswith("svg")


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("a--b !`", "a{-}{-}b !{`}"),
        ('[a|"]', r"{[}a\textbar{}\texttt{\char34}{]}"),
        ("e\u0301 ß τ", r"\'e \ss{} \ensuremath{\tau}"),
        ("ā=" + "x" * 40, r"\raggedright \={a}=\allowbreak{}" + "x" * 40),
        ("ǎẽạ", r"\v{a}\~{e}\d{a}"),
        ("Я日", r"\unicodechar{Я}{042F}\unicodechar{日}{65E5}"),
    ],
)
def test_latex_forms_no_ligature_and_keeps_every_character(text, latex):
    assert f"\n{latex} \\tabularnewline\n" in as_latex([("", Table(["label"], [[text]]))])


@pytest.mark.slow
def test_a_notebook_shows_the_report_and_short_runs_show_their_loss(sweep):
    for path in [*sweep.add("<b>", LOW), *sweep.add("meta", HIGH)]:
        (path / "history.csv").write_text("step,loss,val_map_at_r\n1,2.0,\n2,1.0,0.5\n")
    report = batchlab.compare(sweep.folder)
    page = Page(report._repr_html_())
    assert (report["format"], len(page.sources), {"html", "body", "b"} & page.tags) == (1, 4, set())
    assert any("This is the training loss" in text for text in page.texts)
    assert {rule.split()[0] for rule in re.findall(r"([^{}]+)\{", page.texts[0])} == {".batchlab", "@media"}
    assert not (sweep.folder / "report.html").exists()


@pytest.mark.parametrize("text", ["<script>x</script>", "a|b\\|c", "=1+1", "@SUM(A1)", "[b]*x*_y_ `z` $^$ &lt; [a](b)"])
@pytest.mark.usefixtures("no_figures")
def test_users_text_stays_text(sweep, capsys, text):
    scores = sweep.metrics["test"] | {"recall_per_class": {text: 0.5}}
    sweep.add(text, HIGH, test=scores), sweep.add("meta", LOW, test=scores)
    sweep.add("meta", [0], status="failed", error=text, overrides=[text])
    assert main(["compare", str(sweep.folder)]) == 0
    assert re.search(f"^{re.escape(text)} +3 ", capsys.readouterr().out, re.MULTILINE)
    html, markdown = pages(sweep.folder)
    assert html.texts.count(text) == markdown.texts.count(text) >= 7
    assert not {"script", "a", "em"} & (html.tags | markdown.tags)
    cell = f"'{text}" if text[0] in "=@" else text
    first, _, failed = summary(sweep.folder)
    assert (first["label"], first["sampler"], failed["label"], failed["reason"]) == (cell,) * 4


@pytest.mark.usefixtures("no_figures")
def test_control_characters_never_reach_the_terminal(sweep, capsys):
    sweep.add("red\x1b[31m\udcff", [0.5])
    assert main(["compare", str(sweep.folder)]) == 0
    assert r"red\x1b[31m\udcff" in capsys.readouterr().out


@pytest.mark.usefixtures("no_figures")
def test_failed_corrupt_and_repeated_runs_are_named_and_cost_the_others_nothing(sweep, tmp_path, capsys):
    sweep.add("random", LOW)
    first, *_ = sweep.add("meta", HIGH)
    sweep.add("hard", [0], status="failed", error="No room."), sweep.add("hard", [0], status="running")
    (cut,), (newer,), (bare,) = (sweep.add("hard", [0.99], format=version) for version in (1, 2, 1))
    (cut / "history.csv").write_text((cut / "history.csv").read_text()[:-40])
    (bare / "metrics.json").unlink()
    shutil.copytree(first, tmp_path / "copy")
    assert main(["compare", str(sweep.folder), str(first), "--out", str(tmp_path / "out"), str(tmp_path / "copy")]) == 0
    lines, printed = summary(tmp_path / "out"), capsys.readouterr().out
    assert [(line["label"], line["seeds"]) for line in lines[:2]] == [("meta", "3"), ("random", "3")]
    assert [line["status"] for line in lines[2:]] == ["failed", "running", *["damaged"] * 3, "repeat"]
    assert [line["folder"] for line in lines[4:7]] == [cut.name, newer.name, bare.name]
    assert "upgrade batchlab" in lines[5]["reason"]
    for line in lines[2:]:
        assert line["folder"] in printed
        assert all(line["reason"] in page.texts for page in pages(tmp_path / "out"))


@pytest.mark.usefixtures("no_figures")
def test_a_run_with_any_entry_corrupt_is_used_or_named(sweep):
    sweep.add("random", LOW[:2])
    rng = np.random.default_rng(0)
    for seed, key in enumerate(list(sweep.metrics) * 3):
        (path,) = sweep.add("meta", [0.5], seeds=[seed])
        record = json.loads((path / "metrics.json").read_text())
        record[key] = [None, "text", [[]], {"x": []}, float("nan"), -1][rng.integers(6)]
        (path / "metrics.json").write_text(json.dumps(record))
    for name in ("metrics.json", "config.yaml", "history.csv", "test_detail.json"):
        for content in (b"", b"[1]", b"\xff\x00{", b"!!python/object/apply:os.getcwd []"):
            (path,) = sweep.add("hard", [0.5])
            (path / name).write_bytes(content)
            assert not isinstance(read_run(path), Run)
            assert read_run(path).reason.startswith(name)
    assert main(["compare", str(sweep.folder)]) == 0
    assert ("random", "2") in [(line["sampler"], line["seeds"]) for line in summary(sweep.folder)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sweep", "--metric", "err"], "--metric 'eer'"),
        (["sweep", "--baseline", "mta"], "--baseline 'meta'"),
        (["sweep", "--out", "sweep/run000/config.yaml"], "--out FOLDER"),
        (["sweep", "--best-over", "optimizer.lr"], "These runs differ in nothing"),
        (["sweep", "--rename", "mta=Meta"], "--rename 'meta=NEW'"),
        (["sweep", "--format", "eps"], "one of pdf, svg, tex"),
        (["sweep", "--margin", "nan"], "margin=0.01"),
        (["nowhere"], "nowhere is not a folder"),
        (["empty"], "There is no run in empty"),
    ],
)
@pytest.mark.usefixtures("no_figures")
def test_a_mistake_is_named(sweep, tmp_path, monkeypatch, capsys, arguments, message):
    sweep.add("meta", [0.5]), (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    assert main(["compare", *arguments]) == 2
    assert message in capsys.readouterr().err
