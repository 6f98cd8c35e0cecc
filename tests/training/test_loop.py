import copy
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from pytorch_metric_learning import losses as pml
from torch import nn

from batchlab import UserError
from batchlab.compute.devices import Compute
from batchlab.data import ImageAugment
from batchlab.data.loader import Batch, Loader
from batchlab.evaluation.embedding import Embedder
from batchlab.losses import AAMSoftmaxLoss, DefaultLoss, GE2ELoss, PMLLoss, ProtoLoss, SoftmaxProtoLoss, TripletLoss
from batchlab.models import MLP, ConvNet
from batchlab.runs.folder import RunFolder
from batchlab.samplers import HardClassSampler, MetaSampler
from batchlab.samplers.steps import batches_between
from batchlab.training import CosineSchedule
from batchlab.training.checkpoints import read_checkpoint
from batchlab.training.loggers import HistoryLogger, Logger
from batchlab.training.loop import TrainingLoop
from batchlab.training.state import TrainState
from batchlab.training.validation import Validation
from tests.support import GPUS, history, losses
from tests.training.parts import ITEMS, trainer_of


def trainer(steps, device="cpu", precision="fp32", sampler=MetaSampler, **changes):
    torch.manual_seed(0)
    compute = Compute.choose(device, precision)
    model, loss = compute.place(MLP((5,), 8, [16], dropout=0.3)), compute.place(DefaultLoss(8, 6))
    optimizer = torch.optim.Adam([*model.parameters(), *loss.parameters()], lr=0.02)
    state = TrainState(model, loss, optimizer, compute.scaler(), sampler(ITEMS.labels, 8))
    return trainer_of(state, steps, compute, **changes)


def fit(trainer, path, validation=None):
    path.mkdir(exist_ok=True)
    TrainingLoop(trainer, validation, [HistoryLogger(RunFolder(path).history)], folder=RunFolder(path)).fit()
    return trainer.state.model.state_dict()


@pytest.mark.parametrize("stop", [4, 6, 9])
@pytest.mark.parametrize("sampler", [MetaSampler, partial(HardClassSampler, refresh_every=2)], ids=["meta", "hard"])
def test_the_checkpoint_holds_all_that_the_next_step_depends_on(stop, sampler, tmp_path):
    undisturbed = fit(trainer(20, sampler=sampler), tmp_path / "whole")
    fit(trainer(stop, sampler=sampler, loader=Loader(workers=2)), tmp_path / "start")
    resumed = trainer(20, sampler=sampler, checkpoint_every=1)
    resumed.state.load_state_dict(read_checkpoint(RunFolder(tmp_path / "start"))[0])
    torch.testing.assert_close(fit(resumed, tmp_path / "rest"), undisturbed, rtol=0, atol=0)
    assert losses(tmp_path / "start") + losses(tmp_path / "rest") == losses(tmp_path / "whole")


@pytest.mark.parametrize(("monitor", "best"), [("map_at_r", 6), ("eer", 8)])
def test_the_model_ends_with_the_best_weights_and_a_tie_goes_to_the_later(monitor, best, tmp_path):
    class Scripted:
        keys = (monitor,)
        needed = ()
        scores = iter([0.9, 0.5, 0.9, 0.1, 0.3])

        def score(self, embed):
            return {monitor: next(self.scores)}

    watched = fit(trainer(9), tmp_path / "watched", Validation(Scripted(), Embedder(None, None, None, None), monitor))
    torch.testing.assert_close(watched, fit(trainer(best), tmp_path / "stopped"))
    assert [row["step"] for row in history(tmp_path / "watched") if row[f"val_{monitor}"]] == list("24689")


@pytest.mark.parametrize("ahead", [1, 20])
def test_a_loss_that_is_not_finite_stops_the_run_before_it_corrupts_the_checkpoint(ahead, tmp_path, monkeypatch):
    class Breaks(nn.Module):
        def forward(self, embeddings, labels):
            return embeddings.sum() * (torch.nan if broken.state.step == 4 else 1)

    monkeypatch.setattr(Compute, "steps_ahead", ahead)
    broken = trainer(9, eval_every=None, checkpoint_every=3)
    broken.state.loss = Breaks()
    with pytest.raises(ValueError, match="nan at step 5"):
        fit(broken, tmp_path)
    assert len(history(tmp_path)) == 4
    broken.state.load_state_dict(read_checkpoint(RunFolder(tmp_path))[0])
    assert broken.state.step == 3
    assert all(parameter.isfinite().all() for parameter in broken.state.model.parameters())


def test_every_logger_gets_each_step_and_needs_no_run_folder():
    class Recorder(Logger, list):
        def log_step(self, row, validation):
            self.append((row["step"], validation))

    loggers = [Recorder(), Recorder()]
    TrainingLoop(trainer(3), loggers=loggers).fit()
    assert loggers == [[(1, None), (2, {}), (3, {})]] * 2


def test_a_margin_rises_over_the_epochs_given(tmp_path):
    running, margins = trainer(20), []
    running.state.loss = AAMSoftmaxLoss(8, 6, margin=0.2, margin_ramp=[1, 2.5])
    running.state.loss.register_forward_hook(lambda loss, *_: margins.append(loss.margin))
    fit(running, tmp_path)
    assert margins == pytest.approx([0] * 6 + [0.2 * (1 - 0.1 ** (step / 3)) for step in range(9)] + [0.2] * 5)


def test_reading_the_losses_late_as_on_a_gpu_changes_nothing(tmp_path, monkeypatch):
    def run(name):
        return fit(trainer(20, sampler=partial(HardClassSampler, refresh_every=4), eval_every=7), tmp_path / name)

    at_once = run("at once")
    monkeypatch.setattr(Compute, "steps_ahead", 3)
    torch.testing.assert_close(run("late"), at_once, rtol=0, atol=0)
    assert losses(tmp_path / "late") == losses(tmp_path / "at once")


@pytest.mark.parametrize(
    "loss",
    [
        *(DefaultLoss(8, 6), AAMSoftmaxLoss(8, 6), ProtoLoss(), SoftmaxProtoLoss(8, 6), GE2ELoss(), TripletLoss()),
        *(DefaultLoss(8, 6, memory=9), GE2ELoss(memory=9)),
    ],
    ids=type,
)
def test_a_step_never_asks_the_device_for_a_value(loss):
    """The meta device has shapes and no values, so whatever would wait for a GPU fails on it."""
    compute = Compute(torch.device("meta"), "fp32")
    model = compute.place(ConvNet((3, 8, 8), 8))
    optimizer = torch.optim.SGD([*model.parameters(), *compute.place(loss).parameters()])
    running = trainer(1, augment=ImageAugment(rotate=5, contrast=0.1))
    running.compute, running.state = compute, replace(running.state, model=model, loss=loss, optimizer=optimizer)
    queued = running.step(Batch(torch.arange(4), torch.zeros(4, 3, 8, 8, dtype=torch.uint8), torch.arange(4) // 2, 4))
    assert queued.loss.is_meta
    assert model.head.weight.grad.is_meta


def test_compiling_serves_training_and_leaves_the_weights_their_names(tmp_path, monkeypatch):
    graphs = []
    monkeypatch.setattr(
        torch, "compile", partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph)
    )
    compiled = trainer(6)
    compiled.compute = Compute.choose("cpu", "fp32", compile=True)
    torch.testing.assert_close(fit(compiled, tmp_path / "compiled"), fit(trainer(6), tmp_path / "plain"))
    assert len(graphs) == 1


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_it_learns_on_each_device_in_each_precision(device, precision, tmp_path):
    running, seen = trainer(60, device, precision, schedule=CosineSchedule(60)), set()
    running.state.model.register_forward_hook(lambda _, __, output: seen.add(output.dtype))
    fit(running, tmp_path)
    values = np.array(losses(tmp_path), dtype=float)
    assert values[-10:].mean() < 0.8 * values[:5].mean()
    assert seen == {{"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]}


def test_workers_never_draw_past_an_adaptive_samplers_next_refresh(tmp_path):
    class Watcher(list):
        refresh_every, observed = 3, 0

        def __iter__(self):
            for batch in super().__iter__():
                seen_at_draw.append(self.observed)
                yield batch

        def observe(self, indices, embeddings):
            assert (indices.tolist(), embeddings.shape, embeddings.requires_grad) == ([4, 7], (2, 8), False)
            self.observed += 1

    seen_at_draw = []
    fit(trainer(9, sampler=lambda *_: Watcher([[4, 7]] * 5), loader=Loader(workers=2)), tmp_path)
    assert seen_at_draw == [0, 0, 0, 3, 3, 5, 5, 5, 8]


def test_steps_run_through_the_epochs_of_any_sampler():
    reference = MetaSampler(ITEMS.labels, 8)
    stream = [batch for _ in range(3) for batch in reference]
    assert list(batches_between(MetaSampler(ITEMS.labels, 8), 4, 15)) == stream[4:15]
    assert list(batches_between([[0], [1]], 1, 4)) == [[1], [0], [1]]


def test_a_sampler_that_breaks_its_word_is_named():
    class Boastful(list):
        def __len__(self):
            return 5

    with pytest.raises(ValueError, match="length 5, but its epoch ended after 2"):
        list(batches_between(Boastful([[0], [1]]), 0, 9))
    with pytest.raises(ValueError, match="single indices"):
        list(batches_between([0, 1], 0, 9))


def pml_loss(name):
    inner = {"loss": pml.ContrastiveLoss()}
    options = {
        "CrossBatchMemory": inner | {"memory_size": 20},
        "MultipleLosses": {"losses": [pml.CrossBatchMemory(inner["loss"], 8, 20)]},
        "P2SGradLoss": {"descriptors_dim": 8},
        "RankedListLoss": {"margin": 0.4, "Tn": 1},
    }
    return PMLLoss(name, 8, 6, options.get(name))


@pytest.mark.parametrize("name", [name for name in dir(pml) if re.fullmatch("(?!Generic).*(Loss|Losses|Memory)", name)])
@pytest.mark.slow
def test_each_loss_of_pml_resumes_exactly_or_is_refused_by_name(name, tmp_path):
    def with_it(steps):
        running = trainer(steps)
        running.state.loss = pml_loss(name)
        return running

    if name in ("VICRegLoss", "SelfSupervisedLoss", "ManifoldLoss"):
        with pytest.raises(UserError, match=name):
            pml_loss(name)
        return
    fit(with_it(7), tmp_path / "whole"), fit(with_it(3), tmp_path / "start")
    resumed = with_it(7)
    resumed.state.load_state_dict(read_checkpoint(RunFolder(tmp_path / "start"))[0])
    fit(resumed, tmp_path / "rest")
    assert losses(tmp_path / "start") + losses(tmp_path / "rest") == losses(tmp_path / "whole")


def test_fused_adam_resumes_from_moments_in_another_memory_layout():
    def stepped(layout, stored=None):
        model = nn.Conv2d(3, 4, 3, bias=False).to(memory_format=layout)
        state = TrainState(
            model, nn.Identity(), torch.optim.Adam(model.parameters(), fused=True), Compute.choose("cpu").scaler(), []
        )
        if stored is not None:
            state.load_state_dict(copy.deepcopy(stored))
        model.weight.grad = torch.empty_like(model.weight).copy_(torch.linspace(-1, 2, 108).view(4, 3, 3, 3))
        state.optimizer.step()
        return state.state_dict()

    stored = stepped(torch.contiguous_format)
    same, other = (stepped(layout, stored)["model"] for layout in (torch.contiguous_format, torch.channels_last))
    torch.testing.assert_close(other, same)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_clipping_limits_the_models_step_and_not_the_losss(precision):
    def moves(limit):
        run = trainer(1, precision=precision, clip_grad_norm=limit)
        parts = list(run.state.model.parameters()), list(run.state.loss.parameters())
        run.state.optimizer = torch.optim.SGD([*parts[0], *parts[1]], lr=1)
        run.state.scaler = torch.amp.GradScaler("cpu", init_scale=64, enabled=precision == "fp16")
        before = [nn.utils.parameters_to_vector(part) for part in parts]
        TrainingLoop(run).fit()
        return [
            (nn.utils.parameters_to_vector(part) - old).norm().item() for part, old in zip(parts, before, strict=True)
        ]

    free = moves(None)
    assert moves(free[0] / 4) == pytest.approx([free[0] / 4, free[1]], rel=1e-3)
    assert moves(free[0] * 2) == pytest.approx(free)
