"""Loading of pretrained networks through transformers, which is imported only here. A model's own code is never run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from batchlab.errors import UserError, first_few, first_line, install_hint

SPEECH_ENCODERS = ("whisper", "wav2vec2", "wavlm", "hubert", "unispeech-sat", "data2vec-audio")
AUDIO_PREPROCESSING = ("do_normalize", "sampling_rate")
NO_AUGMENTATION = {"layerdrop": 0.0, "mask_time_prob": 0.0, "mask_feature_prob": 0.0}
"""Config values that turn off a network's own augmentation. A dropped layer would be missing from the weighted sum."""


def read_architecture(name: str) -> dict[str, Any]:
    """Return the `config` and the `preprocessing` of a model, which are enough to build it again without the Hub."""
    config = read_config(name)
    with use_transformers(name) as transformers:
        if config["model_type"] in SPEECH_ENCODERS:
            extractor = transformers.FeatureExtractionMixin.get_feature_extractor_dict(name)[0]
            preprocessing = {key: extractor[key] for key in AUDIO_PREPROCESSING if key in extractor}
        else:
            processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            preprocessing = _measure_normalisation(name, processor)
    config |= {key: value for key, value in NO_AUGMENTATION.items() if key in config}
    return {"config": config, "preprocessing": preprocessing}


def _measure_normalisation(name: str, processor: Any) -> dict[str, Any]:
    """Return the order, mean and deviation of the channels that an image processor gives, for values from 0 to 1.

    They are measured on plain colours, since each class of processor has options and defaults of its own.
    """
    colours = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255], [40, 120, 200]])
    pictures = [Image.new("RGB", (256, 256), tuple(colour)) for colour in colours.tolist()]
    values = processor(images=pictures, return_tensors="pt")["pixel_values"].double().numpy()
    if values.ndim == 4 and values.shape[1] == 3:
        values = values[:, :, values.shape[2] // 2, values.shape[3] // 2]
        order = abs(gains := values[1:4] - values[0]).argmax(axis=0)
        gain = gains[order, range(3)]
        if gain.all() and np.allclose(values, colours[:, order] / 255 * gain + values[0], atol=1e-3 * abs(gain).max()):
            mean, std = ([float(f"{value:.6g}") for value in each] for each in (-values[0] / gain, 1 / gain))
            return {"channel_order": order.tolist(), "image_mean": mean, "image_std": std}
    raise UserError(
        f"The image processor of name={name} does more than scale three colour channels. Name another model."
    )


def read_config(name: str) -> dict[str, Any]:
    with use_transformers(name) as transformers:
        return _drop_code_keys(transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).to_dict())


def find_file(name: str, file: str) -> Path | None:
    """Return a file of a model's folder or of its repository on the Hub, or None if the model has no such file."""
    if Path(name).is_dir():
        return path if (path := Path(name, file)).is_file() else None
    with use_transformers(name):
        return _download(name, file)


@cache
def _download(name: str, file: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        return Path(hf_hub_download(name, file))
    except errors.LocalEntryNotFoundError as error:
        # A mirror answers with a bare 404. Out of reach, only the cache can tell that the model has no such file.
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if status != 404 and try_to_load_from_cache(name, file) is None:
            raise
    except errors.EntryNotFoundError:
        pass
    return None


def build_network(name: str, config: Mapping[str, Any], pretrained: bool, kind: str = "AutoModel") -> Any:
    """Build a network with the auto class of transformers that is called `kind`."""
    with use_transformers(name) as transformers:
        options = {"dtype": torch.float32, "trust_remote_code": False}
        built = transformers.AutoConfig.for_model(**_drop_code_keys(config))
        if not pretrained:
            return getattr(transformers, kind).from_config(built, **options)
        network, report = getattr(transformers, kind).from_pretrained(
            name, config=built, output_loading_info=True, **options
        )
    if missing := sorted(key for key in report["missing_keys"] if "pooler.dense" not in key):
        raise UserError(f"name={name} has no weights for {first_few(missing)}. Name another model.")
    return network


def whisper_filters(n_mels: int) -> torch.Tensor:
    """Return Whisper's mel filters, [bins, mels]."""
    with use_transformers("whisper") as transformers:
        return torch.from_numpy(transformers.WhisperFeatureExtractor(n_mels).mel_filters)


def _drop_code_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the config keys that name kernels or classes to fetch, and a classifier's many unused labels."""
    unwanted = ("implementation", "auto_map", "quantization", "id2label", "label2id")
    return {
        key: _drop_code_keys(value) if isinstance(value, Mapping) else value
        for key, value in config.items()
        if not key.startswith("_") and not any(word in key for word in unwanted)
    }


@contextmanager
def use_transformers(name: str) -> Iterator[Any]:
    """Yield the library with its logs turned down, and turn its errors about the model `name` into a `UserError`."""
    try:
        import transformers
    except ImportError as error:
        raise UserError(f"This model needs transformers. {install_hint('huggingface')}") from error
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()  # Its warnings list each weight of the heads that are left out.
    logging.disable_progress_bar()
    try:
        yield transformers
    except UserError:
        raise
    except Exception as error:  # The Hub's client, its HTTP library and each architecture have errors of their own.
        raise UserError(
            f"transformers could not load name={name} ({first_line(error)}). Check the network, and name a model of "
            "the Hugging Face Hub, or a folder with its config.json, its preprocessor or tokenizer, and its weights."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
