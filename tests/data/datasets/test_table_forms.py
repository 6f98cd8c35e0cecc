"""Tables that could be misread in silence, and those that are not text."""

import json
import tracemalloc

import numpy as np
import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

import batchlab
from batchlab import UserError
from batchlab.data import image_folder, table
from batchlab.data.corpus import TEST, TRAIN, VALIDATION
from batchlab.data.formats.entry import ListOptions
from batchlab.data.formats.item_tables import read_entries
from batchlab.data.formats.kaldi import read_kaldi
from batchlab.data.formats.superclasses import read_superclasses
from batchlab.data.formats.templates import read_template_pairs, read_templates
from batchlab.data.formats.trials import read_trials
from tests.support import write_images

RECORDS = [
    {"path": "a/1.png", "label": "007"},
    {"path": "b, c/2.png", "label": "7"},
    {"path": "é.png", "label": "# 山"},
]


@pytest.fixture
def entries(tmp_path):
    def read(text, name="list.csv"):
        (tmp_path / name).write_text(text)
        return read_entries(tmp_path / name)

    return read


def pairs(entries):
    return [(entry.path, entry.label) for entry in entries]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("form", ["{label}|{n}.png", "{n}.png|{label}", "{label}/{n}.png|{label}"])
@pytest.mark.parametrize("labels", [["#", "##ing", "# 1 fan", "plain", "#1"], ["##a", "##b"], ["'p0'", "p0", "it's"]])
def test_every_label_is_its_own_class(entries, labels, form, delimiter, header):
    labels = [label.replace(" ", "_") for label in labels] if delimiter == " " else labels
    lines = [form.format(label=label, n=n) for n, label in enumerate(labels)]
    lines = ["label|path" if form.endswith("png") else "path|label"] * header + lines
    found = entries("\n".join(["# made by hand", *lines, "# the end"]).replace("|", delimiter))
    assert [entry.label for entry in found] == labels


def test_entries_that_are_commented_out_stay_out_and_quotes_around_all_come_off(entries):
    assert pairs(entries("'1.png','a'\n# '2.png','a'\n'3.png','b'")) == [("1.png", "a"), ("3.png", "b")]
    assert pairs(entries("a 1.wav\n# a 2.wav\nb 3.wav")) == [("1.wav", "a"), ("3.wav", "b")]


def test_the_same_holds_for_kaldi_and_for_trials(tmp_path):
    (tmp_path / "wav.scp").write_text("a 'a.wav'\nb b.wav")
    (tmp_path / "utt2spk").write_text("a 'p0'\nb p0")
    assert pairs(read_kaldi(tmp_path)) == [("a.wav", "'p0'"), ("b.wav", "p0")]
    (tmp_path / "trials").write_text("## pairs\n##a/1.png ##a/2.png target\n##a/1.png b/1.png nontarget")
    assert read_trials(tmp_path / "trials").targets.tolist() == [True, False]


def test_the_real_cases(real_data):
    cases = real_data / "cases"
    rows = (cases / "hash_labels.csv").read_text().splitlines()[1:]
    assert [entry.label for entry in read_entries(cases / "hash_labels.csv")] == [
        r.split(",")[0].strip('"') for r in rows
    ]
    assert len({entry.label for entry in read_entries(cases / "shift_jis.csv", options=ListOptions("shift_jis"))}) == 2
    with pytest.raises(UserError, match=r"dataset\.encoding=shift_jis"):
        read_entries(cases / "shift_jis.csv")
    spans = [(entry.id, *entry.span[:3]) for entry in read_entries(cases / "segments.csv")]
    assert spans == [("a1", 0, 48000, "samples"), ("b1", 48000, 96000, "samples"), ("a2", 96000, 160000, "samples")]
    first = read_entries(cases / "identification_split.txt")[:4]
    assert [(entry.label, entry.part) for entry in first] == [("id00000", p) for p in (TRAIN, TRAIN, VALIDATION, TEST)]


def test_numbers_are_parts_only_where_a_speaker_has_several(entries):
    found = entries("1 anna/v/1.wav\n3 anna/w/1.wav\n2 ben/x/1.wav", "list.txt")
    assert [(entry.label, entry.part) for entry in found] == [("anna", TRAIN), ("anna", TEST), ("ben", VALIDATION)]
    assert [entry.label for entry in entries("1 anna/v/1.wav\n2 ben/x/1.wav", "list.txt")] == ["1", "2"]
    with pytest.raises(batchlab.UserError, match="classes or splits"):
        entries("1.jpg 0\n2.jpg 1\n3.jpg 2", "list_eval_partition.txt")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("wav,speaker,Start Time\na.wav,a,0\na.wav,b,3", "Start Time"),
        ("wav,speaker,start,stop,duration\na.wav,a,0,48000,10.0", "start and stop"),
    ],
)
def test_spans_in_no_clear_unit_are_refused_by_name(entries, text, named):
    with pytest.raises(UserError, match=f"{named} in seconds, milliseconds or samples"):
        entries(text)


@pytest.mark.parametrize(("names", "depth"), [("train probe", 1), ("train gallery", 2), ("a/query a/gallery b/c", 2)])
def test_queries_and_galleries_are_not_classes(tmp_path, names, depth):
    write_images(tmp_path, [f"{name}/a/1.png" for name in names.split()])
    with pytest.raises(UserError, match="which are not classes"):
        image_folder(tmp_path, class_depth=depth)


def test_a_gallery_among_other_scenes_is_a_class(tmp_path):
    write_images(tmp_path, [f"{name}/1.png" for name in ("gallery", "train", "beach", "forest", "street")])
    assert len(image_folder(tmp_path).items.classes) == 5


def test_paths_that_were_matched_loosely_are_counted(tmp_path):
    write_images(tmp_path, ["a/1.jpg", "a/2.jpg", "b/1.jpg"])
    (tmp_path / "list.csv").write_text("a/1.png,a\n.\\a\\2.jpg,a\nB/1.jpg,b")
    with pytest.warns(UserWarning, match=r"2 of the 3 paths .*\n.* a/1\.png is read as .*a/1\.jpg"):
        table(tmp_path / "list.csv")
    (tmp_path / "trials.txt").write_text("1 a/1.png a/2.jpg\n0 a/2.jpg b/1.jpg")
    with pytest.warns(UserWarning, match=r"1 of the 3 paths .*\n.* a/1\.png is read as a/1\.jpg"):
        image_folder(test_root=tmp_path, trials=tmp_path / "trials.txt")


def write_workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "keyed.json", "a.parquet", "a.XLSX"])
def test_tables_of_other_formats(tmp_path, name):
    path, records = tmp_path / name, [record | {"vector": [0.5] * 3, "note": "two\nlines"} for record in RECORDS]
    if name == "a.parquet":
        parquet.write_table(pyarrow.Table.from_pylist(records), path)
    elif name == "a.XLSX":
        write_workbook(path, [["People"], [], list(RECORDS[0]), *(list(record.values()) for record in RECORDS)])
    else:
        whole = json.dumps(dict(enumerate(records)) if "keyed" in name else records, indent=1)
        path.write_text("\n\n".join(map(json.dumps, records)) if name == "a.jsonl" else whole)
    assert pairs(read_entries(path)) == [tuple(record.values()) for record in RECORDS]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match="as CSV"):
        read_entries(path)


@pytest.fixture(params=["jsonl", "parquet", "xlsx"])
def structured(request, tmp_path):
    def write(header, *rows):
        path, records = tmp_path / f"list.{request.param}", [dict(zip(header, row, strict=True)) for row in rows]
        if request.param == "xlsx":
            write_workbook(path, [header, *rows])
        elif request.param == "parquet":
            parquet.write_table(pyarrow.Table.from_pylist(records), path)
        else:
            path.write_text("\n".join(map(json.dumps, records)))
        return path

    return write


def test_every_kind_of_list_may_have_another_format(structured):
    trials = read_trials(structured(["label", "left", "right"], [1, "a 1.wav", "a;2.wav"], [0, "a 1.wav", "b.wav"]))
    assert (trials.names.tolist(), trials.targets.tolist()) == (["a 1.wav", "a;2.wav", "b.wav"], [True, False])
    path = structured(["class", "superclass"], ["'a'", " x, y "], ["Jose\u0301", "z"])
    assert read_superclasses(path, ["José", "a"]) == ["z", "x, y"]
    path = structured(["file", "template", "medium"], ["1.jpg", 11, 5], ["2.jpg", 12, 6])
    assert read_templates(path, None) == (["1.jpg", "2.jpg"], ["11", "12"], ["5", "6"])
    path = structured(["template1", "template2", "label"], [11, 12, 0], [12, 12, 1])
    trials = read_template_pairs(path, ["11", "12"], None)
    assert [trials.left.tolist(), trials.right.tolist(), trials.targets.tolist()] == [[0, 1], [1, 1], [False, True]]


def test_cells_of_another_format_are_never_split_again(structured):
    path = structured(["Datei", "Person"], ["a.png;b.png", "x;y"], ["c.png;d.png", "x;z"])
    assert pairs(read_entries(path)) == [("a.png;b.png", "x;y"), ("c.png;d.png", "x;z")]


def test_a_workbook_may_have_each_line_of_a_list_in_its_first_column(tmp_path):
    write_workbook(tmp_path / "a.xlsx", [["path;label"], ["1.png;a"], ["2.png;b"]])
    assert pairs(read_entries(tmp_path / "a.xlsx")) == [("1.png", "a"), ("2.png", "b")]


def test_numbers_as_labels_lines_of_json_and_several_sheets(entries, tmp_path):
    parquet.write_table(pyarrow.table({"path": ["1.png", "2.png"], "label": [3.0, 2.0**40]}), tmp_path / "a.parquet")
    assert [entry.label for entry in read_entries(tmp_path / "a.parquet")] == ["3", str(2**40)]
    with pytest.raises(UserError, match=r"Line 2 of .* has no label"):
        entries('{"audio_filepath": "1.wav", "label": 1}\n{"audio_filepath": "2.wav"}', "a.jsonl")
    write_workbook(tmp_path / "a.xlsx", [["1.png", 1]], [["2.png", 2]])
    with pytest.raises(UserError, match="has the sheets"):
        read_entries(tmp_path / "a.xlsx")


@pytest.mark.slow
def test_one_long_label_costs_its_own_length(tmp_path):
    write_images(tmp_path, [f"{number}.png" for number in range(1, 601)])
    lines = ["path,label,superclass"]
    for number in range(1, 601):
        label = number % 150
        lines.append(f"{number}.png,{label or 'x' * 50_000},{label % 3 or 'y' * 20_000 * (label == 0) or 0}")
    (tmp_path / "list.csv").write_text("\n".join(lines))
    tracemalloc.start()
    corpus = table(tmp_path / "list.csv", image_size=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # Padded, the labels alone take 120 MB.
    assert np.array_equal(corpus.items.classes, sorted({line.split(",")[1] for line in lines[1:]}))
    for split in ("classes", "items"):
        settings = ["sampler=hierarchical", "batch_size=4", "group_size=2", "trainer.steps=1", f"dataset.split={split}"]
        assert batchlab.train(*settings, "model=mlp", data=corpus, folder=tmp_path / split)["status"] == "finished"
