import numpy as np
import pytest
from PIL import Image

import batchlab
from batchlab.data import huggingface, in_memory
from tests.support import losses, metrics, write_images, write_voices

datasets = pytest.importorskip("datasets")
NAMES = [f"s{person:02}/{n}" for person in range(20) for n in range(3)]
SMALL = "trainer.steps=3", "batch_size=16"


def table(column, feature, entries):
    labels = datasets.ClassLabel(names=sorted({name[:3] for name in NAMES}, reverse=True))
    rows = {column: entries, "who": [labels.str2int(name[:3]) for name in NAMES]}
    return datasets.Dataset.from_dict(rows).cast(datasets.Features({column: feature, "who": labels}))


def entries_of(paths):
    """By turns a path, and the bytes with the name that the file had."""
    return [
        {"bytes": path.read_bytes(), "path": path.name} if row % 2 else {"bytes": None, "path": str(path)}
        for row, path in enumerate(paths)
    ]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = write_images(tmp_path_factory.mktemp("photos"), [f"{name}.png" for name in NAMES])
    return root, table("picture", datasets.Image(), entries_of(root / f"{name}.png" for name in NAMES))


def test_images_train_as_their_folder_does_from_python_and_from_disk(photos, tmp_path):
    (root, data), small = photos, [*SMALL, "dataset.image_size=8", "model=mlp"]
    data.save_to_disk(tmp_path / "saved")
    expected = batchlab.train("dataset=folder", f"dataset.root={root}", *small, folder=tmp_path / "folder")
    batchlab.train(*small, data=data, folder=tmp_path / "python")
    batchlab.train("dataset=huggingface", f"dataset.path={tmp_path}/saved", *small, folder=tmp_path / "disk")
    for name in ("python", "disk"):
        assert losses(tmp_path / name) == losses(tmp_path / "folder")
        assert metrics(tmp_path / name)["test"] == expected["test"]
    model = batchlab.load(tmp_path / "python")
    assert model.evaluate(data=data)["test"]["eer"] == pytest.approx(expected["test"]["eer"])
    assert model.embed(data[0]["picture"]) == pytest.approx(model.embed(root / "s00/0.png"))


def test_audio_trains_as_its_folder_does(tmp_path):
    paths = [tmp_path / "voices" / name for name in write_voices(tmp_path / "voices", [f"{n}.wav" for n in NAMES])]
    data, small = table("audio", datasets.Audio(), entries_of(paths)), [*SMALL, "dataset.crop_frames=20"]
    small += ["model=tdnn", "model.width=8", "augment=none"]
    expected = batchlab.train("dataset=audio_folder", f"dataset.root={tmp_path}/voices", *small, folder=tmp_path / "a")
    for cache in ("true", "false"):
        result = batchlab.train(*small, f"loader.cache={cache}", data=data, folder=tmp_path / cache)
        assert (losses(tmp_path / cache), result["test"]) == (losses(tmp_path / "a"), expected["test"])

    broken = table("audio", datasets.Audio(), [*entries_of(paths[1:]), {"bytes": b"RIFF", "path": "cut.wav"}])
    with pytest.raises(batchlab.UserError, match=r"audio\[59\] \(cut.wav\)"):
        batchlab.train(*small, data=broken, folder=tmp_path / "broken")


def test_vectors_train_as_arrays_do_and_splits_are_kept(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(120, 6)).astype(np.float32), np.arange(120) // 4
    data = datasets.Dataset.from_dict({"text": ["..."] * 120, "embedding": x.tolist(), "label": y})
    expected = batchlab.train(*SMALL, data=in_memory(x, y), folder=tmp_path / "arrays")
    assert batchlab.train(*SMALL, data=data, folder=tmp_path / "table")["test"] == expected["test"]
    split = datasets.DatasetDict(test=data.select(range(12)), train=data.select(range(12, 120)).shuffle(seed=0))
    sizes = batchlab.train(*SMALL, data=split, folder=tmp_path / "split")["data"]["sizes"]
    assert (sizes["test"]["items"], sizes["test"]["classes"]) == (12, 3)


def test_a_selection_of_rows_keeps_each_picture_with_its_label(photos):
    root, data = photos
    items = huggingface(data=data.select([58, 4, 9]), image_size=12, channels=1).items
    assert items.classes[items.labels].tolist() == ["s19", "s01", "s03"]
    assert np.array_equal(items.source.read(np.array([1]))[0, 0], Image.open(root / "s01/1.png"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.to_iterable_dataset(), "without streaming"),
        (lambda data: data.remove_columns("who"), "which column has the classes.* dataset.label=COLUMN"),
        (lambda data: datasets.DatasetDict(train=data, extra=data), "extra are not train, validation or test"),
        (lambda data: data.map(lambda _: {"who": -1}, input_columns="who"), "Every item has the label -1"),
        (lambda data: data.select([]), "no rows"),
        (lambda data: [1, 2], "takes a Hugging Face dataset or"),
    ],
)
def test_mistakes_are_named(photos, tmp_path, change, message):
    with pytest.raises(batchlab.UserError, match=message):
        batchlab.train(data=change(photos[1]), folder=tmp_path)
