import shutil

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

import batchlab
from batchlab import UserError
from batchlab.models import OnnxModel, load_weights

WEIGHTS = np.random.default_rng(0).normal(size=(3 * 12 * 12, 5)).astype(np.float32)
IMAGES = torch.rand(5, 3, 12, 12, generator=torch.Generator().manual_seed(0))


def write_model(path, shape=("batch", 3, 12, 12), outputs=("embedding",), **saving):
    """It flattens its input, and multiplies that by `WEIGHTS`."""
    nodes = [helper.make_node("Flatten", ["x"], ["flat"]), helper.make_node("MatMul", ["flat", "w"], ["embedding"])]
    given, *made = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape if name == "x" else None)
        for name in ("x", *outputs)
    )
    graph = helper.make_graph(nodes, "model", [given], made, [numpy_helper.from_array(WEIGHTS, "w")])
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path, **saving)
    return path


def embed(path, **options):
    load_weights(model := OnnxModel((3, 12, 12), **options), path)
    return model(IMAGES).numpy()


@pytest.mark.parametrize("batch", ["batch", 1, 2])
def test_the_input_follows_the_convention_in_batches_of_the_models_size(tmp_path, batch):
    usual = (2 * IMAGES - 1).flatten(1).numpy() @ WEIGHTS
    assert embed(write_model(tmp_path / "a.onnx", (batch, 3, 12, 12))) == pytest.approx(usual, abs=1e-3)
    caffe = (255 * IMAGES.permute(0, 2, 3, 1).flip(3) - torch.tensor([104, 117, 123])) / 50
    path = write_model(tmp_path / "b.onnx", (batch, 12, 12, 3))
    found = embed(path, mean=[104, 117, 123], std=50, channel_order="bgr", layout="nhwc")
    assert found == pytest.approx(caffe.flatten(1).numpy() @ WEIGHTS, abs=1e-3)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"shape": (1, 12, 12, 3)}, "model.layout=nhwc dataset.channels=3 dataset.image_size=\\[12,12\\]"),
        ({"shape": (1, 3, 9, 16)}, "dataset.image_size=\\[9,16\\]"),
        ({"outputs": ("flat", "embedding")}, "outputs are flat, embedding. Name the embedding"),
    ],
)
def test_a_model_that_does_not_fit_says_what_would(tmp_path, written, message):
    with pytest.raises(UserError, match=message):
        embed(write_model(tmp_path / "model.onnx", **written))


def test_a_run_scores_it_and_then_needs_only_its_own_folder(pictures, tmp_path):
    (tmp_path / "theirs").mkdir()
    path = write_model(tmp_path / "theirs/m.onnx", outputs=("flat", "embedding"), save_as_external_data=True)
    settings = [*pictures, "model=onnx", f"model.weights={path}", "model.output=embedding"]
    assert batchlab.train(*settings, folder=tmp_path / "run")["test"]["eer"] < 0.2
    with pytest.raises(UserError, match=r"trainer\.steps=0"):
        batchlab.train(*settings, "trainer.steps=5", folder=tmp_path / "trained")
    with pytest.raises(UserError, match="Use model=onnx"):
        batchlab.train(*pictures, f"model.weights={path}", folder=tmp_path / "other")
    shutil.rmtree(tmp_path / "theirs")

    picture = np.random.default_rng(0).integers(256, size=(12, 12, 3), dtype=np.uint8)
    expected = (picture.transpose(2, 0, 1).ravel() / 127.5 - 1) @ WEIGHTS
    (found,) = batchlab.load(tmp_path / "run").embed(Image.fromarray(picture))
    assert found == pytest.approx(expected / np.linalg.norm(expected), abs=1e-5)


def test_a_corrupt_file_is_named(tmp_path):
    path = write_model(tmp_path / "model.onnx")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UserError, match=r"model\.onnx can't be read"):
        embed(path)
