import pytest
import safetensors.torch
import torch
from torchvision.models import resnet18
from torchvision.transforms.functional import normalize

import batchlab
from batchlab.compute.ranks import synchronise_norms
from batchlab.models import TimmModel

pytestmark = pytest.mark.slow
timm = pytest.importorskip("timm")
IMAGES = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
SMALL = ["model=timm", "model.pretrained=false", "model.stages=2", "batch_size=8", "dataset.validation=none"]


def test_pretrained_weights_give_the_features_that_torchvision_computes_from_them():
    from huggingface_hub import hf_hub_download

    try:
        path = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"The Hugging Face Hub can't be reached: {error}")
    oracle = resnet18().eval()
    oracle.load_state_dict(safetensors.torch.load_file(path))
    oracle.fc = torch.nn.Identity()
    expected = oracle(normalize(IMAGES, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    model = TimmModel((3, 32, 32), "timm/resnet18.a1_in1k", embedding_dim=None).eval()
    torch.testing.assert_close(model(IMAGES), expected)


def test_a_transformer_takes_any_size_grey_images_and_its_own_normalisation():
    model, grey = TimmModel((1, 32, 32), "vit_tiny_patch16_224", False, embedding_dim=None).eval(), IMAGES[:, :1]
    torch.testing.assert_close(model(grey), model.backbone(2 * grey.expand(2, 3, 32, 32) - 1))


def test_synchronising_the_norms_keeps_their_activations():
    model = TimmModel((3, 32, 32), "mobilenetv3_small_050", pretrained=False)
    for _ in range(30):
        model(IMAGES)
    expected, converted = model.eval()(IMAGES), synchronise_norms(model).eval()
    assert any(isinstance(layer, torch.nn.SyncBatchNorm) for layer in converted.backbone.modules())
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in converted.modules())
    torch.testing.assert_close(converted(IMAGES), expected)


@pytest.mark.parametrize(
    ("stages", "pool", "features"), [(3, "default", 128), (3, "flatten", 128 * 4 * 4), (None, "flatten", 512)]
)
def test_stages_and_pooling_decide_the_features_and_every_parameter_is_used(stages, pool, features):
    model = TimmModel((3, 32, 32), "resnet10t", False, None, stages, pool)
    embeddings = model(IMAGES)
    embeddings.sum().backward()
    assert embeddings.shape == (2, features)
    assert all(parameter.grad is not None for parameter in model.parameters())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"name": "resnet_18"}, "Try name=resnet18"), ({"stages": 9}, "stages=9"), ({"name": "resnet18.nope"}, "nope")],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        TimmModel(pretrained=False, **options)


@pytest.mark.parametrize(("factor", "frozen"), [(0.1, False), (1, True), (0, True)])
def test_the_backbone_moves_at_its_own_rate_and_frozen_batch_norm_not_at_all(pictures, tmp_path, factor, frozen):
    model = TimmModel((3, 12, 12), pretrained=False, stages=2)
    for name, tensor in model.state_dict().items():
        if name.endswith("bn2.weight"):  # They start at 0, which would leave the layers before them no gradient.
            tensor.fill_(1)
    torch.save(before := model.state_dict(), tmp_path / "start.pt")
    batchlab.train(
        *(*pictures, *SMALL, f"model.weights={tmp_path}/start.pt", "model.pretrained=true", "trainer.steps=1"),
        *(
            "optimizer=adam",
            "schedule=constant",
            f"model.backbone_lr_factor={factor}",
            f"model.freeze_batch_norm={frozen}",
        ),
        folder=tmp_path / "run",
    )
    after = safetensors.torch.load_file(tmp_path / "run/weights.safetensors")
    moved = {name: float((after[name] - before[name]).abs().max()) for name in before}
    # Adam's first step moves a weight by the rate itself.
    assert (moved["head.0.weight"], moved["backbone.conv1.weight"]) == pytest.approx((1e-3, factor * 1e-3), rel=0.01)
    assert {distance == 0 for name, distance in moved.items() if ".bn" in name} == {frozen}
