"""Time training and embedding of texts against sentence-transformers: python scripts/bench_text.py --data FOLDER

Both sides train all-MiniLM-L6-v2 on pairs of CLINC150's sentences of one intent, with in-batch negatives, fused AdamW
and no clipping. Each runs in a process of its own. FOLDER holds text/clinc150.zip and text/scifact.zip. Exits with 1 if
a target is missed.
"""

import contextlib
import csv
import io
import json
import sys
import time
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from measuring import arguments, in_fresh_process, peak_gigabytes, print_machine, scratch, seconds, verdict

NAME, BATCH, WARM_UP = "sentence-transformers/all-MiniLM-L6-v2", 64, 5
Pairs = list[tuple[str, str]]


def read_pairs(data: Path) -> Pairs:
    by_intent, rng = defaultdict(list), np.random.default_rng(0)
    with zipfile.ZipFile(data / "text/clinc150.zip") as archive:
        for row in csv.DictReader(io.StringIO(archive.read("clinc150/intents.csv").decode())):
            by_intent[row["label"]] += [row["text"]] * (row["split"] == "train")
    shuffled = [rng.permutation(texts).tolist() for texts in by_intent.values()]
    return [pair for texts in shuffled for pair in zip(texts[::2], texts[1::2], strict=False)]


def read_abstracts(data: Path, count: int) -> list[str]:
    with zipfile.ZipFile(data / "text/scifact.zip") as archive:
        return [json.loads(line)["text"] for line in archive.read("scifact/corpus.jsonl").splitlines()[:count]]


def train_ours(pairs: Pairs, steps: int, precision: str, folder: Path) -> tuple[float, float]:
    """Return the seconds of a step, with its share of tokenising all texts as if there were one epoch, and the peak."""
    import batchlab
    from batchlab.models.text import read_tokenizer
    from batchlab.runs.record import RunRecord

    for name, rows in (("train", pairs), ("test", [("a", "b"), ("c", "d")])):
        with (folder.parent / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("query", "positive"), *rows])
    data = [f"dataset.{key}={folder.parent / name}.csv" for key, name in (("path", "train"), ("test_path", "test"))]
    words = (
        f"dataset.validation=none sampler=random batch_size={BATCH} trainer.steps={steps} trainer.device=cpu".split()
    )
    with contextlib.redirect_stdout(io.StringIO()):
        batchlab.train("dataset=pairs", *data, *words, f"trainer.precision={precision}", folder=folder)
    peak, clock = peak_gigabytes(), RunRecord(folder).history["seconds"]
    tokenizer, texts = read_tokenizer({}, None), [text for pair in pairs for text in pair]
    tokenising = seconds(lambda: tokenizer.encode(texts, np.zeros(len(texts), int))) * BATCH / len(pairs)
    return (clock[-1] - clock[WARM_UP - 1]) / (steps - WARM_UP) + tokenising, peak


def train_theirs(pairs: Pairs, steps: int, precision: str, folder: Path) -> tuple[float, float]:
    import sentence_transformers as st
    from datasets import Dataset
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
    from transformers import TrainerCallback

    clock = []

    class Clock(TrainerCallback):
        def on_step_end(self, *_: object, **__: object) -> None:
            clock.append(time.perf_counter())

    model, data = st.SentenceTransformer(NAME, device="cpu"), Dataset.from_list([{"a": a, "b": b} for a, b in pairs])
    options = {"use_cpu": True, "bf16": precision == "bf16", "max_grad_norm": 0, "optim": "adamw_torch_fused"}
    quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
    settings = st.SentenceTransformerTrainingArguments(
        str(folder), max_steps=steps, per_device_train_batch_size=BATCH, **options, **quiet
    )
    loss = MultipleNegativesRankingLoss(model)
    with contextlib.redirect_stdout(io.StringIO()):
        st.SentenceTransformerTrainer(model, settings, data, loss=loss, callbacks=[Clock()]).train()
    return (clock[-1] - clock[WARM_UP - 1]) / (steps - WARM_UP), peak_gigabytes()


def embed_ours(texts: list[str], run: Path) -> tuple[float, float]:
    import batchlab

    model = batchlab.load(run, device="cpu")
    model.embed(texts[:32])
    return seconds(lambda: model.embed(texts)), peak_gigabytes()


def embed_theirs(texts: list[str], batch_size: int) -> tuple[float, float]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(NAME, device="cpu")
    model.encode(texts[:32])
    return seconds(lambda: model.encode(texts, batch_size=batch_size)), peak_gigabytes()


def compare(job: str, count: int, ours: tuple[float, float], theirs: tuple[float, float], target: float) -> bool:
    speeds = f"{count / ours[0]:,.0f} texts/s against {count / theirs[0]:,.0f}: {theirs[0] / ours[0]:.2f} times"
    memory = f"{ours[1]:.2f} GB against {theirs[1]:.2f}"
    return verdict(
        f"{job}: {speeds}, target {target:g}. {memory}", theirs[0] >= target * ours[0] and ours[1] <= theirs[1]
    )


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=80)
    parser.add_argument("--precisions", nargs="+", default=["bf16", "fp32"])
    given, met = parser.parse_args(), []
    pairs = read_pairs(given.data)
    print_machine()
    with scratch() as home:
        for precision in given.precisions:
            ours = in_fresh_process(train_ours, pairs, given.steps, precision, run := home / precision)
            theirs = in_fresh_process(train_theirs, pairs, given.steps, precision, home / "theirs")
            met.append(compare(f"Training in {precision}", 2 * BATCH, ours, theirs, 2))
        sentences = np.random.default_rng(0).permutation(np.ravel(pairs))[:5000].tolist()
        for name, texts in (("sentences", sentences), ("abstracts", read_abstracts(given.data, 256))):
            theirs = min(in_fresh_process(embed_theirs, texts, size) for size in (32, 128))
            met.append(compare(f"Embedding {name}", len(texts), in_fresh_process(embed_ours, texts, run), theirs, 1))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
