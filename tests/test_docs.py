"""The manual's snippets and commands run, its reference is current, and its links lead somewhere."""

import importlib
import json
import os
import re
import shlex
import shutil
import sys
from functools import partial

import numpy as np
import pytest
import soundfile
import yaml

import batchlab
from batchlab.cli import main
from batchlab.config.compose import compose, plain_values
from batchlab.config.validate import Config
from batchlab.options.wording import as_typed
from batchlab.runs.identity import flatten
from batchlab.runs.upgrade import CHANGED_DEFAULTS
from batchlab.samplers import MetaSampler
from tests.support import FORMER_TRAINING, LOOPBACK, REPOSITORY, python, write_images
from tests.texts import search_pairs, topic_texts, write_csv, write_encoder

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
REFERENCE = REPOSITORY / "docs/reference.md"
FILE_NAME = re.compile(r"# (\S+\.(?:py|yaml))")
NEEDS_OTHER_DATA = re.compile(
    r"experiment=(omni|lfw|orl|vgg|sop|vox|speech|market|ms1m)|dataset=(omniglot|cub|speech|recordio|shards|vox)|\.bin"
    r"|dataset=lfw"
)
"""The pattern of commands that need a published dataset or checkpoint."""
IN_PROCESS = "hydra/launcher=basic"
"""The launcher for races, whose default one starts an interpreter for each core."""
LIBRARIES = ("torch", "lightning", "accelerate")
LOG_BATCHES = """
import os, sys
from torch.nn.modules.module import register_module_forward_pre_hook

def log_batch(module, inputs):
    if module is model:
        with open(f"{sys.argv[0]}.{os.environ['RANK']}", "a") as file:
            print(torch.cdist(inputs[0], dataset.tensors[0]).argmin(dim=1).tolist(), file=file)

register_module_forward_pre_hook(log_batch)
"""
FORKING_TORCHRUN = """
import sys
import accelerate, lightning, torch._dynamo, batchlab.losses  # Imported once, for all the ranks.
from torch.distributed.run import main

on_loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
for script in sys.argv[1:]:
    main(["--nproc-per-node=2", *on_loopback, "--start-method=fork", "--run-path", script])
"""


def name_page(page):
    return page.name


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def write_files(page, folder):
    """Write each code block whose first line names a file."""
    for block in blocks(page, "(?:python|yaml)"):
        if named := FILE_NAME.match(block):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(block)


def commands(page):
    """Return the arguments of each batchlab command. A torchrun command becomes that of a single rank."""
    text = "\n".join(blocks(page, "bash")).replace("\\\n", "")
    lines = re.findall(r"^(?:batchlab|(?:python|torchrun \S+) train\.py)(?: .*)?$", text, re.MULTILINE)
    return [shlex.split(re.sub(r"^.* train\.py", "batchlab train", line), comments=True)[1:] for line in lines]


@pytest.fixture
def import_script(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "scripts")
    return importlib.import_module


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """A folder with the data that the manual's examples name."""
    home, people = tmp_path_factory.mktemp("examples"), ["anna", *(f"person{n}" for n in range(23))]
    photos = [f"{person}/{n}.jpg" for person in people for n in range(4)]
    write_images(home / "photos", photos)
    write_images(home / "staff", photos[:8])
    write_images(home, ["visitor.jpg", *(f"others/guest{g}/{n}.jpg" for g in range(2) for n in range(2))])
    write_images(home / "videos", [name.replace("/", f"/take{n % 2}/") for n, name in enumerate(photos)])
    write_images(home / "flat", [name.replace("/", "_") for name in photos])
    shutil.make_archive(home / "photos", "zip", home, "photos")
    (home / "photos.csv").write_text("".join(f"photos/{name},{name.split('/')[0]}\n" for name in photos))
    rng = np.random.default_rng(0)
    np.savez(home / "features.npz", x=rng.normal(size=(90, 5)), y=np.arange(90) % 3)
    y = np.arange(160) % 40
    np.savez(home / "default.npz", x=rng.integers(256, size=(160, 8, 8), dtype=np.uint8), y=y, superclass=y % 4)
    np.savez(home / "sentences.npz", x=rng.normal(size=(160, 5)), y=y)
    for folder, speakers in (("voices", people), ("train", people[:20]), ("test", "ab")):
        for path in (home / folder / speaker / f"{n}.wav" for speaker in speakers for n in range(4)):
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, rng.uniform(-0.1, 0.1, 4000), 16000)
    (home / "trials.txt").write_text("1 a/0.wav a/1.wav\n0 a/0.wav b/0.wav\n")
    (home / "speakers.csv").write_text(
        "speaker,gender\n" + "".join(f"{p},{'fm'[n % 2]}\n" for n, p in enumerate(people))
    )
    for part in ("train", "test"):
        (folder := home / "kaldi" / part).mkdir(parents=True)
        clips = {f"{path.parent.name}_{path.stem}": path.relative_to(home) for path in (home / part).glob("*/*.wav")}
        (folder / "wav.scp").write_text("".join(f"{name} {path}\n" for name, path in clips.items()))
        (folder / "segments").write_text("".join(f"{name} {name} 0.01 0.24\n" for name in clips))
        (folder / "utt2spk").write_text("".join(f"{name} {path.parent.name}\n" for name, path in clips.items()))
    write_csv(home / "intents.csv", ["text", "label"], topic_texts())
    write_csv(home / "faq.csv", ["query", "positive"], search_pairs(60))
    (home / "answers.txt").write_text("ba be\nca ce\n")
    write_encoder(home / "encoder")
    (home / "kaldi/trials").write_text("a_0 a_1 target\na_0 b_0 nontarget\n")
    return home


def shorten(words):
    """Return the same command with a few small steps, one seed, and a small stand-in for the default data."""
    words = [re.sub(r"^(\w+\.steps=\d|seed=\d)[\d,]+", r"\1", word) for word in words]
    words = [re.sub(r"^(batch_size|dataset\.image_size)=\d+", r"\1=16", word) for word in words]
    words = [re.sub(r"^trainer\.minutes=\d+", "trainer.minutes=0.001", word) for word in words]
    keys = {word.partition("=")[0] for word in words}
    if words[0] in ("train", "race", "inspect"):
        small = {"batch_size": 16, "group_size": 2} | ({} if "trainer.minutes" in keys else {"trainer.steps": 2})
        if "dataset" not in keys:
            small |= {"dataset": "tensor", "dataset.path": "default.npz"}
        if "experiment=compare_samplers" in words:
            small |= {"seed": 0}
        if "experiment=faces" in words:  # The pictures have no faces.
            del small["dataset"], small["dataset.path"]
            small |= {"dataset.align": "false", "dataset.image_size": 16}
        if "experiment=photos" in words:  # A small backbone that needs no download.
            del small["dataset"], small["dataset.path"]
            backbone = "{_target_:batchlab.models.ConvNet,width:4}"
            small |= {"dataset.image_size": 16, "model.backbone": backbone}
        if {"experiment=faces", "model=timm"} & set(words):
            small |= {"model.pretrained": "false", "model.stages": 2}
        if "dataset=folder" in words and "model" not in keys:
            small |= {"+model.width": 4}
        if {"dataset.path=intents.csv", "dataset.path=faq.csv"} & set(words):  # An encoder that needs no download.
            small |= {"model": "text", "model.name": "encoder"}
            del small["group_size"]
        if "hydra/launcher=local" in words:
            small |= {"hydra.launcher.jobs": 1}
        if words[0] == "race":
            words += [IN_PROCESS, "--margin", "1", "--max-runs", "6"]  # Enough for one run of every candidate.
        start = 3 if words[1:2] == ["--config-dir"] else 1
        words[start:start] = [f"{key}={value}" for key, value in small.items() if key not in keys]
    return words


def check_without_data(words, capsys):
    """Check that a command's settings are valid, and that it runs as typed until it opens one of its absent files."""
    overrides = [word for word in words if "=" in word]
    Config(plain_values(compose(overrides)), {}, overrides)  # A run looks for model.weights before it checks these.
    assert any(re.match(r"dataset\.(test_)?root=|model\.weights=", word) for word in words), "It might download data."
    capsys.readouterr()
    assert main([re.sub(r"(root=|weights=|trials=|:)(?=[\w./-]+($|[,}]))", r"\1absent/", word) for word in words]) == 2
    assert "absent/" in capsys.readouterr().err, words


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page) or blocks(page, "python")], ids=name_page)
@pytest.mark.slow
def test_the_examples_work(page, examples, tmp_path, monkeypatch, capsys):
    for path in examples.iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(batchlab, "race", partial(batchlab.race, IN_PROCESS))
    if page.name != "README.md":  # A report's pictures take longer than its runs, so only one page draws them.
        monkeypatch.setattr("batchlab.report.document.Picture.png", b"")
    write_files(page, tmp_path)
    for words in commands(page):
        line = shlex.join(words)
        if NEEDS_OTHER_DATA.search(line):
            check_without_data(words, capsys)
        else:
            assert main(shorten(words)) == 0, line
        for dated in tmp_path.glob("outputs/2*"):  # The next run may start in the same second.
            shutil.rmtree(dated)

    names = {"__name__": "docs"}
    for snippet in blocks(page, "python"):
        if not FILE_NAME.match(snippet):
            exec(compile(snippet, page.name, "exec"), names)


@pytest.mark.parametrize("mistake", ["+model.widht=8", "evaluation.crops=-1"])
def test_a_mistake_in_a_command_does_not_pass_for_missing_data(mistake, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = ["train", "experiment=voxceleb_angleproto", "dataset.root=data", "model.weights=baseline.model"]
    with pytest.raises(batchlab.UserError, match=mistake.strip("+").partition("=")[0]):
        check_without_data([*words, mistake], capsys)


def test_the_reference_is_current(import_script):
    script = import_script("write_reference")
    assert script.PAGE.read_text(encoding="utf-8") == script.render_page(), "Run `make settings`."


def read_defaults(text):
    return dict(re.findall(r"^\| `(\S+)` \| `(.+?)` \|", text, re.MULTILINE))


def test_the_reference_has_every_common_key_with_its_default():
    defaults = flatten(yaml.safe_load((REPOSITORY / "conf/common.yaml").read_text()))
    section = REFERENCE.read_text().partition("## Common keys")[2].partition("\n## ")[0]
    assert read_defaults(section) == {key: as_typed(value) for key, value in defaults.items()}


@pytest.mark.parametrize("choice", ["sampler=meta", "dataset=orl", "loss=circle", "experiment=voxceleb_softmaxproto"])
def test_the_reference_gives_the_values_that_hydra_composes(choice):
    listed = read_defaults(REFERENCE.read_text().partition(f"### `{choice}`")[2].partition("\n##")[0])
    composed = flatten(plain_values(compose([choice])))
    assert listed
    assert listed == {key: as_typed(composed[key]) for key in listed}


def test_the_reference_has_every_choice():
    choices = {f"{path.parent.name}={path.stem}" for path in REPOSITORY.glob("conf/*/*.yaml")}
    assert set(re.findall(r"^### `(\w+=\w+)`", REFERENCE.read_text(), re.MULTILINE)) == choices


def test_the_api_page_has_every_module_with_public_names():
    files = REPOSITORY.glob("src/batchlab/**/__init__.py")
    public = [path for path in files if re.search(r'^__all__.*= \[\s*"', path.read_text(), re.MULTILINE)]
    listed = re.findall(r"^\| `([a-z._]+)` \|", (REPOSITORY / "docs/api.md").read_text(), re.MULTILINE)
    assert set(listed) == {".".join(path.parent.relative_to(REPOSITORY / "src").parts) for path in public}


def test_the_guide_and_the_readme_give_the_stored_regrets(import_script):
    script, results = import_script("regret"), json.loads((REPOSITORY / "docs/choosing.json").read_text())["datasets"]
    guide, readme = ((REPOSITORY / page).read_text() for page in ("docs/choosing.md", "README.md"))
    assert all(table in guide for table in script.tables(results).values())
    tests = [result["test"] for result in results.values()]
    regrets = [np.mean(test["best"]["scores"]) - np.mean(test["auto"]["scores"]) for test in tests]
    for page in (guide, readme):
        assert f"{np.mean(regrets):.1f} points on average, and {max(regrets):.1f} at worst" in " ".join(page.split())


def test_a_dataset_has_no_say_in_the_setting_that_is_chosen_without_it(import_script):
    script, results = import_script("regret"), json.loads((REPOSITORY / "docs/choosing.json").read_text())["datasets"]
    before = {name: script.chosen_without(name, results) for name in ("ORL", "Omniglot")}
    results["ORL"]["validation"]["sampler=balanced"] = [1000]
    assert script.chosen_without("ORL", results) == before["ORL"]
    assert "balanced" in script.chosen_without("Omniglot", results) != before["Omniglot"]


@pytest.mark.parametrize("page", PAGES, ids=name_page)
def test_the_links_lead_somewhere(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text)
    assert len(links) == text.count("](") - text.count("](http")
    for target, anchor in links:
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in anchors, target


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    """A folder in which each example loop ran on two ranks, which logged the items of their batches."""
    folder = tmp_path_factory.mktemp("loops")
    write_files(REPOSITORY / "docs/own-loop.md", folder)
    with (folder / "toy.py").open("a") as toy:
        toy.write(LOG_BATCHES)
    scripts = [f"with_{library}.py" for library in LIBRARIES]
    done = python("-c", FORKING_TORCHRUN, *scripts, cwd=folder, env=os.environ | LOOPBACK | {"ACCELERATE_USE_CPU": "1"})
    assert done.returncode == 0, done.stderr
    return folder


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.slow
def test_two_ranks_of_each_example_loop_share_the_batches_of_one(library, loops):
    ranks = [map(json.loads, (loops / f"with_{library}.py.{rank}").read_text().splitlines()) for rank in (0, 1)]
    alone = MetaSampler(np.arange(640) % 40, batch_size=32, samples_per_class=2)
    assert [left + right for left, right in zip(*ranks, strict=True)] == [batch for _ in range(3) for batch in alone]


def test_nothing_says_to_install_a_name_that_is_not_ours():
    for path in (*PAGES, *(REPOSITORY / "src").rglob("*.py")):
        assert not re.search(r"install\W+batchlab", path.read_text()), path


def test_the_changelog_has_this_version_and_the_settings_of_the_one_before():
    text = (REPOSITORY / "CHANGELOG.md").read_text()
    assert f"## {batchlab.__version__}\n" in text
    assert all(f"{key}={as_typed(change.before)}" in text for key, change in CHANGED_DEFAULTS.items())
    assert all(word in text for word in FORMER_TRAINING)
