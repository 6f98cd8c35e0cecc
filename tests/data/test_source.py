"""A source states its kind, and need not be one file an item."""

import hashlib
import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import batchlab
from batchlab.data import image_folder, in_memory
from batchlab.data.encoded import KEY_BYTES, EncodedSource, UnreadableError
from tests.support import losses, write_images

NAMES = [f"c{c:02}/{n}.png" for c in range(24) for n in range(4)]
SHORT = ["trainer.steps=3", "batch_size=8", "augment=affine"]


class Records(EncodedSource):
    """The members of a zip, read in place."""

    def __init__(self, path, kind):
        self.roots, self.modality, self.reads = [path], kind, []

    def __len__(self):
        return len(NAMES)

    def content(self, row):
        self.reads.append(row)
        if not (record := zipfile.ZipFile(self.roots[0]).read(NAMES[row])):
            raise UnreadableError("", "it is empty")
        return Image.open(io.BytesIO(record))

    def keys(self, rows):
        members = zipfile.ZipFile(self.roots[0]).infolist()
        return np.array([hashlib.md5(b"%d %d" % (row, members[row].CRC)).digest() for row in rows], f"S{KEY_BYTES}")

    def fingerprint(self, rows):
        return self.keys(rows).tobytes()


def packed(root, empty=()):
    with zipfile.ZipFile(root / "set.zip", "w") as file:
        for name in NAMES:
            file.writestr(name, b"" if name in empty else (root / name).read_bytes())
    corpus = image_folder(root, image_size=8)
    return replace(corpus, items=replace(corpus.items, source=Records(root / "set.zip", corpus.items.source.modality)))


def test_records_in_a_container_are_decoded_once_and_train_as_their_files_do(tmp_path):
    root = write_images(tmp_path / "set", NAMES)
    records = packed(root)
    for name, corpus in (("files", image_folder(root, image_size=8)), ("records", records), ("again", records)):
        batchlab.train(*SHORT, data=corpus, folder=tmp_path / name)
    assert losses(tmp_path / "records") == losses(tmp_path / "files")
    assert sorted(records.items.source.reads) == list(range(len(NAMES)))


def test_an_unreadable_record_is_named_before_training(tmp_path):
    with pytest.raises(batchlab.UserError, match="item 5: it is empty"):
        batchlab.train(*SHORT, data=packed(write_images(tmp_path / "set", NAMES), [NAMES[5]]), folder=tmp_path / "run")


@pytest.mark.parametrize(
    ("shape", "transform", "model"),
    [
        ((16,), "null", "adapter"),
        ((1, 4, 4), "null", "convnet"),
        ((1, 4, 4), "{_target_:torch.nn.Flatten,start_dim:0}", "adapter"),
        ((16,), "{_target_:torch.nn.Unflatten,dim:0,unflattened_size:[1,4,4]}", "convnet"),
    ],
)
def test_arrays_are_of_the_kind_that_the_model_gets(tmp_path, shape, transform, model):
    data = in_memory(torch.rand(24, *shape), np.arange(24) % 2)
    result = batchlab.train(f"dataset.transform={transform}", "trainer.steps=0", data=data, folder=tmp_path)
    assert result["choices"]["model"] == model
