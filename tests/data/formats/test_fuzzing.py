"""Whatever a list holds, its reader gives a result or batchlab's own error."""

import os
import random

import pytest

from batchlab import UserError
from batchlab.data import image_folder, table
from batchlab.data.formats.lfw_lists import read_people
from batchlab.data.formats.text import LONGEST_LINE
from tests.support import write_images

pytestmark = pytest.mark.slow
ROUNDS = int(os.environ.get("BATCHLAB_FUZZ_ROUNDS", "250"))
PIECES = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"'#,./01;\\|~\x85\xff"),
    *(word.encode() for word in ("..", "\ufeff", "\u2028", "é", "²", "path", "label", "test", ".wav", "C:", "9" * 30)),
]
READERS = {
    "table": ("Title\npath,label,superclass,split\na/a_0001.jpg,a,x,train\nb/b_0001.jpg,b,x,test\n", table),
    "bare table": ("a a/a_0001.jpg\nb b/b_0001.jpg\n", table),
    "queries": ("label;path;split;is_query;is_gallery\n1;a/a_0001.jpg;train;;\n2;b/b_0001.jpg;val;1;0\n", table),
    "wav.scp": ("u1 a/a_0001.jpg\nu2 b/b_0001.jpg\n", lambda path: table(path.parent)),
    "utt2spk": ("u1 a\nu2 b\n", lambda path: table(path.parent)),
    "trials": ("1 a/a_0001.jpg a/a_0002.jpg\n0 a/a_0001.jpg b/b_0001.jpg\n", "trials"),
    "pairs": ("1\na\t1\t2\na\t1\tb\t1\n", "trials"),
    "superclasses": ('class,superclass\na,x\n"b",y\n', "superclasses"),
    "people": ("2\na\t2\nb\t1\n", read_people),
}


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        other = rng.randrange(len(content) + 1)
        new = rng.choice([b"", rng.choice(PIECES), rng.choice(PIECES), content[other : other + 20]])
        content[start : start + rng.choice([0, 0, 1, 3, 15, 99])] = new
    return content


@pytest.fixture
def reader(request, tmp_path, monkeypatch):
    monkeypatch.chdir(write_images(tmp_path / "a/b/c", ["a/a_0001.jpg", "a/a_0002.jpg", "b/b_0001.jpg"]))
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("wav.scp", "utt2spk"):
        (tmp_path / "a/b/c" / name).write_text(READERS[name][0])
    (sample, how), path = READERS[request.param], tmp_path / "a/b/c" / request.param

    def read(content):
        path.write_bytes(content)
        return how(path) if callable(how) else image_folder(path.parent, **{how: path})

    assert read(sample.encode())
    return sample.encode(), read


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("reader", READERS, indirect=True)
def test_only_our_own_error_comes_out(reader):
    (sample, read), rng, refused = reader, random.Random(0), 0
    awkward = [unit * ((LONGEST_LINE - 9) // len(unit)) + b" 1 2\n" for unit in (b"a", b"/", b"a_", b"a/", b'" ', b"1")]
    for content in [*(mutated(sample, rng) for _ in range(ROUNDS)), *awkward, *(sample + line for line in awkward)]:
        try:
            read(content)
        except UserError:
            refused += 1
    assert ROUNDS / 20 < refused < ROUNDS + len(awkward) * 2


@pytest.mark.parametrize("reader", READERS, indirect=True)
def test_a_line_beyond_the_limit_is_refused(reader):
    sample, read = reader
    for content in (sample + b"a" * (LONGEST_LINE + 1), b"a" * 10 * LONGEST_LINE):
        with pytest.raises(UserError, match="more than 100,000 characters"):
            read(content)
