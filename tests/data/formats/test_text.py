import numpy as np
import pytest

import batchlab
from batchlab import UserError
from batchlab.data import image_folder, table
from batchlab.data.formats.text import read_text
from batchlab.data.formats.trials import read_trials
from tests.support import write_images

ALPHABETS = ["абвгдежзиклмноп", "αβγδεζηθικλμνξο", "ابتثجحخدذرزسشصض", "éàüßñÅÉøç€½µ°łж", "あいうえお山田佐藤中"]
JAPANESE = {"a/1.png": "佐", "a/2.png": "佐", "b/1.png": "昇", "b/2.png": "昇"}


@pytest.fixture
def read(tmp_path):
    def text(content, encoding=None):
        (tmp_path / "list").write_bytes(content)
        return read_text(tmp_path / "list", "path", "a list", encoding)

    return text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_unicode_is_read_rightly_however_little_a_list_looks_like_prose(read, encoding):
    rng = np.random.default_rng(0)
    for alphabet in ALPHABETS:
        for form in ("{0}/{1}.png,{0}\n", "{1}.png;{0}\n", "{0}\t{1}\t2\n", "{0},x\n"):
            for rows in (1, 2, 15, 300):
                text = "".join(form.format(letter, n) for n, letter in enumerate(rng.choice(list(alphabet), rows)))
                assert read(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "text", ["Zoë\t0\t2\nAndré\t1\t2\n", "José/1.jpg,José\n", "a.png;Søren Müller\nb.png;café\n", ""]
)
def test_windows_1252_is_read(read, text):
    assert read(text.encode("cp1252")) == text


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("shift_jis", "佐 昇"), ("cp1251", "Иван Ольга"), ("gbk", "张三 李四"), ("euc_kr", "김철수 이영희")],
)
def test_another_encoding_is_refused_until_it_is_named(read, encoding, names):
    text = "path,label\n" + "".join(f"{name}/{n}.png,{name}\n" for name in names.split() for n in range(3))
    with pytest.raises(UserError, match=r"dataset\.encoding="):
        read(text.encode(encoding))
    assert read(text.encode(encoding), encoding) == text


@pytest.mark.parametrize("encoding", ["utf-8", "klingon", "rot13"])
def test_an_encoding_that_does_not_fit_is_named(read, encoding):
    with pytest.raises(UserError, match=f"can't be read with encoding={encoding}"):
        read("佐,昇".encode("shift_jis"), encoding)


def test_the_encoding_reaches_every_list_of_a_dataset(tmp_path):
    root = write_images(tmp_path / "set", [f"{name}/{n}.png" for name in "佐昇上下" for n in range(2)])
    lists = {
        "path": "".join(f"{name}/{n}.png,{name}\n" for name in "佐昇上下" for n in range(2)),
        "trials": "1 佐/0.png 佐/1.png\n0 佐/0.png 昇/0.png\n",
        "superclasses": "佐,一\n昇,一\n上,二\n下,二\n",
    }
    for name, text in lists.items():
        (tmp_path / name).write_bytes(text.encode("shift_jis"))
    options = {"trials": tmp_path / "trials", "superclasses": tmp_path / "superclasses", "encoding": "shift_jis"}
    for corpus in (table(tmp_path / "path", root, **options), image_folder(root, **options)):
        assert (corpus.items.classes.tolist(), len(corpus.items)) == (sorted("佐昇上下"), 7)


def test_a_run_names_the_key_and_is_the_same_run_in_any_encoding(tmp_path):
    write_images(tmp_path, JAPANESE)
    text = "".join(f"{path},{label}\n" for path, label in JAPANESE.items())
    settings = ["dataset=table", f"dataset.path={tmp_path}/list", "dataset.validation=none", "trainer.steps=0"]
    settings += ["model=mlp", "dataset.image_size=8"]
    (tmp_path / "list").write_bytes(text.encode("shift_jis"))
    with pytest.raises(UserError, match=r"such as dataset\.encoding=shift_jis"):
        batchlab.train(*settings, folder=tmp_path / "run")
    result = batchlab.train(*settings, "dataset.encoding=shift_jis", folder=tmp_path / "run")
    assert list(result["test"]["recall_per_class"]) == ["佐", "昇"]
    assert batchlab.load(tmp_path / "run").evaluate()["test"] == result["test"]
    (tmp_path / "list").write_bytes(text.encode())
    assert batchlab.train(*settings, folder=tmp_path / "run") == result


def test_an_open_quotation_mark_in_a_remark_swallows_no_trial(tmp_path):
    (tmp_path / "list").write_text('1,a.wav,b.wav,"checked\n0,a.wav,c.wav,\n0,b.wav,c.wav,\n')
    assert read_trials(tmp_path / "list").targets.tolist() == [True, False, False]
