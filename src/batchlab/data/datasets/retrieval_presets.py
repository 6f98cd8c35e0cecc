"""Public datasets for few-shot learning and retrieval, each on its usual split."""

import re
from pathlib import Path

import numpy as np

from batchlab.data.cache.downloads import download
from batchlab.data.corpus import TEST, TRAIN, Corpus, Items
from batchlab.data.datasets.file_corpus import build_corpus
from batchlab.data.datasets.labelling import label_by_folders
from batchlab.data.datasets.layout import Layout
from batchlab.data.files import FileSource
from batchlab.data.formats.archives import find_published, unpack
from batchlab.data.formats.text import read_text
from batchlab.data.listing import existing_folder, locate
from batchlab.data.modalities.image.framing import Framing, ImageSize
from batchlab.data.modalities.image.modality import Images
from batchlab.errors import UserError
from batchlab.labels import encode

OMNIGLOT_URL = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python"
OMNIGLOT_MD5 = {
    "images_background": "68d2efa1b9178cc56df9314c21c6e718",
    "images_evaluation": "6b91aef0f799c5bb55b94e3f2daec811",
}
CUB_URL = "https://www.vision.caltech.edu/datasets/cub_200_2011"
SOP_URL = "https://cvgl.stanford.edu/projects/lifted_struct"
LAST_CUB_TRAINING_CLASS = 100


def omniglot(
    root: str | Path | None = None,
    image_size: ImageSize = 28,
    rotations: bool = False,
    flips: bool = False,
    fit_ink: bool = False,
) -> Corpus:
    """Read Omniglot's characters (Lake et al., 2015): 30 alphabets to train on, and 20 others to test on.

    Args:
        root: A folder with `images_background` and `images_evaluation`, as zips or unpacked.
            Without it they are downloaded.
    """
    files, modality = {}, Images(Framing(image_size, rotations=rotations, flips=flips, fit_ink=fit_ink), channels=1)
    for part, name in ((TRAIN, "images_background"), (TEST, "images_evaluation")):
        if root is None:
            folder = unpack(download(f"{OMNIGLOT_URL}/{name}.zip", OMNIGLOT_MD5[name]))
        else:
            found = locate(existing_folder("root", root), name, f"{name}.zip")
            if found is None:
                raise UserError(
                    f"root={root} holds neither {name}.zip nor a folder {name}. Get it from "
                    f"{OMNIGLOT_URL}/{name}.zip, or use root=null to have it downloaded."
                )
            folder = unpack(found) if found.is_file() else found
        folder = folder / name if (folder / name).is_dir() else folder
        files[part] = folder, Layout(modality, class_depth=2).list_labelled(folder)
    return build_corpus(files, label_by_folders(2), modality, conventional=True)


def cub(root: str | Path | None = None, image_size: ImageSize = 256, crop_size: ImageSize | None = 224) -> Corpus:
    """Read CUB's birds (Wah et al., 2011): species 1 to 100 to train on, and 101 to 200 to test on, without boxes.

    Args:
        root: `CUB_200_2011`, its archive, or a folder that holds either.
    """
    # Its segmentations have folders of the same names, so `images` is asked for first.
    marks = ["images/001.*", "CUB_200_2011/images/001.*", "001.*"]
    first = find_published(root, "CUB-200-2011", CUB_URL, marks, "CUB_200_2011.t*")
    modality = Images(Framing(image_size, crop_size=crop_size), channels=3)
    names = Layout(modality, "[0-9][0-9][0-9].*/*", 1).list_labelled(first.parent)
    trained = [name for name in names if int(name[:3]) <= LAST_CUB_TRAINING_CLASS]
    if len(trained) == len(names):
        raise UserError(f"{first.parent} lacks the test species, 101 to 200. Get all of it from {CUB_URL}.")
    files = {TRAIN: (first.parent, trained), TEST: (first.parent, names[len(trained) :])}
    return build_corpus(files, label_by_folders(1), modality, conventional=True)


def sop(
    root: str | Path | None = None,
    image_size: ImageSize = 256,
    crop_size: ImageSize | None = 224,
    encoding: str | None = None,
) -> Corpus:
    """Read Stanford Online Products (Song et al., 2016) by its lists. Its 12 kinds of product are superclasses.

    Args:
        root: `Stanford_Online_Products`, its zip, or a folder that holds either.
    """
    title = "Stanford Online Products"
    found = find_published(root, title, SOP_URL, ["Ebay_train.txt"], "Stanford_Online_Products.zip")
    train, test = (_read_products(path, encoding) for path in (found, found.with_name("Ebay_test.txt")))
    products, kinds, paths = zip(*train, *test, strict=True)
    classes, labels = encode(products)
    source = FileSource([(found.parent, paths)], Images(Framing(image_size, crop_size=crop_size), channels=3))
    items = Items(source, np.arange(len(paths)), labels, classes, encode(kinds)[1])
    return Corpus(items, np.repeat([TRAIN, TEST], [len(train), len(test)]), conventional=True)


def _read_products(path: Path, encoding: str | None) -> list[tuple[str, ...]]:
    """Return the class, the superclass and the path of each picture."""
    columns, rows = "image_id class_id super_class_id path", []
    for number, line in enumerate(read_text(path, "root", "the whole dataset", encoding).splitlines(), 1):
        if found := re.fullmatch(r"\d+\s+(\d+)\s+(\d+)\s+(.+)", line.strip()):
            rows.append(found.groups())
        elif line.split() not in ([], columns.split()):
            raise UserError(f"Line {number} of {path} is not `{columns}`: {line[:200]!r}. Use the published list.")
    if not rows:
        raise UserError(f"{path} lists no pictures. Use the published list.")
    return rows
