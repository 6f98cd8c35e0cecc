"""On tiny networks of random weights, which transformers itself saves and runs."""

import json
import shutil

import numpy as np
import pytest
import torch

import batchlab
from batchlab.errors import UserError
from batchlab.models import HuggingFaceModel
from batchlab.models.hub import read_architecture
from tests.support import write_voices

pytestmark = pytest.mark.slow
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
WAVES = SIZES | {"intermediate_size": 16, "conv_dim": [8] * 7, "num_conv_pos_embedding_groups": 2}
WHISPER = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
WHISPER |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "max_source_positions": 50}
CONFIGS = {
    "wav2vec2": WAVES,
    "wavlm": WAVES,
    "hubert": WAVES,
    "whisper": WHISPER,
    "dinov2": SIZES,
    "vit": SIZES | {"intermediate_size": 16},
    "resnet": {"hidden_sizes": [8, 8], "depths": [1, 1], "embedding_size": 8},
}


@pytest.fixture
def saved(tmp_path):
    import transformers

    def save(kind):
        network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **CONFIGS[kind])).eval()
        network.save_pretrained(folder := tmp_path / kind)
        extractor = transformers.Wav2Vec2FeatureExtractor()
        if kind == "whisper":
            extractor = transformers.WhisperFeatureExtractor(chunk_length=1)
        extractor.save_pretrained(folder)
        if kind in ("dinov2", "vit", "resnet"):
            (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": 0.4, "image_std": [1, 2, 4.0]}))
        return str(folder), network, extractor

    return save


@pytest.mark.parametrize("kind", ["wav2vec2", "wavlm", "hubert", "whisper"])
@torch.no_grad()
def test_an_untrained_head_pools_the_layers_that_transformers_gives(saved, kind):
    (name, network, extractor), waves = saved(kind), 0.1 * torch.randn(2, 16000) + 0.05
    inputs = extractor(list(waves.numpy()), sampling_rate=16000, return_tensors="pt")
    layers = (network.encoder if kind == "whisper" else network)(**inputs, output_hidden_states=True).hidden_states
    frames = torch.nn.functional.layer_norm(torch.stack(layers), [16]).mean(dim=0)
    expected = torch.cat([frames.mean(dim=1), frames.var(dim=1, correction=0).clamp(min=1e-5).sqrt()], dim=1)
    torch.testing.assert_close(
        HuggingFaceModel([3440], name, embedding_dim=None).eval()(waves), expected, atol=1e-4, rtol=0
    )
    shallow = HuggingFaceModel([3440], name, layers=1).eval()
    assert (len(shallow.backbone(waves)), shallow(torch.randn(1, 40000)).shape) == (2, (1, 192))


@pytest.mark.parametrize("kind", ["dinov2", "vit", "resnet"])
@torch.no_grad()
def test_images_of_any_size_are_normalised_as_the_backbone_expects(saved, kind):
    (name, network, _), images = saved(kind), torch.rand(2, 3, 32, 32)
    options = {"interpolate_pos_encoding": True} if kind == "vit" else {}
    outputs = network((images - 0.4) / torch.tensor([1, 2, 4]).view(3, 1, 1), **options)
    expected = outputs.last_hidden_state[:, 0] if kind == "vit" else outputs.pooler_output.flatten(1)
    torch.testing.assert_close(HuggingFaceModel([3, 32, 32], name, embedding_dim=None).eval()(images), expected)
    with pytest.raises(UserError, match="does not take this data"):
        HuggingFaceModel([3440], name)


def test_a_run_learns_the_weights_of_the_layers_and_opens_without_its_backbones_folder(saved, tmp_path):
    name = saved("wav2vec2")[0]
    write_voices(tmp_path / "wav", [f"s{s:02}/{n}.wav" for s in range(4) for n in range(6)])
    keys = ["dataset=audio_folder", f"dataset.root={tmp_path}/wav", "dataset.crop_frames=20", "trainer.steps=2"]
    run = batchlab.train(
        *keys, "model=huggingface", f"model.name={name}", "model.backbone_lr_factor=0", folder=tmp_path / "run"
    )
    shutil.rmtree(name)
    model = batchlab.load(tmp_path / "run")
    assert np.ptp(model._run.network.pool.weights.detach().numpy()) > 0
    assert model.evaluate()["test"] == run["test"]


def test_a_config_cannot_bring_code_and_missing_weights_are_not_made_up(saved, tmp_path):
    name, path = saved("wav2vec2")[0], tmp_path / "wav2vec2/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"num_hidden_layers": 3}))
    with pytest.raises(UserError, match=r"no weights for encoder\.layers\.2"):
        HuggingFaceModel([3440], name)
    architecture = read_architecture(name)
    architecture["config"] |= {"attn_implementation": "no such kernel", "auto_map": {"AutoModel": "own.Model"}}
    model = HuggingFaceModel([3440], name, pretrained=False, architecture=architecture)
    assert model.backbone.network.config._attn_implementation == "sdpa"
