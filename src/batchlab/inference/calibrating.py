"""Copying a run with thresholds that are fitted on other data, for `batchlab calibrate`."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from batchlab.errors import UserError
from batchlab.evaluation.model_card import replace_calibration
from batchlab.evaluation.thresholds import Calibration
from batchlab.inference.evaluating import changed_scoring, embed_tests, open_for_testing, summarise_items
from batchlab.inference.loading import LoadedRun
from batchlab.inference.named_data import NamedData
from batchlab.runs.folder import RunFolder

PAIRS = 4_000_000
"""The most pairs. An evaluation takes fewer, but a gallery's threshold lies in the tail of impostor scores."""


def calibrate(named: NamedData, out: Path) -> dict[str, Any]:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists, and is left as it is. Name a new folder for the calibrated copy.")
    out.parent.mkdir(parents=True, exist_ok=True)
    run, (config, splits, is_own) = named.run, open_for_testing(named)
    if changed := changed_scoring(config, run.card):
        raise UserError(f"evaluation.{changed[0]} would fit thresholds to other scores than the model's. Leave it out.")

    evaluation, embedded = embed_tests(run, config, replace(splits, test_sets=()))
    test = evaluation.test
    if (calibration := test.calibration(test.score_pairs(embedded), embedded)) is None:
        raise UserError("This data has no pairs of both kinds. Give 2 classes or more, with 2 items in one of them.")
    _write_copy(run, calibration, summarise_items(splits.test), out)
    return {
        "out": str(out),
        "own_test_data": is_own,
        "items": len(splits.test),
        "classes": len(splits.test.classes),
        "left_out": splits.describe()["left_out"],
        "target_pairs": len(calibration.targets),
        "impostor_pairs": len(calibration.impostors),
        "eer": calibration.eer,
        "eer_threshold": calibration.at_equal_error(),
        "lowest_far": calibration.lowest_far,
    }


def _write_copy(run: LoadedRun, calibration: Calibration, data: dict[str, Any], out: Path) -> None:
    """Write the calibrated copy, which appears whole or not at all. The checkpoints stay with the run."""
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as temporary:
        (copy := Path(temporary, "copy")).mkdir()
        attached = [run.folder.path / attachment.name for attachment in run.modality.attachments.values()]
        for path in {*run.folder.results, *attached}:
            if path.is_file():
                shutil.copyfile(path, copy / path.name)
        replace_calibration(RunFolder(copy), run.card.reference, calibration, data)
        if out.exists():
            out.rmdir()
        copy.rename(out)
