"""From each kind of data to groups that cross its recordings."""

import numpy as np
import pytest

import batchlab
from batchlab.builders.data import build_splits
from batchlab.builders.sampler import build_sampler
from batchlab.config.auto import resolve_auto
from batchlab.config.compose import compose, plain_values, read_choices
from batchlab.config.validate import Config
from tests.support import write_images

FILES = [(f"p{person}", f"c{n // 3}", f"{n}.png") for person in range(40) for n in range(6)]
FORMS = {
    "folders": "dataset=folder dataset.root=nested dataset.class_depth=1",
    "column": "dataset=table dataset.path=list.csv dataset.recordings=camera_id",
    "kaldi": "dataset=table dataset.path=kaldi dataset.root=. dataset.recordings=utt2reco",
    "array": "dataset=tensor dataset.path=arrays.npz dataset.recordings=camera",
}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flat = [f"{person}_{name}" for person, _, name in FILES]
    write_images(tmp_path, [*flat, *("/".join(["nested", *file]) for file in FILES)])
    people, cameras, _ = zip(*FILES, strict=True)
    rows = [("path", "label", "Camera ID"), *zip(flat, people, cameras, strict=True)]
    (tmp_path / "list.csv").write_text("\n".join(map(",".join, rows)))
    (tmp_path / "kaldi").mkdir()
    for name, values in {"wav.scp": flat, "utt2spk": people, "utt2reco": cameras, "few": cameras[:-2]}.items():
        (tmp_path / "kaldi" / name).write_text("".join(f"u{n} {value}\n" for n, value in enumerate(values)))
    np.savez("arrays.npz", x=np.random.default_rng(0).normal(size=(240, 3)), y=people, camera=cameras)


def items_and_sampler(words):
    composed = compose([*words.split(), "batch_size=8", "group_size=2"])
    config = Config(plain_values(composed), read_choices(composed.hydra), [])
    splits = build_splits(config)
    return splits.train, build_sampler(resolve_auto(config, splits), splits.train)


@pytest.mark.parametrize("form", FORMS)
def test_every_pair_is_from_two_cameras(form):
    items, sampler = items_and_sampler(f"{FORMS[form]} sampler=meta sampler.across_recordings=true")
    for pair in items.indices[np.reshape([*sampler, *sampler], (-1, 2))]:
        places = pair % 6 if form == "array" else [int(items.source.name(int(row))[-5]) for row in pair]
        assert sorted(place // 3 for place in places) == [0, 1]


@pytest.mark.slow
def test_a_run_records_the_share_with_the_option_and_without():
    words = [*FORMS["array"].split(), "batch_size=8", "group_size=2", "trainer.steps=50"]
    runs = (batchlab.train(*words, f"sampler.across_recordings={on}") for on in (False, True))
    assert [run["diagnostics"]["across_recordings"] for run in runs] == [pytest.approx(9 / 15, abs=0.1), 1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dataset=tensor dataset.path=arrays.npz", "this data has none"),
        (f"{FORMS['array']} sampler=random", "makes no groups"),
        (f"{FORMS['array']} dataset.recordings=video", "is no entry of .* camera"),
        (f"{FORMS['column']} dataset.recordings=video", "is no column of .* Camera ID"),
        (f"{FORMS['kaldi']} dataset.recordings=few", "has no recording for u238, u239"),
        (f"{FORMS['kaldi']} dataset.recordings=utt2uniq", "utt2uniq"),
    ],
)
def test_recordings_that_are_missing_or_of_no_use_are_named(words, message):
    with pytest.raises(batchlab.UserError, match=message):
        items_and_sampler(f"{words} sampler.across_recordings=true")
