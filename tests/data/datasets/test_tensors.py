import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from torch.utils.data import TensorDataset

from batchlab.data import in_memory, tensor_file

X, Y = torch.arange(12.0).view(4, 3), torch.tensor([1.0, 0.0, 1.0, 5.0])


def contents(corpus):
    items = corpus.items
    return items.source.read(items.indices), items.classes[items.labels].tolist()


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("data.npz", lambda content, path: np.savez(path, **content)),
        ("data.pt", torch.save),
        ("data.safetensors", safetensors.torch.save_file),
    ],
)
def test_each_format_gives_the_same_items(tmp_path, name, save):
    save({"x": X.double(), "y": Y, "superclass": torch.tensor([7, 7, 7, 9])}, tmp_path / name)
    corpus = tensor_file(tmp_path / name)
    torch.testing.assert_close(contents(corpus), (X, [1, 0, 1, 5]))
    assert corpus.items.superclasses.tolist() == [0, 0, 0, 1]


def test_datasets_from_python_give_the_same_items():
    for corpus in (
        in_memory(TensorDataset(X, Y)),
        in_memory(list(zip(X, Y, strict=True)), Y),
        in_memory(X.tolist(), Y),
        in_memory([list(row) for row in X.numpy()], Y),
        in_memory(list(X), np.eye(6)[Y.long()].tolist()),
    ):
        torch.testing.assert_close(contents(corpus), (X, [1, 0, 1, 5]))
    with pytest.raises(ValueError, match="NaN or infinity: rows 1"):
        in_memory([[0.0, 1.0], [np.nan, 1.0]], [0, 1])


def test_images_end_up_channels_first():
    images = np.random.default_rng(0).integers(0, 256, (2, 3, 6, 5), dtype=np.uint8)
    last = images.transpose(0, 2, 3, 1)
    for x in (images, last, [Image.fromarray(image) for image in last]):
        assert torch.equal(contents(in_memory(x, [0, 1]))[0], torch.from_numpy(images))
    assert contents(in_memory(images[:, 0], [0, 1]))[0].shape == (2, 1, 6, 5)


def test_one_hot_labels_and_labels_that_count_within_a_superclass():
    assert contents(in_memory(X, np.eye(3)[[2, 0, 0, 1]]))[1] == [2, 0, 0, 1]
    assert contents(in_memory(X, [0, 1, 0, 0], list("aabb")))[1] == ["a/0", "a/1", "b/0", "b/0"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"features": X, "y": Y}, "holds features, y"),
        ({"x": X, "y": Y[:3]}, "x has 4 items and y has 3"),
        ({"x": X.log().log(), "y": Y}, "rows 0"),
        ({"x": X, "y": Y / 2}, "item 0 is 0.5"),
        ({"x": X, "y": X}, "not one-hot"),
        ({"x": np.array(list("abcd")), "y": Y}, "Give numbers"),
        ({"x": X, "y": np.array(list("abcd"), dtype=object)}, r"astype\(str\)"),
    ],
)
def test_faulty_contents_are_named(tmp_path, content, message):
    np.savez(tmp_path / "data.npz", **content)
    with pytest.raises(ValueError, match=message):
        tensor_file(tmp_path / "data.npz")


@pytest.mark.parametrize("name", ["data.npz", "data.pt", "data.safetensors"])
@pytest.mark.parametrize("content", [b"", b"x,y\n1,2\n", b"PK\x03\x04 cut short"])
def test_a_corrupt_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name):
        tensor_file(tmp_path / name)


def test_loading_never_runs_a_files_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"x": Touch(), "y": Y}, tmp_path / "data.pt")
    np.savez(tmp_path / "data.npz", x=np.array([Touch()]), y=Y)
    for name in ("data.pt", "data.npz"):
        with pytest.raises(ValueError, match="could run code"):
            tensor_file(tmp_path / name)
    assert not (tmp_path / "ran").exists()
