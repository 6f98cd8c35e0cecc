"""Text encoders, against sentence-transformers itself."""

import itertools
import json

import numpy as np
import pytest
import torch

import batchlab
from batchlab.data.modalities.text import Texts, TextSource
from batchlab.models import TextModel
from batchlab.models.cpu_layers import dropout
from batchlab.models.sub_batches import plan_passes, sub_batches
from tests.texts import search_pairs, topic_texts, write_csv, write_encoder

TEXTS = ["ba", "ba be " * 30, "Ca, Ω and 漢字", *(text for text, _ in topic_texts(20, 2))]
PROMPTS = {"query": "query: ", "document": "passage: "}


def embed(model, texts):
    return model(*TextSource(texts).read_as(Texts(model.tokenizer())).read(np.arange(len(texts))))


def save_theirs(folder, pooling="mean", dense=False, include_prompt=True, kind="bert", **options):
    from sentence_transformers import SentenceTransformer

    theirs = SentenceTransformer(str(write_encoder(folder / "plain", kind)), device="cpu", **options)
    theirs[1] = type(theirs[1])(32, pooling_mode=pooling, include_prompt=include_prompt)
    if dense:
        from sentence_transformers.base.modules import Dense

        theirs.append(Dense(32, 8))
    theirs.save(str(folder / "saved"), create_model_card=False)
    return theirs, str(folder / "saved")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"pooling": ("mean", "cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")},
        {"dense": True, "kind": "mpnet"},
        {"prompts": PROMPTS, "default_prompt_name": "query"},
        {"prompts": PROMPTS, "default_prompt_name": "query", "include_prompt": False, "pooling": ("cls", "mean")},
    ],
    ids=str,
)
def test_a_saved_model_embeds_as_its_library_does(tmp_path, options):
    theirs, folder = save_theirs(tmp_path, **options)
    with torch.no_grad():
        assert embed(TextModel(folder).eval(), TEXTS).numpy() == pytest.approx(theirs.encode(TEXTS), abs=2e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*texts are cut")
@pytest.mark.parametrize("of_pairs", [True, False])
def test_an_export_embeds_as_the_run_does(tmp_path, of_pairs):
    from sentence_transformers import SentenceTransformer

    folder = save_theirs(tmp_path, "max" if of_pairs else "mean", True, include_prompt=False, prompts=PROMPTS)[1]
    if of_pairs:
        data = ["dataset=pairs", f"dataset.path={write_csv(tmp_path / 'a.csv', ['query', 'positive'], search_pairs())}"]
    else:
        table = write_csv(tmp_path / "a.csv", ["text", "label"], topic_texts())
        data = ["dataset=table", f"dataset.path={table}", "evaluation.subtract_mean=true", "model.prompt=query"]
    own = ["model=text", f"model.name={folder}", "model.embedding_dim=6", "model.max_length=16", "optimizer.lr=0.01"]
    batchlab.train(*data, *own, "trainer.steps=3", "dataset.validation=none", folder=tmp_path / "run")
    model = batchlab.load(tmp_path / "run")
    for _ in range(2):  # It may replace its own files.
        model.export(tmp_path / "out", format="sentence-transformers")
    theirs = SentenceTransformer(str(tmp_path / "out"), device="cpu")
    assert theirs.encode(TEXTS) == pytest.approx(model.embed(TEXTS), abs=1e-4)
    assert theirs.encode_query(TEXTS) == pytest.approx(model.embed(TEXTS, queries=True), abs=1e-4)
    assert np.allclose(model.embed(TEXTS), model.embed(TEXTS, queries=True), atol=1e-5) != of_pairs
    (tmp_path / "out/config.json").write_text("mine")
    with pytest.raises(batchlab.UserError, match="would replace"):
        model.export(tmp_path / "out", format="sentence-transformers")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "mpnet"])
def test_parts_of_a_batch_give_the_gradients_of_the_whole(tmp_path, kind):
    from transformers import AutoModel

    model, plain = TextModel(str(write_encoder(tmp_path, kind))), AutoModel.from_pretrained(tmp_path)
    ids, mask = TextSource(TEXTS).read_as(Texts(model.tokenizer())).read(np.arange(len(TEXTS)))
    assert sum(map(len, plan_passes(mask.sum(dim=1), kind != "mpnet", False))) > 1
    for layer in model.modules():  # The path of training, with next to no dropout.
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 1e-9
    tokens = plain(input_ids=ids, attention_mask=mask).last_hidden_state
    whole, weights = (tokens * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True), torch.randn(len(ids), 32)
    ((model(ids, mask) + whole) * weights).sum().backward()
    found, expected = ({name: each.grad for name, each in net.named_parameters()} for net in (model.backbone, plain))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
def test_attention_that_is_computed_again_drops_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("batchlab.models.packing.TEXTS_AT_A_TIME", len(TEXTS))
    model, gradients = TextModel(str(write_encoder(tmp_path))), []
    for long in (1, 100):
        monkeypatch.setattr("batchlab.models.packing.LONG", long)
        torch.manual_seed(0)
        query = model.backbone.encoder.layer[0].attention.self.query.weight
        gradients += torch.autograd.grad(embed(model, TEXTS)[:, 0].sum(), query)
    assert gradients[0].any()
    torch.testing.assert_close(*gradients, atol=0, rtol=0)


def test_dropout_keeps_the_mean_and_follows_the_seed():
    def draw():
        torch.manual_seed(0)
        return torch.stack([dropout(torch.ones(333, 601), 0.1) for _ in range(2)])

    both = draw()
    assert both.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert [(both == 0).float().mean(), (both.sum(dim=0) == 0).float().mean()] == pytest.approx([0.1, 0.01], abs=0.002)
    assert (both == draw()).all()


def test_the_parts_are_the_cheapest_and_hold_each_text_once():
    rng = np.random.default_rng(0)
    for _ in range(20):
        lengths = np.sort(rng.choice(rng.integers(1, 120, 6), 30))
        parts = sub_batches(torch.from_numpy(shuffled := rng.permutation(lengths)), 50)
        assert sorted(torch.cat([rows for rows, _ in parts]).tolist()) == list(range(30))
        assert all(shuffled[rows.numpy()].max() == length for rows, length in parts)
        edges = np.flatnonzero(np.diff(lengths)) + 1
        costs = [
            sum(len(part) * part.max() + 50 for part in np.split(lengths, list(cuts)))
            for count in range(len(edges) + 1)
            for cuts in itertools.combinations(edges, count)
        ]
        assert sum(len(rows) * length + 50 for rows, length in parts) == min(costs)


@pytest.mark.slow
def test_what_cannot_be_followed_is_refused(tmp_path):
    folder = write_encoder(tmp_path)
    with pytest.raises(batchlab.UserError, match="max_length=40"):
        TextModel(str(folder), max_length=41).tokenizer()
    modules = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps([*modules, {"path": "2", "type": "evil.Code"}]))
    with pytest.raises(batchlab.UserError, match="is made of Transformer, Pooling, Code"):
        TextModel(str(folder))
