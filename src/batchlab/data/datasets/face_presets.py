"""Public face datasets, each on its usual split."""

import logging
from dataclasses import replace
from pathlib import Path

from batchlab.data.corpus import TEST, TRAIN, VALIDATION, Corpus
from batchlab.data.datasets.file_corpus import build_corpus
from batchlab.data.datasets.folders import image_folder
from batchlab.data.datasets.labelling import label_by_folders
from batchlab.data.datasets.layout import Layout
from batchlab.data.formats.archives import find_published
from batchlab.data.formats.lfw_lists import read_people
from batchlab.data.formats.table import read_table
from batchlab.data.listing import existing_folder, locate
from batchlab.data.modalities.image.framing import Framing, ImageSize
from batchlab.data.modalities.image.modality import Images
from batchlab.errors import UserError, first_few

log = logging.getLogger(__name__)

ORL_URL = "https://www.cl.cam.ac.uk/Research/DTG/attarchive/pub/data/att_faces.zip"
LFW_URL = "https://ndownloader.figshare.com/files/5976018"
LFW_TEST_PAIRS_URL = "https://ndownloader.figshare.com/files/5976009"
"""scikit-learn's copies of lfw.tgz and pairsDevTest.txt. The authors' site is gone."""
LFW_FIRST_PHOTO = "*/*_0001.*"


def orl(root: str | Path | None = None, image_size: ImageSize = (56, 46)) -> Corpus:
    """Read the ORL faces (Samaria and Harter, 1994): subjects 1 to 20 to train on, and 21 to 40 to test on.

    Args:
        root: The zip, a folder that holds it as `att_faces.zip` or `orl.zip`, or the unpacked folder.
    """
    first = find_published(root, "ORL", ORL_URL, ["s1"], "att_faces.zip", "orl.zip", "orl_faces.zip")
    folder, modality = first.parent, Images(Framing(image_size), channels=1)
    files, names = {}, Layout(modality, "s*/*", 1).list_labelled(folder)
    for part, subjects in ((TRAIN, range(1, 21)), (TEST, range(21, 41))):
        wanted = tuple(f"s{subject}/" for subject in subjects)
        files[part] = folder, [name for name in names if name.startswith(wanted)]
    return build_corpus(files, label_by_folders(1), modality, conventional=True)


def lfw(
    root: str | Path | None = None,
    trials: str | Path | None = None,
    people: str | Path | None = None,
    validation: str | Path | None = None,
    image_size: ImageSize = 112,
    zoom: float = 1.6,
    encoding: str | None = None,
) -> Corpus:
    """Read Labeled Faces in the Wild (Huang et al., 2007). Nobody who is in the trials is trained on.

    Args:
        root: The folder of people, its archive, or a folder that holds either.
        trials: The pairs to test on. By default `pairsDevTest.txt`, in or beside `root`.
        people: The people to train on. By default `peopleDevTrain.txt`, in or beside `root` or beside the trials,
            or else everyone.
        validation: A list of pairs, such as `pairsDevTrain.txt`.
        zoom: The magnification of a photo's centre. The face is about its middle half.
    """
    marks = [f"lfw/{LFW_FIRST_PHOTO}", LFW_FIRST_PHOTO]
    folder = find_published(root, "LFW", LFW_URL, marks, "lfw.tgz", "lfw*.tgz", "lfw*.zip").parents[1]
    given = Path(root or "").expanduser().absolute()
    places = [given, given.parent, folder.parent]
    if (trials := Path(trials).expanduser() if trials else _find_list(places, "pairsDevTest.txt")) is None:
        raise UserError(
            f"There is no pairsDevTest.txt in or beside {given}. Get it from {LFW_TEST_PAIRS_URL} and set trials=FILE."
        )
    people = Path(people).expanduser() if people else _find_list([*places, trials.parent], "peopleDevTrain.txt")

    modality = Images(Framing(image_size, zoom), channels=3)
    names = Layout(modality, class_depth=1).list_labelled(folder)
    trained = everyone = {name.partition("/")[0] for name in names}
    if people is None:
        log.info("There is no peopleDevTrain.txt, so everyone who is not in the trials is training data.")
    elif missing := (trained := read_people(people, encoding)) - everyone:
        raise UserError(
            f"{len(missing):,} of the {len(trained):,} people of {people} have no photo in {folder}: "
            f"{first_few(sorted(missing))}. Unpack all of LFW, or give another list with people=FILE."
        )
    files = {TRAIN: (folder, [name for name in names if name.partition("/")[0] in trained]), TEST: (folder, names)}
    lists = {TEST: trials} | ({VALIDATION: validation} if validation else {})
    return build_corpus(files, label_by_folders(1), modality, lists=lists, encoding=encoding)


def vggface2(
    root: str | Path | None = None,
    test_root: str | Path | None = None,
    validation: str | Path | None = None,
    trials: str | Path | None = None,
    image_size: ImageSize = 256,
    crop_size: ImageSize | None = 224,
    encoding: str | None = None,
) -> Corpus:
    """Read VGGFace2 (Cao et al., 2018): 8,631 people to train on, and 500 others to test on.

    Args:
        root: A folder with `train` and `test`, or the training people alone. With `identity_meta.csv` in or beside
            it, people's names are compared with those of the test folders.
        test_root: Other faces to test on, such as LFW's or face_trainer's.
        trials: The pairs to test on, as paths below the test folder.
    """
    if root is None and test_root is None:
        raise UserError("VGGFace2 is not downloaded for you. Set root=FOLDER to the folder with its train and test.")
    train = meta = None
    if root is not None:
        folder = existing_folder("root", root)
        train = locate(folder, "train") or folder
        test_root = test_root or (locate(folder, "test") if train != folder else None)
        places = (place / "identity_meta.csv" for place in (folder, folder / "meta", folder.parent))
        meta = next(filter(Path.is_file, places), None)
    if test_root is None and trials is None:
        raise UserError(f"There is no folder called test beside {train}. Set test_root=FOLDER to the test faces.")
    corpus = image_folder(
        train,
        test_root,
        validation,
        trials,
        class_depth=1,
        image_size=image_size,
        crop_size=crop_size,
        encoding=encoding,
    )
    if meta is None:
        return corpus
    table = read_table(meta, "root", "the whole dataset", encoding, _count_identities)
    return replace(corpus, known_as={cells[0]: cells[1] for cells in table.cells if len(cells) > 1})


def _count_identities(rows: list[list[str]], _: str) -> int:
    return sum(len(cells) > 1 and cells[0].isalnum() for cells in rows)


def _find_list(places: list[Path], name: str) -> Path | None:
    for place in places:
        if found := sorted(place.glob(f"[!.]*{name}")) + list(place.glob(name)):
            return found[-1]
    return None
