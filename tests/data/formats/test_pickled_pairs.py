import os
import pickle
from contextlib import suppress

import numpy as np
import pytest

from batchlab import UserError
from batchlab.data.formats.pickled_pairs import read_pickled_pairs

IMAGES = [bytes([n, 255, 0, 200]) * (n + 1) for n in range(3)]
FORMS = {
    "bytes": (bytes, list),
    "arrays": (lambda image: np.frombuffer(image, np.uint8).copy(), lambda same: list(np.array(same))),
    "columns": (lambda image: np.frombuffer(image, np.uint8)[:, None].copy(), np.array),
}


@pytest.fixture
def read(tmp_path):
    def reader(content):
        (tmp_path / "a.bin").write_bytes(content)
        images, same = read_pickled_pairs(tmp_path / "a.bin")
        return images, same.tolist()

    return reader


@pytest.mark.parametrize("protocol", range(2, 6))
@pytest.mark.parametrize("form", FORMS)
def test_each_form_with_an_image_that_is_used_twice(read, protocol, form):
    image, verdicts = FORMS[form]
    images = list(map(image, IMAGES))
    content = pickle.dumps(([*images, images[0]], verdicts([True, False])), protocol)
    assert read(content) == ([*IMAGES, IMAGES[0]], [True, False])


def test_a_file_of_python_2(read):
    assert read(b"\x80\x02](U\x02\xff\xd8q\x01h\x01e]\x88a\x86.") == ([b"\xff\xd8"] * 2, [True])


def test_its_code_is_not_run(read, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(UserError, match="mkdir, which could run code"):
        read(pickle.dumps(([Payload()] * 2, [True])))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [
        (IMAGES, [True]),
        (IMAGES[:2], [2]),
        ([np.zeros((4, 4), np.uint8)] * 2, [True]),
        (["a", "b"], [True]),
        {},
        ([], []),
    ],
)
def test_other_contents_are_refused(read, content):
    with pytest.raises(UserError, match="as a verification file"):
        read(pickle.dumps(content))


def test_any_corruption_is_a_users_error(read):
    content, rng = pickle.dumps((list(map(FORMS["arrays"][0], IMAGES[:2])), [True]), 3), np.random.default_rng(0)
    for cut in range(len(content)):
        with pytest.raises(UserError):
            read(content[:cut])
        with suppress(UserError):
            read(content[:cut] + rng.bytes(1) + content[cut + 1 :])
