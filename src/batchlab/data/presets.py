"""Public image datasets, each on its usual split."""

from pathlib import Path

from batchlab.data.archives import download, unpack
from batchlab.data.folder import corpus_of, find_classes
from batchlab.data.images import ImageSize
from batchlab.data.items import TEST, TRAIN, Corpus
from batchlab.data.listing import existing_folder, locate
from batchlab.data.media import images
from batchlab.errors import UserError

OMNIGLOT_URL = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python"
OMNIGLOT_MD5 = {
    "images_background": "68d2efa1b9178cc56df9314c21c6e718",
    "images_evaluation": "6b91aef0f799c5bb55b94e3f2daec811",
}
ORL_URL = "https://www.cl.cam.ac.uk/Research/DTG/attarchive/pub/data/att_faces.zip"


def omniglot(root: str | Path | None = None, image_size: ImageSize = 28) -> Corpus:
    """Handwritten characters (Lake et al., 2015): 30 alphabets to train on, and 20 others to test on.

    Args:
        root: A folder with `images_background` and `images_evaluation`, as zips or unpacked.
            Without it they are downloaded.
    """
    files, media = {}, images(image_size, channels=1)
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
        files[part] = folder, find_classes(media, folder, None, class_depth=2)
    return corpus_of(files, 2, media, conventional=True)


def orl(root: str | Path | None = None, image_size: ImageSize = (56, 46)) -> Corpus:
    """The ORL faces (Samaria and Harter, 1994): subjects 1 to 20 to train on, and 21 to 40 to test on.

    Args:
        root: The zip, a folder that holds it as `att_faces.zip` or `orl.zip`, or the unpacked folder.
    """
    way_out = f"Get {ORL_URL} and set root=FOLDER to the folder that holds it."
    if root is None:
        raise UserError(f"The ORL faces are not downloaded for you. {way_out}")
    found: Path | None = Path(root).expanduser()
    if not Path(root).expanduser().is_file():
        found = locate(existing_folder("root", root), "s1", "att_faces.zip", "orl.zip", "orl_faces.zip")
    if found is not None and found.is_file():
        found = locate(unpack(found), "s1")
    if found is None:
        raise UserError(f"root={root} holds neither the folders s1 to s40 nor their zip. {way_out}")

    folder, media = found.parent, images(image_size, channels=1)
    files = {}
    for part, subjects in ((TRAIN, range(1, 21)), (TEST, range(21, 41))):
        wanted = tuple(f"s{subject}/" for subject in subjects)
        files[part] = folder, [name for name in find_classes(media, folder, "s*/*", 1) if name.startswith(wanted)]
    return corpus_of(files, 1, media, conventional=True)
