"""What a GPU needs. Tests marked `gpu` use a real one, and the others go as far as a CPU can."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
import soundfile
import torch

import batchlab
from batchlab.builders.model import build_compute
from batchlab.compute.devices import Compute
from batchlab.compute.ranks import Ranks
from batchlab.config.compose import compose, plain_values
from batchlab.config.validate import Config
from batchlab.data import in_memory
from batchlab.data.loader import Loader
from batchlab.sweeps.local.serving import count_gpus
from batchlab.system.faults import MachineFault, explain_machine_faults
from batchlab.system.onnx import onnx_session
from batchlab.system.tensors import send_to_device
from tests.support import GPUS, REPOSITORY, losses, python

two_gpus = pytest.mark.skipif(
    not torch.cuda.is_available() or torch.cuda.device_count() < 2, reason="It needs two CUDA devices"
)
EXACT = ["trainer.precision=fp32", "trainer.steps=6", "batch_size=16", "optimizer.lr=1e-4", "schedule=constant"]


def numbers(folder):
    return list(map(float, losses(folder)))


@pytest.fixture
def voices(tmp_path):
    rng = np.random.default_rng(0)
    for speaker, clip in np.ndindex(24, 4):
        (tmp_path / f"voices/{speaker}").mkdir(parents=True, exist_ok=True)
        wave = 0.3 * np.sin(np.arange(4000 + 500 * clip) * (0.1 + 0.1 * speaker))
        soundfile.write(tmp_path / f"voices/{speaker}/{clip}.wav", wave + rng.normal(0, 0.05, len(wave)), 16000)
    return ["dataset=audio_folder", f"dataset.root={tmp_path}/voices", "dataset.crop_frames=20", "augment=specaugment"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pictures", "voices", "vectors"])
def test_loader_workers_change_no_loss(kind, tmp_path, request):
    for workers in ("0", "2"):
        settings = *request.getfixturevalue(kind), *EXACT, "trainer.device=cpu", f"loader.workers={workers}"
        batchlab.train(*settings, folder=tmp_path / workers)
    assert len(losses(tmp_path / "0")) == 6
    assert losses(tmp_path / "2") == losses(tmp_path / "0")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pictures", "voices", "vectors"])
@pytest.mark.parametrize("device", GPUS)
def test_a_gpu_trains_and_scores_as_the_cpu_does(device, kind, tmp_path, request):
    data = request.getfixturevalue(kind)
    batchlab.train(*data, *EXACT, "trainer.device=cpu", "loader.workers=0", folder=tmp_path / "cpu")
    batchlab.train(*data, *EXACT, f"trainer.device={device}", "loader.workers=2", folder=tmp_path / "other")
    assert numbers(tmp_path / "other") == pytest.approx(numbers(tmp_path / "cpu"), rel=0.02)
    items = data[1].partition("=")[2]
    here, there = (batchlab.load(tmp_path / "other", device=name).embed(items) for name in ("cpu", device))
    assert np.abs(here - there).max() < 1e-4  # TF32 is ten times coarser.


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("device", GPUS)
@pytest.mark.slow
def test_a_run_resumes_on_another_kind_of_device(device, first, pictures, tmp_path):
    batchlab.train(*pictures, *EXACT, "trainer.device=cpu", folder=tmp_path / "whole")
    for name, steps in zip([device, "cpu"] if first else ["cpu", device], (3, 6), strict=True):
        batchlab.train(*pictures, *EXACT, f"trainer.steps={steps}", f"trainer.device={name}", folder=tmp_path / "moved")
    assert "Resuming after step 3" in (tmp_path / "moved/train.log").read_text()
    assert numbers(tmp_path / "moved") == pytest.approx(numbers(tmp_path / "whole"), rel=0.02)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.slow
def test_a_run_resumes_between_the_cpus_form_of_its_state_and_that_of_mps(first, pictures, tmp_path, monkeypatch):
    settings = *pictures, *EXACT, "trainer.device=cpu", "optimizer.lr=1e-3"
    batchlab.train(*settings, folder=tmp_path / "whole")
    for as_on_mps, steps in ((first, 3), (not first, 6)):
        with monkeypatch.context() as patch:
            if as_on_mps:  # There the optimiser is not fused, and the weights are not channels-last.
                patch.setattr(Compute, "fuses", lambda *_: False)
                patch.setattr(Compute, "place", lambda _, module: module)
            batchlab.train(*settings, f"trainer.steps={steps}", folder=tmp_path / "moved")
    assert "Resuming after step 3" in (tmp_path / "moved/train.log").read_text()
    assert numbers(tmp_path / "moved") == pytest.approx(numbers(tmp_path / "whole"), rel=1e-3)


@pytest.mark.gpu
@two_gpus
def test_the_second_gpu_is_the_current_one_for_the_length_of_a_run():
    with Compute.choose("cuda:1").tune():
        assert torch.zeros(1, device="cuda").device.index == 1
    assert torch.cuda.current_device() == 0


@pytest.mark.gpu
@two_gpus
def test_two_gpus_train_as_one_does(pictures, tmp_path):
    batchlab.train(*pictures, *EXACT, "trainer.device=cuda", folder=tmp_path / "one")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    done = python(*launcher, REPOSITORY / "train.py", *pictures, *EXACT, f"hydra.run.dir={tmp_path}/two")
    assert done.returncode == 0, done.stderr
    assert numbers(tmp_path / "two") == pytest.approx(numbers(tmp_path / "one"), rel=0.02)


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_running_out_of_memory_names_the_way_out(device, tmp_path):
    if device == "mps":
        pytest.skip("MPS refuses a buffer of this size before it runs out")
    with pytest.raises(batchlab.UserError, match=r"trainer\.micro_batch_size"), explain_machine_faults(tmp_path):
        # In a thread of its own, since glibc moves a thread to another arena for good once an allocation fails.
        ThreadPoolExecutor(1).submit(torch.empty, 2**50, device=device).result()


def test_scoring_on_cuda_is_in_true_fp32_and_untuned_and_leaves_the_settings_as_they_were(monkeypatch):
    entered, cudnn = [], torch.backends.cudnn
    monkeypatch.setattr(torch.cuda, "device", lambda device: entered.append(device.index) or nullcontext())
    compute = Compute(torch.device("cuda:1"), "fp32")

    def settings():
        return cudnn.benchmark, cudnn.conv.fp32_precision == "tf32" if hasattr(cudnn, "conv") else cudnn.allow_tf32

    with compute.tune():
        with compute.scoring_mode():
            assert settings() == (False, False)
        assert settings() == (True, True)
    assert (settings(), cudnn.allow_tf32, entered) == ((False, True), True, [1, 1])


def test_a_gpu_that_only_emulates_bf16_is_refused_it(monkeypatch):
    volta = {"is_available": True, "device_count": 1, "get_device_capability": (7, 0), "get_device_name": "V100"}
    for name, value in (volta | {"is_bf16_supported": True}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    assert Compute.choose("cuda").precision == "fp32"
    with pytest.raises(batchlab.UserError, match="beyond V100"):
        Compute.choose("cuda", "bf16")


@pytest.mark.parametrize(("available", "count"), [(True, 2), (False, 0)])
def test_gpus_whose_driver_torch_cannot_use_are_not_counted(monkeypatch, available, count):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert count_gpus() == count
    assert Compute.choose(precision="fp32").device.type == ("cuda" if available else "cpu")


def test_an_earlier_fatal_cuda_error_is_the_machines_fault_and_not_this_runs(monkeypatch):
    def synchronize(device):
        raise RuntimeError("CUDA error: device-side assert triggered")

    monkeypatch.setattr(torch.cuda, "synchronize", synchronize)
    for name in ("is_available", "is_initialized", "device_count"):
        monkeypatch.setattr(torch.cuda, name, lambda: 1)
    with pytest.raises(MachineFault, match=r"device-side assert.*Restart Python"):
        Compute.choose("cuda")
    assert Compute.choose("cpu").device.type == "cpu"


@pytest.mark.parametrize(
    ("recipe", "synchronised"),
    [
        ("smoke", True),
        ("voxceleb_angleproto", True),  # It was published on one GPU.
        *((name, False) for name in ("ms1mv3_r50", "ms1mv3_mbf", "casia_r50")),
        *((f"voxceleb_wespeaker_{name}", False) for name in ("ecapa", "resnet34")),
    ],
)
def test_batch_norm_is_synchronised_unless_a_recipes_authors_did_not(monkeypatch, recipe, synchronised):
    monkeypatch.setattr(Compute, "choose", lambda *_: Compute(torch.device("cuda"), "fp32", ranks=Ranks(0, 2)))
    monkeypatch.setattr(torch.nn.Module, "to", lambda self, _: self)
    compute = build_compute(Config(plain_values(compose([f"experiment={recipe}"])), {}, []), Ranks(0, 2))
    assert isinstance(compute.place(torch.nn.BatchNorm2d(2)), torch.nn.SyncBatchNorm) == synchronised


def test_onnx_runtime_scores_on_cuda_without_tf32(monkeypatch):
    runtime = pytest.importorskip("onnxruntime")
    monkeypatch.setattr(runtime, "get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"])
    monkeypatch.setattr(runtime, "InferenceSession", lambda *_, providers, **__: providers)
    name, options = onnx_session(b"", gpu=1)[0]
    assert (name, options["device_id"], options["use_tf32"]) == ("CUDAExecutionProvider", 1, 0)


def test_mps_gets_contiguous_inputs_by_a_copy_that_is_waited_for(monkeypatch):
    sent, mps = [], torch.device("mps")
    monkeypatch.setattr(torch.Tensor, "to", lambda self, _, non_blocking=False: sent.append((self, non_blocking)))
    Compute(mps, "fp32").send(torch.zeros(2, 4, 4, 3).permute(0, 3, 1, 2))
    send_to_device(mps, torch.zeros(2))
    assert [(tensor.is_contiguous(), non_blocking) for tensor, non_blocking in sent] == [(True, False)] * 2


def test_a_scoring_loaders_workers_end_with_it():
    items, before = (
        in_memory(np.arange(80.0).reshape(40, 2), np.arange(40) % 4).items,
        multiprocessing.active_children(),
    )
    batches = list(Loader(workers=2).in_order(items, 8))
    assert set(multiprocessing.active_children()) <= set(before)
    assert torch.cat([batch.inputs for batch in batches]).flatten().tolist() == list(range(80))
