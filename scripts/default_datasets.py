"""The datasets of bench_defaults.py, and the vectors that it makes of public data. docs/choosing.md has the sources."""

import csv
import io
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PHOTO_SIDE = 112
PIECE = 16_000
"""The samples in a piece of speech: one second."""

Arrays = dict[str, Any]


class Dataset(NamedTuple):
    """A dataset's description, and the overrides that name its data, and its model and budget unless those are auto."""

    kind: str
    shape: str
    overrides: str
    make_vectors: Callable[[Path, Path], Arrays] | None = None


def embed_texts(texts: Sequence[str]) -> np.ndarray:
    """Return all-MiniLM-L6-v2's unit vectors."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    name, order = "sentence-transformers/all-MiniLM-L6-v2", np.argsort([len(text) for text in texts], kind="stable")
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).eval()
    vectors = np.empty((len(texts), model.config.hidden_size), np.float32)
    for batch in np.split(order, range(128, len(order), 128)):
        tokens = tokenizer([texts[index] for index in batch], padding=True, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            sums = (model(**tokens).last_hidden_state * tokens["attention_mask"][:, :, None]).sum(dim=1)
        vectors[batch] = torch.nn.functional.normalize(sums).numpy()
    return vectors


def labelled_lines(name: str, data: Path, more: Path) -> Arrays:
    lines = [line.split("\t")[:2] for line in (more / name).read_text("utf-8").strip().split("\n")]
    return {"x": embed_texts([text for _, text in lines]), "y": [int(label) for label, _ in lines]}


def products(data: Path, more: Path) -> Arrays:
    from scipy.cluster.hierarchy import DisjointSet

    def rows(name: str) -> list[list[str]]:
        return list(csv.reader(io.StringIO((more / "abtbuy" / name).read_text("latin-1"))))[1:]

    names = {row[0]: row[1] for row in rows("abtbuy.csv")}
    matches = DisjointSet(names)
    for left, right in rows("gt.csv"):
        if left in names and right in names:
            matches.merge(left, right)
    return {"x": embed_texts(list(names.values())), "y": [matches[offer] for offer in names]}


def photos(pattern: str, data: Path, more: Path) -> Arrays:
    """Return DINOv2-small's vectors of photos in class folders. A nyala's file name starts with its sighting."""
    import torch
    from PIL import Image, ImageOps

    from batchlab.models import HuggingFaceModel

    def pixels(path: Path) -> np.ndarray:
        with Image.open(path) as image:
            image.draft("RGB", (PHOTO_SIDE, PHOTO_SIDE))
            return np.asarray(ImageOps.fit(image.convert("RGB"), (PHOTO_SIDE, PHOTO_SIDE)))

    paths, model = sorted(more.glob(pattern)), HuggingFaceModel((3, PHOTO_SIDE, PHOTO_SIDE), embedding_dim=None).eval()
    batches = (np.stack([pixels(path) for path in paths[first : first + 32]]) for first in range(0, len(paths), 32))
    with torch.inference_mode():
        vectors = np.concatenate([model(torch.from_numpy(batch).permute(0, 3, 1, 2) / 255) for batch in batches])
    return {"x": vectors, "y": [path.parent.name for path in paths], "sighting": [p.stem.split("_")[0] for p in paths]}


def handwritten_digits(data: Path, more: Path) -> Arrays:
    from sklearn.datasets import load_digits

    return dict(zip("xy", load_digits(return_X_y=True), strict=True))


def spectra(data: Path, more: Path) -> Arrays:
    """Return the mean and deviation of 40 log mel bands in each second of speechocean762. No model has seen them."""
    import soundfile
    import torch

    from batchlab.models.log_mel import LogMel

    front_end, rows = LogMel(40, "level"), []
    with zipfile.ZipFile(data / "speechocean762.zip") as archive:
        for name in sorted(name for name in archive.namelist() if name.endswith(".opus")):
            wave = torch.from_numpy(soundfile.read(io.BytesIO(archive.read(name)), dtype="float32")[0])
            bands = front_end(wave.unfold(0, PIECE, PIECE))
            rows += [(row, name.split("/")[-2], name) for row in torch.cat([bands.mean(2), bands.std(2)], 1).numpy()]
    return dict(zip(("x", "y", "clip"), map(np.array, zip(*rows, strict=True)), strict=True))


VECTORS = "dataset=tensor dataset.path={vectors}"
DATASETS = {
    "Omniglot": Dataset(
        "pictures",
        "many classes, superclasses",
        "dataset=omniglot dataset.root={data}/omniglot model=strided_net model.width=32 batch_size=64 "
        "trainer.steps=600 trainer.eval_every=null",
    ),
    "ORL": Dataset(
        "pictures",
        "few small classes",
        "dataset=orl dataset.root={data} dataset.image_size=[28,23] model=convnet model.width=32 trainer.steps=300",
    ),
    "LFW": Dataset(
        "pictures",
        "long tail, pretrained model",
        "dataset=lfw dataset.root={more}/lfw dataset.validation=0.2 dataset.image_size=[40,32] model=timm "
        "model.stages=3 model.pool=flatten model.embedding_dim=256 batch_size=64 trainer.steps=150",
    ),
    "LFW from scratch": Dataset(
        "pictures",
        "long tail",
        "dataset=lfw dataset.root={more}/lfw dataset.validation=0.2 dataset.image_size=[32,24] model=convnet "
        "model.width=32 batch_size=64 trainer.steps=400 trainer.eval_every=null",
    ),
    "speechocean762": Dataset(
        "voices",
        "equal classes, superclasses",
        "dataset=speechocean762 dataset.root={data} dataset.validation=0.25 dataset.crop_frames=50 "
        "dataset.speeds=[0.9,1,1.1] model=tdnn model.width=64 model.n_mels=40 model.normalize=level batch_size=64 "
        "trainer.steps=500 trainer.eval_every=null evaluation.crops=1 evaluation.crop_frames=150",
    ),
    "CLINC150": Dataset("vectors", "superclasses", "dataset=tensor dataset.path={data}/clinc150.npz"),
    "GoogleNews": Dataset("vectors", "long tail", VECTORS, partial(labelled_lines, "T")),
    "Tweets": Dataset(
        "vectors", "long tail, little data", VECTORS, partial(labelled_lines, "tweet-original-order.txt")
    ),
    "StackOverflow": Dataset(
        "vectors", "few large classes", VECTORS, partial(labelled_lines, "stackoverflow_true_text")
    ),
    "SearchSnippets": Dataset(
        "vectors", "few known classes", VECTORS, partial(labelled_lines, "search_snippets_true_text")
    ),
    "Abt-Buy": Dataset("vectors", "classes of two", VECTORS, products),
    "Birds": Dataset("vectors", "equal classes", VECTORS, partial(photos, "bird_dataset/images/*/*.jpg")),
    "Lions": Dataset("vectors", "small classes, little data", VECTORS, partial(photos, "Lion_Data_Zero/*/*/*")),
    "Nyalas": Dataset(
        "vectors",
        "small classes, recordings",
        f"{VECTORS} dataset.recordings=sighting",
        partial(photos, "Nyala_Data_Zero/*/*/*"),
    ),
    "Spectra": Dataset("vectors", "raw features, recordings", f"{VECTORS} dataset.recordings=clip", spectra),
    "Digits": Dataset("vectors", "raw pixels, known classes", VECTORS, handwritten_digits),
}


def prepare(name: str, data: Path, more: Path, folder: Path) -> list[str]:
    """Return a dataset's overrides. Its vectors are made in `folder`, unless they are there."""
    dataset, path = DATASETS[name], folder / f"{name}.npz"
    if dataset.make_vectors is not None and not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(partial_path := path.with_suffix(".part.npz"), **dataset.make_vectors(data, more))
        partial_path.replace(path)
    return [word.format(data=data, more=more, vectors=path) for word in dataset.overrides.split()]
