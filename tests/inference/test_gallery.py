import os
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy

import batchlab
from batchlab.data import in_memory
from batchlab.inference import Enrollment, TrainedModel
from tests.support import write_images

pytestmark = pytest.mark.filterwarnings("ignore:The data that thresholds were fitted on is too small")


def people(classes, each, seed):
    """Vectors of a few dimensions, so that some strangers do look alike."""
    rng, y = np.random.default_rng(seed), np.arange(classes * each) // each
    return (rng.normal(size=(classes, 16))[y] + 0.3 * rng.normal(size=(len(y), 16))).astype(np.float32), y


@pytest.fixture(scope="module")
def uncalibrated(tmp_path_factory):
    """It gives the vectors as they are."""
    folder, settings = tmp_path_factory.mktemp("plain"), ("model=adapter", "trainer.steps=0", "dataset.validation=none")
    batchlab.train(*settings, data=in_memory(*people(20, 4, seed=0)), folder=folder)
    return folder


@pytest.mark.parametrize(("kind", "suffix"), [("faces", "jpg"), ("drawings", "jpg"), ("cropped voices", "wav")])
def test_a_stored_gallery_answers_as_its_folders_do(run_of, files, tmp_path, kind, suffix):
    model, folders = batchlab.load(run_of(kind)), {f"p{n}": files / f"p{n}" for n in range(3)}
    assert model.enroll(folders, tmp_path / "a.gallery") == Enrollment(*[four := dict.fromkeys(folders, 4)], 0, 0, four)
    asked = [files / f"p{n}/1.{suffix}" for n in (1, 7)]
    assert batchlab.load(run_of(kind)).identify(asked, tmp_path / "a.gallery") == model.identify(asked, folders)


def test_names_come_and_go_and_only_new_items_are_embedded(faces, files, tmp_path):
    staff, gallery = tmp_path / "staff", tmp_path / "staff.gallery"
    for name, person in (("Anna", "p0"), ("José, Jr.", "p1")):
        shutil.copytree(files / person, staff / name)
    faces.enroll(staff, gallery)
    shutil.rmtree(staff)
    assert faces.identify(files / "p1/0.jpg", gallery)[0].name == "José, Jr."

    assert faces.enroll(files / "p2/0.jpg", gallery, name="Cy").names == {"Anna": 4, "José, Jr.": 4, "Cy": 1}
    done = faces.enroll(files / "p2", gallery, name="Cy", remove="Jose\u0301, Jr.")
    assert done == Enrollment({"Cy": 3}, skipped=1, removed=4, names={"Anna": 4, "Cy": 4})
    assert {match.name for match in faces.identify(files / "p1/0.jpg", gallery)[0].matches} == {"Anna", "Cy"}

    faces.enroll(None, gallery, remove=["Anna", "Cy"])
    with pytest.raises(ValueError, match="is empty"):
        faces.identify(files / "p1/0.jpg", gallery)
    assert faces.enroll(files / "p2", gallery, name="Cy").names == {"Cy": 4}


def test_a_change_that_fails_leaves_the_gallery_as_it_was(faces, files, tmp_path, monkeypatch):
    faces.enroll(files / "p0", gallery := tmp_path / "a.gallery", name="Anna")
    before = gallery.read_bytes()
    with pytest.raises(ValueError, match=r"Ana is not in the gallery.* Did you mean Anna"):
        faces.enroll(files / "p1", gallery, name="Ben", remove="Ana")
    with pytest.raises(ValueError, match="can't be read as an image"):
        faces.enroll(files / "p1/0.wav", gallery, name="Ben", remove="Anna")
    monkeypatch.setattr(os, "fsync", lambda _: os.write(-1, b""))
    with pytest.raises(OSError, match="Bad file"):
        faces.enroll(files / "p1", gallery, name="Ben")
    assert gallery.read_bytes() == before


def test_a_private_gallery_stays_private(faces, files, tmp_path):
    faces.enroll(files / "p0", gallery := tmp_path / "a.gallery", name="Anna")
    gallery.chmod(0o600)
    faces.enroll(files / "p1", gallery, name="Ben")
    assert gallery.stat().st_mode & 0o777 == 0o600


def test_enrolments_at_the_same_time_are_all_kept(uncalibrated, tmp_path):
    (x, _), gallery = people(24, 1, seed=1), tmp_path / "a.gallery"
    models = [batchlab.load(uncalibrated) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: models[n % 4].enroll(x[n], gallery, name=str(n)), range(23)))
    assert set(models[0].enroll(x[23], gallery, name="23").names) == set(map(str, range(24)))


def test_another_model_and_a_damaged_file_are_refused(faces, run_of, files, tmp_path):
    faces.enroll(files / "p0", gallery := tmp_path / "a.gallery", name="Anna")
    other, whole = batchlab.load(run_of("drawings")), gallery.read_bytes()
    for use in (other.identify, other.enroll):
        with pytest.raises(ValueError, match="made by another model"):
            use(files / "p0/0.jpg", gallery)
    damaged = {
        "is corrupt": whole[:1000] + bytes([whole[1000] ^ 1]) + whole[1001:],
        "can't be read as a gallery": whole[:-1],
        "another kind of file": safetensors.numpy.save({"x": np.zeros(1)}),
        "has format 7": whole.replace(b'format":"1"', b'format":"7"'),
    }
    for message, content in damaged.items():
        gallery.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            faces.enroll(files / "p1", gallery, name="Ben")
        assert gallery.read_bytes() == content


def test_one_persons_folder_without_a_name_draws_a_warning(faces, files, tmp_path):
    with pytest.warns(UserWarning, match="Each file gets a name of its own"):
        faces.enroll(files / "p0", tmp_path / "a.gallery")


def test_calibrated_on_other_people_it_names_the_share_of_strangers_that_is_asked_for(uncalibrated, tmp_path):
    model, gallery, strangers = batchlab.load(uncalibrated), tmp_path / "a.gallery", people(3000, 1, seed=3)[0]
    model.enroll(dict(enumerate(people(200, 1, seed=2)[0])), gallery)
    with pytest.raises(ValueError, match="batchlab calibrate"):
        model.identify(strangers, gallery, far=0.1)

    x, y = people(400, 3, seed=4)
    found = model.calibrate(data=in_memory(x, y), out=tmp_path / "calibrated")
    assert (found["items"], found["target_pairs"], found["impostor_pairs"]) == (1200, 1200, 1200 * 1197 // 2)
    calibrated = batchlab.load(tmp_path / "calibrated")
    for far in (0.1, 0.03):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            answers = calibrated.identify(strangers, gallery, far=far)
        assert np.mean([answer.name is not None for answer in answers]) == pytest.approx(far, rel=0.3)

    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    accepted = (unit @ unit.T >= calibrated.verify(x[0], x[1], far=0.01).threshold)[y[:, None] != y]
    assert accepted.mean() == pytest.approx(0.01, rel=0.01)
    with pytest.warns(UserWarning, match=r"may give a name to \d\d+% of strangers"):
        calibrated.identify(strangers[0], gallery, threshold=found["eer_threshold"])


def test_calibrating_changes_only_the_thresholds_and_replaces_nothing(faces, run_of, files, tmp_path):
    write_images(tmp_path / "others", [f"guest{person}/{n}.jpg" for person in range(6) for n in range(4)])
    found = faces.calibrate(f"dataset.test_root={tmp_path}/others", out=tmp_path / "copy")
    scores = faces.evaluate(f"dataset.test_root={tmp_path}/others")["test"]
    assert (found["classes"], found["eer"]) == (6, pytest.approx(scores["eer"], abs=1e-6))
    pair = files / "p0/0.jpg", files / "p0/1.jpg"
    before, after = faces.verify(*pair), TrainedModel(tmp_path / "copy").verify(*pair)
    assert after.score == before.score
    assert after.threshold == found["eer_threshold"] != before.threshold
    for out in (tmp_path / "copy", run_of("faces")):
        with pytest.raises(ValueError, match="exists, and is left as it is"):
            faces.calibrate(out=out)
    with pytest.raises(ValueError, match="other scores than the model's"):
        faces.calibrate("evaluation.flip=false", out=tmp_path / "new")
