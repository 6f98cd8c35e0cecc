"""From run folders to comparisons."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from batchlab.comparison.grouping import GROUPS, Row, group_runs
from batchlab.comparison.naming import Names
from batchlab.comparison.options import Options
from batchlab.comparison.privacy import without_folders
from batchlab.comparison.ranking import Comparison
from batchlab.comparison.runs import LeftOut, read_runs, without_replicate
from batchlab.errors import UserError, closest, first_few
from batchlab.runs.race import RaceRecord, row_overrides


def read_comparisons(folders: Sequence[Path], options: Options) -> tuple[list[Comparison], list[LeftOut]]:
    runs, left_out = read_runs(folders)
    if not runs and not left_out:
        raise UserError(
            f"There is no run in {first_few(folders)}. Name a folder that has a metrics.json in or below it."
        )
    failed = [run for run in left_out if run.failed_by_itself]
    sections, repeats = group_runs(runs, failed)
    left_out += repeats
    if not sections:
        return [], left_out

    races = [_race_of(rows) for rows in sections]
    sections = [[_as_entered(row, race) for row in rows] for rows, race in zip(sections, races, strict=True)]
    names = Names([row for rows in sections for row in rows], options.renames)
    comparisons = []
    for rows, race in zip(sections, races, strict=True):
        dropped = _never_finished(rows, failed) if len(sections) == 1 else {}
        if race is not None:  # It stopped running such a row, whose other runs were the lucky ones.
            for row in (row for row in rows if row.failures):
                dropped[names.label(row)] = row.failures[0].shareable_reason
                reason = f"Another run of {names.label(row)} failed."
                left_out += [LeftOut(run.path, "dropped", reason, run.overrides) for run in row.runs.values()]
            rows = [row for row in rows if not row.failures]
        if rows:
            comparisons.append(Comparison(rows, names, options, race, dropped))
    if comparisons:
        _check_found(options, comparisons)
    return comparisons, left_out


def _race_of(rows: Sequence[Row]) -> RaceRecord | None:
    folders = dict.fromkeys(run.path.parent for row in rows for run in row.runs.values())
    return next(filter(None, map(RaceRecord.read, folders)), None)


def _as_entered(row: Row, race: RaceRecord | None) -> Row:
    """What a `--row` sets goes into its own label alone."""
    if race is None:
        return row

    def keys(overrides: Iterable[str]) -> set[str]:
        return {word.lstrip("+~").partition("=")[0] for word in overrides}

    of_others = keys(word for own in race.rows for word in row_overrides(own)) - keys(row.first.overrides)
    return replace(row, values={key: value for key, value in row.values.items() if key not in of_others})


def _never_finished(rows: Sequence[Row], failed: Sequence[LeftOut]) -> dict[str, str]:
    """The reason for each such row. It has no settings on record, so it is called by what was typed for it."""
    lost = [run for run in failed if not any(run in row.failures for row in rows)]
    typed = [*(without_replicate(run.overrides) for run in lost), *(row.first.overrides for row in rows)]
    reasons: dict[str, str] = {}
    for run, words in zip(lost, typed, strict=False):
        own = [word.lstrip("+") for word in words if not all(word in others for others in typed)]
        groups = [word for word in own if word.partition("=")[0] in GROUPS]
        label = " ".join(word.partition("=")[2] if groups == [word] else word for word in own)
        reasons.setdefault(without_folders(label) or run.path.name, run.shareable_reason)
    return reasons


def _check_found(options: Options, comparisons: Sequence[Comparison]) -> None:
    first = comparisons[0]
    for flag, asked, found, known in (
        ("--metric", options.metric, any(each.metric == options.metric for each in comparisons), first.metrics),
        ("--baseline", options.baseline, any(each.baseline is not None for each in comparisons), first.labels),
    ):
        if asked is not None and not found:
            example = closest(asked, known) or known[0]
            raise UserError(f"{flag} {asked} is not among these runs' {first_few(known, 12)}. Try {flag} '{example}'.")
    if options.best_over is not None and not any(each.best_over for each in comparisons):
        raise UserError(
            f"--best-over {options.best_over} needs validation scores from a sweep over that key and over something "
            f"to compare, such as sampler=random,meta optimizer.lr=0.001,0.003. These runs differ in "
            f"{first_few(first.factors, 12) or 'nothing'}."
        )
