"""The spoken text of SubRip, WebVTT and ASS files.

pysubs2 reads ASS. The other two are read here: it takes WebVTT's cue names and notes for speech,
and a damaged timing line in SubRip too.
"""

import html
import re
import unicodedata
import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from simulmask.errors import InputError, first_line
from simulmask.files import split_lines, suffix_of
from simulmask.text.languages import Language
from simulmask.text.segmenter import LONGEST_WORD
from simulmask.text.timed import Moment, TimedText, spread
from simulmask.text.units import Unit, clean, split_units, with_bare_ampersands
from simulmask.warning import warn

_TIME = r"(-)?(?:(\d{1,4}):)?(\d{1,4}):(\d\d?)(?:[.,](\d{1,9}))?"
_ARROW = r"(?:[-–—=]{1,4} ?>|→)"
_TIMING = re.compile(rf"{_TIME}\s*(?:{_ARROW}|[-–—]{{1,3}})\s*{_TIME}(?:\s.*)?")
# What is meant as one, though it may be damaged. `10:00 - 12:00` is speech.
_STAMP = r"\w:\w\w?[.,:]\w{2,3}"
_MEANT_AS_TIMING = re.compile(
    rf"[-\d:.,\s]{{1,40}}{_ARROW}\s*(-?\d+:|$)|\S{{0,9}}\d:\d\S{{0,12}}\s*{_ARROW}"
    rf"|\S{{0,20}}\s*{_ARROW}\s*-?\d+:\d"
    rf"|-?\d\S{{0,6}}{_STAMP}[.,]\d+\W{{1,8}}\d\S{{0,6}}{_STAMP}"
    r"|-?\d+:\d+[.,]\d{3}\W{1,8}\d+:\d+[.,]\d{3}"
)
_WORD_TIME = re.compile(rf"<{_TIME}>")
_TAG = re.compile(r"</?([a-z][a-z\d]*)(?:[\s./][^<>]*)?>", re.I)
_KNOWN_TAGS = "b br c em font i lang p rt ruby s span strike strong u v"
_BREAK = re.compile(r"<br\s*/?>|\\N", re.I)
_UNSPOKEN = re.compile(rf"<rt>[^<]*|{_WORD_TIME.pattern}|\{{(\\|[yc]:)[^{{}}]*\}}", re.I)
_NOT_SPEECH = re.compile(r"(NOTE|STYLE|REGION)(\s.*)?")
_TOUCHING = 0.5  # seconds between two cues, or of their overlap, that count as none
_LONG_SILENCE = 3.0


class _Cue(NamedTuple):
    moment: Moment
    lines: list[str]


def is_subtitle_file(name: str | Path) -> bool:
    return suffix_of(name) in (".srt", ".vtt", ".ass", ".ssa")


def starts_like_subtitles(text: str) -> bool:
    lines = [line.strip() for line in text[:400].splitlines() if line.strip()]
    return text.startswith("WEBVTT") or _is_ass(text) or any(map(_MEANT_AS_TIMING.match, lines[:2]))


def parse_cues(text: str, name: str | Path, language: Language) -> list[TimedText]:
    """The spoken text of each cue, in order of time."""
    is_ass = suffix_of(name) in (".ass", ".ssa") or _is_ass(text)
    tags = {*_KNOWN_TAGS.split(), *map(str.lower, re.findall(r"</(\w+)>", text))}
    cues = [
        _Cue(moment, _without_markup(lines, tags))
        for moment, lines in (_ass_cues if is_ass else _timed_blocks)(text, name)
    ]
    cues = sorted((cue for cue in cues if cue.lines), key=lambda cue: cue.moment.start)
    cues = _unrolled(cues, language.unit, is_certain=bool(_WORD_TIME.search(text)))
    if 2 * sum(len(set(map(_is_latin, lines))) > 1 for _, lines in cues) > len(cues):
        warn(f"{name} is bilingual: reading its {language.name} lines")
        for _, lines in cues:
            own = [line for line in lines if _is_latin(line) == (language.script == "Latn")]
            lines[:] = own or lines[:1]
    if not cues:
        raise InputError(f"{name} holds no subtitles with text")
    return [TimedText(language.unit.gap.join(lines), moment) for moment, lines in _in_turn(cues)]


def timed_words(cue: TimedText, unit: Unit) -> list[TimedText]:
    """Each ready to be fed to a talk."""
    words = split_units(cue.text, unit, LONGEST_WORD)
    return [
        TimedText(word + unit.gap, moment)
        for word, moment in zip(words, spread(words, cue.moment), strict=True)
    ]


def stand_apart(cue: TimedText, following: TimedText) -> bool:
    """True if no sentence runs from one into the other: they overlap, or a silence parts them."""
    gap = following.moment.start - cue.moment.end
    return gap < -_TOUCHING or (gap > _LONG_SILENCE and not following.text[0].islower())


def _is_ass(text: str) -> bool:
    return text.lstrip()[:13].lower() == "[script info]"


def _ass_cues(text: str, name: str | Path) -> Iterator[_Cue]:
    import pysubs2

    seen = set()  # an effect may repeat a line on several layers
    for number, line in enumerate(split_lines(text), start=1):
        kind, _, fields = line.strip().partition(":")
        if kind.lower() != "dialogue":
            continue
        try:  # line by line, so that a damaged one can be named
            if fields.count(",") < 9:
                raise ValueError("a Dialogue line has ten fields")
            with warnings.catch_warnings(action="error"):  # it only warns of a bad time
                (event,) = pysubs2.SSAFile.from_string(f"[Events]\nDialogue:{fields}", "ass")
        except Exception as error:
            raise InputError(f"{name}, line {number}: {first_line(error)}") from error
        moment = _checked(Moment(event.start / 1000, event.end / 1000), name, number)
        if not event.is_drawing and (key := (moment, event.plaintext)) not in seen:
            seen.add(key)
            yield _Cue(moment, event.plaintext.split("\n"))


def _timed_blocks(text: str, name: str | Path) -> Iterator[_Cue]:
    lines = [line.strip().lstrip("\ufeff") for line in split_lines(text)]
    starts = [number for number in range(len(lines)) if _is_timing(lines, number)]
    is_webvtt = text.lstrip()[:6].upper() == "WEBVTT" or suffix_of(name) == ".vtt"
    for start, end in pairwise([*starts, len(lines)]):
        if not (timing := _TIMING.fullmatch(lines[start])):
            raise InputError(
                f"{name}, line {start + 1}: cannot read the times {lines[start]!r:.80}"
            )
        moment = Moment(_seconds(*timing.groups()[:5]), _seconds(*timing.groups()[5:]))
        body = lines[start + 1 : end]
        if end < len(lines):
            body = _without_next_name(body, is_webvtt, is_numbered=lines[start - 1].isdigit())
        first, *later = (block.strip().split("\n") for block in "\n".join(body).split("\n\n"))
        if is_webvtt:  # where a note is a block of its own
            later = [part for part in later if not _NOT_SPEECH.fullmatch(part[0])]
            first = [] if body[:1] == [""] and _NOT_SPEECH.fullmatch(first[0]) else first
        spoken = [line for block in (first, *later) for line in block]
        yield _Cue(_checked(moment, name, start + 1), spoken)


def _is_timing(lines: list[str], number: int) -> bool:
    """By its look, or because it has a time and stands under a cue's number."""
    above = ["", "", *lines[max(number - 2, 0) : number]][-2:]
    is_in_place = not above[0] and above[1].isdigit() and re.search(r"\d:\d", lines[number])
    return bool(is_in_place or _MEANT_AS_TIMING.match(lines[number]))


def _without_next_name(body: list[str], is_webvtt: bool, *, is_numbered: bool) -> list[str]:
    """A cue's number, or in WebVTT its name, stands just above its times."""
    if is_webvtt:
        is_name = body[-2:-1] == [""] or (is_numbered and "".join(body[-1:]).isdigit())
        return body[:-1] if is_name else body
    filled = "\n".join(body).rstrip().split("\n")
    is_name = filled[-1].isdigit() and ("" in filled or (body[-1] != "" and is_numbered))
    return filled[:-1] if is_name else body


def _seconds(
    minus: str | None, hours: str | None, minutes: str, seconds: str, fraction: str | None
) -> float:
    """A file that was shifted too far has times before 0."""
    total = 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")
    return 0.0 if minus else total


def _checked(moment: Moment, name: str | Path, line: int) -> Moment:
    if moment.end < moment.start:
        raise InputError(f"{name}, line {line}: the cue ends before it starts")
    return Moment(max(moment.start, 0), max(moment.end, 0))


def _without_markup(lines: list[str], tags: set[str]) -> list[str]:
    """Angle brackets stay if they are no known tag and nothing closes them, as in `<sighs>`."""
    text = _UNSPOKEN.sub("", _BREAK.sub("\n", "\n".join(lines)).replace("\\h", " "))
    text = _TAG.sub(lambda tag: "" if tag[1].lower() in tags else tag[0], text)
    return list(filter(None, map(clean, html.unescape(with_bare_ampersands(text)).split("\n"))))


def _unrolled(cues: list[_Cue], unit: Unit, *, is_certain: bool) -> list[_Cue]:
    """Rolling captions start with what the last one ended on. Elsewhere that is a repetition."""
    repeats = [0, *(_repeated(earlier, other, unit) for earlier, other in pairwise(cues))]
    texts = [unit.gap.join(cue.lines) for cue in cues]
    grown = sum(0 < count < len(text) for count, text in zip(repeats, texts, strict=False))
    if not (is_certain or (grown > 1 and 2 * sum(map(bool, repeats)) >= len(cues))):
        return cues
    rest = (text[count:].strip() for count, text in zip(repeats, texts, strict=False))
    return [_Cue(cue.moment, [text]) for cue, text in zip(cues, rest, strict=True) if text]


def _repeated(earlier: _Cue, cue: _Cue, unit: Unit) -> int:
    """How many of the cue's first characters are the last lines of the earlier one."""
    text = unit.gap.join(cue.lines) + unit.gap
    ends = (unit.gap.join(earlier.lines[-count:]) for count in range(4, 0, -1))
    touches = cue.moment.start - earlier.moment.end <= _TOUCHING
    return next((len(end) for end in ends if touches and text.startswith(end + unit.gap)), 0)


def _in_turn(cues: list[_Cue]) -> list[_Cue]:
    """Where nearly every cue lingers beside the next, its speech has ended when that one starts."""
    pairs = list(pairwise(cue.moment for cue in cues))
    lingers = [earlier.start < other.start < earlier.end <= other.end for earlier, other in pairs]
    if sum(lingers) < max(3, 0.7 * len(pairs)):
        return cues
    ends = [*(min(earlier.end, other.start) for earlier, other in pairs), cues[-1].moment.end]
    return [
        _Cue(Moment(cue.moment.start, end), cue.lines) for cue, end in zip(cues, ends, strict=True)
    ]


def _is_latin(line: str) -> bool:
    return all("LATIN" in unicodedata.name(letter, "") for letter in line if letter.isalpha())
