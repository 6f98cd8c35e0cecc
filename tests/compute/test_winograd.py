import pytest
import torch
from torch import nn

import batchlab
from batchlab.compute import winograd
from batchlab.compute.winograd import WinogradConvolutions


def results(layer, images):
    output = layer(images)
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output.dtype)
    return output, *torch.autograd.grad(output, [images, *layer.parameters()], weights)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    "shape", [(64, 4, 4), (70, 7, 7), (19, 14, 15), (5, 4, 63), (2, 70, 68), (15, 5, 51), (9, 13, 12)]
)
def test_outputs_and_gradients_are_those_of_a_convolution_in_double_precision(shape, layout):
    torch.manual_seed(0)
    layer = nn.Conv2d(64, 72, 3, padding=1, bias=False).to(memory_format=layout)
    images = torch.randn(shape[0], 64, *shape[1:]).contiguous(memory_format=layout).requires_grad_()
    with WinogradConvolutions():
        found = results(layer, images)
    assert type(found[0].grad_fn).__name__ == "_ConvolutionBackward"
    for ours, exact in zip(found, results(layer.double(), images.double()), strict=True):
        assert (ours - exact).abs().max() <= 5e-5 * exact.abs().max()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": 2},
        {"padding": 0},
        {"padding": "same"},
        {"dilation": 2},
        {"groups": 2},
        {"padding_mode": "reflect"},
    ],
    ids=str,
)
def test_a_layer_with_a_bias_or_of_another_kind_keeps_its_meaning(options):
    layer = nn.Sequential(nn.Conv2d(128, 128, 3, **{"padding": 1} | options), nn.SiLU(inplace=True))
    images = torch.randn(16, 128, 8, 8, requires_grad=True)
    with WinogradConvolutions():
        found = results(layer, images)
    for ours, torchs in zip(found, results(layer, images), strict=True):
        assert (ours - torchs).norm() <= 1e-4 * torchs.norm()


@pytest.mark.parametrize("switch", [True, False])
def test_a_run_uses_it_unless_it_is_turned_off(pictures, tmp_path, monkeypatch, switch):
    calls, apply = [], winograd._Convolution.apply
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    monkeypatch.setattr(winograd._Convolution, "apply", lambda *given: calls.append(1) or apply(*given))
    settings = "trainer.steps=1 trainer.device=cpu trainer.precision=fp32 dataset.image_size=16 batch_size=32"
    batchlab.train(*pictures, *settings.split(), f"trainer.winograd={switch}", folder=tmp_path)
    assert bool(calls) == switch
