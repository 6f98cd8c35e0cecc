import pytest
import torch
import torchvision
from torch import nn
from torchvision.transforms.functional import normalize

from batchlab.models import MLP, ConvNet, ResNet18, ResNeXt50, SmallResNet, StridedNet, load_weights
from batchlab.models.weights import copy_weights, save_weights


@pytest.mark.parametrize("kind", [ConvNet, SmallResNet, StridedNet, ResNet18, MLP])
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 56, 46), (3, 5, 70)])
def test_any_image_shape_gives_embeddings_of_the_size_asked(kind, shape):
    assert kind(shape, embedding_dim=9)(torch.rand(2, *shape)).shape == (2, 9)


def test_convnet_has_four_conv_layers_and_the_mlp_no_batch_norm():
    assert sum(isinstance(layer, nn.Conv2d) for layer in ConvNet((1, 28, 28)).modules()) == 4
    model, x = MLP((5,)).train(), torch.randn(6, 5)
    torch.testing.assert_close(model(x)[:2], model(x[:2]))


@pytest.mark.parametrize(("kind", "name"), [(ResNet18, "resnet18"), (ResNeXt50, "resnext50_32x4d")])
def test_the_large_models_are_torchvisions(kind, name, tmp_path):
    reference, model = torchvision.models.get_model(name, num_classes=8).eval(), kind(embedding_dim=8).eval()
    torch.save(reference.state_dict(), tmp_path / "weights.pth")
    load_weights(model, tmp_path / "weights.pth")
    images = torch.rand(1, 3, 40, 40)
    torch.testing.assert_close(
        model(images), reference(normalize(images, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    )


def test_a_calibrated_mlp_does_not_care_about_units():
    model, x = MLP((3,)), torch.randn(50, 3) * torch.tensor([1, 1, 0])
    model.calibrate(x)
    before = model(x)
    rescaled = x * torch.tensor([1e4, 1e-3, 1]) + torch.tensor([5e4, 0, 7])
    model.calibrate(rescaled)
    torch.testing.assert_close(model(rescaled), before, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("hidden", "message"),
    [([4, 4], "lacks layers.6.weight"), ([], "has the unknown layers.3"), ([5], r"\[4, 3\], not \[5, 3\]")],
)
def test_weights_that_do_not_fit_are_refused_and_change_nothing(hidden, message, tmp_path):
    save_weights(copy_weights(MLP((3,), hidden=[4])), tmp_path / "weights.safetensors")
    model = MLP((3,), hidden=hidden)
    before = copy_weights(model)
    with pytest.raises(ValueError, match=message):
        load_weights(model, tmp_path / "weights.safetensors")
    torch.testing.assert_close(copy_weights(model), before)


@pytest.mark.parametrize("key", [None, "state_dict", "model_state"])
@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "module._orig_mod.", "_orig_mod.module."])
@pytest.mark.parametrize("inner", ["module", "body"])
def test_weights_are_found_as_other_loops_save_them(key, prefix, inner, tmp_path):
    saved, model = (nn.ModuleDict({inner: nn.Linear(3, 2)}) for _ in range(2))
    weights = {prefix + name: tensor for name, tensor in saved.state_dict().items()}
    torch.save({key: weights, "epoch": 3} if key else weights, tmp_path / "weights.pt")
    load_weights(model, tmp_path / "weights.pt")
    torch.testing.assert_close(model.state_dict(), saved.state_dict())
