from pathlib import Path

import pytest

from batchlab.data import image_folder
from batchlab.data.formats.paths import match_files
from batchlab.data.formats.trials import read_trials
from batchlab.data.splits import split_corpus
from tests.support import write_images

PAIRS = [("b/v/1.wav", "b/w/2.wav"), ("b/v/1.wav", "a/x/1.wav")]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "list").write_bytes(text.encode(encoding))
    trials = read_trials(tmp_path / "list")
    pairs = list(zip(trials.names[trials.left].tolist(), trials.names[trials.right].tolist(), strict=True))
    return pairs, None if trials.targets is None else trials.targets.tolist()


@pytest.mark.parametrize(
    ("text", "labelled"),
    [
        ("1 {} {}\n0 {} {}\n", True),
        ("1,{},{}\r\n0,{},{}", True),
        ("{} {} target\n{}   {}\tNonTarget\n", True),
        ("{}\t{}\t1\n\n{}\t{}\t0\n", True),
        ('Trials of May\nlabel;left;right\n1;"{}";{}\n;;\n# a remark\n0; {} ;{};\n', True),
        ("label,a,b,remark\n1,{},{},checked twice\n0,{},{},\n", True),
        ("{} {}\n{} {}\n", False),
        ("enrol,test\n{},{}\n{},{}\n", False),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_form_is_told_by_its_contents(tmp_path, text, labelled, encoding):
    found = read(tmp_path, text.format(*PAIRS[0], *PAIRS[1]), encoding)
    assert found == (PAIRS, [True, False] if labelled else None)


def test_names_may_hold_spaces_and_commas_or_be_plain_words(tmp_path):
    assert read(tmp_path, '1,a b/1.wav,"c, d/2.wav"\n0,a b/1.wav,e/1.wav')[0][0] == ("a b/1.wav", "c, d/2.wav")
    assert read(tmp_path, "anna ben\ncleo dan\n")[0] == [("anna", "ben"), ("cleo", "dan")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "holds no trials"),
        ("1 a.wav b.wav\n1 a.wav c.wav\n", "2 of the 2 trials"),
        ("2 d.wav e.wav\n1 a.wav b.wav\n0 a.wav c.wav\n", "Line 1 of"),
        ("1 a.wav b.wav\n0 a.wav c.wav\n\n1 a.wav\n", "Line 4 of"),
        ("1 a.wav\n0 b.wav\n1 a.wav b.wav\n0 a.wav c.wav\n1 b.wav c.wav\n", "Line 1 of"),
        ("label,a,b\nNaN,d.wav,e.wav\n1,a.wav,b.wav\n0,a.wav,c.wav\n", "Line 2 of"),
        ("a.wav b.wav 0.73\n", "Line 1 of"),
    ],
)
def test_a_line_that_is_no_trial_is_never_passed_over(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "name", ["id1/a-_b/01.wav", r"id1\a-_b\01.flac", "/data/id1/a-_b/01.flac", "id1_a-_b_01", "id1-a-_b-01"]
)
def test_a_name_finds_its_file(name):
    assert match_files(
        [name, "02", "01", "03"], Path("/data"), ["id1/a-_b/01.flac", "id2/c/01.flac", "id2/c/02.flac"]
    ) == [
        ["id1/a-_b/01.flac"],
        ["id2/c/02.flac"],
        ["id1/a-_b/01.flac", "id2/c/01.flac"],
        [],
    ]


def test_the_real_lists_have_their_counts_and_kaldis_ids_find_the_same_files(real_data):
    cleaned, kaldi = (
        read_trials(real_data / "lists" / name) for name in ("voxceleb_veri_test2.txt", "kaldi_trials_head.txt")
    )
    lines = (real_data / "lists/voxceleb_veri_test2.txt").read_text().splitlines()
    assert (len(cleaned.targets), len(kaldi.targets)) == (37_611, 2_000)
    assert cleaned.targets.tolist() == [line[0] == "1" for line in lines]
    found = match_files(kaldi.names.tolist(), real_data, cleaned.names.tolist())
    rewritten = [
        f"{int(t)} {found[a][0]} {found[b][0]}" for t, a, b in zip(kaldi.targets, kaldi.left, kaldi.right, strict=True)
    ]
    assert rewritten == lines[:2000]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "test.txt").write_text("1 c0/0.png c0/1.png\n0 c0/0.png c1/0.png\n")
    (tmp_path / "validation.txt").write_text("1 c2/0.png c2/1.png\n0 c2/0.png c3/0.png\n")
    return write_images(tmp_path / "data", [f"c{c}/{n}.png" for c in range(6) for n in range(3)])


def test_the_classes_that_a_list_names_are_never_trained_on(root):
    splits = split_corpus(
        image_folder(root, validation=root.parent / "validation.txt", trials=root.parent / "test.txt")
    )
    assert (splits.by, splits.train.classes.tolist(), len(splits.validation)) == ("classes", ["c4", "c5"], 3)
    paths = [splits.test.source.path(row).relative_to(root).as_posix() for row in splits.test.indices]
    assert paths == splits.test.trials.names.tolist() == ["c0/0.png", "c0/1.png", "c1/0.png"]


def test_missing_files_and_validating_on_test_files_are_refused(root):
    with pytest.raises(ValueError, match="share 3 files"):
        image_folder(root, validation=root.parent / "test.txt", trials=root.parent / "test.txt")
    (root / "c1/0.png").unlink()
    with pytest.raises(ValueError, match=r"1 of the 3 files .* c1/0\.png"):
        image_folder(root, trials=root.parent / "test.txt")
