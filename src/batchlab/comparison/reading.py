"""Building comparisons from run folders."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from batchlab.comparison.grouping import AUTO, GROUPS, Candidate, group_runs, groups_first
from batchlab.comparison.naming import Names
from batchlab.comparison.options import Options
from batchlab.comparison.privacy import hide_folders
from batchlab.comparison.ranking import Comparison
from batchlab.comparison.runs import LeftOut, read_runs, strip_replicate_keys
from batchlab.errors import UserError, closest, first_few
from batchlab.runs.race import RaceRecord, key_of, row_overrides


def read_comparisons(folders: Sequence[Path], options: Options) -> tuple[list[Comparison], list[LeftOut]]:
    """Return a comparison for each set of comparable runs in or below the folders, and the runs not counted."""
    runs, left_out = read_runs(folders)
    if not runs and not left_out:
        raise UserError(
            f"There is no run in {first_few(folders)}. Name a folder that has a metrics.json in or below it."
        )
    failed = [run for run in left_out if run.failed_by_itself]
    sections, duplicates = group_runs(runs, failed)
    left_out += duplicates

    races = list(map(_read_race, sections))
    left_out = [run for run in left_out if not _was_set_aside(run)]
    sections = [[_keep_own_keys(each, race) for each in section] for section, race in zip(sections, races, strict=True)]
    names = Names([each for section in sections for each in section], options.renames if sections else ())
    comparisons = []
    for candidates, race in zip(sections, races, strict=True):
        dropped = _find_never_finished(candidates, failed) if len(sections) == 1 else {}
        if race is not None:  # A race stops a candidate at its first failure, so the surviving runs are biased.
            for candidate in (each for each in candidates if each.failures):
                dropped[names.label(candidate)] = candidate.failures[0].shareable_reason
                reason = f"Another run of {names.label(candidate)} failed."
                left_out += [LeftOut(run.path, "dropped", reason, run.overrides) for run in candidate.runs]
            candidates = [each for each in candidates if not each.failures]
        if candidates:
            comparisons.append(Comparison(candidates, names, options, race, dropped))
    if comparisons:
        _check_options_apply(options, comparisons)
    return comparisons, left_out


def _read_race(candidates: Sequence[Candidate]) -> RaceRecord | None:
    folders = dict.fromkeys(run.path.parent for candidate in candidates for run in candidate.runs)
    return next(filter(None, map(RaceRecord.read, folders)), None)


def _was_set_aside(run: LeftOut) -> bool:
    """Return True for a run that a race began, and then ended without."""
    race = RaceRecord.read(run.path.parent) if run.status in ("paused", "interrupted") else None
    return race is not None and race.has_ended


def _keep_own_keys(candidate: Candidate, race: RaceRecord | None) -> Candidate:
    """Give a candidate's values, and so its label, the keys that set it apart in the race, and none of another row.

    The runs that finished may agree in a key in which those that were stopped differ.
    """
    if race is None:
        return candidate
    run = candidate.runs[0]
    typed = set(map(key_of, run.current_overrides))
    of_others = {key_of(word) for row in (*race.rows, *race.rivals) for word in row_overrides(row)} - typed
    values = {key: value for key, value in candidate.values.items() if key not in of_others}
    if race.stopped or race.rivals:
        own = {key: run.settings[key] for key in race.keys if key in typed and key in run.settings}
        is_default = race.rivals and own.keys() <= {race.best_over}
        values = groups_first((AUTO if is_default else {}) | own | values)
    return replace(candidate, values=values)


def _find_never_finished(candidates: Sequence[Candidate], failed: Sequence[LeftOut]) -> dict[str, str]:
    """Return the reason for each candidate whose runs all failed. Having no settings, it is labelled by overrides."""
    lost = [run for run in failed if not any(run in each.failures for each in candidates)]
    typed = [*(strip_replicate_keys(run.overrides) for run in lost), *(each.runs[0].overrides for each in candidates)]
    reasons: dict[str, str] = {}
    for run, words in zip(lost, typed, strict=False):
        own = [word.lstrip("+") for word in words if not all(word in others for others in typed)]
        groups = [word for word in own if word.partition("=")[0] in GROUPS]
        label = " ".join(word.partition("=")[2] if groups == [word] else word for word in own)
        reasons.setdefault(hide_folders(label) or run.path.name, run.shareable_reason)
    return reasons


def _check_options_apply(options: Options, comparisons: Sequence[Comparison]) -> None:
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
