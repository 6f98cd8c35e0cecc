"""Large-margin fine-tuning (Thienpondt et al., 2021) as a run's last stage: longer crops, and a harder loss."""

from dataclasses import dataclass

from torch import nn

from batchlab.data.corpus import Items
from batchlab.losses.classification import AMSoftmaxLoss
from batchlab.losses.partial_fc import PartialFC
from batchlab.training.schedules import CosineSchedule, Schedule

WARMUP_SHARE = 0.1


@dataclass(frozen=True)
class LargeMargin:
    """The `steps` that follow the first `after`. `items` are the run's own, cropped as this stage wants them.

    It keeps no state: what a step does follows from its number.
    """

    after: int
    steps: int
    items: Items
    margin: float | None
    scale: float | None
    lr_factor: float

    def following(self, first: Schedule) -> Schedule:
        own = CosineSchedule(self.steps, warmup=WARMUP_SHARE * self.steps)
        return lambda done: first(done) if done < self.after else self.lr_factor * own(done - self.after)

    def adjust(self, loss: nn.Module, done: int) -> None:
        for classifier in margin_classifiers(loss) if done >= self.after else ():
            classifier.margin = classifier.margin if self.margin is None else self.margin
            classifier.scale = self.scale or classifier.scale


def margin_classifiers(loss: nn.Module) -> list[AMSoftmaxLoss | PartialFC]:
    return [part for part in loss.modules() if isinstance(part, AMSoftmaxLoss | PartialFC)]
