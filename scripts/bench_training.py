"""Train with batchlab and with the usual loop, on the CPU, and compare their speed and accuracy.

    python scripts/bench_training.py --omniglot FOLDER --faces FOLDER

The faces are JPEGs with a folder for each person, such as LFW; those with 4 photos or more are used. The usual loop
has PML's sampler, fp32 and its best number of workers, and batchlab's model, loss, schedule, split, batch and steps.
Exits with 1 if a target is missed.
"""

import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from measuring import arguments, in_fresh_process, print_machine, scratch, seconds, train_quietly, verdict
from pytorch_metric_learning.samplers import MPerClassSampler
from scipy import stats
from torch.utils.data import DataLoader
from usual_loader import Pictures

from batchlab.builders.data import build_splits
from batchlab.compute.devices import Compute
from batchlab.config.compose import compose, plain_values
from batchlab.config.validate import Config
from batchlab.data import ImageAugment
from batchlab.data.corpus import Items
from batchlab.evaluation import retrieval_metrics
from batchlab.system.limits import usable_cores

SEEDS = range(3)
COMMON = ["trainer.device=cpu", "dataset.validation=none", "group_size=4", "trainer.checkpoint_every=null"]
COMMON += ["sampler=m_per_class", "loss=default", "optimizer.lr=0.003"]  # The usual loop resolves no `auto`.


class Work(NamedTuple):
    name: str
    overrides: list[str]
    shape: tuple[int, int, int]
    targets: dict[str, float]


class Outcome(NamedTuple):
    items_per_second: float
    precision_at_1: float


def parts(work: Work, seed: int) -> tuple[Config, Items, Items, torch.nn.Module, torch.nn.Module]:
    config = Config(plain_values(compose(work.overrides)), {}, work.overrides)
    splits = build_splits(config)
    torch.manual_seed(seed)
    np.random.seed(seed)
    model = config.component("model").build(input_shape=work.shape)
    size = config.values["model"]["embedding_dim"]
    loss = config.component("loss").build(embedding_dim=size, num_classes=len(splits.train.classes))
    return config, splits.train, splits.test, model, loss


def usual_loop(work: Work, seed: int, workers: int, trial: bool = False) -> Outcome:
    """A trial takes a twelfth of the steps, and is not scored."""
    config, train, test, model, loss = parts(work, seed)
    steps, batch_size = config.trainer.steps // (12 if trial else 1), config.run.batch_size

    def pictures(items: Items, augment: ImageAugment | None = None) -> Pictures:
        return Pictures([items.source.path(row) for row in items.indices], items.labels.tolist(), work.shape, augment)

    sampler = MPerClassSampler(train.labels, 4, batch_size, length_before_new_iter=steps * batch_size)
    loader = DataLoader(
        pictures(train, config.component("augment").build()), batch_size, sampler=sampler, num_workers=workers
    )
    optimizer = config.component("optimizer").build(params=[*model.parameters(), *loss.parameters()])
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, config.component("schedule").build(total_steps=steps))
    start = time.perf_counter()
    for images, labels in loader:
        optimizer.zero_grad()
        loss(model(images), labels).backward()
        optimizer.step()
        schedule.step()
    speed = steps * batch_size / (time.perf_counter() - start)
    if trial:
        return Outcome(speed, np.nan)
    with torch.no_grad():
        embeddings = torch.cat([model.eval()(images) for images, _ in DataLoader(pictures(test), batch_size)])
    return Outcome(speed, retrieval_metrics(embeddings, test.labels)["precision_at_1"])


def batchlab_run(work: Work, seed: int, precision: str) -> Outcome:
    metrics = train_quietly(*work.overrides, f"seed={seed}", f"trainer.precision={precision}")
    return Outcome(metrics["items_per_second"], metrics["test"]["precision_at_1"])


def bare_step(work: Work, precision: str) -> float:
    """Items a second of batchlab's own forward pass, loss, backward pass and update, on one tensor in memory."""
    config, _, _, model, loss = parts(work, 0)
    compute, batch_size = Compute.choose("cpu", precision), config.run.batch_size
    embed = compute.training_pass(compute.place(model))
    optimizer = config.component("optimizer").build(params=[*model.parameters(), *loss.parameters()], fused=True)
    images, labels = torch.rand(batch_size, *work.shape), torch.arange(batch_size) // 4

    def run(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            loss(embed(images), labels).backward()
            optimizer.step()

    with compute.tune():
        run(3)
        steps = config.trainer.steps // 4
        return steps * batch_size / seconds(lambda: run(steps))


def compare(work: Work) -> list[bool]:
    counts = sorted({0, 1, min(4, usable_cores()), min(8, usable_cores())})
    trials = {workers: in_fresh_process(usual_loop, work, 0, workers, True).items_per_second for workers in counts}
    workers = max(trials, key=trials.__getitem__)
    print(
        f"\n{work.name}. The usual loop by workers: " + ", ".join(f"{n}: {speed:.0f}/s" for n, speed in trials.items())
    )

    auto = Compute.choose("cpu").precision
    usual, bare, ours = [], [], {precision: [] for precision in dict.fromkeys([auto, "fp32"])}
    for seed in SEEDS:  # In turns, so that a slow spell of the machine hits all sides.
        usual.append(in_fresh_process(usual_loop, work, seed, workers))
        for precision, outcomes in ours.items():
            outcomes.append(in_fresh_process(batchlab_run, work, seed, precision))
        bare.append(in_fresh_process(bare_step, work, auto))

    def speed(outcomes: list[Outcome]) -> float:
        return statistics.median(outcome.items_per_second for outcome in outcomes)

    for name, outcomes in {"usual loop": usual, **{f"batchlab {key}": value for key, value in ours.items()}}.items():
        each = "   ".join(f"{items:.1f}/s P@1 {score:.3f}" for items, score in outcomes)
        print(f"{name:14}{speed(outcomes):7.1f} items/s {speed(outcomes) / speed(usual):5.2f}x   by seed: {each}")
    gain, share = speed(ours[auto]) / speed(usual), speed(ours[auto]) / statistics.median(bare)
    own, theirs = ([outcome.precision_at_1 for outcome in outcomes] for outcomes in (ours[auto], usual))
    p = stats.ttest_ind(own, theirs, equal_var=False).pvalue
    return [
        verdict(f"{gain:.2f}x the usual loop (target {work.targets[auto]}x)", gain >= work.targets[auto]),
        verdict(f"{share:.0%} of the bare step's {statistics.median(bare):.1f} items/s (target 90%)", share >= 0.9),
        verdict(
            f"P@1 {np.mean(own):.3f} against {np.mean(theirs):.3f}, Welch's p {p:.2f} (target 0.05 or more)", p >= 0.05
        ),
    ]


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--omniglot", type=Path, metavar="FOLDER", help="with the two zips, or unpacked")
    parser.add_argument("--faces", type=Path, metavar="FOLDER")
    given = parser.parse_args()
    if not (given.omniglot or given.faces):
        parser.error("give --omniglot, --faces or both")
    print_machine()
    results = []
    with scratch() as folder:
        if given.omniglot:
            data = ["dataset=omniglot", f"dataset.root='{given.omniglot}'"]
            settings = [*COMMON, *data, "model=convnet", "batch_size=128", "trainer.steps=300"]
            results += compare(Work("Omniglot, convnet, 28 px", settings, (1, 28, 28), {"bf16": 3.8, "fp32": 3}))
        if given.faces:
            (folder / "faces").mkdir()
            for person in given.faces.iterdir():
                if len(list(person.glob("*.jp*g"))) >= 4:
                    (folder / "faces" / person.name).symlink_to(person.absolute())
            data = ["dataset=folder", f"dataset.root='{folder / 'faces'}'", "dataset.image_size=112", "augment=photo"]
            settings = [*COMMON, *data, "model=resnet18", "batch_size=64", "trainer.steps=72", "optimizer.lr=0.001"]
            results += compare(Work("JPEG faces, ResNet-18, 112 px", settings, (3, 112, 112), {"bf16": 2.5, "fp32": 2}))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
