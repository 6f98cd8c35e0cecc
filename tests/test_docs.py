"""The manual's snippets run, its commands compose, and its links lead somewhere."""

import json
import re
import shlex

import numpy as np
import pytest

from batchlab.config import Config, compose, plain_values
from batchlab.samplers import MetaSampler
from tests.support import REPOSITORY, python, torchrun

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
FILE_NAME = re.compile(r"# (\S+\.(?:py|yaml))")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def write_files(page, folder):
    """The blocks that start by naming a file."""
    for block in blocks(REPOSITORY / "docs" / page, "(?:python|yaml)"):
        if named := FILE_NAME.match(block):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(block)


@each_page
def test_the_examples_work(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "docs"}
    for snippet in blocks(page, "python"):
        if not FILE_NAME.match(snippet):
            exec(compile(snippet, page.name, "exec"), names)

    commands = "\n".join(blocks(page, "bash")).replace("\\\n", "")
    for arguments in re.findall(r"(?:batchlab (?:train|inspect)|train\.py) (.*)", commands):
        words = shlex.split(arguments, comments=True)
        is_sweep = "-m" in words or "experiment=compare_samplers" in words
        overrides = [word.partition(",")[0] if is_sweep else word for word in words if "=" in word]
        assert Config(plain_values(compose(overrides)), {}, overrides).part("sampler").takes("batch_size")


@each_page
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_example_of_a_users_own_model_trains(vectors, tmp_path):
    write_files("configuration.md", tmp_path)
    settings = ["--config-dir", "my_conf", "model=linear", "experiment=smoke", "hydra.run.dir=run"]
    assert python("-m", "batchlab", "train", *settings, *vectors, cwd=tmp_path).returncode == 0
    assert "my_parts.Linear" in (tmp_path / "run/config.yaml").read_text()


@pytest.mark.parametrize("library", ["torch", "lightning", "accelerate"])
def test_two_ranks_of_each_example_loop_share_the_batches_of_one(library, tmp_path):
    pytest.importorskip(library)
    write_files("own-loop.md", tmp_path)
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
