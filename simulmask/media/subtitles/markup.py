"""A cue's text without its tags. What only looks like one stays, as in `a<b and c>d`."""

import html
import re

import regex

from simulmask.media.subtitles.cue import Cue
from simulmask.text.timed import spread
from simulmask.text.units import clean, with_bare_ampersands

WORD_JOINER = "\u2060"
_KNOWN_TAGS = "b br c em font i lang p rt ruby s span strike strong u v"
_TAG = re.compile(r"</?([a-z][a-z\d]*)(?:\.[^\s<>]+)?(?:\s+[\w:-]+\s*=[^<>]*)?\s*/?>", re.I)
_VOICE = re.compile(r"(?:(?<!\w)|(?=<v\S* [A-Z]))<v(?:\.[^\s<>]+)?\s+([^<>]+)>")
_OUTSIDE_PATHS = r"(?<!\b[A-Z]:(\\\S{0,200})?)"  # such as C:\New\home
_BREAK = regex.compile(rf"(?i:<br\s*/?>)|{_OUTSIDE_PATHS}\\N")
_HARD_SPACE = regex.compile(rf"{_OUTSIDE_PATHS}\\h")
_UNSPOKEN = re.compile(
    r"<rt>[^<]*|<lang [\w-]+>|<-?(\d+:){1,2}\d\d?([.,]\d+)?>|\{(\\|[yc]:)[^{}]*\}", re.I
)


def tags_in(text: str) -> set[str]:
    """Those that are known, and any that the file closes. So `<sighs>` is none."""
    return {*_KNOWN_TAGS.split(), *map(str.lower, re.findall(r"</(\w+)>", text))}


def without_markup(cue: Cue, tags: set[str]) -> list[Cue]:
    """One for each voice that has text. They share the time."""
    parts = [cue.voice, *_VOICE.split("\n".join(cue.lines))]
    voiced = zip(parts[::2], (_plain_lines(text, tags) for text in parts[1::2]), strict=True)
    turns = [(voice, lines) for voice, lines in voiced if lines]
    moments = spread([" ".join(lines) for _, lines in turns], cue.moment)
    return [
        Cue(moment if turns[1:] else cue.moment, lines, voice)
        for moment, (voice, lines) in zip(moments, turns, strict=True)
    ]


def _plain_lines(text: str, tags: set[str]) -> list[str]:
    text = _UNSPOKEN.sub("", _HARD_SPACE.sub(" ", _BREAK.sub("\n", text)))
    text = _TAG.sub(lambda tag: "" if tag[1].lower() in tags else tag[0], text)
    text = html.unescape(with_bare_ampersands(text)).replace(WORD_JOINER, "")
    return list(filter(None, map(clean, text.split("\n"))))
