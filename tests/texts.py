"""Made-up texts, and a tiny encoder for them that needs no download."""

import csv
import json
import string

import numpy as np
import torch

WORDS = [a + b for a in string.ascii_lowercase for b in "aeiou"]


def write_encoder(folder, kind="bert"):
    """Write a transformer with random weights, as sentence-transformers' older versions lay it out."""
    import transformers

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *string.ascii_lowercase, "query", "passage", ":"]
    transformers.BertTokenizer({token: place for place, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokens), max_position_embeddings=40, pad_token_id=0, **sizes
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    (folder / "1_Pooling").mkdir()
    for name, content in {
        "modules.json": [
            {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for n, (path, kind) in enumerate(modules)
        ],
        "1_Pooling/config.json": {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": True},
        "sentence_bert_config.json": {"max_seq_length": 24, "do_lower_case": False},
    }.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def topic_texts(topics=40, each=8, seed=0):
    """Return rows of a text and its topic, which two of its words tell."""
    rng = np.random.default_rng(seed)
    own = [rng.choice(WORDS[:100], 2, replace=False).tolist() for _ in range(topics)]
    return [
        (" ".join(rng.permutation([*own[topic], *rng.choice(WORDS[100:], rng.integers(2, 9))])), f"topic{topic}")
        for topic in range(topics)
        for _ in range(each)
    ]


def search_pairs(count=200):
    """Return rows of a query and its positive."""
    rows = topic_texts(count, 2)
    return [(query, positive) for (query, _), (positive, _) in zip(rows[::2], rows[1::2], strict=True)]


def write_csv(path, header, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def write_beir(folder, documents, queries, qrels):
    (folder / "qrels").mkdir(parents=True)
    for name, texts in (("corpus", documents), ("queries", queries)):
        records = ({"_id": key} | (text if isinstance(text, dict) else {"text": text}) for key, text in texts.items())
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    for part, rows in qrels.items():
        write_csv(folder / f"qrels/{part}.tsv", ["query-id", "corpus-id", "score"], rows, delimiter="\t")
    return folder
