"""The spoken text of SubRip, WebVTT and ASS files.

pysubs2 reads ASS. The other two are read here: it takes WebVTT's cue names and notes for speech,
and a damaged timing line in SubRip too.
"""

import re
import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from simulmask.errors import InputError, first_line
from simulmask.files import split_lines, suffix_of
from simulmask.media.subtitles.bilingual import in_one_language
from simulmask.media.subtitles.cue import Cue
from simulmask.media.subtitles.markup import tags_in, without_markup
from simulmask.media.subtitles.rolling import in_turn, unrolled
from simulmask.text.languages import Language
from simulmask.text.timed import Moment

_TIME = r"(-)?(?:(\d{1,4}):)?(\d{1,4}):(\d\d?)(?:[.,](\d{1,9}))?"
_ARROW = r"(?:[-–—=]{1,4} ?>|→)"
_TIMING = re.compile(rf"{_TIME}\s*(?:{_ARROW}|[-–—]{{1,3}})\s*{_TIME}(\s.*)?")
_SETTING = re.compile(r"(?<!\S)(?:align|line|position|region|size|vertical|[XY][12]|[ADLST]):\S+")
# A time of day has neither seconds nor this arrow: `10:30 -> coffee` is speech.
_PRECISE = re.compile(r"\w:\w\w?[.,:]\w|\d\s*-->\s*\d")
# What is meant as one, though it may be damaged.
_STAMP = r"\w:\w\w?[.,:]\w{2,3}"
_MEANT_AS_TIMING = re.compile(
    rf"[-\d:.,\s]{{1,40}}{_ARROW}\s*(-?\d+:|$)|\S{{0,9}}\d:\d\S{{0,12}}\s*{_ARROW}"
    rf"|\S{{0,20}}\s*{_ARROW}\s*-?\d+:\d"
    rf"|-?\d\S{{0,6}}{_STAMP}[.,]\d+\W{{1,8}}\d\S{{0,6}}{_STAMP}"
    r"|-?\d+:\d+[.,]\d{3}\W{1,8}\d+:\d+[.,]\d{3}"
)
_NOT_SPEECH = re.compile(r"NOTE(\s.*)?|STYLE|REGION")


def is_subtitle_file(name: str | Path) -> bool:
    return suffix_of(name) in (".srt", ".vtt", ".ass", ".ssa")


def starts_like_subtitles(text: str) -> bool:
    lines = [line.strip() for line in text[:400].splitlines() if line.strip()]
    first, second = [*lines, "", ""][:2]
    is_timed = (first.isdigit() and _is_meant_as_timing(second)) or any(
        _TIMING.fullmatch(line) and re.search(r":\d\d[.,]\d|-->", line) for line in (first, second)
    )
    return text.startswith("WEBVTT") or _is_ass(text) or is_timed


def parse_cues(text: str, name: str | Path, language: Language) -> list[Cue]:
    """The spoken lines of each cue, in order of time."""
    is_ass = suffix_of(name) in (".ass", ".ssa") or _is_ass(text)
    tags, stored = tags_in(text), (_ass_cues if is_ass else _timed_blocks)(text, name)
    in_order = sorted(stored, key=lambda cue: cue.moment.start)
    if not (cues := [plain for cue in in_order for plain in without_markup(cue, tags)]):
        raise InputError(f"{name} holds no subtitles with text")
    return in_turn(in_one_language(unrolled(cues, language.unit, name), language, name))


def _is_ass(text: str) -> bool:
    return text.lstrip()[:13].lower() == "[script info]"


def _ass_cues(text: str, name: str | Path) -> Iterator[Cue]:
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
        if not event.is_drawing and (key := (moment, event.name, event.plaintext)) not in seen:
            seen.add(key)
            yield Cue(moment, event.plaintext.split("\n"), event.name)


def _timed_blocks(text: str, name: str | Path) -> Iterator[Cue]:
    lines = [line.strip().lstrip("\ufeff") for line in split_lines(text)]
    starts = [number for number in range(len(lines)) if _is_timing(lines, number)]
    is_webvtt = text.lstrip()[:6].upper() == "WEBVTT" or suffix_of(name) == ".vtt"
    for start, end in pairwise([*starts, len(lines)]):
        if not (timing := _TIMING.fullmatch(lines[start])):
            raise InputError(
                f"{name}, line {start + 1}: cannot read the times {lines[start]!r:.80}"
            )
        moment = Moment(_seconds(*timing.groups()[:5]), _seconds(*timing.groups()[5:10]))
        body = lines[start + 1 : end]
        if end < len(lines):
            body = _without_next_name(body, is_webvtt, is_numbered=lines[start - 1].isdigit())
        first, *later = (block.strip().split("\n") for block in "\n".join(body).split("\n\n"))
        if is_webvtt:  # where a note is a block of its own
            later = [part for part in later if not _NOT_SPEECH.fullmatch(part[0])]
            first = [] if body[:1] == [""] and _NOT_SPEECH.fullmatch(first[0]) else first
        beside = _SETTING.sub("", timing[11] or "")  # transcripts put the speech there
        spoken = [beside, *(line for block in (first, *later) for line in block)]
        yield Cue(_checked(moment, name, start + 1), spoken)


def _is_timing(lines: list[str], number: int) -> bool:
    """By its look, or because it has a time and stands under a cue's number."""
    above = ["", "", *lines[max(number - 2, 0) : number]][-2:]
    is_in_place = not above[0] and above[1].isdigit() and re.search(r"\d:\d", lines[number])
    is_between_blocks = not above[1] and _TIMING.fullmatch(lines[number]) and ">" in lines[number]
    return bool(is_in_place or is_between_blocks) or _is_meant_as_timing(lines[number])


def _is_meant_as_timing(line: str) -> bool:
    return bool(_MEANT_AS_TIMING.match(line) and _PRECISE.search(line))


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
