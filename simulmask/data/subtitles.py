"""SubRip and WebVTT.

pysubs2 takes WebVTT's cue names and notes for speech, and stricter libraries refuse the time
formats that real SubRip files have, so the two are read here.
"""

import html
import re
import textwrap
import unicodedata
import warnings
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

from simulmask.data.files import split_lines
from simulmask.errors import InputError
from simulmask.text.languages import Language
from simulmask.text.segmenter import LONGEST_WORD
from simulmask.text.timed import Moment, TimedText, spread
from simulmask.text.units import Unit, clean, split_units

_TIME = r"(?:(\d+):)?(\d+):(\d+)(?:[.,](\d+))?"
_TIMING = re.compile(rf"\s*{_TIME}\s*-+>\s*{_TIME}(?:\s.*)?")
_WORD_TIME = re.compile(rf"<{_TIME}>")
_MARKUP = re.compile(
    rf"</?(?:[biucv]|font|lang|ruby|rt)(?:[ .][^>]*)?>|<{_TIME}>|\{{\\[^}}]*\}}", re.I
)
_NOT_SPEECH = re.compile(r"(NOTE|STYLE|REGION)(\s.*)?")
_LINE_WIDTHS = {Unit.WORD: 42, Unit.CHARACTER: 18}
_LEAST_SECONDS = 0.2


def is_subtitle_file(name: str | Path) -> bool:
    return str(name).lower().removesuffix(".gz").endswith((".srt", ".vtt"))


def starts_like_subtitles(text: str) -> bool:
    lines = [line for line in text[:400].splitlines() if line.strip()]
    return text.startswith("WEBVTT") or any(map(_TIMING.fullmatch, lines[:2]))


def parse_cues(text: str, name: str | Path, language: Language) -> list[TimedText]:
    """The spoken text of each cue, in order of time."""
    cues = sorted(_raw_cues(text, name), key=lambda cue: cue[0].start)
    if _WORD_TIME.search(text):  # rolling captions start with the line that the last one ended on
        for (_, earlier), (_, lines) in reversed(list(pairwise(cues))):
            if lines[:1] == earlier[-1:]:
                del lines[:1]
    if 2 * sum(len(set(map(_is_latin, lines))) > 1 for _, lines in cues) > len(cues):
        warnings.warn(f"{name} is bilingual: reading its {language.name} lines", stacklevel=1)
        for _, lines in cues:
            own = [line for line in lines if _is_latin(line) == (language.script == "Latn")]
            lines[:] = own or lines[:1]
    spoken = [TimedText(language.unit.gap.join(lines), moment) for moment, lines in cues if lines]
    if not spoken:
        raise InputError(f"{name} holds no subtitles with text")
    return spoken


def timed_words(cue: TimedText, unit: Unit) -> list[TimedText]:
    """Each ready to be fed to a talk."""
    words = split_units(cue.text, unit, LONGEST_WORD)
    return [
        TimedText(word + unit.gap, moment)
        for word, moment in zip(words, spread(words, cue.moment), strict=True)
    ]


def _raw_cues(text: str, name: str | Path) -> Iterator[tuple[Moment, list[str]]]:
    lines = [line.strip() for line in split_lines(text)]
    starts = [number for number, line in enumerate(lines) if re.match(r"[\d:.,\s]+-+>", line)]
    is_webvtt = text.lstrip().startswith("WEBVTT")
    for start, end in pairwise([*starts, len(lines)]):
        if not (timing := _TIMING.fullmatch(lines[start])):
            raise InputError(f"{name}, line {start + 1}: cannot read the times {lines[start]!r}")
        moment = Moment(_seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:]))
        if moment.end < moment.start:
            raise InputError(f"{name}, line {start + 1}: the cue ends before it starts")
        body = lines[start + 1 : end]
        if end < len(lines):
            body = _without_next_name(body, is_webvtt)
        blocks = [block.strip().split("\n") for block in "\n".join(body).split("\n\n")]
        kept = [line for one in blocks if not _NOT_SPEECH.fullmatch(one[0]) for line in one]
        yield (
            moment,
            list(filter(None, (clean(html.unescape(_MARKUP.sub("", one))) for one in kept))),
        )


def _without_next_name(body: list[str], is_webvtt: bool) -> list[str]:
    """A cue's number, or in WebVTT its name, stands just above its times."""
    if is_webvtt:
        return body[:-1] if body[-2:-1] == [""] else body
    filled = "\n".join(body).rstrip().split("\n")
    return filled[:-1] if filled[-1].isdigit() and (body[-1] or "" in filled) else body


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")


def _is_latin(line: str) -> bool:
    return all("LATIN" in unicodedata.name(letter, "") for letter in line if letter.isalpha())


class CueFormatter:
    """Lays each translated sentence over the time in which its source was spoken."""

    def __init__(self, unit: Unit, *, webvtt: bool) -> None:
        self.header = "WEBVTT\n\n" if webvtt else ""
        self._unit, self._webvtt = unit, webvtt
        self._count, self._free_from = 0, 0.0

    def cues(self, text: str, spoken: Sequence[Moment]) -> Iterator[str]:
        lines = textwrap.wrap(
            clean(text),
            _LINE_WIDTHS[self._unit],
            break_long_words=self._unit is Unit.CHARACTER,
            break_on_hyphens=False,
        )
        bodies = ["\n".join(lines[first : first + 2]) for first in range(0, len(lines), 2)]
        # On a clock that stands still in the speaker's pauses.
        clock = list(accumulate((one.end - one.start for one in spoken), initial=0.0))
        for body, share in zip(bodies, spread(bodies, Moment(0, clock[-1])), strict=True):
            start = max(_time_at(share.start + 1e-6, clock, spoken), self._free_from)
            self._free_from = max(_time_at(share.end - 1e-6, clock, spoken), start + _LEAST_SECONDS)
            self._count += 1
            times = " --> ".join(map(self._stamp, (start, self._free_from)))
            yield f"{self._count}\n{times}\n{self._escaped(body)}\n\n"

    def _stamp(self, seconds: float) -> str:
        minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
        stamp = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
        return stamp if self._webvtt else stamp.replace(".", ",")

    def _escaped(self, body: str) -> str:
        """SubRip has no escapes, so a word joiner keeps text from being read as markup."""
        body = html.escape(body, quote=False) if self._webvtt else body
        return re.sub(r"<(?=[/\w])|\{(?=\\)|-(?=>)", "\\g<0>\u2060", body)


def _time_at(mark: float, clock: Sequence[float], spoken: Sequence[Moment]) -> float:
    word = min(max(bisect_left(clock, mark) - 1, 0), len(spoken) - 1)
    return spoken[word].start + mark - clock[word]
