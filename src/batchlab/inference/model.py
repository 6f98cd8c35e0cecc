"""A run's model, with the preprocessing, the scoring and the thresholds of its evaluation."""

import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from batchlab.compute.devices import Compute
from batchlab.config.components import Component, instantiate
from batchlab.config.trust import foreign_targets, require_trust
from batchlab.data.corpus import Corpus, Items
from batchlab.data.loader import Loader, globals_kept
from batchlab.errors import UserError, first_few, whole_number
from batchlab.evaluation.embedding import Embedder
from batchlab.evaluation.scoring import cross_scores, one_vector_each
from batchlab.evaluation.vectors import unit_vectors
from batchlab.inference.card import ModelCard
from batchlab.inference.exporting import export_onnx
from batchlab.inference.gallery import read_gallery
from batchlab.inference.inputs import NamedItem
from batchlab.inference.results import Identification, Match, Verification
from batchlab.models.weights import load_weights
from batchlab.runs.folder import RunFolder

PAIRS_AT_A_TIME = 1 << 20
NO_THRESHOLD = "had no validation pairs to fit a threshold on"


class TrainedModel:
    """An item is a path, a PIL image, or an array: a picture, a waveform at 16 kHz, or a vector.

    Where a method takes `items`, that is one item, a batch, a folder, a Kaldi folder, a file of arrays, or a list
    of any of these.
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
        self._folder, self._trust = RunFolder(Path(run).expanduser().absolute()), trust
        self._stored = card = ModelCard.read(self._folder)
        self._card = replace(card, inputs=card.inputs.aligning(align, detector, self._folder.detector).on(channel))
        if not trust:
            require_trust(foreign_targets([card.model, card.inputs.transform]), self._folder.path)
        self._compute = Compute.choose(device, "fp32")
        with globals_kept():
            network = Component.of("model", card.model).without_download().build(input_shape=tuple(card.inputs.shape))
            self._loader = Loader(transform=instantiate("dataset.transform", card.inputs.transform))
        load_weights(network, self._folder.weights)
        self._network = self._compute.place(network).eval()

    def embed(self, items: Any) -> np.ndarray:
        """[items, dimensions] in float32. Each row has length 1, so the product of two is their cosine."""
        embeddings = self._embedded(self._card.inputs.collect(items))
        return unit_vectors(one_vector_each(embeddings), len(embeddings)).numpy()

    def names(self, items: Any) -> list[str]:
        """What each row of `embed(items)` stands for: a file's path, an utterance's id, or an array's place."""
        return [given.name for given in self._card.inputs.collect(items)]

    def verify(self, a: Any, b: Any, *, far: float | None = None, threshold: float | None = None) -> Verification:
        """Whether two items are of one class, by default at the threshold of equal error rates.

        Args:
            far: The share of impostor pairs that may be accepted.
            threshold: A score of your own choice.
        """
        threshold, calibration = self._threshold(far, threshold), self._card.calibration
        sides = [self._card.inputs.collect(side) for side in (a, b)]
        if many := next((side for side in sides if len(side) > 1), None):
            raise UserError(f"verify takes one item on each side, and got {len(many):,}, from {many[0].name} on.")
        score = float(self._scores(*self._embedded([*sides[0], *sides[1]], judged=True).split(1))[0, 0])
        if threshold is None:
            return Verification(score, None, None, None, None)
        if calibration is None:
            return Verification(score, score >= threshold, threshold, None, None)
        llr = float(calibration.to_llrs(self._card.evaluation.target_prior)(score))
        return Verification(score, score >= threshold, threshold, *calibration.rates(threshold), llr)

    def identify(
        self, items: Any, gallery: Any, *, top: int = 5, far: float | None = None, threshold: float | None = None
    ) -> list[Identification]:
        """For each item, the `top` names of the gallery by their best items' scores.

        Args:
            gallery: A folder with a folder or a file for each name, or a dict from each name to its items.
            far: The share of strangers that may be given a name. By default the equal error rate.
            threshold: A score of your own choice.
        """
        whole_number("top", top)
        asked, (names, known) = self._card.inputs.collect(items), read_gallery(gallery, self._card.inputs)
        threshold = self._threshold(far, threshold, chances=len(known))
        embeddings, found = self._embedded(known, judged=True), []
        tiles = self._embedded(asked, judged=True).split(max(1, PAIRS_AT_A_TIME // len(known)))
        rows = (row for tile in tiles for row in self._scores(tile, embeddings))
        for item, scores in zip(asked, rows, strict=True):
            best: dict[str, Match] = {}
            for place in np.argsort(-scores, kind="stable"):
                best.setdefault(names[place], Match(names[place], float(scores[place]), known[place].name))
                if len(best) == top:
                    break
            first, *_ = matches = list(best.values())
            name = first.name if threshold is None or first.score >= threshold else None
            found.append(Identification(item.name, name, threshold, matches))
        return found

    def evaluate(
        self, *overrides: str, data: Corpus | None = None, scores: str | Path | None = None, scores_format: str = "csv"
    ) -> dict[str, Any]:
        """The metrics on other data or trials, or again on the run's own test data. Its folder is left as it is.

        Args:
            overrides: Keys of `dataset`, `evaluation` and `loader`, such as "dataset.test_root=others".
            data: From `batchlab.data.in_memory`.
            scores: A file to write the scores of a trial list to.
            scores_format: csv, kaldi or wespeaker.
        """
        from batchlab.inference.evaluating import evaluate  # It brings in the builders, which nothing else here needs.

        if (channel := self._card.inputs.channel) is not None:
            overrides = f"dataset.channel={channel}", *overrides
        with globals_kept(), self._compute.tuned():
            run = self._folder, self._card, self._network, self._compute
            return evaluate(*run, overrides, data, scores, scores_format, self._trust)

    def export(self, path: str | Path) -> float:
        """Write the model as ONNX. Returns the largest difference between onnxruntime's embeddings and torch's."""
        with globals_kept():
            return export_onnx(self._network, self._stored, Path(path).expanduser())

    def _embedded(self, given: list[NamedItem], judged: bool = False) -> torch.Tensor:
        """A silent clip would match any other silence, so it is an error where it is to be `judged`."""
        card, rows, silent = self._card, np.arange(len(given)), list[int]()
        items = Items(card.inputs.source(given), rows, np.zeros_like(rows), np.zeros(1))
        with globals_kept():
            embeddings = Embedder(self._network, self._loader, self._compute, card.evaluation)(items, silent=silent)
        if silent:
            fault = "no speech" if card.inputs.vad else "only silence"
            message = f"There is {fault} in {first_few(given[row].name for row in silent)}, which tells of no speaker."
            if judged:
                raise UserError(f"{message} Check the recording, or leave it out.")
            warnings.warn(message, stacklevel=3)
        return embeddings if card.reference is None else embeddings - card.reference.centre

    def _scores(self, asked: torch.Tensor, known: torch.Tensor) -> np.ndarray:
        reference = self._card.reference
        return cross_scores(asked, known, None if reference is None else reference.means, self._card.evaluation.as_norm)

    def _threshold(self, far: float | None, threshold: float | None, chances: int = 1) -> float | None:
        """A stranger has a chance against each item of a gallery, so a pair gets that share of the rate."""
        calibration, run = self._card.calibration, self._folder.path
        if far is not None and threshold is not None:
            raise UserError("Both a false accept rate and a threshold are given. Give one.")
        if threshold is not None:
            if not math.isfinite(threshold):
                raise UserError(f"threshold={threshold} must be a score, such as threshold=0.5.")
            return float(threshold)
        way_out = (
            "Give a threshold, which `batchlab evaluate` finds on other data, or train with validation data, such as "
            "dataset.validation=0.15."
        )
        if calibration is None:
            if far is not None:
                raise UserError(f"{run} {NO_THRESHOLD}. {way_out}")
            warnings.warn(f"{run} {NO_THRESHOLD}, so scores are not judged. {way_out}", stacklevel=3)
            return None
        if far is None:
            far = 0 if chances == 1 else calibration.eer()
            if far == 0:
                return calibration.at_equal_error()
        elif not 0 < far < 1:
            raise UserError(f"far={far} must lie between 0 and 1, such as far=0.001.")
        among = f" among {chances:,} gallery items" if chances > 1 else ""
        calibration.warn_if_too_small(far / chances, f"a false accept rate of {far:.2g}{among}")
        return calibration.at_false_accept_rate(far / chances)
