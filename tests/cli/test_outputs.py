"""No command replaces its inputs, nor without --force a file that it did not write. Biometric data is private."""

import os
import shutil
import stat
import sys

import numpy as np
import pytest

import batchlab
from batchlab.cli import main
from tests.support import write_images

pytestmark = pytest.mark.slow

MINE = "my own work\n"
DATA = ["dataset=folder", "dataset.root=photos", "dataset.image_size=8", "model=mlp", "trainer.steps=1"]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    home = tmp_path_factory.mktemp("outputs")
    write_images(home / "photos", [f"p{person}/{n}.png" for person in range(24) for n in range(3)])
    (home / "trials.csv").write_text("1,p0/0.png,p0/1.png\n0,p0/0.png,p1/0.png\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        batchlab.train(*DATA, "dataset.trials=trials.csv", folder="run")
    return home


@pytest.fixture(autouse=True)
def home(template, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(template, tmp_path, dirs_exist_ok=True))
    return tmp_path


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("cluster run photos --out labels.csv", "labels.csv"),
        ("embed run photos --out train.npz", "train.npz"),
        ("embed run photos --out feats.ark", "feats.ark"),
        ("embed run photos --out feats.ark", "feats.scp"),
        ("export run --out model.onnx", "model.onnx"),
        ("evaluate run --scores scores.csv", "scores.csv"),
        ("audit run --out photos", "photos/duplicates.csv"),
        ("compare run", "run/report.md"),
        ("compare run --out .", "summary.csv"),
        (f"inspect {' '.join(DATA)} hydra.run.dir=.", "samplers.json"),
    ],
)
def test_a_file_of_the_users_is_replaced_only_by_force_and_ones_own_without(home, capsys, command, file):
    def refused():
        before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
        assert main(command.split()) == 2
        assert all(
            words in error for error in [capsys.readouterr().err] for words in (file.rpartition("/")[2], "--force")
        )
        assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == before

    (home / file).write_text(MINE)
    refused()
    assert main([*command.split(), "--force"]) == main(command.split()) == 0
    assert (home / file).read_bytes() != MINE.encode()
    with (home / file).open("a") as edited:
        edited.write(MINE)
    refused()


@pytest.mark.parametrize("file", ["scores.csv", "model.json", "request.json", "train.log", "curves.png"])
def test_a_run_replaces_nothing_in_a_folder_that_is_not_its_own(home, file):
    for name in (file, ".film.1080p.part"):
        (home / name).write_text(MINE)
    assert main(["train", *DATA, "hydra.run.dir=."]) == 2
    assert (home / file).read_text() == MINE
    assert main(["train", "--force", *DATA, "hydra.run.dir=."]) == main(["train", *DATA, "hydra.run.dir=."]) == 0
    assert (home / ".film.1080p.part").exists()


def test_an_input_is_not_replaced_even_by_force(home, template, vectors, capsys):
    batchlab.train(*vectors, "trainer.steps=0", folder="vectors")
    np.savez("train.npz", x=np.ones((2, 24)))
    os.link("train.npz", "link.npz")
    (home / "start").mkdir()
    shutil.copy("run/weights.safetensors", "start")
    for command in (
        "embed vectors train.npz --out ./train.npz",
        "embed vectors train.npz --out link.npz",
        f"evaluate run --scores {template}/trials.csv",
        "evaluate run dataset.test_sets={mine:trials.csv} --scores trials.csv",
        "cluster run photos --out run/history.csv",
        f"train {' '.join(DATA)} model.weights=start hydra.run.dir=start",
    ):
        assert main([*command.split(), "--force"]) == 2
        assert "one of the inputs" in capsys.readouterr().err, command


def test_a_sweep_passes_over_an_edited_report_and_refuses_a_folder_with_anothers_files(home, capsys):
    sweep = ["train", "-m", *DATA, "seed=0,1", "hydra.sweep.dir=sweep"]
    (home / "sweep").mkdir()
    for name in ("report.md", "multirun.yaml"):
        (home / "sweep" / name).write_text(MINE)
    assert main(sweep) == 2
    (home / "sweep/multirun.yaml").unlink()
    assert main(sweep) == main(["resume", "sweep"]) == 0
    assert ((home / "sweep/report.md").read_text(), (home / "sweep/verdict.json").exists()) == (MINE, True)
    assert "warning: The report did not replace" in capsys.readouterr().err
    assert main([*sweep, "--force"]) == 0
    assert (home / "sweep/report.md").read_text() != MINE


def test_a_report_without_receipts_is_known_by_its_contents(home):
    assert main(["compare", "run", "--format", "tex"]) == 0
    for text, status in ((None, 0), (MINE, 2)):
        for receipts in home.rglob(".batchlab-outputs"):
            receipts.unlink()
        if text:
            (home / "run/report.md").write_text(text)
        assert main(["compare", "run", "--format", "tex"]) == status


@pytest.mark.skipif(sys.platform == "win32", reason="It has no such modes")
def test_galleries_embeddings_and_the_cache_are_their_owners_alone(home, monkeypatch):
    (home / "shared/decoded").mkdir(parents=True)
    before = os.umask(0o022)
    try:
        shutil.make_archive("photos", "zip", ".", "photos")
        for cache in ("shared", "new"):
            monkeypatch.setenv("BATCHLAB_CACHE", str(home / cache))
            batchlab.train(*DATA, "dataset.root=photos.zip", folder=f"{cache}_run")
        for command in ("enroll run photos --gallery a.gallery", "embed run photos --out a.npz", "audit run --out ."):
            assert main(command.split()) == 0
    finally:
        os.umask(before)
    private = [
        *map(home.joinpath, ("a.gallery", "a.npz", "audit.html", "new")),
        *home.glob("shared/*"),
        *home.glob("new/decoded/*/*"),
    ]
    assert [path for path in private if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
