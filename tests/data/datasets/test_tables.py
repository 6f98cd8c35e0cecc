import re
import shutil
import unicodedata

import numpy as np
import pytest
import soundfile

from batchlab.data import audio_folder, image_folder, table
from batchlab.data.corpus import TEST, TRAIN, VALIDATION
from batchlab.data.splits import split_corpus
from tests.support import write_images

FILES = {"007/1.png": "007", "7/1.png": "7", "José/a b, c.JPG": "José"}


@pytest.fixture
def root(tmp_path):
    write_images(tmp_path / "data", [unicodedata.normalize("NFD", name) for name in FILES])
    return tmp_path / "data"


@pytest.fixture
def read(root):
    def corpus(text, encoding="utf-8", **options):
        (root / "list.csv").write_bytes(text.encode(encoding))
        return table(root / "list.csv", **options)

    return corpus


def listed(corpus):
    items = corpus.items
    assert all(items.source.path(row).is_file() for row in items.indices)
    names = [re.sub(r".*/(data/|(?=wav/))", "", items.source.path(row).as_posix()) for row in items.indices]
    names = [unicodedata.normalize("NFC", name) for name in names]
    return dict(zip(names, items.classes[items.labels].tolist(), strict=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        '007/1.png,007\n7/1.png,7\n"José/a b, c.JPG",José',
        "Our photos, May\r\n\r\nLABEL;File Name\r\n007;007\\1.png\r\n;\r\nJosé;José\\a b, c.JPG\r\n7;7\\1.png\r\n",
        "id\tPath\tclass\tnote\n1\t./007/1.png\t007\n2\t'7/1.png'\t7\tsee 1.png\n3\tjosé/A B, C.jpg\tJosé\t\n",
        "007 007/1.png\n7   7/1.png\n# 8 8/1.png\nJosé José/a b, c.JPG\n",
        'path label\n007/1.png 007\n7/1.png\t7\n"José/a b, c.JPG" José\n',
        "sep=;\nOur photos;\n007/1.png;007\n7/1.png;7\nJosé/a b, c.JPG;José\n",
        "Person list\n007/1.png 007\n7/1.png 7\nJosé/a b, c.JPG José\n",
        "Datei;Person\n007/1.png;007\n7/1.png;7\nJosé/a b, c.JPG;José\n",
        'image_id,label,note\n007/1,007,"two\nlines"\nimage_id,label,note\n7/1,7,\n"José/a b, c",José,\n',
        "# as in 8/1.png;8\nDatei;Person\n007/1.png;007\n7/1.png;7\nJosé/a b, c.JPG;José\n",
        "id;path;category\n1;007/1.png;007\n2;7/1.png;7\n3;José/a b, c.JPG;José\n",
        "# path|label\nC:\\set\\007\\1.png|007\n/home/x/7/1.jpg|7\n{root}/José/a b, c.JPG|José\n",
        '007/1.png,007,,\r7/1.png , 7,,\r"José/a b, c.JPG", "José",,\r',
    ],
)
def test_tables_are_read_as_people_write_them(read, root, text, encoding):
    assert listed(read(text.format(root=root), encoding)) == FILES


@pytest.mark.parametrize("header", ["", "path,label,superclass,split\n"])
def test_superclasses_and_splits(read, root, header):
    write_images(root, ["7/2.png"])
    corpus = read(f"{header}7/2.png,7,b,Test\n007/1.png,007,a,train\n7/1.png,7,b,val\n")
    assert list(listed(corpus)) == ["007/1.png", "7/1.png", "7/2.png"]
    assert (corpus.parts.tolist(), corpus.items.superclasses.tolist()) == ([TRAIN, VALIDATION, TEST], [0, 1, 1])


def test_a_name_and_a_number_for_the_same_classes_are_no_doubt(read, root):
    write_images(root, ["7/2.png"])
    assert set(listed(read("class_id,path,class\n0,7/1.png,a\n0,7/2.png,a\n1,007/1.png,b\n")).values()) == {"a", "b"}


def test_a_test_table_with_splits_gives_its_test_rows_and_trials_start_where_its_paths_do(read, root):
    write_images(root, ["x/y/a/1.png", "x/y/a/2.png", "x/y/b/1.png"])
    text = "007/1.png,c,train\nx/y/a/1.png,a,test\nx/y/a/2.png,a,test\nx/y/b/1.png,b,test\n"
    (root / "trials").write_text("1 x/y/a/1.png x/y/a/2.png\n0 x/y/a/1.png x/y/b/1.png\n")
    for options in ({"test_path": root / "list.csv"}, {"trials": root / "trials"}):
        assert read(text, **options).parts.tolist() == [TRAIN, TEST, TEST, TEST]


def test_a_table_of_a_folder_gives_that_folders_run_wherever_either_is(tmp_path):
    names = [f"c{c}/{n}.png" for c in range(25) for n in range(3)]
    root, rows = write_images(tmp_path / "set", names), "".join(f"{n},{n.split('/')[0]}\n" for n in reversed(names))
    (root / "lists").mkdir()
    for path in (tmp_path / "list.txt", root / "lists/list.txt"):
        path.write_text(rows)
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")
    (tmp_path / "whole.txt").write_text("".join(f"{root}/{row}\n" for row in rows.split()))
    corpora = [table(root / "lists/list.txt"), table(tmp_path / "whole.txt")]
    corpora += [table(tmp_path / "list.txt", root), table(tmp_path / "list.txt", archive)]
    assert {split_corpus(corpus).fingerprint for corpus in corpora} == {split_corpus(image_folder(root)).fingerprint}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\n", "lists no images"),
        ("007/1.png\n7/1.png\n", "Which column"),
        ("1.pgn,a\n2.pgn,a\n007/1.png,b\n7/1.png,c\n", r"starts with \['1.pgn'"),
        ("007/1.png,a,0.5\n7/1.png,a,0.7\n", "Which column"),
        ("path,label\n007/1.png,a\n7/1.png,\n", "Line 3 .* no label"),
        ("path,label\n007/1.png,a\nTotal: 1\n", "Line 3 .* no label"),
        ("007/1.png,a\n7/1.png,Lee, Bo\n", "Line 2 .* 3 cells"),
        ("path,label\n007/1.png,a\n7/1.png,Lee, Bo\n", "Line 3 .* 3 cells"),
        ("007/1.png anna\n7/1.png anna lee\n", "Line 2 .* 3 cells"),
        ('path,label\n007/1.png,"a\n7/1.png,b\n', "quotation mark"),
        ('path\tlabel\n007/1\t"a\n7/1\tb\n', "quotation mark"),
        ('path,label,note\n007/1,a,"tall\n7/1,b,short\n', "quotation mark"),
        ("007/1,a\n7/1,b\n", "without a suffix need a header"),
        ("path,name,category\n1.png,a,x\n2.png,a,x\n3.png,b,x\n4.png,c,y\n", "category or name"),
        ("path,class,person\n1.png,x,a\n2.png,x,b\n3.png,y,a\n", "class or person"),
        ("path,label,split\n007/1.png,a,train\n7/1.png,b,tset\n", "Line 3 .* the split 'tset'"),
        ("path,label,superclass\n007/1.png,a,x\n7/1.png,b,\n", "Line 3 .* no superclass"),
        ("path,label,is_query\n007/1.png,a,maybe\n", "Line 2 .* 'maybe'"),
        ("7/1.png,a\n7\\1.png,b\n", "Lines 1 and 2 .* two labels"),
        ("x/1.png,a\nx/2.png,b\n7/1.png,c\n", "2 of the 3 files .* root=FOLDER"),
        ("007/1.png,a\n7/1.png,b\n8/1.wav,c\n", "both images and audio"),
    ],
)
def test_a_faulty_table_is_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_row_that_is_there_twice_counts_once(read):
    assert list(listed(read("7/1.png,a\n7/1.png,a\n")).values()) == ["a"]


def test_an_option_for_the_other_kind_of_file_is_refused(read):
    with pytest.raises(ValueError, match="lists images"):
        read("7/1.png,a\n", speeds=[0.9, 1])


def test_open_metric_learnings_table(read, root):
    write_images(root, ["7/2.png", "7/3.png"])
    corpus = read(
        ",label,path,split,is_query,is_gallery,category,sequence\n0,1,007/1.png,train,,,a,\n"
        "1,2,7/1.png,validation,True,False,b,s\n2,2,7/2.png,validation,False,True,b,s\n"
        "3,2,7/3.png,validation,1.0,1.0,b,t\n"
    )
    assert corpus.parts.tolist() == [TRAIN, TEST, TEST, TEST]
    assert corpus.items.roles.tolist() == [[True, True], [True, False], [False, True], [True, True]]
    assert corpus.items.recordings.tolist() == [0, 1, 1, 2]


@pytest.fixture
def clips(tmp_path):
    names = [f"id{speaker}/video{video}/{n}.flac" for speaker in range(6) for video in "ab" for n in range(2)]
    for name in names:
        (tmp_path / "wav" / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / "wav" / name, np.full(50, 0.1), 16000)
    return names


def test_voxceleb_trainers_list_gives_the_speakers_and_recordings_of_the_folder(tmp_path, clips):
    (tmp_path / "train_list.txt").write_text("".join(f"{name[:3]} {name.replace('flac', 'wav')}\n" for name in clips))
    corpora = table(tmp_path / "train_list.txt", tmp_path / "wav"), audio_folder(tmp_path / "wav", class_depth=1)
    assert len({split_corpus(corpus, validation=0).fingerprint for corpus in corpora}) == 1


def kaldi(folder, names):
    folder.mkdir(parents=True)
    (folder / "wav.scp").write_text("".join(f"utt{n}\twav/{name}\n" for n, name in names))
    (folder / "utt2spk").write_text("".join(f"utt{n} spk{name[2]}\n" for n, name in reversed(names)))
    return folder


def test_kaldis_folders_with_trials_by_utterance_id(tmp_path, clips):
    numbered = list(enumerate(clips))
    train, test = kaldi(tmp_path / "data/train", numbered[:16]), kaldi(tmp_path / "data/test", numbered[16:])
    (tmp_path / "trials").write_text("utt16 utt19 target\nutt16 utt20 nontarget\n")
    corpus = table(train / "wav.scp", test_path=test, trials=tmp_path / "trials")
    assert listed(corpus) == {f"wav/{clips[n]}": f"spk{n // 4}" for n in [*range(17), 19, 20]}
    assert corpus.parts.tolist() == [TRAIN] * 16 + [TEST] * 3


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("wav.scp", "utt9 touch ran.wav |", "Line 3 .* never run"),
        ("wav.scp", "utt9 all.ark:1234", "Line 3 .* never run"),
        ("wav.scp", "utt9 wav/a.wav", "utt9 must be in both"),
        ("utt2spk", "utt0 other", "both have the id utt0"),
        ("utt2spk", "utt9", "Line 3 .* not an id and its value"),
        ("segments", "utt0 rec 0 1", "segments"),
    ],
)
def test_a_faulty_kaldi_folder_is_named_and_no_command_is_run(tmp_path, monkeypatch, clips, name, line, message):
    monkeypatch.chdir(tmp_path)
    with (kaldi(tmp_path / "data", list(enumerate(clips[:2]))) / name).open("a") as file:
        file.write(line)
    with pytest.raises(ValueError, match=message):
        table(tmp_path / "data")
    assert not list(tmp_path.rglob("ran.wav"))
