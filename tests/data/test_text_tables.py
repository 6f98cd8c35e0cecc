"""Tables of texts, as people save them."""

import csv
import json

import pandas as pd
import pytest
from datasets import Dataset

from batchlab import UserError
from batchlab.data import huggingface, in_memory, table
from tests.support import write_images
from tests.texts import write_csv

ROWS = [
    ("# not a comment", "a"),
    ("\"Quoted\" at first, and 'single'", "a"),
    ("'all of it quoted'", "b"),
    ("two\nlines; a tab\tand | a bar", "b"),
    ("Ελληνικά, 漢字, עברית and 🙂", "c"),
    ("see photo.jpg", "c"),
    ("007", "d"),
    ("NA", "d"),
]


def read(path, **options):
    return contents(table(path, **options))


def contents(corpus):
    items = corpus.items
    return [
        (items.source.load(index), items.classes[label])
        for index, label in zip(items.indices, items.labels, strict=True)
    ]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_delimited_text_keeps_every_cell(tmp_path, delimiter, quoting, encoding):
    path = write_csv(tmp_path / "a.csv", ["Text", "Label"], ROWS, delimiter=delimiter, quoting=quoting)
    path.write_bytes(f"Exported today\r\n\r\n{path.read_bytes().decode()}\r\n".encode(encoding))
    assert read(path) == ROWS


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet", "xlsx"])
def test_other_formats_keep_every_cell(tmp_path, suffix):
    frame, path = pd.DataFrame(ROWS, columns=["sentence", "intent"]), tmp_path / f"a.{suffix}"
    if "json" in suffix:
        frame.to_json(path, orient="records", lines=suffix == "jsonl")
    else:
        (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(path)
    assert read(path) == ROWS


def test_quotes_in_a_table_that_never_quotes_swallow_no_rows(tmp_path):
    rows = [('"open', "a"), ("plain", "b"), ('close"', "c")]
    for more in ([], [('"one" more', "d")]):
        (tmp_path / "a.tsv").write_text(
            "".join(f"{text}\t{label}\n" for text, label in [("text", "label"), *rows, *more])
        )
        assert read(tmp_path / "a.tsv") == rows + more


def test_a_very_long_text_is_read_whole(tmp_path):
    rows = [("short", "a"), ("long, " * 100_000 + "end", "b")]
    assert read(write_csv(tmp_path / "a.csv", ["text", "label"], rows)) == rows


def test_empty_texts_are_left_out_and_named(tmp_path):
    path = write_csv(tmp_path / "a.csv", ["text", "label"], [("x", "a"), (" ", "a"), ("y", "b")])
    with pytest.warns(UserWarning, match="Left out 1 rows"):
        corpus = table(path)
    assert (contents(corpus), corpus.skipped) == ([("x", "a"), ("y", "b")], {f"{path}:3": "empty"})


def test_half_of_a_surrogate_pair_becomes_a_mark(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "cut \ud83d", "label": 1}))
    assert read(tmp_path / "a.jsonl") == [("cut ?", "1")]


@pytest.mark.parametrize(
    ("content", "options", "fault"),
    [
        ("text,label\nyes, please,a\n", {}, "Line 2 .* has 3 cells"),
        ('text,label\nx,a\n"open, here,a\ny,b\n', {}, "Line 3 .* quotation mark"),
        ("text,label\nx,a\ny,\n", {}, "Line 3 .* has no label"),
        ("text,label,split\nx,a,later\n", {}, "the split 'later'"),
        ("text,kind\nx,a\n", {}, "Which column .* has the classes"),
        ("text,label\n", {}, "no rows"),
        ("abstract,label\nx,a\n", {}, "dataset.column=NAME"),
        ("abstract,label\nx,a\n", {"column": "summary"}, "column=summary is no column"),
        ("text,label\nx,a\n", {"image_size": 32}, "The table has texts"),
    ],
)
def test_a_fault_is_named(tmp_path, content, options, fault):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(UserError, match=fault):
        table(tmp_path / "a.csv", **options)


def test_columns_can_be_named_and_a_test_table_replaces_the_marked_rows(tmp_path):
    rows = [("x", "a", "train"), ("y", "b", "test"), ("v", "b", "dev")]
    path = write_csv(tmp_path / "a.csv", ["abstract", "kind", "split"], rows)
    other = write_csv(tmp_path / "b.csv", ["abstract", "kind"], [("z", "c")])
    corpus = table(path, test_path=other, column="abstract", label="kind")
    assert (contents(corpus), corpus.parts.tolist()) == ([("x", "a"), ("v", "b"), ("z", "c")], [0, 1, 2])


@pytest.mark.parametrize("heading", ["path", "photo"])
def test_files_with_captions_are_still_files(tmp_path, heading):
    write_images(tmp_path, ["1.png", "2.png"])
    path = write_csv(tmp_path / "a.csv", [heading, "text", "label"], [("1.png", "x", "a"), ("2.png", "y", "b")])
    assert table(path).items.source.modality.name == "images"


@pytest.mark.parametrize("rows", ["1.png a\n2.png b\n", "path,label\n1,a\n2,b\n"])
def test_a_title_above_a_list_of_files_makes_no_texts(tmp_path, rows):
    write_images(tmp_path, ["1.png", "2.png"])
    (tmp_path / "a.txt").write_text(f"Description\n{rows}")
    assert table(tmp_path / "a.txt").items.source.modality.name == "images"


def test_texts_come_from_python_too():
    texts, labels = map(list, zip(*ROWS, strict=True))
    assert contents(in_memory(texts, labels)) == ROWS
    with pytest.raises(UserError, match="holds paths"):
        in_memory(["1.jpg", "2.jpg"], [0, 1])
    data = Dataset.from_dict({"id": list("stuvwxyz!"), "text": [*texts, None], "label": [*labels, "e"]})
    with pytest.warns(UserWarning, match=r"text\[8\]"):
        assert contents(huggingface(data=data)) == ROWS
