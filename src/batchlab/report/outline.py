"""What a report says, and in which order."""

from collections.abc import Iterator, Sequence

from batchlab.report import plots, tables
from batchlab.report.comparison import Comparison
from batchlab.report.diagnostics import DIAGNOSTICS
from batchlab.report.document import Block, Picture, Table, Text
from batchlab.report.grouping import reproducing_commands
from batchlab.report.records import LeftOut
from batchlab.report.verdict import fairness, verdict

PICTURE_FOLDER = "figures"


def brief(comparisons: Sequence[Comparison], left_out: Sequence[LeftOut]) -> list[Block]:
    """For the terminal, where the last lines are read first."""
    blocks = [*_left_out(left_out, as_table=False), *_apart(comparisons)]
    for comparison in comparisons:
        blocks += [_title(comparison), *_scores(comparison), Text(fairness(comparison))]
        blocks.append(Text(verdict(comparison), "verdict"))
    return blocks


def full(comparisons: Sequence[Comparison], left_out: Sequence[LeftOut]) -> list[Block]:
    blocks = _apart(comparisons)
    for number, comparison in enumerate(comparisons, 1):
        blocks += [_title(comparison), Text(verdict(comparison), "verdict")]
        if left_out and number == 1:
            blocks.append(Text(f"Not counted: {len(left_out)} of the runs. The reasons are at the end.", "warning"))
        blocks += [Text(fairness(comparison)), *_scores(comparison)]
        for heading, note, *contents in _details(comparison, f"{PICTURE_FOLDER}/{number}"):
            if present := [content for content in contents if content is not None]:
                blocks += [Text(heading, "heading"), Text(note, "note"), *present]
    return [*blocks, *_left_out(left_out, as_table=True)]


def _apart(comparisons: Sequence[Comparison]) -> list[Block]:
    if not comparisons:
        return [Text("No verdict: no run finished.", "verdict")]
    warning = (
        f"These runs were scored on different data, splits or protocols, so they make {len(comparisons)} separate "
        "comparisons. Scores from one can't be set against scores from another."
    )
    return [Text(warning, "warning")] if len(comparisons) > 1 else []


def _title(comparison: Comparison) -> Text:
    run = comparison.runs[0]
    data = run.settings.get("dataset", "the data")
    if fingerprint := run.metrics.get("data", {}).get("fingerprint"):
        data += f" (split {str(fingerprint)[:8]})"
    better = "higher" if comparison.sign > 0 else "lower"
    return Text(f"{comparison.metric} on {data}: {better} is better", "title")


def _scores(comparison: Comparison) -> list[Block]:
    order = "Ranked by validation" if comparison.ranked else "Not ranked"
    note = (
        f"{order}; ± is the 95% interval of the mean over seeds. Seeds measure training noise on this one split, "
        "and not what other data would show."
    )
    grid = tables.grid(comparison)
    by_both: list[Block] = (
        [] if grid is None else [Text(f"Validation by {' and '.join(comparison.factors)}", "heading"), grid]
    )
    return [tables.ranking(comparison), Text(note, "note"), *by_both]


def _details(comparison: Comparison, prefix: str) -> Iterator[tuple[str, str, Block | None, Block | None]]:
    """A heading, a note, and what goes under them. One with nothing to show is passed over."""

    def picture(name: str, description: str, png: bytes | None) -> Picture | None:
        return None if png is None else Picture(f"{prefix}-{name}.png", description, png)

    def first(limit: int) -> str:
        return f" Only the first {limit} rows are drawn." if len(comparison.rows) > limit else ""

    several, part = len(comparison.rows) > 1, "validation" if comparison.ranked else "test"
    yield (
        "The score of each seed",
        f"A dot is a seed, the mark their mean, and the band its 95% interval.{first(plots.MOST_DOT_ROWS)} "
        f"The table has the {part} scores.",
        picture("seeds", "The score of each seed", plots.seed_scores(comparison)),
        tables.seeds(comparison),
    )
    yield (
        "Learning curves",
        f"The mean over seeds, and their range.{first(plots.MOST_LINES)}",
        picture("curves", "Validation score against steps and against seconds", plots.learning_curves(comparison)),
        None,
    )
    det = plots.det_curves([list(row.runs.values()) for row in comparison.rows], comparison.labels)
    yield (
        "DET curves",
        f"Lower is better. A curve crosses the dotted line at its EER.{first(plots.MOST_LINES)}",
        picture("det", "Misses against false accepts on the test data", det),
        None,
    )
    meanings = "; ".join(f"{title}: {meaning}" for title, (_, meaning) in DIAGNOSTICS.items())
    yield (
        "What the samplers drew",
        f"{meanings}. An adaptive sampler, such as hard, is shown as it starts.",
        tables.diagnostics(comparison),
        None,
    )
    tests = comparison.differences["validation"].tests
    yield (
        "Differences in validation score",
        f"Paired by seed, with Student's t-test. Holm's correction is over all {tests} pairs, and a difference counts "
        "when Holm p is below 0.05, which is when its Holm interval leaves out 0.",
        tables.pairs(comparison) if tests else None,
        None,
    )
    yield (
        "Differences on the test data",
        "Two sources of doubt, side by side and not corrected for the number of rows: other seeds on these test "
        "classes, and these seeds on other test classes, by a paired bootstrap (which needs at least 10 classes).",
        tables.test_differences(comparison) if several else None,
        None,
    )
    yield "All test metrics", "The mean over seeds.", tables.test_metrics(comparison), None
    yield (
        "Test recall by class",
        f"The mean over seeds, for up to {tables.MOST_CLASSES} classes, worst first.",
        tables.recall_per_class(comparison),
        None,
    )
    yield "Throughput", "Loading and training, without validation.", tables.throughput(comparison), None
    commands = Text("\n".join(reproducing_commands(comparison.runs)), "code")
    yield "To reproduce", "Relative paths are as they were typed.", commands, None


def _left_out(left_out: Sequence[LeftOut], as_table: bool) -> list[Block]:
    if not left_out:
        return []
    if not as_table:
        return [Text(f"Not counted ({run.status}): {run.path}\n  {run.reason}", "warning") for run in left_out]
    rows = [[f"{run.path}\n{run.job}".strip(), run.status, run.reason] for run in left_out]
    return [Text("Not counted", "heading"), Table(["run", "status", "reason"], rows, word_columns=3)]
