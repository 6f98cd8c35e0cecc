"""What a report says, and in which order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from batchlab.comparison.fairness import fairness
from batchlab.comparison.findings import left_out_items
from batchlab.comparison.grouping import in_several_versions
from batchlab.comparison.naming import join_names
from batchlab.comparison.privacy import without_folders
from batchlab.comparison.ranking import Comparison
from batchlab.comparison.reproducing import race_command, sweep_commands
from batchlab.comparison.runs import LeftOut
from batchlab.comparison.starting_point import starting_points
from batchlab.comparison.verdict import verdict, warnings_of
from batchlab.findings import left_out_in_words
from batchlab.report import candidate_plots, plots, tables
from batchlab.report.diagnostics import diagnostic_columns
from batchlab.report.document import Block, Picture, Render, Table, Text

PICTURE_FOLDER = "figures"


def brief(comparisons: Sequence[Comparison], left_out: Sequence[LeftOut]) -> list[Block]:
    """For the terminal, where the last lines are read first."""
    blocks = [*_left_out(left_out, as_table=False), *_apart(comparisons)]
    for comparison in comparisons:
        blocks += [Text(_title(comparison, comparisons), "title"), *_scores(comparison), Text(fairness(comparison))]
        blocks += [*_warnings(comparison), Text(verdict(comparison), "verdict")]
    return blocks


def full(comparisons: Sequence[Comparison], left_out: Sequence[LeftOut]) -> list[Block]:
    blocks = _apart(comparisons)
    for number, comparison in enumerate(comparisons, 1):
        blocks += [Text(_title(comparison, comparisons), "title"), Text(verdict(comparison), "verdict")]
        blocks += _warnings(comparison)
        if left_out and number == 1:
            blocks.append(Text(f"Not counted: {len(left_out)} of the runs. The reasons are at the end.", "warning"))
        blocks += [Text(fairness(comparison)), *_scores(comparison)]
        for heading, note, *contents in _details(comparison, f"{PICTURE_FOLDER}/{number}"):
            if present := [content for content in contents if content is not None]:
                blocks += [Text(heading, "heading"), Text(note, "note"), *present]
    return list(map(_hide_folders, [*blocks, *_left_out(left_out, as_table=True)]))


def for_a_paper(comparisons: Sequence[Comparison]) -> Iterator[tuple[str, Table]]:
    """Each table with its caption."""
    for comparison in comparisons:
        title, confidence = _title(comparison, comparisons), f"{100 * comparison.goal.confidence:g}%"
        standing = f" Rows are ruled out by comparison with the best, at {confidence}." * comparison.ranked
        yield f"{title}. {_ranking_note(comparison)}{standing}", tables.for_a_paper(comparison)
        if table := tables.at_their_best(comparison):
            yield f"{title}. {_tuning_note(comparison)}", table


def _apart(comparisons: Sequence[Comparison]) -> list[Block]:
    if not comparisons:
        return [Text("No verdict: no run finished.", "verdict")]
    warning = (
        f"These runs differ in their data, splits, protocols or code, so they make {len(comparisons)} separate "
        "comparisons. Scores from one can't be set against scores from another."
    )
    if changed := in_several_versions([run for comparison in comparisons for run in comparison.runs]):
        warning += f" They were made from different contents of {join_names(dict.fromkeys(changed.values()))}."
    return [Text(warning, "warning")] if len(comparisons) > 1 else []


def _title(comparison: Comparison, among: Sequence[Comparison]) -> str:
    run = comparison.runs[0]
    data, facts = run.metrics.get("data", {}), []
    if sizes := list(data.get("sizes", {}).values()):
        classes = [size["classes"] for size in sizes]
        facts.append(f"{sum(size['items'] for size in sizes):,} items")
        facts.append(f"{max(classes) if data.get('split') == 'items' else sum(classes):,} classes")
    if len(among) > 1 and (fingerprint := data.get("shared_fingerprint") or data.get("fingerprint")):
        facts.append(f"split {str(fingerprint)[:8]}")
    changed = in_several_versions([each for other in among for each in other.runs])
    facts += [
        f"{without_folders(name)} at {run.sources[name]['digest'][:8]}" for name in changed if name in run.sources
    ]
    described = f"{run.data_name} ({', '.join(facts)})" if facts else run.data_name
    return f"{comparison.metric} on {described}: {'higher' if comparison.sign > 0 else 'lower'} is better"


def _warnings(comparison: Comparison) -> list[Block]:
    return [Text(text, "warning") for text in warnings_of(comparison)]


def _scores(comparison: Comparison) -> list[Block]:
    blocks: list[Block] = [tables.ranking(comparison), Text(_ranking_note(comparison), "note")]
    if start := starting_points(comparison):
        blocks.append(Text(start, "note"))
    if left_out := left_out_in_words(left_out_items(comparison)):
        blocks.append(Text(left_out, "note"))
    if grid := tables.grid(comparison):
        blocks += [Text(f"Validation {comparison.metric} by setting", "heading"), grid]
    if table := tables.at_their_best(comparison):
        blocks += [Text(f"Each at its best {comparison.best_over}", "heading"), table]
        blocks.append(Text(_tuning_note(comparison), "note"))
    return blocks


def _ranking_note(comparison: Comparison) -> str:
    noun = comparison.replicates.noun
    note = f"{'Ranked by validation' if comparison.ranked else 'Not ranked'}; ± is the 95% interval over {noun}s."
    if comparison.replicates.averaged:
        note += " The seeds on one split are averaged."
    if comparison.ranked and np.isnan(comparison.scores["validation"]).any():
        note += f" Validation means are adjusted for the {noun}s that a row lacks."
    return note


def _tuning_note(comparison: Comparison) -> str:
    return (
        f"The best of several noisy means is too high. The cross-validated score is free of that: each "
        f"{comparison.replicates.noun} scores the {comparison.best_over} that the others would have chosen."
    )


def _details(comparison: Comparison, prefix: str) -> Iterator[tuple[str, str, Block | None, Block | None]]:
    """A heading, a note, and what goes under them. One with nothing to show is passed over."""

    def picture(name: str, description: str, render: Render | None) -> Picture | None:
        return None if render is None else Picture(f"{prefix}-{name}", description, render)

    def first(limit: int) -> str:
        return f" Only the first {limit} rows are drawn." if len(comparison.rows) > limit else ""

    several, part = len(comparison.rows) > 1, "validation" if comparison.ranked else "test"
    noun, race = comparison.replicates.noun, comparison.race
    yield (
        "The race" if race else "Against the pick",
        f"A dot is a row's difference from the pick, on the {noun}s that both have. Its line goes as far as the row "
        f"could be better. The dashed line is the margin. A hollow dot is ruled out, by the pick or another row."
        f"{first(candidate_plots.MOST_ROWS)}",
        picture("race" if race else "bounds", "Each row against the pick", candidate_plots.standings(comparison)),
        Table(["left out", "reason"], list(race.unsuitable.items()), 2) if race and race.unsuitable else None,
    )
    yield (
        f"The score of each {noun}",
        f"A dot is a {noun}, the mark their mean, and the band its 95% interval.{first(candidate_plots.MOST_ROWS)} "
        f"The table has the {part} scores.",
        picture("seeds", f"The score of each {noun}", candidate_plots.replicate_scores(comparison)),
        tables.replicates(comparison),
    )
    curves = plots.validation_curves(comparison)
    instead = " This is the training loss: a lower trainer.eval_every gives validation scores more than once."
    yield (
        "Learning curves",
        f"The mean over runs, and their range.{first(plots.MOST_LINES)}{'' if curves else instead}",
        picture("curves", "Progress against steps and against seconds", curves or plots.loss_curves(comparison)),
        None,
    )
    det = plots.det_curves([list(row.runs.values()) for row in comparison.rows], comparison.labels)
    yield (
        "DET curves",
        f"Lower is better. A curve crosses the dotted line at its EER.{first(plots.MOST_LINES)}",
        picture("det", "Misses against false accepts on the test data", det),
        None,
    )
    columns = diagnostic_columns(run.metrics.get("diagnostics", {}) for run in comparison.runs)
    meanings = "; ".join(f"{title}: {meaning}" for title, (_, meaning) in columns.items())
    yield (
        "What the samplers drew",
        f"{meanings}. An adaptive sampler, such as hard, is shown as it starts.",
        tables.diagnostics(comparison),
        None,
    )
    tests = comparison.differences["validation"].tests
    yield (
        "Differences in validation score",
        f"Paired by {noun}, with Student's t-test. Holm's correction is over all {tests} pairs, which asks more than "
        "the verdict needs. A Holm interval leaves out 0 when Holm p is below 0.05."
        + " The race chose when to stop, which these figures do not allow for."
        * bool(race),
        tables.pairs(comparison) if tests else None,
        None,
    )
    yield (
        "Differences on the test data",
        "Two sources of doubt, side by side and not corrected for the number of rows: other runs on these test "
        "classes, and these runs on other test classes, by a paired bootstrap (which needs at least 10 classes).",
        tables.test_differences(comparison) if several else None,
        None,
    )
    yield "All test metrics", "The mean over runs.", tables.test_metrics(comparison), tables.test_sets(comparison)
    yield (
        "Test recall by class",
        f"The mean over runs, for up to {tables.MOST_CLASSES} classes, worst first. They may be people, so "
        "#1 stands for the first of recall_per_class in a run's metrics.json.",
        tables.recall_per_class(comparison),
        None,
    )
    yield "Throughput", "Loading and training, without validation.", tables.throughput(comparison), None
    commands = [race_command(race, comparison.runs[0])] if race else sweep_commands(comparison.runs)
    yield (
        "To reproduce",
        "Relative paths are as they were typed. Absolute ones are cut down to their last name.",
        Text("\n".join(commands), "code"),
        None,
    )


def _left_out(left_out: Sequence[LeftOut], as_table: bool) -> list[Block]:
    if not left_out:
        return []
    if not as_table:
        return [Text(f"Not counted ({run.status}): {run.path}\n  {run.reason}", "warning") for run in left_out]
    rows = [[f"{run.path.name}\n{run.job}".strip(), run.status, run.shareable_reason] for run in left_out]
    return [Text("Not counted", "heading"), Table(["run", "status", "reason"], rows, word_columns=3)]


def _hide_folders(block: Block) -> Block:
    if isinstance(block, Table):
        header, *rows = (list(map(without_folders, cells)) for cells in (block.header, *block.rows))
        return replace(block, header=header, rows=rows)
    return replace(block, text=without_folders(block.text)) if isinstance(block, Text) else block
