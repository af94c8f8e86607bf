"""simulstream's metrics log: tokens that were added and deleted, step by step."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simulmask.declaring import check
from simulmask.errors import InputError
from simulmask.files import stream_lines
from simulmask.scoring.instances import Instance
from simulmask.text.revisions import Revision
from simulmask.text.units import Unit, count_units, unit_chunks

SPACE_MARK = "▁"  # SentencePiece's
_BYTE_SPACE = "Ġ"  # in byte-level vocabularies
_OWN_KEYS = {"model_loading_time", "metadata", "total_audio_processed"}
Times = tuple[float, float]  # without and with the step's computing, in milliseconds


def is_simulstream_log(path: Path) -> bool:
    try:
        first = json.loads(next(filter(str.strip, stream_lines(path)), ""))
    except ValueError:
        return False
    return isinstance(first, dict) and "prediction" not in first and bool(_OWN_KEYS & first.keys())


def read_simulstream_log(path: Path, unit: Unit) -> list[Instance]:
    """An instance per recording. A word's delay is that of its last change."""
    recordings: list[_LoggedTalk] = []
    by_id: dict[str, _LoggedTalk] = {}
    for number, line in enumerate(stream_lines(path), start=1):
        try:
            record = json.loads(line) if line.strip() else {}
            if "metadata" in record:
                recordings.append(_LoggedTalk(str(record["metadata"]["wav_name"]), number))
                by_id[str(record["id"])] = recordings[-1]
            elif "id" in record:
                if str(record["id"]) not in by_id:
                    raise InputError(f"no earlier line names the recording of id {record['id']}")
                by_id[str(record["id"])].take(record)
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        except (ValueError, TypeError, KeyError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else "not a JSON object"
            raise InputError(f"{path}, line {number}: {cause}") from error
    if not recordings:
        raise InputError(f"{path} holds no recording")
    spelling = _Spelling([token for recording in recordings for token in recording.tokens], unit)
    return [recording.instance(index, spelling) for index, recording in enumerate(recordings)]


class _Spelling:
    """The log does not name its tokenizer, but the tokens show how they mark a space."""

    def __init__(self, tokens: Sequence[str], unit: Unit) -> None:
        self.unit = unit
        starts = {token[:1] for token in tokens}
        self._is_bytes = _BYTE_SPACE in starts and SPACE_MARK not in starts
        self._gap = "" if starts & {SPACE_MARK, _BYTE_SPACE, " "} else unit.gap

    def texts(self, tokens: Sequence[str]) -> list[str]:
        """One per token. A character of several goes with its last."""
        if self._is_bytes:
            return list(_decoded(tokens))
        return [self._gap + token.replace(SPACE_MARK, " ") for token in tokens]


def _decoded(tokens: Sequence[str]) -> Iterator[str]:
    from tokenizers.decoders import ByteLevel

    decoder, held = ByteLevel(), []
    for token in tokens:
        held.append(token)
        text = decoder.decode(held)
        is_whole = not text.endswith("\ufffd") or len(held) > 3
        yield text * is_whole
        held = [] if is_whole else held


@dataclass
class _LoggedTalk:
    name: str
    line: int
    heard: float = 0.0
    tokens: list[str] = field(default_factory=list)
    times: list[Times] = field(default_factory=list)  # per token
    deletions: list[tuple[int, list[str], Times]] = field(default_factory=list)

    def take(self, step: dict[str, Any]) -> None:
        for key in ("total_audio_processed", "computation_time"):
            step[key] = check(key, step[key], float, least=0)
        added, deleted = step["generated_tokens"], step["deleted_tokens"]
        if not all(
            isinstance(tokens, list) and {*map(type, tokens)} <= {str}
            for tokens in (added, deleted)
        ):
            raise InputError("tokens must be lists of texts")
        if (heard := 1000 * step["total_audio_processed"]) < self.heard:
            raise InputError("total_audio_processed falls")
        self.heard, now = heard, (heard, heard + 1000 * step["computation_time"])
        if deleted:
            if self.tokens[-len(deleted) :] != deleted:
                raise InputError("it deletes tokens that are not the last ones written")
            del self.tokens[-len(deleted) :], self.times[-len(deleted) :]
            self.deletions.append((len(self.tokens), deleted, now))
        self.tokens += added
        self.times += [now] * len(added)

    def instance(self, index: int, spelling: _Spelling) -> Instance:
        unit, texts, times = spelling.unit, spelling.texts(self.tokens), self.times.copy()
        erased = ["".join(spelling.texts(tokens)) for _, tokens, _ in self.deletions]
        for (place, _, now), text in zip(self.deletions, erased, strict=True):
            if unit is Unit.WORD and 0 < place <= len(times) and text[:1].strip():
                times[place - 1] = max(times[place - 1], now)  # its word lost an ending
        lasts = [last for _, last in unit_chunks(texts, unit)]
        revisions = [
            Revision(
                delay=delay,
                clock=clock,
                kept=bisect_left(lasts, place),
                erased=count_units(text, unit),
                added="",  # only the deletions are needed for scoring
            )
            for (place, _, (delay, clock)), text in zip(self.deletions, erased, strict=True)
        ]
        return Instance(
            *(index, [self.name], self.heard, None, "".join(texts).strip()),
            delays=[times[last][0] for last in lasts],
            elapsed=[times[last][1] for last in lasts],
            revisions=revisions,
            line=self.line,
        )
