"""What a cue holds besides speech: sounds, songs, and the marks of who speaks."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import regex

from simulmask.media.subtitles.cue import Cue

_NOTES = "♪♫♬♩🎵🎶"
# Brackets around a short abbreviation, numbers or a formula belong to the speech, as do f(x)'s.
_INSIDE = r"(?![A-Z]{1,3}\)|[a-z][)\]])(?=[^)\]）】]*\p{L})[^][()（）【】=+<>]+"
_SOUND = (
    rf"(?<![\p{{Lu}}\p{{Ll}}\d_])[(\[]{_INSIDE}[)\]](?:[.,:;!?…]+|(?![\p{{Ll}}\d'’-]))"
    rf"|[（【]{_INSIDE}[）】]|^(?:<\p{{L}}[\p{{L}} ]*>|\*[^*\n]+\*)$"
)
_SONG = (
    rf"(?:[{_NOTES}] ?)+(?:(?:[^{_NOTES}\n]|\n(?![-–—>{_NOTES}]))+(?: ?[{_NOTES}])+(?! ?\w)"
    rf"|[^{_NOTES}\n]*(?:[{_NOTES}]+|(?:\n\p{{Ll}}[^{_NOTES}\n]*)*))"
    rf"|^(?![-–—>])[^{_NOTES}\n:]+[{_NOTES}]+$|^# [^#]+ #$"
)
_ENCLOSED = regex.compile(
    rf"(?s)^([{_NOTES}#\s]*)(?|([(\[（【<*]\s*)([^][()]*?)(\s*[)\]）】>*][.,:;!?…]*)|()(.*?)())"
    rf"([{_NOTES}#\s]*)$"
)
_TURN_START = rf"(?<=^|[.?!…)\]{_NOTES}][\"”]? |[。？！] ?)"
_DASH = r"(?:[-‐–—](?![-\d])\s*|>{2,3}\s*)"
_NAME = r"[\p{Lu}\p{Lo}][\p{L}.'’-]{0,19}(?: [\p{Lu}\d#][\w.'’-]*){0,2}"
_COLON = r"(?: ?[(\[][^][()\n]+[)\]])? ?(?::(?![\d/\\])|：)\s*"
_PERHAPS_LABEL = r"(?=\p{Lu}\p{Ll}+: \p{Lu})"  # it starts a turn, but is translated
_LABEL = regex.compile(rf"(?m){_TURN_START}({_DASH})?({_NAME}){_COLON}(?=(.*))")


class Part(NamedTuple):
    """`text` is to be translated, and the marks around it are to stay."""

    opening: str
    text: str
    closing: str = ""
    is_aside: bool = False  # a sound or a song
    is_turn: bool = False  # another speaker begins


class Marks:
    """Cuts the cues of one file into their parts."""

    def __init__(self, cues: list[Cue]) -> None:
        label = rf"\L<names>{_COLON}"
        names = _speakers(cues)
        speaker = rf"{_DASH}(?:{label})?|{label}" if names else _DASH
        self._pattern = regex.compile(
            rf"(?m)(?P<speaker>{_TURN_START}(?:{speaker}|{_PERHAPS_LABEL}))|{_SONG}|{_SOUND}",
            **({"names": names} if names else {}),
        )

    def parts(self, cue: Cue) -> Iterator[Part]:
        text, done = "\n".join(cue.lines), 0
        turn: list[str] = []  # the marks of a speaker who has not said anything yet
        for mark in self._pattern.finditer(text):
            if speech := text[done : mark.start()].strip():
                yield Part("".join(turn), speech, is_turn=bool(turn))
                turn = []
            done = mark.end()
            if mark["speaker"] is not None:
                turn.append(mark[0])
            else:
                opening, inside, closing = _peeled(mark[0].strip())
                yield Part("".join(turn) + opening, inside, closing, True, bool(turn))
                turn = []
        if (speech := text[done:].strip()) or turn:
            yield Part("".join(turn), speech, is_turn=bool(turn))


def _peeled(aside: str) -> tuple[str, str, str]:
    """Its opening marks, its text and its closing marks."""
    notes, opening, inside, closing, last_notes = _ENCLOSED.findall(aside)[0]
    return notes + opening, inside, closing + last_notes


def _speakers(cues: list[Cue]) -> list[str]:
    """Speech has colons too. A name is in capitals that stand out, or starts several turns."""
    labels = [label for cue in cues for label in _LABEL.findall("\n".join(cue.lines))]
    turns = Counter(name for _, name, speech in labels if not speech[:1].islower())
    return [
        name
        for dash, name, speech in labels
        if turns[name] > 1 or (name.isupper() and (dash or " " not in name or not speech.isupper()))
    ]
