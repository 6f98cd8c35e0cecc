import json
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from scipy.signal import get_window

from batchlab import models
from batchlab.models import EcapaTDNN, ResNet18, ResNetSE34L, ResNetSE34V2, SmallTDNN, load_weights
from batchlab.models.log_mel import KaldiFbank, LogMel
from batchlab.models.resnet_se import _SqueezeExcite
from tests.models import parity

FORMS = {
    "bare": lambda named: named | {"__L__.w": torch.ones(())},
    "model_state_dict": lambda named: {"epoch": 3, "model_state_dict": named, "optimizer_state_dict": {"state": {}}},
    "model": lambda named: {"model": {name.removeprefix("__S__."): tensor for name, tensor in named.items()}},
}


@pytest.mark.parametrize(
    ("kind", "count"), [(ResNetSE34L, 1_437_078), (ResNetSE34V2, 8_028_492), (EcapaTDNN, 6_190_720)]
)
def test_the_models_have_their_published_sizes(kind, count):
    assert sum(parameter.numel() for parameter in kind().parameters()) == count


@pytest.mark.parametrize("name", ["ResNetSE34L", "ResNetSE34V2"])
def test_checkpoints_in_every_form_give_the_embeddings_of_voxceleb_trainer(real_data, tmp_path, name):
    fixture = json.loads((real_data / f"checkpoints/{name}.json").read_text())
    rng, t = np.random.default_rng(fixture["seed"]), np.arange(32240) / 16000
    named = {
        entry["name"]: torch.tensor(
            rng.uniform(*entry["range"], entry["shape"]) if "range" in entry else np.zeros(entry["shape"])
        ).float()
        for entry in fixture["tensors"]
    }
    waves = [
        0.05 * rng.standard_normal(32240) * (1.1 + np.sin(2 * np.pi * f * t))
        + 0.2 * np.sin(2 * np.pi * 100 * f * t * t)
        for f in (3, 7)
    ]
    needed = {entry["name"]: named[entry["name"]] for entry in fixture["tensors"] if "range" in entry}
    for content in [needed, *(form(named) for form in FORMS.values())]:
        torch.save(content, tmp_path / "baseline.model")
        load_weights(model := getattr(models, name)().eval(), tmp_path / "baseline.model")
        found = model(torch.tensor(np.array(waves)).float())
        torch.testing.assert_close(found, torch.tensor(fixture["embeddings"]), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["ResNet34Speaker", "WeSpeakerEcapaTDNN", "SpeechBrainEcapaTDNN"])
def test_checkpoints_of_wespeaker_and_speechbrain_give_their_embeddings(tmp_path, name):
    fixture = json.loads((Path(parity.__file__).parent / f"{name}.json").read_text())
    classifier = {} if "SpeechBrain" in name else {"projection.weight": torch.ones(6, 192)}
    torch.save(parity.random_checkpoint(fixture["shapes"]) | classifier, tmp_path / "avg_model.pt")
    load_weights(model := getattr(models, name)().eval(), tmp_path / "avg_model.pt")
    with torch.no_grad():
        torch.testing.assert_close(model(parity.waves()), torch.tensor(fixture["embeddings"]), atol=1e-3, rtol=0)
        model.front_end.use_convolution()  # As it is exported.
        torch.testing.assert_close(model(parity.waves()), torch.tensor(fixture["embeddings"]), atol=1e-2, rtol=0)
    assert model.converted(own := model.state_dict()).keys() == own.keys()


def test_kaldis_filter_banks_are_dithered_in_training_only():
    silence, banks = torch.zeros(1, 4000), KaldiFbank(40)
    assert banks(silence).std() > 0.1
    assert banks.eval()(silence).abs().max() < 1e-5


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fc.bias": None}, r"lacks fc\.bias"),
        ({"attention": torch.zeros(128)}, "another shape for attention"),
        ({"bn9.bias": torch.zeros(1)}, "unknown bn9"),
        ({"torchfb.mel_scale.fb": torch.zeros(257, 64)}, r"model\.n_mels=64"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, form, change, message):
    model = ResNetSE34L()
    named = {f"__S__.{name}": tensor for name, tensor in (model.state_dict() | change).items() if tensor is not None}
    torch.save(FORMS[form](named), tmp_path / "weights.model")
    with pytest.raises(ValueError, match=message):
        load_weights(model, tmp_path / "weights.model")


def test_the_same_prefix_serves_a_torchvision_resnet(tmp_path):
    reference = torchvision.models.resnet18(num_classes=512)
    torch.save({f"__S__.{name}": tensor for name, tensor in reference.state_dict().items()}, tmp_path / "faces.model")
    load_weights(model := ResNet18(), tmp_path / "faces.model")
    assert torch.equal(model.fc.weight, reference.fc.weight)


@pytest.mark.parametrize("normalize", ["instance", "mean", "level"])
def test_the_front_end_follows_its_definition_in_fp32_under_autocast(normalize):
    wave = np.random.default_rng(0).normal(size=4000) * np.linspace(0.01, 0.3, 4000)
    emphasised = np.pad(wave - 0.97 * np.r_[wave[1], wave[:-1]], 256, "reflect")
    window = np.pad(get_window("hamming", 400), 56)
    power = np.abs([np.fft.rfft(emphasised[start : start + 512] * window) for start in range(0, 4001, 160)]) ** 2
    corners = 700 * np.expm1(np.linspace(0, np.log1p(8000 / 700), 22))
    filters = np.array([np.interp(np.arange(257) * 31.25, corners[n : n + 3], [0, 1, 0]) for n in range(20)])
    bands = np.log(filters @ power.T + 1e-6)
    bands -= bands.mean(axis=None if normalize == "level" else 1, keepdims=True)
    if normalize == "instance":
        bands /= np.sqrt(bands.var(axis=1, keepdims=True) + 1e-5)
    with torch.autocast("cpu", torch.bfloat16):
        found = LogMel(20, normalize, pre_emphasis=0.97)(torch.tensor(wave)[None].float())
    torch.testing.assert_close(found[0], torch.tensor(bands).float(), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "kind",
    [
        ResNetSE34L,
        ResNetSE34V2,
        EcapaTDNN,
        SmallTDNN,
        models.ResNet34Speaker,
        models.WeSpeakerEcapaTDNN,
        models.SpeechBrainEcapaTDNN,
    ],
)
def test_silence_trains_in_bf16_and_every_parameter_gets_a_gradient(kind):
    narrow = {} if kind in (ResNetSE34L, ResNetSE34V2) else {"width": 8}  # Most CPUs only emulate bf16.
    model, waves = kind(embedding_dim=7, n_mels=10, **narrow), torch.randn(3, 3440) * torch.tensor([[0], [0.1], [0.2]])
    with torch.autocast("cpu", torch.bfloat16):
        embeddings = model(waves)
    embeddings.float().square().sum().backward()
    assert embeddings.shape == (3, 7)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("width", [16, 32])
def test_squeeze_and_excitation_in_bf16_has_the_gains_and_the_gradient_of_fp32(width):
    torch.manual_seed(0)
    layer = _SqueezeExcite(width)
    layer.fc[0].bias.data += 1  # So that the ReLU lets a gradient through.
    maps = (torch.randn(3, width, 1, 1) + torch.randn(3, width, 5, 7)).to(memory_format=torch.channels_last)
    exact, rounded = maps.clone().requires_grad_(), maps.bfloat16().requires_grad_()
    expected = layer.fc(exact.mean(dim=(2, 3)))
    with torch.autocast("cpu", torch.bfloat16):
        gains = layer(rounded).flatten(1).float()
    (expected.sum() + gains.sum()).backward()
    torch.testing.assert_close(gains, expected, atol=0.01, rtol=0)
    assert (rounded.grad - exact.grad).norm() < 0.05 * exact.grad.norm()
