"""Sets of trials that have a source of their own: a list, a `.bin` file, or templates."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from batchlab.data.containers import BytesSource
from batchlab.data.corpus import EvaluationSet, Items, Templates, Trials
from batchlab.data.datasets.file_corpus import build_source
from batchlab.data.datasets.lists import NamedEntries, add_columns, is_list, read_all_entries
from batchlab.data.encoded import KEY_BYTES, EncodedSource
from batchlab.data.files import FileSource, find_files
from batchlab.data.formats.archives import data_folder
from batchlab.data.formats.enrollment import enroll_models, make_unused_list_error
from batchlab.data.formats.entry import Entry, ListOptions
from batchlab.data.formats.paths import match_files, require_one_file_each, warn_of_other_suffixes
from batchlab.data.formats.pickled_pairs import read_pickled_pairs
from batchlab.data.formats.templates import read_landmarks, read_template_pairs, read_templates
from batchlab.data.formats.trials import read_trials
from batchlab.data.listing import locate, nfc
from batchlab.data.modalities.image.alignment import ALIGNMENT_VERSION, warp_to_landmarks
from batchlab.data.modalities.image.decoding import open_image
from batchlab.data.modalities.image.modality import Images
from batchlab.data.settings import is_pickled_pairs
from batchlab.errors import UserError
from batchlab.labels import encode, text_array

FOLDS = 10
IJB_FILES = ("meta/*_template_pair_label.txt", "loose_crop", "meta/*_face_tid_mid.txt", "meta/*_name_5pts_score.txt")


class SetReader:
    """A reader of sets that are prepared as the dataset's `items` are. `classes_named` collects shared classes.

    Args:
        lists: The dataset's own tables or Kaldi folders, each with its root, whose ids a trial list may use.
    """

    def __init__(
        self, items: Items, source: EncodedSource, options: ListOptions, lists: Sequence[tuple[str, str | None]] = ()
    ) -> None:
        self._items, self._source, self._encoding, self._lists = items, source, options.encoding, lists
        self._listed = cache(partial(read_all_entries, options=options))
        self._files_in = cache(lambda root: find_files(root, source.modality))
        self.classes_named: set[int] = set()

    def read(
        self,
        name: str,
        trials: Path,
        root: Path | None = None,
        templates: Path | None = None,
        landmarks: Path | None = None,
        enrollment: Path | None = None,
    ) -> EvaluationSet:
        if not trials.exists():
            raise UserError(f"{trials} does not exist (looked at {trials.absolute()}). Check the path.")
        if enrollment and (templates or trials.is_dir() or is_pickled_pairs(trials)):
            raise UserError(f"{enrollment} goes with a list of trials between models and files. Leave it out.")
        if trials.is_dir() or is_pickled_pairs(trials):
            if root or templates or landmarks:
                raise UserError(f"{trials} brings its own images. Name it alone.")
            return self.read(name, *_find_ijb_files(trials)) if trials.is_dir() else self._read_pickled(name, trials)
        if templates is not None:
            return self._read_templates(name, trials, root, templates, landmarks)
        if landmarks is not None:
            raise UserError("Landmarks go with a list of templates. Name one, or use dataset.align=true.")
        listed = read_trials(trials, "trials", self._encoding)
        with_models = enrollment and enroll_models(listed, enrollment, self._encoding)
        if enrollment and not with_models:
            raise make_unused_list_error(enrollment)
        listed, names = with_models or (listed, listed.names.tolist())
        items = self._find_in_lists(names, trials, root) or self._make_items(*self._find_files(names, trials, root), {})
        if not self._source.modality.scores_trials_in_folds:
            return EvaluationSet.of(items, name, listed)
        return replace(EvaluationSet.of(items, name, _add_folds(listed)), threshold_grid=True)

    def _read_pickled(self, name: str, path: Path) -> EvaluationSet:
        images, targets = read_pickled_pairs(path)
        firsts: dict[bytes, int] = {}  # An image is in many pairs, and is embedded once.
        places, indices = encode([firsts.setdefault(image, place) for place, image in enumerate(images)])
        source = BytesSource(path.absolute(), list(firsts), places, self._make_face_crops(path))
        left, right = indices[0::2].astype(np.int64), indices[1::2].astype(np.int64)
        trials = Trials(places.astype(str), left, right, targets, FOLDS)
        if len(targets) < FOLDS:
            raise UserError(f"{path} has {len(targets)} pairs, which are too few for {FOLDS} folds. Add some.")
        if targets.all() or not targets.any():
            raise UserError(f"The pairs of {path} are all of one kind, so its accuracy would say nothing. Add others.")
        return replace(_make_unlabelled(source, name, trials), flip=True, threshold_grid=True)

    def _read_templates(
        self, name: str, pairs: Path, root: Path | None, members: Path, landmarks: Path | None
    ) -> EvaluationSet:
        listed, templates, media = read_templates(members, self._encoding)
        (images, items), (names, numbers) = encode(listed), encode(templates)
        trials = read_template_pairs(pairs, names.tolist(), self._encoding)
        home, files = self._find_files(images.tolist(), members, root)
        self._note_classes(home, files)
        source, weights = FileSource([(home, files)], self._source.modality), np.ones(len(files))
        if landmarks is not None:
            points, weights = read_landmarks(landmarks, images.tolist(), self._encoding)
            source = _LandmarkSource(home, files, self._make_face_crops(landmarks), points)
        trials = replace(trials, templates=Templates(items, numbers, encode(media)[1], weights[items]))
        return replace(_make_unlabelled(source, name, trials), flip=bool(landmarks))

    def _find_in_lists(self, names: list[str], path: Path, root: Path | None) -> Items | None:
        """Look the names up in the table or Kaldi folder that `root` is, or else in the dataset's own lists."""
        for given in self._lists if root is None else [(str(root), None)] * is_list(root):
            listed = self._listed(*given)
            ids = listed.ids
            found = match_files([ids.get(name, name) for name in names], listed.home, list(listed.entries))
            if all(found) or root is not None:
                files = require_one_file_each(names, found, path, Path(given[0]))
                return self._make_items(listed.home, files, listed.entries)
        return None

    def _make_items(self, home: Path, names: list[str], entries: Mapping[str, Entry]) -> Items:
        source = build_source([(home, names)], self._source.modality, NamedEntries(home, dict(entries)).cuts)
        add_columns(source, {(home, name): entry for name, entry in entries.items()})
        labels = [entries[name].label if entries else nfc(name).partition("/")[0] for name in names]
        known = self._note_classes(home, names)
        classes, numbers = encode([known.get(name, label) for name, label in zip(names, labels, strict=True)])
        return Items(source, np.arange(len(names)), numbers, classes)

    def _make_face_crops(self, path: Path) -> Images:
        if not isinstance(self._source.modality, Images):
            raise UserError(f"{path} is for faces, and this dataset has no images. Leave it out.")
        return self._source.modality.as_prealigned()

    def _find_files(self, names: list[str], path: Path, root: Path | None) -> tuple[Path, list[str]]:
        """Find the files in `root`, or else in the first of the dataset's and the list's folders to have them all."""
        own = self._source.roots[::-1] if isinstance(self._source, FileSource) else []
        searched = []
        for home in dict.fromkeys([*own, path.parent.absolute()]) if root is None else [data_folder("root", root)]:
            searched.append((home, match_files(names, home, self._files_in(home))))
            if all(searched[-1][1]):
                break
        home, found = max(searched, key=lambda result: sum(map(bool, result[1])))
        files = require_one_file_each(names, found, path, home, " as {trials:LIST,root:FOLDER}")
        warn_of_other_suffixes(names, files, path)
        return home, files

    def _note_classes(self, home: Path, files: Sequence[str]) -> dict[str, str]:
        """Return the classes of the files that the dataset has too, and add them to `classes_named`."""
        items, wanted, known = self._items, {f"{home.resolve()}/{name}": name for name in files}, {}
        if isinstance(self._source, FileSource) and len(items):
            labels = np.full(len(self._source), -1)
            labels[items.indices] = items.labels
            roots = ((root.resolve(), names) for root, names in self._source.item_listing())
            paths = (f"{root}/{name}" for root, names in roots for name in names)
            for path, label in zip(paths, labels.tolist(), strict=True):
                if label >= 0 and path in wanted:
                    known[wanted[path]] = str(items.classes[label])
                    self.classes_named.add(label)
        return known


class _LandmarkSource(FileSource):
    """Photos that are aligned by the landmarks that come with them."""

    def __init__(self, root: Path, files: Sequence[str], modality: Images, points: np.ndarray) -> None:
        super().__init__([(root, files)], modality)
        self._points, self._size = points, modality.framing.size

    def content(self, index: int) -> object:
        return warp_to_landmarks(open_image(self.path(index), "RGB"), self._points[index], self._size)

    def keys(self, indices: np.ndarray) -> np.ndarray:
        marked = (
            b"%s %s %d" % (key, points.tobytes(), ALIGNMENT_VERSION)
            for key, points in zip(super().keys(indices).tolist(), self._points[indices], strict=True)
        )
        return np.array([hashlib.blake2b(key, digest_size=KEY_BYTES).digest() for key in marked], f"S{KEY_BYTES}")

    def fingerprint(self, indices: np.ndarray) -> bytes:
        return hashlib.sha256(super().fingerprint(indices) + self._points[indices].astype("<f8").tobytes()).digest()


def _find_ijb_files(folder: Path) -> list[Path]:
    found = [locate(folder, pattern) for pattern in IJB_FILES]
    if missing := [pattern for pattern, path in zip(IJB_FILES, found, strict=True) if path is None]:
        raise UserError(
            f"A folder is read as insightface's IJB-B or IJB-C, and {folder} has no {' and no '.join(missing)}. Name "
            "a trial list or a .bin file. For a folder of classes, use dataset.test_root."
        )
    return list(filter(None, found))


def _make_unlabelled(source: EncodedSource, name: str, trials: Trials) -> EvaluationSet:
    items = Items(source, np.arange(len(source)), np.zeros(len(source), np.int32), text_array([f"({name})"]))
    return EvaluationSet.of(items, name, trials)


def _add_folds(trials: Trials) -> Trials:
    """Give ten folds to a list that names none, if its order puts both kinds of pair into each."""
    if trials.folds or trials.targets is None:
        return trials
    mixed = all(fold.any() and not fold.all() for fold in np.array_split(trials.targets, FOLDS))
    return replace(trials, folds=FOLDS if mixed else None)
