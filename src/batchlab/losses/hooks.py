"""The methods that training calls on a loss. Each is optional, for batchlab's losses and a user's alike.

- `set_optimizer_class(kind)` is called once, before the optimiser is built.
- `keep_only(classes)` is called once on each of several ranks, with that rank's `range` of the classes. The loss drops
  the other classes' rows from its parameters. Training does not average those parameters' gradients over the ranks, and
  joins their rows for a checkpoint.
- `set_progress(epochs)` is called before each step, with the epochs done so far.
- `set_margin(margin, scale)` is called after that in large-margin fine-tuning, also on submodules. None keeps a value.
- `around_optimizer_step(optimizer)` returns a context manager, within which the optimiser takes its step.
"""

from typing import Any

from torch import nn


def call_hook(loss: nn.Module, name: str, *arguments: Any, default: Any = None) -> Any:
    """Call one of the loss's hooks, or return `default` if the loss lacks it."""
    hook = getattr(loss, name, None)
    return default if hook is None else hook(*arguments)


def margin_classifiers(loss: nn.Module) -> list[Any]:
    """Return the modules in the loss that have `set_margin`."""
    return [module for module in loss.modules() if hasattr(module, "set_margin")]
