"""The `dataset` and `loader` sections of the config."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from batchlab.class_names import Sameness
from batchlab.data.modalities.audio.settings import AudioReading
from batchlab.data.modalities.image.settings import ImageReading
from batchlab.errors import UserError, number_in, positive
from batchlab.options.settings import Settings, setting

TEST_SET_PATHS = ("trials", "root", "enrollment", "templates", "landmarks")


def is_pickled_pairs(path: object) -> bool:
    """Return True if a path, or a setting that may be one, names a `.bin` file of pairs."""
    return str(path).lower().endswith(".bin")


@dataclass(frozen=True)
class DataSettings(ImageReading, AudioReading):
    """The settings by which any dataset is read and split."""

    split: Literal["auto", "classes", "items"] = setting(
        "auto", "classes scores unseen classes. items scores unseen items of the training classes."
    )
    split_seed: int = setting(
        0, "Fixes the split and the sampled pairs and episodes, so that runs with other seeds share them.", at_least=0
    )
    split_version: Literal[1, 2] = setting(2, "1 splits as batchlab 0.1 did, leaks included. Its runs keep that.")
    keep_together: Sequence[Literal["recordings", "near_copies"]] = setting(
        ("recordings", "near_copies"), "The groups of items that stay on one side of a split. Exact copies always do."
    )
    ambiguous_labels: Sameness = setting(
        "ask", "same or different: how to treat Anna and anna, or one label under two superclasses. ask stops the run."
    )
    shared_names: Sameness = setting(
        "ask", "same or different: how to treat a held-out class that has a training class's number. ask stops the run."
    )
    validation: float | str | None = setting(
        0.15, "The validation data: a share of the training data, a folder, a trial list, a .bin file, or none."
    )
    validation_like_test: bool = setting(
        True, "Where the test data has its own superclasses, cameras or trials, draw and score validation likewise."
    )
    validation_documents: int = setting(
        1000,
        "Validation queries search among their own documents, and others of the corpus up to this many.",
        at_least=0,
    )
    validation_seed: int | None = setting(
        None, "Draws the validation share anew, and leaves the test data alone. null follows split_seed.", at_least=0
    )
    cv_folds: int | None = setting(
        None, "Cut the training classes into this many folds, in place of a validation share.", at_least=2
    )
    cv_fold: int = setting(0, "The fold to validate on, from 0.", at_least=0)
    test: float = setting(0.2, "The share held out for testing, where the data brings no test part.")
    test_sets: Mapping[str, Any] | None = setting(
        None, "Trial lists, .bin files or IJB folders to test on, by name: {lfw:lfw.bin,cfp_fp:cfp_fp.bin}."
    )
    enrollment: Any = setting(
        None, "A list of the items of each enrolled model in the trials, such as Kaldi's spk2utt.", passed_on=True
    )
    metadata: str | None = setting(None, "A table of classes or files, with the columns that evaluation.groups names.")
    on_error: Literal["stop", "skip"] = setting(
        "stop", "stop lists the unreadable files before training. skip leaves them out."
    )
    encoding: str | None = setting(
        None, "The encoding of the dataset's lists, such as shift_jis. null detects the usual ones.", passed_on=True
    )
    transform: Mapping[str, Any] | None = setting(None, "Your own change to each item, named by _target_.")
    train_transform: Mapping[str, Any] | None = setting(None, "Your own change to each item of a training batch.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cv_fold >= (self.cv_folds or 1):
            raise UserError(f"cv_fold={self.cv_fold} counts from 0, so it needs at least cv_folds={self.cv_fold + 1}.")
        number_in("validation", self.validation_share, 0, 0.95, example=0.15)
        number_in("test", self.test, 0.001, 0.95, example=0.2)
        for name in ("transform", "train_transform"):
            if getattr(self, name) is not None and "_target_" not in getattr(self, name):
                raise UserError(f"{name}={{...}} names no class. Write {name}={{_target_:my_module.MyTransform}}.")
        asks = {self.ambiguous_labels, self.shared_names} == {"ask"}
        if self.split_version == 1 and not (len(self.keep_together) == 2 and asks and self.validation_like_test):
            raise UserError(
                "split_version=1 has no use for keep_together, ambiguous_labels, shared_names or "
                "validation_like_test. Leave them out."
            )
        _check_test_sets(self.test_set_paths)

    @property
    def test_set_paths(self) -> dict[str, Mapping[str, str]]:
        """The paths of each named test set that is not null: `trials`, and perhaps other `TEST_SET_PATHS`."""
        given = {name: paths for name, paths in (self.test_sets or {}).items() if paths is not None}
        return {name: paths if isinstance(paths, Mapping) else {"trials": paths} for name, paths in given.items()}

    @property
    def validation_share(self) -> float:
        return 0 if self.validation is None or isinstance(self.validation, str) else self.validation

    @property
    def validation_path(self) -> str | None:
        return self.validation if isinstance(self.validation, str) and self.validation.lower() != "none" else None

    @property
    def validates_on_pairs(self) -> bool:
        """True if the validation data is a `.bin` file of pairs, which is no part of the dataset."""
        return is_pickled_pairs(self.validation)


@dataclass(frozen=True)
class LoaderSettings(Settings):
    """The settings by which items are decoded and batched. No result depends on them."""

    workers: int | Literal["auto"] = setting("auto", "The number of processes that read batches.", at_least=0)
    cache: bool = setting(True, "Decode each file once, into the cache folder. Results are the same without it.")
    cache_gb: float = setting(20, "The most that decoded files may take in the cache, for all datasets together.")

    def __post_init__(self) -> None:
        super().__post_init__()
        positive("cache_gb", self.cache_gb, example=20)


def _check_test_sets(sets: Mapping[str, Mapping[str, str]]) -> None:
    taken = {"test", "validation"}
    for name, paths in sets.items():
        if not re.fullmatch(r"[\w-]{1,64}", str(name)) or str(name).casefold() in taken:  # It goes into a file's name.
            raise UserError(
                f"test_sets={{...}} has a set called {name}. Give each a name of its own, of letters, digits, _ and -, "
                "other than test and validation."
            )
        taken.add(str(name).casefold())
        known = "trials" in paths and paths.keys() <= set(TEST_SET_PATHS)
        if not known or not all(isinstance(path, str) and path for path in paths.values()):
            raise UserError(
                f"test_sets={{{name}:...}} must be a path, or have paths as {', '.join(TEST_SET_PATHS)}, such as "
                f"test_sets={{{name}:{{trials:pairs.txt,root:photos}}}}."
            )
