import re

import numpy as np
import pytest
import torch

import batchlab
from batchlab.data.loader import Loader
from batchlab.inference.inputs import collect_items
from batchlab.models import MLP

pytestmark = pytest.mark.slow
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")


class Forgetful(MLP):
    """It is traced as one function, and computes another."""

    def forward(self, inputs):
        return super().forward(inputs if torch.onnx.is_in_onnx_export() else -inputs)


def exported(model, path, **options):
    assert model.export(path, **options) < 1e-4
    session = onnxruntime.InferenceSession(path)
    return session.get_inputs()[0].shape, lambda batch: session.run(["embeddings"], {"inputs": batch})[0]


def test_audio_of_any_batch_and_length_gives_what_embed_does(run_of, tmp_path):
    model = batchlab.load(run_of("voices"))
    shape, run = exported(model, tmp_path / "voices.onnx")
    assert shape == ["batch", "samples"]
    for size in ((1, 3440), (4, 20_001)):
        waves = np.random.default_rng(0).integers(-9000, 9000, size, dtype=np.int16)
        assert run(waves / np.float32(32768)) == pytest.approx(model.embed(waves), abs=1e-4)


def test_orientations_are_in_the_graph_and_a_transform_has_to_be_left_out_on_purpose(run_of, tmp_path):
    model = batchlab.load(run_of("drawings"))
    for kind, key in (("drawings", "dataset.transform"), ("cropped voices", "evaluation.crops")):
        with pytest.raises(batchlab.UserError, match=f"{key} can't be part .* --no-preprocessing"):
            batchlab.load(run_of(kind)).export(tmp_path / "drawings.onnx")
    assert not list(tmp_path.iterdir())
    shape, run = exported(model, tmp_path / "drawings.onnx", preprocessing=False)
    assert shape == ["batch", 1, 8, 8]
    model._run = model._run._replace(loader=Loader())  # Without the transform.
    pictures = np.random.default_rng(0).integers(256, size=(3, 1, 8, 8), dtype=np.uint8)
    assert run(pictures / np.float32(255)) == pytest.approx(model.embed(pictures), abs=1e-4)
    assert not re.search(rb"batchlab/inference|site-packages|\.py\b", (tmp_path / "drawings.onnx").read_bytes())


def test_the_mirror_image_and_the_mean_are_in_the_graph(faces, tmp_path):
    pictures = np.random.default_rng(0).integers(256, size=(3, 3, 12, 10), dtype=np.uint8)
    framed = faces._modality.source_of(collect_items(pictures, faces._modality)).read(np.arange(3)).numpy()
    found = exported(faces, tmp_path / "faces.onnx")[1](framed / np.float32(255))
    assert found == pytest.approx(faces.embed(pictures), abs=1e-4)


def test_a_graph_that_differs_from_torch_is_not_written(vectors, tmp_path):
    own = "model=mlp", f"model._target_={__name__}.Forgetful", "trainer.steps=0"
    batchlab.train(*vectors, *own, folder=tmp_path)
    with pytest.raises(batchlab.UserError, match="differ from torch's"):
        batchlab.load(tmp_path, trust=True).export(tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()
