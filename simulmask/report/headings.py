"""What a section's runs were tested on, and what sets it apart from the other sections."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten

from simulmask.corpora.options import listed
from simulmask.nested import flatten
from simulmask.report.comparison import Comparison
from simulmask.runs.identity import RECORDINGS
from simulmask.runs.run import Run
from simulmask.text.units import clean

_QUOTED_LETTERS = 50
_NAMED_MODELS = 6


@dataclass(frozen=True)
class Heading:
    data: str
    runs: str  # how many, and of which models
    apart: str  # why they are not in an earlier section


def headings(comparisons: Sequence[Comparison]) -> list[Heading]:
    return [
        Heading(_data(comparison), _runs(comparison), _apart(comparison, comparisons[:place]))
        for place, comparison in enumerate(comparisons)
    ]


def _data(comparison: Comparison) -> str:
    run = comparison.fullest
    totals = run.scores.totals
    size = _counted(totals["sentences"], "sentence")
    if totals["documents"]:
        size += f" in {_counted(totals['documents'], 'document')}"
    return ", ".join(filter(None, [*_corpus(run), size, comparison.pace]))


def _corpus(run: Run) -> Iterator[str]:
    """Another system's log does not name its data, so its start stands for it."""
    if not run.is_ours:
        line = run.instances[0]
        start = clean(line.reference or "" if run.is_speech else str(line.source or ""))
        start = shorten(start, _QUOTED_LETTERS, placeholder="") or start[:_QUOTED_LETTERS]
        yield f"“\N{FIRST STRONG ISOLATE}{start}\N{POP DIRECTIONAL ISOLATE}…”" if start else ""
        return
    record = run.record
    corpus = record["corpus"].rpartition("/")[2]
    references = listed(flatten(record["config"]).get("data.reference"))
    names = " and ".join(Path(name).name for name in references if isinstance(name, str))
    yield f"{corpus} against {names}" if names and names != corpus else corpus
    yield f"{record['source_lang']} to {record['target_lang']}"


def _runs(comparison: Comparison) -> str:
    runs = [point.run for point in comparison.points]
    names = (flatten(run.record["config"]).get("model.name") for run in runs if run.is_ours)
    models = sorted({Path(name or "a model in memory").name for name in names})
    if len(models) > _NAMED_MODELS:
        models[_NAMED_MODELS - 1 :] = [f"{len(models) - _NAMED_MODELS + 1} more models"]
    count = _counted(comparison.run_count, "run")
    if not models:
        return f"{count}, from logs that name no model."
    models += ["other systems"] * any(not run.is_ours for run in runs)
    return f"{count} of {_in_words(models)}."


def _apart(comparison: Comparison, earlier: Sequence[Comparison]) -> str:
    """Told against the earlier section that is most like it."""
    if not earlier:
        return ""
    differences = [list(_differences(comparison, other)) for other in earlier]
    fewest = min(differences, key=len)
    reasons = "; ".join(fewest or ["its sources are cut or measured otherwise"])
    return f"Not comparable with section {differences.index(fewest) + 1}: {reasons}."


def _differences(comparison: Comparison, other: Comparison) -> Iterator[str]:
    run, rival = comparison.fullest, other.fullest
    if run.is_speech != rival.is_speech:
        yield f"its source is {'speech, not text' if run.is_speech else 'text, not speech'}"
    if (count := len(run.instances)) != len(rival.instances):
        yield f"it has {_counted(count, 'sentence')}, not {len(rival.instances):,}"
    if run.is_speech and rival.is_speech:
        recordings = {own.record.get("digests", {}).get(RECORDINGS) for own in (run, rival)}
        if len(recordings - {None}) > 1:
            yield "its recordings differ"
    elif not (run.is_speech or rival.is_speech):
        yield from _first_difference("sources", *map(_sources, (run, rival)))
    if (has_references := any(_references(run))) != any(_references(rival)):
        yield f"it has {'' if has_references else 'no '}references"
    else:
        yield from _first_difference("references", *map(_references, (run, rival)))
    if comparison.pace != other.pace:
        yield f"its source's pace is {comparison.pace or 'unset'}, not {other.pace or 'unset'}"


def _first_difference(noun: str, own: Iterable[object], other: Iterable[object]) -> Iterator[str]:
    pairs = enumerate(zip(own, other, strict=False), start=1)
    if number := next((number for number, (mine, theirs) in pairs if mine != theirs), None):
        yield f"its {noun} differ, first in sentence {number:,}"


def _sources(run: Run) -> Iterator[str]:
    return (clean(str(line.source or "")) for line in run.instances)


def _references(run: Run) -> Iterator[list[str]]:
    return (list(map(clean, line.references)) for line in run.instances)


def _counted(count: float | None, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _in_words(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
