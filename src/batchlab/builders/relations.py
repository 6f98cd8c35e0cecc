"""Checking that a sampler or a loss can work with the way in which the data says which items match."""

from batchlab.config.components import Component
from batchlab.data.corpus import Items
from batchlab.errors import UserError

WORDS = {"classes": "classes", "pairs": "pairs of a query and a positive", "scores": "scored pairs"}
SUITED = {
    "sampler": {
        "classes": "sampler=auto, or sampler=hard for hard negatives",
        "pairs": "sampler=pairs or sampler=neighbors",
        "scores": "sampler=pairs",
    },
    "loss": {"classes": "loss=auto", "pairs": "loss=infonce", "scores": "loss=cosent"},
}


def check_relation(component: Component, items: Items) -> None:
    """Refuse a component whose `relations` attribute lacks the data's. Without that attribute, it needs classes."""
    if items.relation not in (taken := getattr(component.target, "relations", ("classes",))):
        raise UserError(
            f"{component.key}={component.choice} needs {WORDS[taken[0]]}, and this data has {WORDS[items.relation]}. "
            f"Use {SUITED[component.key][items.relation]}."
        )
