"""Checking that a sampler or a loss can work with the way in which the data says which items match."""

from collections.abc import Sequence

from batchlab.config.components import Component
from batchlab.data.corpus import Items
from batchlab.errors import UserError

WORDS = {"classes": "classes", "pairs": "pairs of a query and a positive", "scores": "scored pairs"}
SUITED = {
    "sampler": {
        "classes": "sampler=auto, or sampler=hard for hard negatives",
        "pairs": "sampler=no_duplicates or sampler=neighbors",
        "scores": "sampler=no_duplicates",
    },
    "loss": {"classes": "loss=auto", "pairs": "loss=infonce", "scores": "loss=cosent"},
}


def relations_of(component: Component) -> Sequence[str]:
    """Return a component's `relations` attribute. Without one, it needs classes."""
    return getattr(component.target, "relations", ("classes",))


def check_relation(component: Component, items: Items) -> None:
    if items.relation not in (taken := relations_of(component)):
        raise UserError(
            f"{component.key}={component.choice} needs {WORDS[taken[0]]}, and this data has {WORDS[items.relation]}. "
            f"Use {SUITED[component.key][items.relation]}."
        )
