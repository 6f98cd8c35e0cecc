import json
from dataclasses import asdict

import numpy as np
import pytest

from batchlab.cli import main

pytestmark = pytest.mark.filterwarnings("default::UserWarning")


@pytest.fixture
def command(run_of, files, monkeypatch, capsys):
    monkeypatch.chdir(files)

    def run(name, *words, status=0):
        folder = run_of("faces")
        capsys.readouterr()
        assert main([name, str(folder), *map(str, words)]) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in words else printed.err if status else printed.out

    return run


def test_verify(command, faces):
    expected = asdict(faces.verify("p0/0.jpg", "p1/0.jpg", far=0.7))
    assert command("verify", "p0/0.jpg", "p1/0.jpg", "--far", 0.7, "--json") == expected | {"warnings": [], "notes": []}
    assert "too small" in command("verify", "--json", "p0/0.jpg", "p1/0.jpg", "--far", 1e-4)["notes"][0]
    assert command("verify", "p0/0.jpg", "p0/0.jpg").startswith("same: score 1.0000")
    assert command("verify", "p0/0.jpg", "p1/0.jpg", "--threshold", 1).startswith("different")


def test_identify(command, faces):
    words = "p0/0.jpg", "--gallery", "p0", "p1/0.jpg", "--top", 2, "--threshold", 0.9999
    expected = faces.identify(["p0/0.jpg", "p1/0.jpg"], "p0", top=2, threshold=0.9999)
    assert command("identify", *words, "--json")["results"] == [asdict(found) for found in expected]
    lines = command("identify", *words).splitlines()
    assert [line.partition(" (")[0] for line in lines[::3]] == ["p0/0.jpg: 0", "p1/0.jpg: unknown"]


def test_embed(command, faces, tmp_path):
    assert command("embed", "p3", "p0/1.jpg", "--out", tmp_path / "new/e.npz", "--json")["items"] == 5
    with np.load(tmp_path / "new/e.npz") as stored:
        assert stored["paths"].tolist() == [*(f"p3/{n}.jpg" for n in range(4)), "p0/1.jpg"]
        assert np.array_equal(stored["embeddings"], faces.embed(stored["paths"]))


def test_evaluate(command, faces):
    expected = faces.evaluate("evaluation.far=[0.5]")
    assert command("evaluate", "--json", "evaluation.far=[0.5]") == expected | {"warnings": [], "notes": []}
    assert f" {expected['test']['eer']:.4f}\n" in command("evaluate")


@pytest.mark.parametrize("words", [("embed", "p0", "--out", "p0/0.jpg"), ("export", "--out", "p0/0.jpg")])
def test_a_slip_does_not_replace_a_file_of_another_kind(command, files, words):
    before = (files / "p0/0.jpg").read_bytes()
    assert command(*words, status=2).startswith("error: p0/0.jpg must be the name of a")
    assert (files / "p0/0.jpg").read_bytes() == before


def test_enroll(command, tmp_path):
    gallery = "--gallery", tmp_path / "staff.gallery"
    assert command("enroll", "p0", "--name", "Anna", *gallery).splitlines()[0] == "Added 4 items of Anna."
    assert command("enroll", "p1", "--name", "Ben", *gallery, "--json")["names"] == {"Anna": 4, "Ben": 4}
    assert command("identify", "p1/0.jpg", *gallery).startswith("p1/0.jpg: Ben")
    assert command("enroll", "--remove", "Ben", *gallery).endswith("names 1, items 4.\n")
    assert "nothing to enrol" in command("enroll", *gallery, status=2)


def test_calibrate_audit_and_cluster(command, faces, tmp_path):
    assert "Fitted on the run's own test data" in command("calibrate", "--out", tmp_path / "copy")
    assert command("audit", "--out", tmp_path / "audit").splitlines()[1].startswith("  Wrong labels: ")
    found = command("cluster", "p0", "p1", "--clusters", 2, "--out", tmp_path / "groups.csv", "--json")
    assert found["groups"] == faces.cluster(["p0", "p1"], clusters=2)
