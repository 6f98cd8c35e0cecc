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
    "vit_mae": SIZES | {"intermediate_size": 16},
    "mobilevit": {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "initializer_range": 0.3},
    "efficientnet": {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128, "initializer_range": 0.3},
    "resnet": {"hidden_sizes": [8, 8], "depths": [1, 1], "embedding_size": 8},
}


@pytest.fixture
def saved(tmp_path):
    import transformers

    def save(kind, processing=None):
        network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **CONFIGS[kind])).eval()
        network.save_pretrained(folder := tmp_path / kind)
        extractor = transformers.Wav2Vec2FeatureExtractor()
        if kind == "whisper":
            extractor = transformers.WhisperFeatureExtractor(chunk_length=1)
        extractor.save_pretrained(folder)
        if processing is not None:
            (folder / "preprocessor_config.json").write_text(json.dumps(processing))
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
    (name, network, _), images = saved(kind, {"image_mean": 0.4, "image_std": [1, 2, 4.0]}), torch.rand(2, 3, 32, 32)
    options = {"interpolate_pos_encoding": True} if kind == "vit" else {}
    outputs = network((images - 0.4) / torch.tensor([1, 2, 4]).view(3, 1, 1), **options)
    expected = outputs.last_hidden_state[:, 0] if kind == "vit" else outputs.pooler_output.flatten(1)
    torch.testing.assert_close(HuggingFaceModel([3, 32, 32], name, embedding_dim=None).eval()(images), expected)
    with pytest.raises(UserError, match="does not take this data"):
        HuggingFaceModel([3440], name)


@pytest.mark.parametrize(
    ("kind", "processing"),
    [
        ("mobilevit", {"do_flip_channel_order": True}),
        ("mobilevit", {"feature_extractor_type": "MobileViTFeatureExtractor"}),
        ("efficientnet", {"rescale_offset": True, "include_top": True, "image_std": [0.5, 0.4, 0.3]}),
        ("vit", {"image_processor_type": "CLIPImageProcessor"}),
        ("vit", {"do_rescale": False, "do_normalize": False}),
        ("resnet", {"rescale_factor": 0.01}),
    ],
)
@torch.no_grad()
def test_the_network_gets_the_pixels_that_its_own_processor_would_give(saved, kind, processing):
    import transformers

    name, images, given = saved(kind, processing)[0], torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8), []
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    expected = processor(images=images, do_resize=False, do_center_crop=False, return_tensors="pt")["pixel_values"]
    model = HuggingFaceModel([3, 32, 32], name).eval()
    model.backbone.network.register_forward_pre_hook(lambda _, __, named: given.append(named), with_kwargs=True)
    model(images / 255)
    torch.testing.assert_close(given[0]["pixel_values"], expected.float(), atol=1e-3, rtol=1e-4)


@torch.no_grad()
def test_a_masked_autoencoder_sees_every_patch_and_repeats_itself(saved):
    (name, network, _), images = saved("vit_mae", {"do_normalize": False}), torch.rand(2, 3, 48, 32)
    model, network.config.mask_ratio = HuggingFaceModel([3, 48, 32], name, embedding_dim=None).eval(), 0.0
    assert torch.equal(model(images), model(images))
    torch.testing.assert_close(model(images), network(images, interpolate_pos_encoding=True).last_hidden_state[:, 0])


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
