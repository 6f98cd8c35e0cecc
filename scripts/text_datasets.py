"""Write the tables of texts on which docs/text.md measures the defaults.

    python scripts/text_datasets.py --data FOLDER --more FOLDER --out FOLDER

`--data` holds text/clinc150.zip. `--more` holds T, abtbuy/ and MedQuAD/, whose sources that page names.
"""

import csv
import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from measuring import arguments

Rows = Iterator[Sequence[str]]
MEDICAL_SOURCES = ("1_CancerGov_QA", "6_NINDS_QA", "9_CDC_QA")


def clinc150(data: Path, more: Path) -> Rows:
    """The training sentences alone, so that a run holds out whole intents."""
    yield "text", "label"
    with zipfile.ZipFile(data / "text/clinc150.zip") as archive:
        rows = csv.DictReader(io.StringIO(archive.read("clinc150/intents.csv").decode()))
    yield from ((row["text"], row["label"]) for row in rows if row["split"] == "train")


def googlenews(data: Path, more: Path) -> Rows:
    yield "text", "label"
    yield from (line.split("\t")[1::-1] for line in (more / "T").read_text("utf-8").strip().split("\n"))


def abtbuy(data: Path, more: Path) -> Rows:
    def read(name: str) -> list[list[str]]:
        return [line.split("|")[:2] for line in (more / "abtbuy" / name).read_text("utf-8").strip().split("\n")[1:]]

    yield "query", "positive"
    abt, buy = dict(read("abt.csv")), dict(read("buy.csv"))
    yield from ((abt[left], buy[right]) for left, right in read("gt.csv"))


def medquad(data: Path, more: Path) -> Rows:
    yield "question", "answer", "source"
    for source in MEDICAL_SOURCES:
        for file in sorted((more / "MedQuAD" / source).glob("*.xml")):
            for pair in ElementTree.parse(file).iter("QAPair"):
                if (answer := pair.findtext("Answer", "")).strip():
                    yield pair.findtext("Question", ""), answer, source.split("_")[1]


def main() -> None:
    parser = arguments(__doc__)
    for name in ("data", "more", "out"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    for rows in (clinc150, googlenews, abtbuy, medquad):
        with (given.out / f"{rows.__name__}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows(given.data, given.more))


if __name__ == "__main__":
    main()
