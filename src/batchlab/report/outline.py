"""The contents of a report, in order, for the terminal, for a page and for a paper."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from batchlab.comparison.caveats import collect_warnings, count_left_out_items
from batchlab.comparison.fairness import describe_conditions
from batchlab.comparison.grouping import find_changed_sources
from batchlab.comparison.naming import join_names
from batchlab.comparison.privacy import hide_folders
from batchlab.comparison.ranking import Comparison
from batchlab.comparison.reproducing import final_command, race_command, sweep_commands
from batchlab.comparison.runs import LeftOut
from batchlab.comparison.verdict import state_verdict
from batchlab.findings import left_out_in_words
from batchlab.report import candidate_plots, plots, tables
from batchlab.report.diagnostics import diagnostic_columns
from batchlab.report.document import Block, Picture, Render, Table, Text

PICTURE_FOLDER = "figures"
STARTS = {"initial_validation": "before the first step", "raw_validation": "for the vectors as they are"}


def terminal_blocks(comparisons: Sequence[Comparison], left_out: Sequence[LeftOut]) -> Iterator[Block]:
    """Yield the short report. The verdict comes last, since a terminal's last lines are read first."""
    for run in left_out:
        yield Text(f"Not counted ({run.status}): {run.path}\n  {run.reason}", "warning")
    yield from _preamble(comparisons)
    for comparison in comparisons:
        yield Text(_title(comparison, comparisons), "title")
        yield from _scores(comparison)
        yield Text(describe_conditions(comparison))
        yield from (Text(text, "warning") for text in collect_warnings(comparison))
        yield Text(state_verdict(comparison), "verdict")
        yield from (Text(command, "code") for command in _final_commands(comparison))


def page_blocks(comparisons: Sequence[Comparison], left_out: Sequence[LeftOut]) -> list[Block]:
    """Return the full report, with the verdict first and without absolute paths."""
    blocks = _preamble(comparisons)
    for number, comparison in enumerate(comparisons, 1):
        blocks += [Text(_title(comparison, comparisons), "title"), Text(state_verdict(comparison), "verdict")]
        blocks += [Text(text, "warning") for text in collect_warnings(comparison)]
        if left_out and number == 1:
            blocks.append(Text(f"Not counted: {len(left_out)} of the runs. The reasons are at the end.", "warning"))
        blocks += [Text(describe_conditions(comparison)), *_scores(comparison)]
        for heading, note, contents in _sections(comparison, f"{PICTURE_FOLDER}/{number}"):
            if any(contents):
                blocks += [Text(heading, "heading"), Text(note, "note"), *filter(None, contents)]
    if rows := [[f"{run.path.name}\n{run.job}".strip(), run.status, run.shareable_reason] for run in left_out]:
        blocks += [Text("Not counted", "heading"), Table(["run", "status", "reason"], rows, word_columns=3)]
    return list(map(_hide_folders_in, blocks))


def paper_tables(comparisons: Sequence[Comparison]) -> Iterator[tuple[str, Table]]:
    """Yield the caption and the table of each LaTeX float."""
    for comparison in comparisons:
        title, confidence = _title(comparison, comparisons), f"{100 * comparison.confidence:g}%"
        standing = f" Candidates are ruled out by comparison with the best, at {confidence}." * comparison.ranked
        yield f"{title}. {_ranking_note(comparison)}{standing}", tables.paper_ranking(comparison)
        if table := tables.tuned_methods(comparison):
            yield f"{title}. {_tuning_note(comparison)}", table


def _preamble(comparisons: Sequence[Comparison]) -> list[Block]:
    """Explain why there is no comparison, or why there are several."""
    if not comparisons:
        return [Text("No verdict: no run finished.", "verdict")]
    warning = (
        f"These runs differ in their data, splits, protocols or code, so they make {len(comparisons)} separate "
        "comparisons. Scores from different comparisons are not comparable."
    )
    if changed := find_changed_sources([run for comparison in comparisons for run in comparison.runs]):
        warning += f" They were made from different contents of {join_names(dict.fromkeys(changed.values()))}."
    return [Text(warning, "warning")] if len(comparisons) > 1 else []


def _title(comparison: Comparison, among: Sequence[Comparison]) -> str:
    run = comparison.runs[0]
    data, sources, facts = run.metrics.data, run.metrics.sources, []
    if classes := [size.classes for size in data.sizes.values()]:
        facts.append(f"{sum(size.items for size in data.sizes.values()):,} items")
        noun = "queries" if data.split == "pairs" else "classes"
        facts.append(f"{max(classes) if data.split == 'items' else sum(classes):,} {noun}")
    if len(among) > 1 and (fingerprint := data.shared_fingerprint or data.fingerprint):
        facts.append(f"split {fingerprint[:8]}")
    changed = find_changed_sources([each for other in among for each in other.runs])
    facts += [f"{hide_folders(name)} at {sources[name].digest[:8]}" for name in changed if name in sources]
    described = f"{run.data_name} ({', '.join(facts)})" if facts else run.data_name
    return f"{comparison.metric} on {described}: {'higher' if comparison.sign > 0 else 'lower'} is better"


def _scores(comparison: Comparison) -> Iterator[Block]:
    yield from (tables.ranking(comparison), Text(_ranking_note(comparison), "note"))
    if stopped := tables.stopped_early(comparison):
        yield from (
            stopped,
            Text("Ruled out on partial runs, by their distance from the leader at that point.", "note"),
        )
    # Only the best candidate's starting points are shown, since the others may have had only some of its splits.
    starts = {words: comparison.table(part, comparison.metric)[0] for part, words in STARTS.items()}
    if found := [f"{np.nanmean(scores):.4f} {words}" for words, scores in starts.items() if np.isfinite(scores).any()]:
        yield Text(f"For {comparison.labels[0]}, validation {comparison.metric} was {join_names(found)}.", "note")
    if left_out := left_out_in_words(count_left_out_items(comparison)):
        yield Text(left_out, "note")
    if grid := tables.grid(comparison):
        yield from (Text(f"Validation {comparison.metric} by setting", "heading"), grid)
    if table := tables.tuned_methods(comparison):
        yield Text(f"Each at its best {comparison.best_over}", "heading")
        yield from (table, Text(_tuning_note(comparison), "note"))


def _ranking_note(comparison: Comparison) -> str:
    noun = comparison.replicates.noun
    note = f"{'Ranked by validation' if comparison.ranked else 'Not ranked'}; ± is the 95% interval over {noun}s."
    if comparison.replicates.averaged:
        note += " The seeds on one split are averaged."
    if comparison.ranked and np.isnan(comparison.scores["validation"]).any():
        note += f" Validation means are adjusted for the {noun}s that a candidate lacks."
    return note


def _tuning_note(comparison: Comparison) -> str:
    return (
        "The best of several noisy means is biased upward. The cross-validated score avoids that bias: each "
        f"{comparison.replicates.noun} scores the {comparison.best_over} that the others would have chosen."
    )


def _sections(comparison: Comparison, prefix: str) -> Iterator[tuple[str, str, list[Block | None]]]:
    """Yield the heading, the note and the contents of each section. None stands for content that does not apply."""

    def picture(name: str, description: str, render: Render | None) -> Picture | None:
        return None if render is None else Picture(f"{prefix}-{name}", description, render)

    def limit(most: int) -> str:
        return f" Only the first {most} candidates are drawn." if len(comparison.candidates) > most else ""

    noun, race, part = comparison.replicates.noun, comparison.race, "validation" if comparison.ranked else "test"
    bounds = candidate_plots.draw_standings(comparison)
    unsuitable = Table(["left out", "reason"], list(race.unsuitable.items()), 2) if race and race.unsuitable else None
    yield (
        "The race" if race else "Against the pick",
        f"A dot is a candidate's difference from the pick, on the {noun}s that both have. Its line ends at the most "
        "by which the candidate could be better. The dashed line is the margin. A hollow dot marks a candidate that "
        f"is ruled out.{limit(candidate_plots.MOST_CANDIDATES)}",
        [picture("race" if race else "bounds", "Each candidate against the pick", bounds), unsuitable],
    )
    heading = f"The score of each {noun}"
    yield (
        heading,
        f"A dot is a {noun}, the mark their mean, and the band its 95% interval."
        f"{limit(candidate_plots.MOST_CANDIDATES)} The table has the {part} scores.",
        [picture("seeds", heading, candidate_plots.draw_replicates(comparison)), tables.replicates(comparison)],
    )
    note = f"The mean over runs, and their range.{limit(plots.MOST_LINES)}"
    curves = plots.draw_curves(comparison, f"val_{comparison.metric}", f"validation {comparison.metric}")
    if curves is None:
        curves = plots.draw_curves(comparison, "loss", "training loss")
        note += " This is the training loss. For validation curves, lower trainer.eval_every."
    yield "Learning curves", note, [picture("curves", "Progress against steps and against seconds", curves)]
    yield (
        "DET curves",
        f"Lower is better. A curve crosses the dotted line at its EER.{limit(plots.MOST_LINES)}",
        [picture("det", "Misses against false accepts on the test data", plots.draw_det_curves(comparison))],
    )
    columns = diagnostic_columns(run.metrics.diagnostics for run in comparison.runs)
    meanings = "; ".join(f"{title}: {meaning}" for title, (_, meaning) in columns.items())
    note = f"{meanings}. An adaptive sampler, such as hard, is shown as it starts."
    yield "What the samplers drew", note, [tables.diagnostics(comparison)]
    note = (
        f"Paired by {noun}, with Student's t-test. Holm's correction is over all "
        f"{comparison.differences['validation'].tests} pairs, so it is stricter than the verdict. A Holm interval "
        "excludes 0 when Holm p is below 0.05."
    )
    if race:
        note += " These figures are not corrected for the race's choice of when to stop."
    yield "Differences in validation score", note, [tables.pairs(comparison)]
    yield (
        "Differences on the test data",
        "The first interval covers other runs on these test classes. The second covers these runs on other test "
        "classes, by a paired bootstrap that needs 10 classes. Neither is corrected for the number of candidates.",
        [tables.test_differences(comparison)],
    )
    means = tables.mean_scores(comparison, "test", comparison.metrics)
    yield "All test metrics", "The mean over runs.", [means, tables.test_sets(comparison)]
    yield (
        "Test recall by class",
        f"The mean over runs, for up to {tables.MOST_CLASSES} classes, worst first. Classes may be people, so their "
        "names are hidden: #1 is the first entry of recall_per_class in a run's metrics.json.",
        [tables.recall_per_class(comparison)],
    )
    yield "Throughput", "Loading and training, without validation.", [tables.throughput(comparison)]
    commands = [race_command(race, comparison.runs[0])] if race else sweep_commands(comparison.runs)
    commands += _final_commands(comparison)
    note = "Relative paths are as they were typed. Absolute ones are cut down to their last name."
    yield "To reproduce", note, [Text("\n".join(commands), "code")]


def _final_commands(comparison: Comparison) -> list[str]:
    race, decision = comparison.race, comparison.decision
    return [final_command(race, comparison.candidates[decision.pick].runs[0])] if race and decision else []


def _hide_folders_in(block: Block) -> Block:
    if isinstance(block, Table):
        header, *rows = (list(map(hide_folders, cells)) for cells in (block.header, *block.rows))
        return replace(block, header=header, rows=rows)
    return replace(block, text=hide_folders(block.text)) if isinstance(block, Text) else block
