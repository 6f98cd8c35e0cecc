"""Whole runs on the face, few-shot and retrieval datasets, in small and in their real layouts."""

import csv
import shutil
from itertools import combinations

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F
from torchvision import transforms
from torchvision.models import resnet18

import batchlab
from batchlab.comparison.runs import read_run
from batchlab.data import cub, lfw, sop
from batchlab.data.splits import split_corpus
from batchlab.evaluation import pair_accuracy
from batchlab.models import ConvNet
from tests.support import history, splits_of, write_images

pytestmark = pytest.mark.slow
PEOPLE = [f"Person_{letter}" for letter in "ABCDEFGHIJKL"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    write_images(root / "lfw", [f"{name}/{name}_{n:04}.jpg" for name in PEOPLE for n in (1, 2, 3)])
    (root / "peopleDevTrain.txt").write_text("7\n" + "".join(f"{name}\t3\n" for name in PEOPLE[:7]))

    def fold(a, b):
        return f"{a}\t1\t2\n{b}\t1\t3\n{a}\t1\t{b}\t2\n{b}\t1\t{a}\t3\n"

    (root / "pairsDevTest.txt").write_text("2\n" + fold(*PEOPLE[10:]))
    (root / "pairs.txt").write_text("3\t2\n" + "".join(fold(*PEOPLE[n : n + 2]) for n in (6, 8, 10)))

    for part, people in (("train", range(6)), ("test", range(6, 9))):
        write_images(root / "vgg" / part, [f"n{p:06}/{n:04}_01.jpg" for p in people for n in range(4)])
    names = ["Ann", "person b", "Lee, Bo", "Cy", "Di", "Ed", "Person_C"]
    rows = "".join(f'n{p:06}, "{name}", 4, 1, f\n' for p, name in enumerate(names))
    (root / "vgg/identity_meta.csv").write_text(f"Class_ID, Name, Sample_Num, Flag, Gender\n{rows}")

    for part, products in (("train", range(1, 9)), ("test", range(9, 15))):
        rows = [(p, p % 4 + 1, f"kind{p % 4}_final/11{p}_{n}.JPG") for p in products for n in range(3)]
        write_images(root / "Stanford_Online_Products", [path for *_, path in rows])
        lines = "".join(f"{n} {p} {kind} {path}\n" for n, (p, kind, path) in enumerate(rows, 1))
        (root / f"Stanford_Online_Products/Ebay_{part}.txt").write_text(
            f"image_id class_id super_class_id path\n{lines}"
        )
    return root


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("recipe", "small"),
    [
        ("vggface2_angleproto", "dataset.root={}/vgg batch_size=8 dataset.image_size=20 dataset.crop_size=16"),
        ("vggface2_amsoftmax", "dataset.root={}/vgg batch_size=4 dataset.image_size=20 dataset.crop_size=16"),
        ("sop_hierarchical", "dataset.root={} batch_size=12 group_size=2 dataset.image_size=16 model.pretrained=false"),
        ("lfw", "dataset.root={} batch_size=8 dataset.image_size=16 model.pretrained=false dataset.align=false"),
    ],
)
def test_each_recipe_trains(data, tmp_path, recipe, small):
    pytest.importorskip("timm")
    result = batchlab.train(f"experiment={recipe}", *small.format(data).split(), "trainer.steps=2", folder=tmp_path)
    assert [float(row["loss"]) > 0 for row in history(tmp_path)] == [True, True]
    assert result["protocol"]["test"]["classes"] == {"vgg": 3, "sop": 6, "lfw": 2}[recipe[:3]]
    assert "eer" in result["test"]
    assert "pair_accuracy" not in result["test"]


def test_the_omniglot_recipe_scores_across_and_within_alphabets(tmp_path):
    for part, characters in (("background", 8), ("evaluation", 20)):
        write_images(tmp_path / f"images_{part}", [f"{part}/c{c}/{n}.png" for c in range(characters) for n in (1, 2)])
    result = batchlab.train(
        "experiment=omniglot", f"dataset.root={tmp_path}", "trainer.steps=2", folder=tmp_path / "run"
    )
    assert min(result["test"]["few_shot_20way_1shot"], result["test"]["few_shot_20way_1shot_within"]) > 0.2


def test_the_orl_recipe_scores_all_pairs(real_data, tmp_path):
    pytest.importorskip("timm")
    settings = ["experiment=orl", f"dataset.root={real_data}", "model.pretrained=false", "trainer.steps=2"]
    protocol = batchlab.train(*settings, folder=tmp_path)["protocol"]["test"]
    assert (protocol["target_pairs"], protocol["impostor_pairs"]) == (900, 19_000)


def test_lfw_trains_on_the_listed_people_who_are_in_no_trial(data, tmp_path):
    shutil.make_archive(tmp_path / "lfw", "gztar", data, "lfw")
    archive = (tmp_path / "lfw.tar.gz").rename(tmp_path / "lfw.tgz")
    for root in (data, data / "lfw", archive, tmp_path):
        for trials, trained in (("pairsDevTest.txt", 7), ("pairs.txt", 6)):
            assert split_corpus(lfw(root, data / trials), validation=0).train.classes.tolist() == PEOPLE[:trained]
    with pytest.raises(ValueError, match=r"no pairsDevTest\.txt in or beside .* trials=FILE"):
        lfw(archive)


def test_cub_and_sop_have_their_class_disjoint_splits(data, tmp_path):
    birds = [f"{number:03}.Bird/Bird_{n}.jpg" for number in (1, 100, 101, 200) for n in range(2)]
    for folder in ("images", "attributes/001.decoy"):
        write_images(tmp_path / "CUB_200_2011" / folder, birds)
    splits = split_corpus(cub(tmp_path), validation=0)
    assert [part.classes.tolist() for part in (splits.train, splits.test)] == [
        ["001.Bird", "100.Bird"],
        ["101.Bird", "200.Bird"],
    ]

    splits = split_corpus(sop(data), validation=0)
    for part, products in ((splits.train, range(1, 9)), (splits.test, range(9, 15))):
        found = {
            (part.source.name(row)[:-6], *rest)
            for row, *rest in zip(part.indices, part.classes[part.labels], part.superclasses, strict=True)
        }
        assert found == {(f"kind{p % 4}_final/11{p}", str(p), p % 4) for p in products}


@pytest.mark.parametrize("flip", [False, True])
def test_a_checkpoint_and_a_list_of_face_trainer_give_its_scores(data, tmp_path, flip):
    oracle, photos = resnet18(num_classes=512).eval(), sorted((data / "vgg/test").glob("*/*"))[2:7]
    stored = {f"__S__.{name}": tensor for name, tensor in oracle.state_dict().items()} | {"__L__.W": torch.ones(3)}
    torch.save(stored, tmp_path / "model000000100.model")
    pairs = list(combinations(photos, 2))
    (tmp_path / "test_list.csv").write_text(
        "".join(f"{int(a.parent == b.parent)},{a.parent.name}/{a.name},{b.parent.name}/{b.name}\n" for a, b in pairs)
    )
    batchlab.train(
        *(
            "experiment=vggface2_amsoftmax",
            f"dataset.test_root={data}/vgg/test",
            f"dataset.trials={tmp_path}/test_list.csv",
        ),
        *(f"model.weights={tmp_path}/model000000100.model", "trainer.steps=0", f"evaluation.flip={flip}"),
        *("dataset.image_size=12", "dataset.crop_size=10"),
        folder=tmp_path / "run",
    )
    steps = [
        transforms.ToTensor(),
        transforms.CenterCrop(10),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
    images = torch.stack([transforms.Compose(steps)(Image.open(photo).convert("RGB")) for photo in photos])
    unit = dict(zip(photos, F.normalize(oracle(images) + flip * oracle(images.flip(3))).detach(), strict=True))
    scores = [float(row["score"]) for row in table(tmp_path / "run/scores.csv")]
    assert scores == pytest.approx([float(unit[a] @ unit[b]) for a, b in pairs], abs=1e-5)


def test_a_list_with_folds_gets_their_accuracy_and_a_person_of_the_test_data_is_not_trained_on(data, tmp_path):
    settings = ["dataset=vggface2", f"dataset.root={data}/vgg", f"dataset.test_root={data}/lfw", "trainer.steps=0"]
    settings += ["dataset.image_size=12", "dataset.crop_size=null"]
    result = batchlab.train(*settings, f"dataset.trials={data}/pairs.txt", folder=tmp_path / "folds")["test"]
    scores, targets = np.array([(row["score"], row["target"]) for row in table(tmp_path / "folds/scores.csv")], float).T
    assert (result["pair_accuracy"], result["standard_errors"]["pair_accuracy"]) == pair_accuracy(scores, targets, 3)
    assert "WARNING" not in (tmp_path / "folds/train.log").read_text()

    batchlab.train(*settings, folder=tmp_path / "all")
    left_out = table(tmp_path / "all/left_out.csv")
    assert {row["item"] for row in left_out} == set(map(str, data.glob("vgg/train/n000001/*")))  # person b


def test_few_shot_scores_come_with_intervals_and_reach_the_report(pictures, tmp_path):
    settings = ["evaluation.ways=[2,10]", "evaluation.shots=[1,3]", "dataset.test=0.4", "dataset.rotations=true"]
    result = batchlab.train(*pictures, *settings, "trainer.steps=1", folder=tmp_path)
    small = {f"few_shot_2way_{shots}shot{within}" for shots in (1, 3) for within in ("", "_within")}
    assert set(result["validation"]["intervals"]) >= {key for key in small if "within" not in key}
    assert not any("10way" in key for key in result["validation"])  # It has 3 classes.
    assert set(result["test"]["intervals"]) == small | {"few_shot_10way_1shot", "few_shot_10way_3shot"}
    for key, (low, high) in result["test"]["intervals"].items():
        assert low <= read_run(tmp_path).scores["test"][key] <= high
        assert key in read_run(tmp_path).test_detail.changes
    assert "no superclass has so many" in (tmp_path / "train.log").read_text()


def test_all_orientations_score_a_pair_by_the_mean_of_its_cosines_in_each(data, tmp_path):
    model = ConvNet((3, 12, 12)).eval()
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    settings = [
        "dataset=folder",
        f"dataset.test_root={data}/lfw",
        f"dataset.trials={data}/pairs.txt",
        "trainer.steps=0",
    ]
    settings += ["dataset.image_size=12", "dataset.rotations=true", f"model.weights={tmp_path}/weights.pt"]
    batchlab.train(*settings, "evaluation.all_orientations=true", folder=tmp_path / "run")
    for row in table(tmp_path / "run/scores.csv"):
        photos = [Image.open(data / "lfw" / row[side]).convert("RGB") for side in ("left", "right")]
        left, right = (
            model(torch.stack([transforms.ToTensor()(photo.rotate(90 * n)) for n in range(4)])) for photo in photos
        )
        assert float(row["score"]) == pytest.approx(F.cosine_similarity(left, right).mean().item(), abs=1e-5)


@pytest.mark.usefixtures("plots")
def test_a_misfiled_picture_heads_both_lists_of_mistakes(tmp_path):
    for part in ("train", "held", "test"):
        write_images(tmp_path / part, [f"={part}{c}$/{n}.png" for c in range(4) for n in range(3)])
    shutil.copy(tmp_path / "held/=held1$/0.png", tmp_path / "held/=held2$/stray.png")
    folders = [
        f"dataset.{key}={tmp_path}/{part}"
        for key, part in (("root", "train"), ("validation", "held"), ("test_root", "test"))
    ]
    batchlab.train(
        "dataset=folder", *folders, "dataset.image_size=12", "model=mlp", "trainer.steps=0", folder=tmp_path / "run"
    )
    rows = table(tmp_path / "run/mistakes.csv")
    impostor, target = (next(row for row in rows if row["kind"] == kind) for kind in ("impostor", "target"))
    assert {impostor["left"], impostor["right"], impostor["score"]} == {
        "'=held1$/0.png",
        "'=held2$/stray.png",
        "1.0000",
    }
    assert "'=held2$/stray.png" in (target["left"], target["right"])
    assert Image.open(tmp_path / "run/mistakes.png").width > 1000


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("evaluation.ways=[20]", r"needs 20 classes.*Lower evaluation\.ways"),
        ("evaluation.shots=[5]", r"evaluation\.ways=\[20\]"),
        ("evaluation.folds=10", r"evaluation\.folds=10 cuts a labelled trial list"),
        ("evaluation.all_orientations=true", r"dataset\.rotations=true"),
        ("dataset.flips=true augment=photo", "Set one of them to false"),
        ("model.backbone_lr_factor=0.1", r"ConvNet has no submodule called backbone.*model\.backbone_lr_factor=1"),
        ("model=mlp model.freeze_batch_norm=true", "MLP has no batch norm"),
    ],
)
def test_a_mistake_is_named_before_training(pictures, tmp_path, overrides, message):
    with pytest.raises(batchlab.UserError, match=message):
        batchlab.train(*pictures, *overrides.split(), folder=tmp_path)
    assert not (tmp_path / "history.csv").exists()


def test_lfw_needs_only_the_files_that_can_still_be_downloaded(data, tmp_path):
    from sklearn.datasets import _lfw

    copies = {file.filename: file.url for file in (_lfw.ARCHIVE, *_lfw.TARGETS)}
    with pytest.raises(batchlab.UserError, match=copies["lfw.tgz"]):
        lfw()
    shutil.copytree(data / "lfw", tmp_path / "photos/lfw")
    with pytest.raises(batchlab.UserError, match=copies["pairsDevTest.txt"]):
        lfw(tmp_path / "photos")
    shutil.copy(data / "pairsDevTest.txt", tmp_path / "photos")
    splits = splits_of("dataset=lfw", f"dataset.root={tmp_path}/photos", "dataset.validation=none")
    assert splits.train.classes.tolist() == PEOPLE[:10]
