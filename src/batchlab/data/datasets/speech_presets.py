"""Public speech corpora, each on its usual split."""

from collections.abc import Sequence
from pathlib import Path

from batchlab.data.corpus import TEST, TRAIN, Corpus
from batchlab.data.datasets.file_corpus import build_corpus
from batchlab.data.datasets.folders import audio_folder
from batchlab.data.datasets.labelling import label_by_folders
from batchlab.data.formats.archives import unpack
from batchlab.data.formats.text import read_text
from batchlab.data.listing import existing_folder, locate
from batchlab.data.modalities.audio.modality import Audio
from batchlab.errors import UserError

SPEECHOCEAN_URL = "https://www.openslr.org/101"


def speechocean762(
    root: str | Path | None = None,
    trials: str | Path | None = None,
    crop_frames: int = 200,
    speeds: Sequence[float] = (1,),
    encoding: str | None = None,
    enrollment: str | Path | None = None,
) -> Corpus:
    """Read speechocean762 (Zhang et al., 2021): 125 learners of English to train on, and 125 others to test on.

    Args:
        root: The corpus as published, with `WAVE`, `train` and `test`, or with a folder for each speaker in `train`
            and `test`. Also a zip of it, or a folder that holds either. Any `speakers.csv` gives the superclasses.
        trials: The pairs to test on. By default the corpus's `trials.txt`, if it has one.
    """
    way_out = f"Get it from {SPEECHOCEAN_URL}, unpack it, and set root=FOLDER."
    if root is None:
        raise UserError(f"speechocean762 is not downloaded for you. {way_out}")
    found: Path | None = Path(root).expanduser()
    if not Path(root).expanduser().is_file():
        found = locate(existing_folder("root", root), "speechocean762/test", "speechocean762.zip", "test")
    if found is not None and found.is_file():
        found = locate(unpack(found), "test")
    if found is None or not found.with_name("train").is_dir():
        raise UserError(f"root={root} holds neither the folders train and test nor speechocean762.zip. {way_out}")

    home = found.parent
    trials, groups = trials or locate(home, "trials.txt"), locate(home, "speakers.csv")
    if not (home / "WAVE").is_dir():
        train, test = home / "train", home / "test"
        return audio_folder(
            train,
            test,
            trials=trials,
            superclasses=groups,
            crop_frames=crop_frames,
            speeds=speeds,
            encoding=encoding,
            enrollment=enrollment,
        )
    files = {}
    for part, name in ((TRAIN, "train"), (TEST, "test")):
        lines = read_text(home / name / "wav.scp", "root", "the whole corpus", encoding).splitlines()
        files[part] = home / "WAVE", sorted(line.partition("WAVE/")[2].strip() for line in lines if line.strip())
    lists = {TEST: trials} if trials else {}
    modality = Audio(crop_frames, speeds)
    return build_corpus(files, label_by_folders(1), modality, groups, lists, encoding=encoding, enrollment=enrollment)


def voxceleb(
    root: str | Path | None = None,
    test_root: str | Path | None = None,
    validation: str | Path | None = None,
    trials: str | Path | None = None,
    crop_frames: int = 200,
    speeds: Sequence[float] = (1,),
    encoding: str | None = None,
    enrollment: str | Path | None = None,
) -> Corpus:
    """Read VoxCeleb (Nagrani, Chung and Zisserman): VoxCeleb2's development set to train on, VoxCeleb1 to test on.

    Args:
        root: VoxCeleb2, or a folder that holds `voxceleb2`, `voxceleb1` and the trial list.
        test_root: VoxCeleb1.
        trials: The pairs to test on. By default `veri_test2.txt`, or else `veri_test.txt`, in or beside those folders.
    """
    train = None if root is None else existing_folder("root", root)
    test = None if test_root is None else existing_folder("test_root", test_root)
    places = [folder for folder in (train, test) if folder]
    if train and any((train / name).is_dir() for name in ("voxceleb1", "voxceleb2")):
        test = test or locate(train, "voxceleb1")
        train = locate(train, "voxceleb2")
    if not test:
        raise UserError(
            "VoxCeleb is not downloaded for you. Set root=FOLDER to VoxCeleb2 and test_root=FOLDER to VoxCeleb1, "
            "or only root=FOLDER to a folder with voxceleb2 and voxceleb1 in it."
        )
    lists = (folder / name for name in ("veri_test2.txt", "veri_test.txt") for folder in (*places, test, test.parent))
    if not (trials := trials or next((path for path in lists if path.is_file()), None)):
        raise UserError(f"There is no veri_test2.txt or veri_test.txt in or beside {test}. Set trials=FILE.")
    train = _find_speakers(train, "dev/wav", "dev/aac", "wav", "aac") if train else None
    test = _find_speakers(test, "wav", "test/wav")
    return audio_folder(
        train,
        test,
        validation,
        trials,
        class_depth=1,
        crop_frames=crop_frames,
        speeds=speeds,
        encoding=encoding,
        enrollment=enrollment,
    )


def _find_speakers(folder: Path, *usual: str) -> Path:
    """Return the subfolder in which the archives put the speakers, or else the folder itself."""
    return next((folder / name for name in usual if (folder / name).is_dir()), folder)
