"""Building the sampler, on the training labels."""

import numpy as np

from batchlab.builders.relations import check_relation
from batchlab.config.components import Component
from batchlab.config.validate import Config
from batchlab.data.corpus import Items
from batchlab.data.loader import seed_globals
from batchlab.data.pair_items import PairItems
from batchlab.errors import UserError
from batchlab.samplers.classes import ClassIndex
from batchlab.samplers.sizes import sampler_arguments
from batchlab.samplers.steps import Sampler
from batchlab.seeding import Purpose, derived_seed


def build_sampler(config: Config, items: Items) -> Sampler:
    """Build the sampler of a config whose batch size and group size are resolved."""
    component, settings = config.component("sampler"), config.run
    check_relation(component, items)
    supplied = sampler_arguments(int(settings.batch_size), int(settings.group_size), settings.seed, len(items.classes))
    # By name, so that options and warnings speak of the user's own labels. Our samplers need no name for each item.
    ours = component.target.__module__.startswith("batchlab.samplers.")
    labels = ClassIndex(items.classes, items.labels) if ours else items.classes[items.labels]
    if component.takes("labels_2d"):
        supplied["labels_2d"] = labels if ours and component.options.get("clusters") else _hierarchy(component, items)
    if isinstance(items, PairItems):
        supplied["positives"] = items.pairs.documents
        supplied["sources"] = items.pairs.sources if items.pairs.sources.any() else None
    if config.sampler.across_recordings:
        supplied["recordings"] = _recordings(component, items)
    seed_globals(derived_seed(settings.seed, Purpose.SAMPLER))  # A user's sampler may draw from them.
    sampler = component.build(labels=labels, **supplied)
    if len(sampler) == 0:
        raise UserError(f"sampler={component.choice} has no batches. Try a smaller batch_size.")
    return sampler


def _hierarchy(component: Component, items: Items) -> np.ndarray:
    if items.superclasses is None:
        raise UserError(
            f"sampler={component.choice} needs superclasses, and this data has none. Supply them with:\n"
            "  dataset.class_depth=2          for folders laid out as superclass/class/image\n"
            "  dataset.superclasses=FILE.csv  with a row of class,superclass for each class folder\n"
            "  a column called superclass     for dataset=table, or an array of that name for dataset=tensor\n"
            + "  sampler.clusters=auto          to find them by clustering the classes\n" * component.takes("clusters")
            + "Or use a sampler for flat data, such as sampler=meta."
        )
    return np.column_stack([items.classes[items.labels], items.superclasses.astype(str)])


def _recordings(component: Component, items: Items) -> np.ndarray:
    if not component.takes("recordings"):
        raise UserError(
            f"sampler={component.choice} makes no groups to spread over recordings. Use a sampler that does, such as "
            "sampler=meta, or sampler.across_recordings=false."
        )
    if items.recordings is None:
        raise UserError(
            "sampler.across_recordings=true needs recordings, and this data has none. Supply them with:\n"
            "  dataset.class_depth=1    for folders laid out as class/recording/file\n"
            "  dataset.recordings=NAME  for a table's column, a Kaldi folder's file such as utt2reco, or an array of "
            "dataset=tensor"
        )
    return items.recordings
