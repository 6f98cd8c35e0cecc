import io
import zipfile

import numpy as np
import pytest
import soundfile
import torch

import batchlab
from batchlab.data.modalities.audio.vad import speech_in
from batchlab.errors import UserError
from tests.support import losses

HISS = np.random.default_rng(0).integers(-60, 60, 32000).astype(np.int16)


def test_a_clip_without_speech_becomes_silence_and_torch_keeps_its_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert not speech_in(HISS).any()
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)


def test_training_scoring_and_use_all_hear_only_the_speech(real_data, tmp_path):
    with zipfile.ZipFile(real_data / "speechocean762.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".opus"))[:100:5]
        for name in names:
            clip = soundfile.read(io.BytesIO(archive.read(name)), dtype="int16")[0]
            padded = np.r_[HISS, clip, HISS]
            speech = speech_in(padded)
            assert 0.25 * len(clip) < len(speech) < len(clip) + 1600
            for folder, wave in (("padded", padded), ("speech", speech)):
                (path := tmp_path.joinpath(folder, *name.split("/")[-2:])).parent.mkdir(parents=True, exist_ok=True)
                soundfile.write(path.with_suffix(".wav"), wave, 16000)
    small = ["dataset=audio_folder", "dataset.crop_frames=20", "model=tdnn", "model.width=8", "trainer.steps=2"]
    cut = batchlab.train(*small, f"dataset.root={tmp_path}/speech", folder=tmp_path / "cut")
    for cache in ("true", "false"):
        keys = f"dataset.root={tmp_path}/padded", "dataset.vad=true", f"loader.cache={cache}"
        assert batchlab.train(*small, *keys, folder=tmp_path / cache)["test"] == cut["test"]
        assert losses(tmp_path / cache) == losses(tmp_path / "cut")
    model = batchlab.load(tmp_path / "true")
    assert np.array_equal(model.embed(padded), batchlab.load(tmp_path / "cut").embed(speech))
    assert model.evaluate()["test"] == cut["test"]
    with pytest.raises(UserError, match="no speech"):
        model.verify(padded, HISS)
