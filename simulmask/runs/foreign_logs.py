"""Other systems' logs: what their delays count, and whether they can be true."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate, islice, pairwise
from operator import sub
from pathlib import Path
from typing import NamedTuple

from simulmask.corpora.doubts import likeliest_language
from simulmask.errors import InputError
from simulmask.files import RECORDING_SUFFIXES, stream_lines
from simulmask.runs.log_doubts import check_indices
from simulmask.runs.simulstream_log import is_simulstream_log, read_simulstream_log
from simulmask.scoring.instances import Instance, read_instances
from simulmask.text.languages import Language
from simulmask.text.units import Unit, count_units
from simulmask.warning import Doubt

# Systems may count an end marker as read, or pad the last segment of sound.
_SLACK_SHARE, _SLACK_WORDS, _SLACK_MS = 0.1, 1, 2000
_SAMPLED_LINES = 200
_ROUNDING_MS = 1e-3


class ReadLog(NamedTuple):
    """A log's instances, and what scoring must know of them."""

    instances: list[Instance]
    is_speech: bool
    unit: Unit | None  # what there is a delay for; None: as in each sentence's language
    signatures: dict[str, str]
    may_accumulate: bool = False  # its computing times, over a talk


def _from_simulstream(log: Path, target: Language | None) -> ReadLog:
    unit = target.unit if target else Unit.WORD
    instances = read_simulstream_log(log, unit)
    texts = [talk.prediction for talk in instances]
    if not target and any(texts) and (language := likeliest_language(texts)).unit is not unit:
        raise InputError(f"{log} seems to be in {language.name}: set target_lang")
    return ReadLog(instances, True, unit, {"timing": "CA:own-step"})


def read_foreign_log(
    log: Path, target: Language | None, accept: Collection[str], *, is_speech: bool
) -> ReadLog:
    """`is_speech` is what its folder says; the log may show it all the same."""
    if is_simulstream_log(log):
        return _from_simulstream(log, target)
    instances = read_instances(log)
    is_speech = is_speech or holds_speech(instances)
    check_indices(instances, log, accept)
    unit = delay_unit(instances, target, log, accept)
    check_delays(instances, log, is_speech=is_speech)
    return ReadLog(instances, is_speech, unit, {}, may_accumulate=True)


def written_sample(log: Path) -> str:
    """Some of its target text, be it SimulEval's log or simulstream's."""
    keys = "reference", "prediction", "generated_tokens"
    try:
        records = map(json.loads, islice(filter(str.strip, stream_lines(log)), _SAMPLED_LINES))
        return " ".join(str(record.get(key) or "") for record in records for key in keys)
    except (ValueError, AttributeError) as error:
        raise InputError(f"{log} has a line that is no JSON object") from error


def holds_speech(instances: Sequence[Instance]) -> bool:
    """SimulEval logs a recording as a list that starts with its path."""
    logged = (line.source for line in instances)
    sources = (source if isinstance(source, list) else [source] for source in logged)
    return all(
        "".join(map(str, source[:1])).lower().endswith(RECORDING_SUFFIXES)
        or "samplerate" in str(source[1:])
        for source in sources
    )


def delay_unit(
    instances: Sequence[Instance], target: Language | None, log: Path, accept: Collection[str]
) -> Unit:
    """What there is one delay for. Where both would fit, the language decides."""
    usual = target.unit if target else Unit.WORD
    misfits = {
        unit: [line for line in instances if not _fits(line, unit)] for unit in (usual, *Unit)
    }
    unit = next((unit for unit in misfits if not misfits[unit]), usual)
    if misfits[unit]:
        first = min(misfits[unit], key=lambda line: line.line or 0)
        problem = (
            f"{log}, line {first.line}: {len(first.delays)} delays for "
            f"{count_units(first.prediction, unit)} {unit}s of output; {len(misfits[unit])} "
            "line(s) differ so, and their lag would count a word for each delay"
        )
        Doubt.DELAYS.refuse_unless(accept, problem, f"log a delay for each {unit}")
    if target is None and unit is Unit.CHARACTER:
        raise InputError(f"{log} has a delay per character: set target_lang")
    return unit


def check_delays(instances: Sequence[Instance], log: Path, *, is_speech: bool) -> None:
    slack = _SLACK_MS if is_speech else _SLACK_WORDS
    for line in instances:
        if (last := max(line.delays, default=0)) > (1 + _SLACK_SHARE) * line.source_length + slack:
            cause = f"a delay of {last:g} lies far past the source's end at {line.source_length:g}"
        elif any(later < earlier for earlier, later in pairwise(line.delays)):
            cause = "its delays fall, but what has been read cannot shrink"
        elif is_speech and any(line.elapsed or ()) and len(line.elapsed or ()) != len(line.delays):
            cause = "'elapsed' and 'delays' differ in length"
        else:
            continue
        raise InputError(f"{log}, line {line.line}: {cause}")


def _fits(instance: Instance, unit: Unit) -> bool:
    """Tools differ in whether any space but U+0020 is one."""
    words = [word for word in instance.prediction.split(" ") if word]
    strictly = len(words if unit is Unit.WORD else "".join(words))
    return len(instance.delays) in (strictly, count_units(instance.prediction, unit))


def without_accumulation(talks: Sequence[Instance]) -> list[Instance] | None:
    """SimulEval adds all computing since a talk's start to each delay. None if these lack that."""
    if not any(talk.segments for talk in talks):
        return None
    spent = [list(map(sub, talk.elapsed or (), talk.delays)) for talk in talks]
    never_falls = all(b > a - _ROUNDING_MS for own in spent for a, b in pairwise(own))
    rises = any(own[-1] > own[0] + _ROUNDING_MS for own in spent if own)
    return list(map(_with_own_steps, talks)) if never_falls and rises else None


def _with_own_steps(talk: Instance) -> Instance:
    """As OmniSTEval: the time since the word before, added to that word's delay."""
    elapsed = talk.elapsed or []
    steps = zip(pairwise(elapsed), talk.delays, strict=False)
    own = [*elapsed[:1], *(later - earlier + delay for (earlier, later), delay in steps)]
    return replace(talk, elapsed=list(accumulate(own, max)))
