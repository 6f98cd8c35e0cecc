"""Reading and splitting pairs, and the labels of their batches."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

import batchlab
from batchlab import UserError
from batchlab.builders.data import build_splits
from batchlab.config.compose import compose, plain_values, read_choices
from batchlab.config.validate import Config
from batchlab.data import beir, pairs
from batchlab.models.hub import read_config
from batchlab.models.text import DEFAULT_NAME
from tests.support import write_images
from tests.texts import write_beir, write_csv


def judged(corpus):
    rows, load = corpus.judgements, corpus.items.source.load
    return [
        (load(q), load(d) if d >= 0 else None, g)
        for q, d, g in zip(rows.queries, rows.documents, rows.grades, strict=True)
    ]


def split(*words):
    composed = compose(words)
    return build_splits(Config(plain_values(composed), read_choices(composed.hydra), words))


def split_rows(tmp_path, rows, *words, header=("query", "positive")):
    return split("dataset=pairs", f"dataset.path={write_csv(tmp_path / 'a.csv', header, rows)}", *words)


def texts_of(part):
    """Return a part's queries, and all of its texts."""
    queries = part.indices[part.judged.queries] if hasattr(part, "judged") else part.indices
    return [{part.source.load(index).lower() for index in indices} for indices in (queries, part.members.indices)]


@pytest.mark.parametrize(
    "header",
    ["query,positive", "Question,Answer", "anchor,positive", "sentence1,sentence2", "text_a,text_b", "claim,passage"],
)
def test_columns_go_by_their_usual_names_in_any_order(tmp_path, header):
    path = write_csv(tmp_path / "a.csv", ["id", *header.split(",")[::-1]], [(1, "d", "q")])
    assert judged(pairs(path)) == [("q", "d", 1)]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_cell_may_list_several_documents(tmp_path, suffix):
    frame, path = pd.DataFrame([{"query": "q", "pos": ["a", "b"], "neg": ["c", ""]}]), tmp_path / f"a.{suffix}"
    frame.to_parquet(path) if suffix == "parquet" else frame.to_json(path, orient="records", lines=True)
    assert judged(pairs(path)) == [("q", "a", 1), ("q", "b", 1), ("q", "c", 0)]


def test_an_empty_negative_is_none_and_an_empty_positive_drops_its_row(tmp_path):
    path = write_csv(tmp_path / "a.csv", ["query", "positive", "negative_1", "negative_2"], ["qa c", "r de"])
    with pytest.warns(UserWarning, match="Left out 1 rows"):
        assert judged(pairs(path)) == [("q", "a", 1), ("q", "c", 0)]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("sentence1;sentence2;score\na;b;2,5\n", [("a", "b", 2.5)]),
        ("question1,question2,is_duplicate\na,b,0\nc,d,True\n", [("a", "b", 0), ("c", "d", 1)]),
        ("query,positive,score\na,b,0.3\n", [("a", "b", 1)]),
        ("query,positive,label\na,b,1\nc,d,0\n", [("a", "b", 1), ("c", "d", 0)]),
        ("sentence1,sentence2,label\na,b,2\n", "call it score"),
        ("sentence1,sentence2,score\na,b,\n", "Line 2 .* Write a number"),
        ("english,german\na,b\n", "query=COLUMN positive=COLUMN"),
        ("query,positive\na cat,cat.jpg\n", "mix the text 'a cat' and the image 'cat.jpg'"),
        ("query,positive\ndog.jpg,cat.jpg\n", "dog.jpg is not in"),
    ],
)
def test_scores_are_read_and_doubts_are_errors(tmp_path, content, expected):
    (tmp_path / "a.csv").write_text(content)
    if isinstance(expected, list):
        assert judged(pairs(tmp_path / "a.csv")) == expected
    else:
        with pytest.raises(UserError, match=expected):
            pairs(tmp_path / "a.csv")


def test_beir_joins_titles_and_keeps_a_missing_document_as_never_found(tmp_path):
    documents = {"1": {"title": "T", "text": "x"}, "2": {"title": "", "text": "y"}, "3": ""}
    qrels = {"test": [("q", "1", 2), ("q", "2", 0), ("q", "gone", 1)]}
    write_beir(tmp_path / "data/set", documents, {"q": "ask", "unjudged": "no"}, qrels)
    with pytest.warns(UserWarning, match="1 judgements of test.tsv name a document that the corpus lacks"):
        corpus = beir(shutil.make_archive(tmp_path / "set", "zip", tmp_path / "data"))
    assert (judged(corpus), len(corpus.judgements.corpus)) == (
        [("ask", "T x", 2), ("ask", "y", 0), ("ask", None, 1)],
        3,
    )


@pytest.mark.parametrize(
    ("row", "fault"), [(("r", "1", 1), "no text for: r"), (("q", "01", 1), "lacks most documents")]
)
def test_beir_refuses_ids_that_do_not_fit(tmp_path, row, fault):
    with pytest.raises(UserError, match=fault):
        beir(write_beir(tmp_path, {"1": "x"}, {"q": "ask"}, {"test": [row]}))


@pytest.mark.parametrize("seed", range(3))
def test_connected_pairs_and_copies_stay_in_one_part(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = [
        (f"{'qQ'[n % 2]}{group}-{rng.integers(3)}", f"d{group}-{rng.integers(3)}")
        for group in range(80)
        for n in range(4)
    ]
    splits = split_rows(tmp_path, rows, f"dataset.split_seed={seed}")
    train, validation, test = (texts_of(part)[1] for part in (splits.train, splits.validation, splits.test))
    assert (
        len(train) + len(validation) + len(test)
        == len(train | validation | test)
        == len({t.lower() for row in rows for t in row})
    )
    assert len(splits.test.judged) == pytest.approx(0.2 * len({(q.lower(), d) for q, d in rows}), abs=3)
    other = split_rows(tmp_path, rows[::-1], f"dataset.split_seed={seed}", "dataset.validation_seed=1")
    assert texts_of(other.validation)[1] != validation


def test_the_order_of_rows_and_the_validation_seed_leave_the_test_alone(tmp_path):
    rows = [(f"q{n}", f"d{n // 2}") for n in range(100)]
    first, second = split_rows(tmp_path, rows), split_rows(tmp_path, rows, "dataset.validation_seed=1")
    assert (first.shared_fingerprint, texts_of(first.test)) == (second.shared_fingerprint, texts_of(second.test))
    assert first.fingerprint != second.fingerprint
    assert texts_of(split_rows(tmp_path, rows[::-1]).test) == texts_of(first.test)


def test_a_giant_group_is_split_by_query_and_no_held_out_query_is_trained_on(tmp_path, caplog):
    caplog.set_level("INFO", "batchlab")
    splits = split_rows(tmp_path, [(f"t{n}", f"t{n + 1}") for n in range(200)])
    assert "100% of the pairs are in giant connected groups" in caplog.text
    assert len(splits.test.judged) == 40
    assert not texts_of(splits.train)[1] & (texts_of(splits.test)[0] | texts_of(splits.validation)[0])


def test_a_given_test_keeps_its_pairs_and_searches_the_corpus(tmp_path):
    test = write_csv(tmp_path / "test.csv", ["query", "positive"], [("Q0", "d0"), ("d1", "q1"), ("new", "d2")])
    (tmp_path / "corpus.txt").write_text("".join(f"d{n}\n" for n in range(500)))
    words = f"dataset.test_path={test}", f"dataset.corpus={tmp_path}/corpus.txt", "dataset.validation_documents=50"
    splits = split_rows(tmp_path, [(f"q{n}", f"d{n}") for n in range(100)], *words)
    assert splits.describe()["left_out"]["leaks"] == 2
    assert [len(part.judged.corpus) for part in (splits.test, splits.validation)] == [501, 50]


def test_files_are_split_by_their_contents(tmp_path):
    write_images(tmp_path, [f"{side}/{n}.png" for side in "qd" for n in range(30)])
    for n in range(30):
        shutil.copy(tmp_path / f"d/{n // 3 * 3}.png", tmp_path / f"d/copy{n}.png")
    splits = split_rows(tmp_path, [(f"q/{n}.png", f"d/copy{n}.png") for n in range(30)])
    assert splits.test.summary() == "6 queries among 2 documents"


@pytest.mark.parametrize("seed", range(5))
def test_no_known_positive_and_no_identical_text_is_a_negative(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = [[f"{'tT'[rng.integers(2)]}{n}" for n in rng.integers(14, size=3)] for _ in range(40)]
    test = write_csv(tmp_path / "test.csv", ["query", "positive"], ["ab", "cd"])
    words = f"dataset.test_path={test}", "dataset.validation=none", "dataset.max_negatives=1"
    train = split_rows(tmp_path, rows, *words, header=["query", "positive", "negative"]).train
    members, labels = train.batch(chosen := rng.permutation(len(train))[:8], 0, seed)
    texts, lower = [train.source.load(index).lower() for index in members], np.char.lower(rows).tolist()
    queries, documents, known = texts[:8], texts[8:], {frozenset(row[:2]) for row in lower}
    assert 8 < len(documents) <= 8 + len(set(queries))
    assert set(documents[8:]) <= {row[2] for row in lower if row[0] in queries}
    assert members[:8].tolist() == train.indices[chosen].tolist()
    for (i, j), label in np.ndenumerate(labels):
        is_false = frozenset([queries[i], documents[j]]) in known or queries[i] == documents[j]
        assert label == (1 if i == j else 0 if is_false or documents[j] in documents[:j] else -1)


@pytest.fixture
def hub():
    try:
        read_config(DEFAULT_NAME)
    except batchlab.UserError as error:
        pytest.skip(f"The Hugging Face Hub can't be reached: {error}")


def test_the_default_model_has_its_published_score_on_scifact(real_data, hub, tmp_path):
    data = "dataset=beir", f"dataset.root={real_data}/text/scifact.zip", "dataset.validation=none"
    assert batchlab.train(*data, "trainer.steps=0", folder=tmp_path)["test"]["ndcg_at_10"] == pytest.approx(
        0.64508, abs=1e-3
    )


def test_the_default_model_has_its_published_score_on_the_sts_benchmark(real_data, hub, tmp_path):
    table = zipfile.ZipFile(real_data / "text/stsb.zip").extract("stsb/test.csv", tmp_path)
    found = batchlab.train("dataset=pairs", f"dataset.test_path={table}", "trainer.steps=0", folder=tmp_path / "run")
    assert found["test"]["spearman"] == pytest.approx(0.82032, abs=1e-3)
