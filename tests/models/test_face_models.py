import json

import numpy as np
import pytest
import torch

from batchlab.models import IResNet, MobileFaceNet, load_weights


@pytest.mark.parametrize(
    ("depth", "entries", "parameters"),
    [
        (18, 187, 24_025_600),
        (34, 331, 34_139_328),
        (50, 475, 43_590_848),
        (100, 925, 65_156_160),
        (None, 333, 2_059_520),
    ],
)
def test_the_networks_have_insightfaces_sizes(depth, entries, parameters):
    with torch.device("meta"):
        model = MobileFaceNet() if depth is None else IResNet(depth=depth)
    assert (len(model.state_dict()), sum(tensor.numel() for tensor in model.parameters())) == (entries, parameters)


@pytest.mark.parametrize("name", ["IResNet18", "MobileFaceNet"])
def test_a_checkpoint_gives_the_embeddings_of_insightface(real_data, tmp_path, name):
    fixture = json.loads((real_data / f"checkpoints/{name}.json").read_text())
    rng = np.random.default_rng(fixture["seed"])
    drawn = {each["name"]: rng.uniform(*each["range"], each["shape"]) for each in fixture["tensors"] if "range" in each}
    images = np.kron(rng.uniform(0, 1, (2, 3, 14, 14)), np.ones((8, 8)))
    torch.save({name: torch.tensor(values).float() for name, values in drawn.items()}, tmp_path / "model.pt")
    load_weights(model := (IResNet(depth=18) if name == "IResNet18" else MobileFaceNet()).eval(), tmp_path / "model.pt")
    found = model(torch.tensor(images).float())
    torch.testing.assert_close(found, torch.tensor(fixture["embeddings"]), atol=1e-3, rtol=0)


@pytest.mark.parametrize("make", [lambda shape: IResNet(shape, 18, 9), lambda shape: MobileFaceNet(shape, 9)])
def test_another_size_and_grey_images_are_taken_and_the_head_stays_in_fp32(make):
    with torch.autocast("cpu", torch.bfloat16), torch.no_grad():
        embeddings = make((1, 17, 9))(torch.rand(2, 1, 17, 9))
    assert (embeddings.shape, embeddings.dtype) == ((2, 9), torch.float32)
