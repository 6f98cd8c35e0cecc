import gc
import os
from pathlib import Path

import numpy as np
import pytest

from batchlab.report.mistakes import mistakes_picture
from batchlab.report.run_plots import write_run_plots
from tests.support import write_images
from tests.texts import write_encoder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # Or every collection goes through all that torch and the tests have imported.


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BATCHLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("BATCHLAB_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("BATCHLAB_TEST_DATA does not name a folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Overrides for a small folder dataset: 4 superclasses x 8 classes x 6 images."""
    root = tmp_path_factory.mktemp("pictures")
    write_images(root, [f"family{c % 4}/kind{c}/{n}.png" for c in range(32) for n in range(6)])
    return ["dataset=folder", f"dataset.root={root}", "dataset.class_depth=2", "dataset.image_size=12"]


@pytest.fixture(scope="session")
def vectors(tmp_path_factory):
    """Overrides for 60 classes x 12 vectors, whose 6 telling features are drowned by 18 of noise."""
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(60), 12)
    x = rng.normal(size=(len(y), 24))
    x[:, :6] = rng.normal(size=(60, 6))[y] + 0.2 * x[:, :6]
    path = tmp_path_factory.mktemp("vectors") / "vectors.npz"
    np.savez(path, x=x, y=y, superclass=y % 4)
    return ["dataset=tensor", f"dataset.path={path}"]


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """Overrides for a tiny text encoder."""
    return ["model=text", f"model.name={write_encoder(tmp_path_factory.mktemp('encoder'))}"]


@pytest.fixture(scope="session", autouse=True)
def no_plots():
    """They take longer than a small run. Runs in other processes draw them, and so do tests that ask for `plots`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("batchlab.stages.scoring.write_run_plots", lambda folder: None)
        patch.setattr("batchlab.stages.scoring.mistakes_picture", lambda *lists: b"")
        yield


@pytest.fixture
def plots(monkeypatch):
    monkeypatch.setattr("batchlab.stages.scoring.write_run_plots", write_run_plots)
    monkeypatch.setattr("batchlab.stages.scoring.mistakes_picture", mistakes_picture)
