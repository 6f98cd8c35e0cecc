import numpy as np
import pytest

from batchlab.data.formats.lfw_lists import read_people
from batchlab.data.formats.trials import read_trials

PAIRS = "Ann_Lee\t1\t12\nAnn_Lee\t2\tJosé_O'Neil\t3\n"
PHOTOS = [
    (True, "Ann_Lee/Ann_Lee_0001.jpg", "Ann_Lee/Ann_Lee_0012.jpg"),
    (False, "Ann_Lee/Ann_Lee_0002.jpg", "José_O'Neil/José_O'Neil_0003.jpg"),
]


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "list").write_text(text, encoding="utf-8")
        return tmp_path / "list"

    return write


@pytest.mark.parametrize(
    ("text", "repeats", "folds"),
    [
        (f"1\n{PAIRS}", 1, None),
        (f"3\t1\n{PAIRS * 3}", 3, 3),
        (PAIRS, 1, None),
        (f"3 1\n{PAIRS * 3}".replace("\t", "  ").replace("\n", "\r\n"), 3, 3),
        ("name,imagenum1,imagenum2,\n" + (PAIRS * 2).replace("\t", ",").replace("12\n", "12,\n"), 2, None),
    ],
)
def test_each_form_of_pair_list(file, text, repeats, folds):
    trials = read_trials(file(text))
    assert (
        list(zip(trials.targets, trials.names[trials.left], trials.names[trials.right], strict=True))
        == PHOTOS * repeats
    )
    assert trials.folds == folds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"3\t1\n{PAIRS * 2}", "makes 6 pairs, but it has 4"),
        (f"{PAIRS * 2}Ann_Lee\t1\n", "Line 5 .* is not a pair"),
        (f"Ann_Lee\t1\n{PAIRS * 2}", "Line 1 .* is not a pair"),
    ],
)
def test_a_corrupt_pair_list_is_refused(file, text, message):
    with pytest.raises(ValueError, match=message):
        read_trials(file(text))


def test_numbered_files_with_a_kaldi_label_are_no_lfw_list(file):
    assert read_trials(file("a1 17 1\na2 18 0\nb1 17 0\n")).names.tolist() == ["17", "18", "a1", "a2", "b1"]


@pytest.mark.parametrize(
    "text", ["2\nAnn_Lee\t3\nBo\t1\n", "name,images\nAnn_Lee,3\nBo,1\n", "Ann_Lee\nBo\n", "2\n1\nAnn_Lee 3\n1\nBo 1\n"]
)
def test_each_form_of_people_list(file, text):
    assert read_people(file(text)) == {"Ann_Lee", "Bo"}


def test_the_real_lists(real_data, file):
    folded, dev = (read_trials(real_data / f"lists/lfw_{name}.txt") for name in ("pairs", "pairsDevTest"))
    assert (folded.folds, dev.folds, len(dev.targets), dev.targets.sum()) == (10, None, 1000, 500)
    assert np.array_equal(folded.targets, np.arange(6000) % 600 < 300)
    assert read_trials(file((real_data / "lists/lfw_pairs.txt").read_text().partition("\n")[2])).folds == 10

    people = read_people(real_data / "lists/lfw_peopleDevTrain.txt")
    trained, seen = (np.array([name.partition("/")[0] in people for name in t.names]) for t in (folded, dev))
    assert (len(people), seen.sum(), (trained[folded.left] | trained[folded.right]).sum()) == (4038, 0, 4853)
