import numpy as np
import pytest
import soundfile
from PIL import Image

import batchlab

KINDS = {
    "faces": "dataset=folder dataset.image_size=[12,10] dataset.zoom=1.2 dataset.crop_size=8 model=mlp "
    "evaluation.flip=true evaluation.subtract_mean=true",
    "drawings": "dataset=folder dataset.image_size=8 dataset.channels=1 dataset.rotations=true dataset.flips=true "
    "model=mlp evaluation.all_orientations=true evaluation.as_norm=3 "
    "dataset.transform={_target_:torchvision.transforms.CenterCrop,size:50}",
    "voices": "dataset=audio_folder dataset.crop_frames=20 model=tdnn model.width=8 model.normalize=level",
    "cropped voices": "dataset=audio_folder dataset.crop_frames=20 model=tdnn model.width=8 evaluation.crops=3 "
    "evaluation.crop_frames=20 evaluation.as_norm=3",
}


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """24 people with 4 photos and 4 clips each, and a list of trials among the first three."""
    root, rng = tmp_path_factory.mktemp("people"), np.random.default_rng(0)
    for person in range(24):
        (root / f"p{person}").mkdir()
        look = rng.uniform(60, 195, (5, 4, 3)).repeat(20, axis=0).repeat(20, axis=1)
        for n in range(4):
            light = rng.uniform(-45, 45, (5, 4, 3)).repeat(20, axis=0).repeat(20, axis=1)
            picture = look + light + rng.uniform(-15, 15, look.shape)
            Image.fromarray(picture.astype(np.uint8)).save(root / f"p{person}/{n}.jpg")
            wave = 0.3 * np.sin(np.arange(3000 + 900 * n) * (0.1 + 0.1 * person))
            soundfile.write(root / f"p{person}/{n}.wav", wave + rng.normal(0, 0.05, len(wave)), 16000)
    trials = [f"{int(a == b)} p{a}/{a} p{b}/3\n" for a in range(3) for b in range(3)]
    (root / "trials.txt").write_text("".join(trials))
    return root


@pytest.fixture(scope="session")
def run_of(files, tmp_path_factory):
    """Each kind is trained once, and its folder then moved."""
    home = tmp_path_factory.mktemp("runs")

    def run(kind):
        if not (home / kind).exists():
            data = f"dataset.root={files}", f"dataset.trials={files}/trials.txt", "dataset.validation=0.3"
            batchlab.train(*KINDS[kind].split(), *data, "trainer.steps=15", "batch_size=16", folder=home / "new")
            (home / "new").rename(home / kind)
        return home / kind

    return run


@pytest.fixture(scope="session")
def faces(run_of):
    return batchlab.load(run_of("faces"))


@pytest.fixture(scope="session")
def vector_run(vectors, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vector_run")
    batchlab.train(*vectors, "trainer.steps=100", folder=folder)
    return folder
