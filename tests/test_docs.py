"""The manual's snippets run, its commands compose, and its links lead somewhere."""

import re
import shlex

import pytest

from batchlab.config import Config, compose, plain_values
from tests.support import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_examples_work(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "docs"}
    for snippet in blocks(page, "python"):
        exec(compile(snippet, page.name, "exec"), names)

    commands = "\n".join(blocks(page, "bash")).replace("\\\n", "")
    for arguments in re.findall(r"(?:batchlab (?:train|inspect)|train\.py) (.*)", commands):
        words = shlex.split(arguments, comments=True)
        overrides = [word.partition(",")[0] if "-m" in words else word for word in words if "=" in word]
        assert Config(plain_values(compose(overrides)), {}, overrides).part("sampler").takes("batch_size")


def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
