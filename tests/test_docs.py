"""The manual's snippets and commands run, its reference is true, and its links lead somewhere."""

import importlib
import json
import re
import shlex
import shutil
import sys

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
from tests.support import REPOSITORY, torchrun, write_images

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
FILE_NAME = re.compile(r"# (\S+\.(?:py|yaml))")
ELSEWHERE = re.compile(
    r"experiment=(omni|lfw|orl|vgg|sop|vox|speech|market)|dataset=(omniglot|cub|speech|recordio|shards|vox)|\.align=|\.bin|^torchrun"
)
"""Commands that need a published dataset or several processes. Other tests run their like."""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def write_files(page, folder):
    """The blocks that start by naming a file."""
    for block in blocks(page, "(?:python|yaml)"):
        if named := FILE_NAME.match(block):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(block)


def commands(page):
    lines = "\n".join(blocks(page, "bash")).replace("\\\n", "").replace("python train.py", "batchlab train")
    return [line for line in lines.splitlines() if line.startswith(("batchlab ", "torchrun "))]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """The data that the manual speaks of."""
    home, people = tmp_path_factory.mktemp("examples"), ["anna", *(f"person{n}" for n in range(23))]
    photos = [f"{person}/{n}.jpg" for person in people for n in range(4)]
    for folder, names in (("photos", photos), ("faces", photos), ("staff", photos[:8])):
        write_images(home / folder, names)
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
    (home / "kaldi/trials").write_text("a_0 a_1 target\na_0 b_0 nontarget\n")
    return home


def shortened(words):
    """The same command with a few small steps, one seed, and a small stand-in for the default data."""
    words = [re.sub(r"^(trainer.steps=\d|seed=\d)[\d,]+", r"\1", word) for word in words]
    keys = {word.partition("=")[0] for word in words}
    if words[0] in ("train", "race", "inspect"):
        small = {"trainer.steps": 2, "batch_size": 16, "group_size": 2}
        if "dataset" not in keys:
            small |= {"dataset": "tensor", "dataset.path": "default.npz"}
        if "experiment=compare_samplers" in words:
            small |= {"seed": 0}
        if "experiment=faces" in words:  # The pictures have no faces.
            del small["dataset"], small["dataset.path"]
            small |= {"dataset.align": "false", "model.pretrained": "false", "dataset.image_size": 16}
        if words[0] == "race":
            words += ["--margin", "1"]
        start = 3 if words[1:2] == ["--config-dir"] else 1
        words[start:start] = [f"{key}={value}" for key, value in small.items() if key not in keys]
    return words


@each_page
@pytest.mark.slow
def test_the_examples_work(page, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "home"))
    monkeypatch.setattr(sys, "path", sys.path[:])
    write_files(page, tmp_path / "home")
    for line in commands(page):
        words = shlex.split(line, comments=True)[1:]
        if ELSEWHERE.search(line):
            overrides = [
                word.partition(",")[0] if {"-m", "race"} & set(words) else word
                for word in words
                if re.match(r"\w.*=", word)
            ]
            assert Config(plain_values(compose(overrides)), {}, overrides).component("sampler").takes("batch_size")
        else:
            assert main(shortened(words)) == 0, line
            for dated in tmp_path.glob("home/outputs/2*"):  # The next run may start in the same second.
                shutil.rmtree(dated)

    names = {"__name__": "docs"}
    for snippet in blocks(page, "python"):
        if not FILE_NAME.match(snippet):
            exec(compile(snippet, page.name, "exec"), names)


def test_the_reference_has_every_common_key_with_its_default():
    config = yaml.safe_load((REPOSITORY / "conf/config.yaml").read_text())
    defaults = flatten({key: value for key, value in config.items() if key not in ("defaults", "hydra")})
    table = (REPOSITORY / "docs/configuration.md").read_text().partition("| Key | Default |")[2]
    assert dict(re.findall(r"^\| `(\S+)` \| `(\S+)` \|", table, re.MULTILINE)) == {
        key: as_typed(value) for key, value in defaults.items()
    }


def test_the_guide_and_the_readme_give_the_stored_verdicts(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "scripts")
    script = importlib.import_module("race_samplers")
    contests = json.loads(script.STORED.read_text())
    assert all(table in (REPOSITORY / "docs/choosing.md").read_text() for table in script.tables(contests))
    quoted = " ".join(re.findall(r"^> (.*)", (REPOSITORY / "README.md").read_text(), re.MULTILINE))
    assert quoted.startswith("Use ")
    assert any(contest["verdict"]["text"].startswith(quoted) for contest in contests)


@each_page
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("library", ["torch", "lightning", "accelerate"])
@pytest.mark.slow
def test_two_ranks_of_each_example_loop_share_the_batches_of_one(library, tmp_path):
    write_files(REPOSITORY / "docs/own-loop.md", tmp_path)
    # The example's data, watched: each rank writes down the items that its loss is given.
    with (tmp_path / "toy.py").open("a") as toy:
        toy.write(
            """
import os
from torch.nn.modules.module import register_module_forward_pre_hook

def watch(module, inputs):
    if module is model:
        with open(f"rank{os.environ['RANK']}.txt", "a") as file:
            print(torch.cdist(inputs[0], dataset.tensors[0]).argmin(dim=1).tolist(), file=file)

register_module_forward_pre_hook(watch)
"""
        )
    torchrun(f"with_{library}.py", tmp_path)
    ranks = [map(json.loads, (tmp_path / f"rank{rank}.txt").read_text().splitlines()) for rank in (0, 1)]
    alone = MetaSampler(np.arange(640) % 40, batch_size=32, samples_per_class=2)
    assert [left + right for left, right in zip(*ranks, strict=True)] == [batch for _ in range(3) for batch in alone]


def test_nothing_says_to_install_a_name_that_is_not_ours():
    for path in (*PAGES, *(REPOSITORY / "src").rglob("*.py")):
        assert not re.search(r"install\W+batchlab", path.read_text()), path


def test_the_changelog_has_this_version_and_the_settings_of_the_one_before():
    text = (REPOSITORY / "CHANGELOG.md").read_text()
    assert f"## {batchlab.__version__}\n" in text
    assert all(f"{key}={as_typed(change.before)}" in text for key, change in CHANGED_DEFAULTS.items())
