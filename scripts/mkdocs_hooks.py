"""MkDocs hooks that build the site from pages whose links are written for a git host.

The README and the changelog become pages, and so does every other file outside docs/ that a page links to. The API page
gets the documentation of each name in its table.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

REPOSITORY = Path(__file__).resolve().parents[1]
DOCS = REPOSITORY / "docs"
TOP_PAGES = {REPOSITORY / "README.md": "index.md", REPOSITORY / "CHANGELOG.md": "changelog.md"}
LINK_PATH = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
API_NAME = re.compile(r"^\| `(batchlab[\w.]*)` \|", re.MULTILINE)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Replace each page by its version for the site, and add the files that the pages link to."""
    pages = [*TOP_PAGES, *sorted(DOCS.glob("*.md"))]
    for file in files.documentation_pages():
        files.remove(file)
    for page in pages:
        text = rewrite_links(page)
        if page == DOCS / "api.md":
            text += "".join(f"\n::: {name}\n" for name in API_NAME.findall(text))
        files.append(File.generated(config, site_path(page), content=text))

    linked = {path for page in pages for path in find_linked_files(page).values()}
    for path in sorted(linked - TOP_PAGES.keys()):
        if not path.is_relative_to(DOCS):
            listing = format_listing(path)
            files.append(File.generated(config, site_path(path), content=listing, inclusion=InclusionLevel.NOT_IN_NAV))
    return files


def site_path(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return TOP_PAGES.get(path) or posixpath.join("source", f"{path.relative_to(REPOSITORY).as_posix()}.md")


def find_linked_files(page: Path) -> dict[str, Path]:
    """Return the file behind each relative link of a page. Broken links are left for MkDocs to report."""
    paths = {link: (page.parent / link).resolve() for link in LINK_PATH.findall(page.read_text(encoding="utf-8"))}
    return {link: path for link, path in paths.items() if path.is_file()}


def rewrite_links(page: Path) -> str:
    """Return a page's text with its links pointing into the site."""
    targets = {link: site_path(path) for link, path in find_linked_files(page).items()}
    return LINK_PATH.sub(lambda link: targets.get(link[0], link[0]), page.read_text(encoding="utf-8"))


def format_listing(path: Path) -> str:
    """Return a page that shows a file of the repository as code, and is left out of the search."""
    name, text = path.relative_to(REPOSITORY).as_posix(), path.read_text(encoding="utf-8")
    return f"---\nsearch:\n  exclude: true\n---\n# `{name}`\n\n````{path.suffix[1:]}\n{text}````\n"
