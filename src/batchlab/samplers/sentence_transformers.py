"""The samplers as the `batch_sampler` of sentence-transformers' trainer. That library is never imported."""

from collections.abc import Iterator, Sequence
from typing import Any

from batchlab.errors import UserError
from batchlab.samplers.base import BatchSampler
from batchlab.samplers.no_duplicates import NoDuplicatesSampler
from batchlab.samplers.steps import adapts


class SentenceTransformersSampler:
    """Adapter that makes a sampler the `batch_sampler` of `SentenceTransformerTrainingArguments`.

    A sampler of classes reads the dataset's label column. A sampler of pairs reads its first two other columns.

    Args:
        sampler: The class of the sampler, which gets the `options` and the trainer's batch size and seed.
        model: The model in training, for a sampler that adapts. It embeds the dataset before each epoch.
    """

    def __init__(self, sampler: type[BatchSampler], model: Any = None, **options: Any) -> None:
        self.sampler, self.model, self.options = sampler, model, options

    def __call__(
        self, dataset: Any, batch_size: int, valid_label_columns: Sequence[str] | None = None, seed: int = 0, **_: Any
    ) -> "_Batches":
        labelled = [name for name in valid_label_columns or () if name in dataset.column_names]
        texts = [name for name in dataset.column_names if name not in (*labelled, "dataset_name")]
        of_pairs = issubclass(self.sampler, NoDuplicatesSampler)
        if len(texts) < 1 + of_pairs or not (of_pairs or labelled):
            wanted = "two columns of texts" if of_pairs else "a column of texts and one called label"
            raise UserError(f"{self.sampler.__name__} needs {wanted}, and the dataset has {dataset.column_names}.")
        columns = [list(dataset[name]) for name in texts[: 1 + of_pairs]]
        labels, more = (columns[0], {"positives": columns[1]}) if of_pairs else (list(dataset[labelled[0]]), {})
        # The trainer deals whole batches out to its ranks.
        options: dict[str, Any] = {"seed": seed, "rank": 0, "world_size": 1} | more | self.options
        sampler = self.sampler(labels, min(batch_size, len(labels)), **options)
        if adapts(sampler) and self.model is None:
            raise UserError(f"{self.sampler.__name__} follows the model's embeddings. Pass model=model too.")
        return _Batches(sampler, self.model if adapts(sampler) else None, columns)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the model out of the training arguments that the trainer saves with each checkpoint."""
        return vars(self) | {"model": None}


class _Batches:
    drop_last = True

    def __init__(self, sampler: Any, model: Any, columns: Sequence[Sequence[str]]) -> None:
        self._sampler, self._model, self._columns = sampler, model, columns
        self.batch_size, self.set_epoch = sampler.batch_size, sampler.set_epoch

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[list[int]]:
        if self._model is not None:
            options = {"normalize_embeddings": True, "show_progress_bar": False}
            self._sampler.observe_all(sum(self._model.encode(column, **options) for column in self._columns))
        yield from self._sampler
