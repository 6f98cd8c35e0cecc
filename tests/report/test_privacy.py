import pytest

import batchlab
from batchlab.cli import main
from batchlab.comparison.privacy import hide_folders, hide_shared_folders
from tests.support import write_images


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dataset.root=/home/Anna Lee/photos seed=0", "dataset.root=.../photos seed=0"),
        ("'dataset.test_sets={a:/x/a.bin,b:/x/y/b.bin}'", "'dataset.test_sets={a:.../a.bin,b:.../b.bin}'"),
        (r"model.weights=C:\Users\anna\run", "model.weights=.../run"),
        ("/home/anna/photos/ is empty", ".../photos/ is empty"),
        *((text, text) for text in ("photos/a/b", "../a/b", "1 / 2", "https://a.org/b/c", r"\input{a}", "</a>")),
    ],
)
def test_an_absolute_path_is_cut_down_to_its_last_name(text, expected):
    assert hide_folders(text) == expected


def test_labels_keep_the_folders_that_tell_them_apart():
    assert sorted(hide_shared_folders(["/home/x/a/w.pt", "/home/x/b/w.pt"]).values()) == [
        ".../a/w.pt",
        ".../b/w.pt",
    ]


@pytest.mark.slow
def test_a_report_has_no_absolute_path_and_no_persons_name(tmp_path):
    home = tmp_path / "Zelda Quux"
    root = write_images(home / "photos", [f"Zelda_{name}/Zelda{n}.png" for name in "abcd" for n in range(8)])
    write_images(root, ["Zelda_stray.png"])
    write_images(home / "twins", [f"{name}/{n}.png" for name in ("Zelda", "zelda") for n in range(3)])
    data = ["dataset=folder", f"dataset.root='{root}'", "dataset.image_size=8", "trainer.steps=1", "batch_size=8"]
    batchlab.train(*data, folder=home / "runs/first")
    for name, word in {
        "again": "seed=0",
        "tuned": f"model.weights='{home}/runs/first'",
        "twins": f"dataset.root='{home}/twins'",
        "failed": "group_size=9",
    }.items():
        main(["train", *data, "sampler=meta", word, f"hydra.run.dir='{home}/runs/{name}'"])
    report = batchlab.compare(home / "runs", formats=["tex", "svg"], out=tmp_path / "report")
    assert "Left out 1 images that are in no class folder." in report["comparisons"][0]["warnings"]
    assert (tmp_path / "report/summary.csv").read_text().count("failed,") >= 2
    for path in (path for path in (tmp_path / "report").rglob("*") if path.is_file()):
        assert not [word for word in ("Zelda", "zelda", tmp_path.name) if word.encode() in path.read_bytes()], path
