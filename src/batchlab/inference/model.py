"""A run's model, with the preprocessing, the scoring and the thresholds of its evaluation."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from batchlab.data.corpus import Items
from batchlab.data.listing import nfc
from batchlab.data.loader import preserve_global_generators
from batchlab.data.modality import NamedItem
from batchlab.errors import Note, UserError, one_of, whole_number
from batchlab.evaluation.embedding import Embedder
from batchlab.evaluation.model_card import model_digest
from batchlab.evaluation.scoring import CrossScorer, one_vector_each
from batchlab.evaluation.vectors import unit_vectors
from batchlab.inference.exporting import export_onnx
from batchlab.inference.gallery import SUFFIX, Gallery, is_gallery_file, lock_gallery
from batchlab.inference.inputs import collect_items
from batchlab.inference.known_items import named_items, warn_of_numbered_names
from batchlab.inference.loading import load_run
from batchlab.inference.results import Enrollment, Identification, Verification
from batchlab.inference.search import Search
from batchlab.inference.sentence_export import write_sentence_transformer
from batchlab.race_folder import run_folder_of
from batchlab.system.outputs import check_destination, guard_outputs

if TYPE_CHECKING:
    from batchlab.inference.named_data import NamedData

NO_THRESHOLD = "had no validation pairs to fit a threshold on"
STRANGERS_NAMED = 0.01


class TrainedModel:
    """A finished run's model, as `batchlab.load` returns it.

    An item is a path, a PIL image, or an array: a picture, a waveform at 16 kHz, or a vector.

    Where a method takes `items`, that is one item, a batch, a folder, a Kaldi folder, a file of arrays, or a list
    of any of these. A model of text takes each `str` as a text, and a `Path` as a file of texts.
    """

    def __init__(
        self,
        run: str | Path,
        device: str = "auto",
        trust: bool = False,
        align: bool | None = None,
        detector: str | Path | None = None,
        channel: int | None = None,
    ) -> None:
        options = {"align": align, "detector": detector, "channel": channel}
        self._run = load_run(run_folder_of(Path(run).expanduser().absolute()), device, trust, options)
        self._folder, self._card, self._modality = self._run.folder, self._run.card, self._run.modality
        self._digest = model_digest(self._folder, self._card)
        self._dataset_keys = [] if channel is None else [f"dataset.channel={channel}"]
        self._searched: tuple[object, Search] | None = None

    @property
    def modality(self) -> str:
        """The kind of items that the model takes, such as "images" or "texts"."""
        return self._modality.name

    def embed(self, items: Any, *, queries: bool = False) -> np.ndarray:
        """Return embeddings as float32 [items, dimensions]. Each has length 1, so a product of two is their cosine.

        Args:
            queries: Give texts the prompt of a query. A model that was trained for search otherwise takes documents.
        """
        embeddings = self._embed(collect_items(items, self._modality), queries)
        return unit_vectors(one_vector_each(embeddings), len(embeddings)).numpy()

    def names(self, items: Any) -> list[str]:
        """Return the name of each row of `embed(items)`: a path, an utterance's id, a text, or an index in an array."""
        return [given.name for given in collect_items(items, self._modality)]

    def verify(self, a: Any, b: Any, *, far: float | None = None, threshold: float | None = None) -> Verification:
        """Decide whether two items are of one class, by default at the threshold of equal error rates.

        For a model of search, `a` is the query and `b` the document.

        Args:
            far: The share of impostor pairs that may be accepted.
            threshold: A score of your own choice.
        """
        threshold, calibration = self._threshold(far, threshold), self._card.calibration
        sides = [collect_items(side, self._modality) for side in (a, b)]
        if many := next((side for side in sides if len(side) > 1), None):
            raise UserError(f"verify takes one item on each side, and got {len(many):,}, from {many[0].name} on.")
        left, right = self._embed(sides[0], queries=True), self._embed(sides[1])
        score = float(CrossScorer(right, *self._cohort)(left)[0, 0])
        if threshold is None:
            return Verification(score, None, None, None, None)
        if calibration is None:
            return Verification(score, score >= threshold, threshold, None, None)
        llr = float(calibration.to_llrs(self._card.evaluation.target_prior)(score))
        return Verification(score, score >= threshold, threshold, *calibration.rates(threshold), llr)

    def enroll(
        self, items: Any, gallery: str | Path, *, name: str | None = None, remove: str | Sequence[str] = ()
    ) -> Enrollment:
        """Make or change a `.gallery` file. Only the new items are embedded.

        Args:
            items: As the `gallery` of `identify`, or with a `name`, any items of that one. None adds nothing.
            remove: Names whose items are dropped first.
        """
        check_destination(path := Path(gallery).expanduser(), SUFFIX)
        path, dropped = path.resolve(), {nfc(each) for each in ([remove] if isinstance(remove, str) else remove)}
        adds = items is not None and not (isinstance(items, list | tuple) and not items)
        if not adds and (name is not None or not dropped):
            raise UserError("There is nothing to enrol. Give files or folders, or a name to remove.")
        if name is not None and not name.strip():
            raise UserError("The name is empty. Give one.")
        self._stored_gallery(path).without(dropped)  # So that a mistake is found before the items are embedded.
        new = self._embed_gallery(items if name is None else {nfc(name): items}) if adds else None
        if new is not None and name is None and not isinstance(items, Mapping) and self.modality != "texts":
            warn_of_numbered_names(new.names, new.items)
        with lock_gallery(path):
            kept = (before := self._stored_gallery(path)).without(dropped)
            (after := kept if new is None else kept.joined(new)).write(path)
        added = after.names[len(kept) :]
        return Enrollment(
            dict(Counter(added)), len(new or ()) - len(added), len(before) - len(kept), dict(Counter(after.names))
        )

    def identify(
        self, items: Any, gallery: Any, *, top: int = 5, far: float | None = None, threshold: float | None = None
    ) -> list[Identification]:
        """Return, for each item, the `top` names of the gallery by their best items' scores.

        Args:
            gallery: A file that `enroll` wrote, which stays loaded until it changes. Or a folder with a folder or a
                file for each name, or a dict from each name to its items, which are embedded at each call.
            far: The share of strangers that may be given a name. By default 0.01.
            threshold: A score of your own choice.
        """
        whole_number("top", top)
        asked, search, calibration = collect_items(items, self._modality), self._search(gallery), self._card.calibration
        chosen, found = self._threshold(far, threshold, STRANGERS_NAMED, chances=len(search.gallery)), []
        # A gallery's own items stand in for strangers, unless they are documents, which are unlike any query.
        if chosen is not None and self._modality.for_queries() is self._modality:
            if threshold is None:
                chosen = search.held_to(chosen, far or STRANGERS_NAMED)
            else:
                search.warn_of_strangers(chosen, calibration)
        for item, matches in zip(asked, search.matches(self._embed(asked, queries=True), top), strict=True):
            name = matches[0].name if chosen is not None and matches[0].score >= chosen else None
            found.append(Identification(item.name, name, chosen, matches))
        return found

    def cluster(
        self,
        items: Any,
        *,
        clusters: int | None = None,
        threshold: float | None = None,
        superclasses: int | None = None,
        out: str | Path | None = None,
        force: bool = False,
    ) -> list[list[str]]:
        """Return groups of the items' names, the largest first. By default each group is meant to be one class.

        Args:
            clusters: Make so many.
            threshold: Join groups while the mean score between them reaches this.
            superclasses: Make so many groups of classes instead. `items` then have names, as a gallery's do.
            out: A CSV file to write, for `dataset=table` or for `dataset.superclasses`.
            force: Replace a file that `cluster` did not write.
        """
        from batchlab.inference import clustering

        if sum(option is not None for option in (clusters, threshold, superclasses)) > 1:
            raise UserError("clusters, threshold and superclasses each say how many groups there are. Give one.")
        if (path := None if out is None else Path(out).expanduser()) is not None:
            check_destination(path, ".csv")
        with guard_outputs("cluster", [path] if path else [], self._folder.existing_files, force):
            if superclasses is not None:
                return clustering.cluster_classes(*named_items(items, self._modality), self._embed, superclasses, path)
            given = collect_items(items, self._modality)
            clustering.check_sizes(len(given), "items", "clusters", clusters)
            if threshold is not None:
                threshold = self._threshold(None, threshold)
            elif clusters is None:
                threshold = clustering.usual_threshold(self._card.calibration, len(given))
            embeddings = self._embed(given)
            scores = CrossScorer(embeddings, *self._cohort)(embeddings)
            return clustering.cluster_items(given, scores, clusters, threshold, path)

    def evaluate(
        self,
        *overrides: str,
        data: Any = None,
        scores: str | Path | None = None,
        scores_format: str = "csv",
        force: bool = False,
    ) -> dict[str, Any]:
        """Return the metrics on other data or trials, or again on the run's own test data. The run is not changed.

        Args:
            overrides: Keys of `dataset`, `evaluation` and `loader`, such as "dataset.test_root=others".
            data: A Hugging Face dataset, or one from `batchlab.data.in_memory`.
            scores: A file to write the scores of a trial list to.
            scores_format: csv, kaldi or wespeaker.
            force: Replace a file that `evaluate` did not write.
        """
        from batchlab.inference.evaluating import evaluate  # Like the next two, it is slow to import.

        with self._named_data(overrides, data) as named:
            return evaluate(named, scores, scores_format, force)

    def calibrate(self, *overrides: str, out: str | Path, data: Any = None) -> dict[str, Any]:
        """Copy the model to a new folder, with thresholds that are fitted on what `evaluate` would score."""
        from batchlab.inference.calibrating import PAIRS, calibrate

        with self._named_data([f"evaluation.max_pairs={PAIRS}", *overrides], data) as named:
            return calibrate(named, Path(out).expanduser())

    def audit(self, *overrides: str, out: str | Path, data: Any = None, force: bool = False) -> dict[str, Any]:
        """Write ranked lists of likely faults, in all the run's data or in other. Returns how many of each kind."""
        from batchlab.inference.auditing import audit

        with self._named_data(overrides, data) as named:
            return audit(named, Path(out).expanduser(), force)

    def export(
        self, path: str | Path, *, preprocessing: bool = True, force: bool = False, format: str = "onnx"
    ) -> float | None:
        """Write the model for other tools. For ONNX, returns the largest difference between onnxruntime and torch.

        Args:
            preprocessing: With False, the run's transform, VAD or crops are left to whoever uses the file.
            force: Replace a file that `export` did not write.
            format: onnx, or sentence-transformers for a folder that `SentenceTransformer` loads.
        """
        one_of("format", format, ("onnx", "sentence-transformers"))
        attached = self._modality.attachments.values()
        inputs = [*self._folder.existing_files, *(each.path for each in attached if each.path)]
        if format != "onnx":
            write_sentence_transformer(self._run, Path(path).expanduser(), inputs, preprocessing, force)
            return None
        check_destination(path := Path(path).expanduser(), ".onnx")
        with guard_outputs("export", [path], inputs, force), preserve_global_generators():
            return export_onnx(self._run, path, preprocessing)

    @contextmanager
    def _named_data(self, overrides: Sequence[str], data: Any) -> Iterator["NamedData"]:
        from batchlab.inference.named_data import NamedData

        with preserve_global_generators(), self._run.compute.tune():
            yield NamedData.parse(self._run, [*self._dataset_keys, *overrides], data)

    def _embed_gallery(self, given: Any) -> Gallery:
        names, items = named_items(given, self._modality)
        embeddings = self._embed(items)
        return Gallery(names, [item.name for item in items], embeddings, self._digest, str(self._folder.path))

    def _stored_gallery(self, path: Path) -> Gallery:
        """Read a gallery, or return an empty one if there is no file yet."""
        if path.exists():
            return Gallery.read(path, self._digest)
        return Gallery([], [], torch.zeros(0), self._digest, str(self._folder.path))

    def _search(self, gallery: Any) -> Search:
        if not is_gallery_file(gallery):
            return Search(self._embed_gallery(gallery), *self._cohort)
        status = path.stat() if (path := Path(gallery).expanduser()).exists() else None
        stamp = status and (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if self._searched is None or self._searched[0] != stamp:
            if not len(stored := self._stored_gallery(path)):
                raise UserError(
                    f"{gallery} {'is empty' if status else 'does not exist'}. Fill it with batchlab enroll."
                )
            self._searched = stamp, Search(stored, *self._cohort)
        return self._searched[1]

    def _embed(self, given: list[NamedItem], queries: bool = False) -> torch.Tensor:
        run, card = self._run, self._card
        modality = run.modality.for_queries() if queries else run.modality
        items = Items.unlabelled(modality.source_of(given), np.arange(len(given)))
        with preserve_global_generators():
            embed = Embedder(run.network, run.loader, run.compute, card.evaluation)
            embeddings = embed(items, names=[item.name for item in given])
        return embeddings if card.reference is None else embeddings - card.reference.centre

    @property
    def _cohort(self) -> tuple[torch.Tensor | None, int | None]:
        reference = self._card.reference
        return None if reference is None else reference.means, self._card.evaluation.as_norm

    def _threshold(
        self, far: float | None, threshold: float | None, usual_far: float | None = None, chances: int = 1
    ) -> float | None:
        """Return the threshold to use. A stranger has `chances` pairs in a gallery, which share `far`."""
        calibration, run = self._card.calibration, self._folder.path
        if far is not None and threshold is not None:
            raise UserError("Both a false accept rate and a threshold are given. Give one.")
        if threshold is not None:
            if not math.isfinite(threshold):
                raise UserError(f"threshold={threshold} must be a score, such as threshold=0.5.")
            return float(threshold)
        data = "dataset.path=FILE" if self.modality == "texts" else "dataset.test_root=FOLDER"
        way_out = f"Fit one on labelled data: batchlab calibrate {run} {data} --out NEW_RUN"
        if calibration is None:
            if far is not None:
                raise UserError(f"{run} {NO_THRESHOLD}. {way_out}")
            warnings.warn(
                f"{run} {NO_THRESHOLD}, so scores are not judged, and nobody is named. {way_out}", stacklevel=3
            )
            return None
        if far is not None and not 0 < far < 1:
            raise UserError(f"far={far} must lie between 0 and 1, such as far=0.001.")
        if (far := far or usual_far) is None:
            return calibration.at_equal_error()
        # Only `identify` has a usual rate, and only it meets classes that the model was not trained on.
        lacks_strangers = usual_far is not None and self._card.classifies and self._card.calibrated_on is None
        among = f" among {chances:,} gallery items" if chances > 1 else ""
        shortage = calibration.shortage(far / chances, f"a false accept rate of {far:.2g}{among}")
        if lacks_strangers:
            shortage = f"The threshold errs toward rejecting, as the run's validation data has no strangers. {way_out}"
        if shortage:
            warnings.warn(shortage, Note, stacklevel=3)
        return calibration.safe_threshold(far / chances, lacks_strangers)
