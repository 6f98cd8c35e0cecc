import pytest

import batchlab
from tests.comparison.fakes import Sweep


@pytest.fixture(scope="session")
def template(vectors, tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    batchlab.train(*vectors, "trainer.steps=6", "trainer.eval_every=2", "trainer.precision=fp32", folder=folder)
    return folder


@pytest.fixture
def sweep(template, tmp_path):
    return Sweep(template, tmp_path / "sweep")
