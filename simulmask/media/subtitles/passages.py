"""Cues as the stretches of text that no sentence may leave."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import regex

from simulmask.media.subtitles.cue import TOUCHING, Cue
from simulmask.media.subtitles.marks import Marks, Part
from simulmask.text.segmenter import LONGEST_WORD
from simulmask.text.timed import Moment, TimedText, spread
from simulmask.text.units import Unit, split_units

_LONG_SILENCE = 3.0
_STOP = r"\p{Sentence_Terminal}[\"”»]?"
_AFTER_STOP = regex.compile(rf"(?<={_STOP})\s+")
_LONGEST_WAIT = 4  # parts, within which a sentence must end for a sound in it to be put after it


@dataclass
class Passage:
    """A speaker's turn, a sound or a song."""

    opening: str
    words: list[TimedText]  # for the model, each ready to be fed to a talk
    closing: str
    shown: list[TimedText]  # the words with the marks
    is_bare_mark: bool  # such as ♪♪. It has itself for words, so that it keeps its place.


class _Placed(NamedTuple):
    part: Part
    cue: Cue
    shown: list[TimedText]

    @property
    def is_speech(self) -> bool:
        return bool(self.part.text) and not self.part.is_aside

    @property
    def has_stop(self) -> bool:
        return bool(regex.search(rf"{_STOP}$", self.part.text))


def passages_of(cues: list[Cue], unit: Unit, *, by_cue: bool = False) -> list[Passage]:
    """In order of time, but a sound in mid-sentence comes after that sentence."""
    marks = Marks(cues)
    parts = [placed for cue in cues for placed in _placed(list(marks.parts(cue)), cue, unit)]
    groups: list[list[_Placed]] = []
    held: list[list[_Placed]] = []
    for index, placed in enumerate(parts):
        last = groups[-1][-1] if groups else None
        if last and _goes_on(last, placed, by_cue):
            groups[-1].append(placed)
            if placed.has_stop:
                groups += held
                held = []
        elif last and _interrupts(last, parts[index : index + _LONGEST_WAIT], by_cue):
            held.append([placed])
        else:
            groups += [*held, [placed]]
            held = []
    return [_passage(group, unit) for group in groups + held]


def pieces_of(passages: Sequence[Passage], *, by_line: bool = False) -> Iterator[TimedText]:
    """To be fed to a talk."""
    for passage in passages:
        yield from passage.words
        yield TimedText("\n" if by_line else "\n\n", passage.words[-1].moment)


def _placed(parts: list[Part], cue: Cue, unit: Unit) -> Iterator[_Placed]:
    """Speech is parted at its stops. All words share the cue's time by their length."""
    parts = [sentence for part in parts for sentence in _sentences(part, unit)]
    words = [split_units("".join(part[:3]), unit, LONGEST_WORD) for part in parts]
    timed = iter(_timed([word for own in words for word in own], cue.moment, unit))
    for part, own in zip(parts, words, strict=True):
        yield _Placed(part, cue, list(islice(timed, len(own))))


def _sentences(part: Part, unit: Unit) -> list[Part]:
    opening, text, closing = (piece.replace("\n", unit.gap) for piece in part[:3])
    first, *others = [text] if part.is_aside else _AFTER_STOP.split(text)
    return [Part(opening, first, closing, *part[3:]), *(Part("", other) for other in others)]


def _timed(words: list[str], moment: Moment, unit: Unit) -> list[TimedText]:
    moments = spread(words, moment)
    return [TimedText(word + unit.gap, own) for word, own in zip(words, moments, strict=True)]


def _goes_on(earlier: _Placed, later: _Placed, by_cue: bool) -> bool:
    """False too if their cues overlap, or a silence parts them."""
    if not (earlier.is_speech and later.is_speech) or later.part.is_turn:
        return False
    if earlier.cue is later.cue:
        return True
    gap = later.cue.moment.start - earlier.cue.moment.end
    is_apart = gap < -TOUCHING or (gap > _LONG_SILENCE and not later.part.text[0].islower())
    return not (by_cue or is_apart or later.cue.voice not in ("", earlier.cue.voice))


def _interrupts(speech: _Placed, coming: list[_Placed], by_cue: bool) -> bool:
    """True if the first of `coming` is a sound within a sentence, which the others finish."""
    if speech.has_stop or not coming[0].part.is_aside or coming[0].part.is_turn:
        return False
    rest = [one for one in coming if one.part.is_turn or not one.part.is_aside]
    if not rest or regex.match(r"\p{Lu}\p{Ll}", rest[0].part.text):
        return False
    for later in rest:
        if not _goes_on(speech, later, by_cue):
            return False
        if (speech := later).has_stop:
            return True
    return False


def _passage(group: list[_Placed], unit: Unit) -> Passage:
    (opening, text, closing, is_aside, _), _, first = group[0]
    words = shown = [word for placed in group for word in placed.shown]
    if not text:
        return Passage((opening + closing).strip(), shown, "", shown, is_bare_mark=True)
    if is_aside:  # models make less of "music" than of "Music"
        text = text[0].upper() + text[1:]
    if opening or closing:
        moment = Moment(first[0].moment.start, first[-1].moment.end)
        words = _timed(split_units(text, unit, LONGEST_WORD), moment, unit) + shown[len(first) :]
    return Passage(opening, words, closing, shown, is_bare_mark=False)
