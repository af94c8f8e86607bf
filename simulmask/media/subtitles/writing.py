"""Translated sentences as SubRip or WebVTT cues that can be watched."""

import html
import re
import textwrap
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from itertools import accumulate, count, pairwise
from math import ceil, inf

from simulmask.media.subtitles.markup import WORD_JOINER
from simulmask.text.timed import Moment, TimedText, spread
from simulmask.text.units import Unit, clean, split_units

_LINE_WIDTHS = {Unit.WORD: 42, Unit.CHARACTER: 18}
# In seconds.
_SHORTEST, _LONGEST = 0.7, 7.0
_SILENCE = 1.5  # that no cue spans
_OVERLAP = 0.25  # of two sentences, from which on they are shown side by side
_TAG = r"/?[\w:.,-]+(\s*/?>|\s+[\w:-]+\s*=)|(v\b|lang)\S*\s"  # so not `a<b and c>d`, or `< 5`
_LIKE_MARKUP = re.compile(rf"<(?={_TAG})|&(?=#?\w+;)|\{{(?=\\|[yYcC]:)|\\(?=[hNn])|-(?=>)")


class CueFormatter:
    """Lays each translated sentence over the time in which its source was spoken."""

    def __init__(self, unit: Unit, *, webvtt: bool) -> None:
        self.header = "WEBVTT\n\n" if webvtt else ""
        self._unit, self._webvtt = unit, webvtt
        self._count, self._free_from, self._spoken_until = 0, 0.0, 0.0
        self._held: list[TimedText] = []  # a sentence that overlaps may come before some of them

    def cues(self, text: str, spoken: Sequence[Moment]) -> list[str]:
        """Those that no later sentence can precede. `rest` gives the others."""
        if not (spoken and (words := split_units(clean(text), self._unit))):
            return []
        if spoken[0].start < self._spoken_until - _OVERLAP:
            self._free_from = 0
        self._spoken_until = spoken[-1].end
        stretches = _stretches(spoken)
        parts = _shares(words, [words for words, _ in stretches])
        for part, (_, moment) in zip(parts, stretches, strict=True):
            bodies = self._bodies(part, moment.end - moment.start) if part else []
            for body, (start, end) in zip(bodies, spread(bodies, moment), strict=True):
                start = max(start, self._free_from)
                self._free_from = min(max(end, start + _SHORTEST), start + _LONGEST)
                insort(self._held, TimedText(body, Moment(start, self._free_from)), key=_start)
        return self.rest(spoken[0].start)

    def rest(self, until: float = inf) -> list[str]:
        due = bisect_right(self._held, until, key=_start)
        cues, self._held = self._held[:due], self._held[due:]
        return list(map(self._written, cues))

    def _bodies(self, words: list[str], seconds: float) -> list[str]:
        """As few as will do, of like length. A single line is never parted to fill the time."""
        least = ceil(len(lines := self._lines(words)) / 2)
        for number in count(max(least, min(ceil(seconds / _LONGEST), len(lines)))):
            wrapped = [self._lines(part) for part in _shares(words, [1] * number) if part]
            if max(map(len, wrapped)) <= 2 or number > 2 * len(lines):
                break
        return list(map("\n".join, wrapped))

    def _lines(self, words: list[str]) -> list[str]:
        return textwrap.wrap(
            "".join(words).strip(),
            _LINE_WIDTHS[self._unit],
            break_long_words=self._unit is Unit.CHARACTER,
            break_on_hyphens=False,
        )

    def _written(self, cue: TimedText) -> str:
        self._count += 1
        times = " --> ".join(map(self._stamp, cue.moment))
        return f"{self._count}\n{times}\n{self._escaped(cue.text)}\n\n"

    def _stamp(self, seconds: float) -> str:
        minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
        stamp = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
        return stamp if self._webvtt else stamp.replace(".", ",")

    def _escaped(self, body: str) -> str:
        """SubRip has no escapes, so a word joiner keeps text from being read as markup."""
        body = _LIKE_MARKUP.sub(rf"\g<0>{WORD_JOINER}", body)
        if self._webvtt:
            return html.escape(re.sub(f"(?<=[<&]){WORD_JOINER}", "", body), quote=False)
        return body


def _start(cue: TimedText) -> float:
    return cue.moment.start


def _stretches(spoken: Sequence[Moment]) -> list[tuple[int, Moment]]:
    """Of speech without a silence, each with its number of words."""
    gaps = enumerate((later.start - earlier.end for earlier, later in pairwise(spoken)), start=1)
    cuts = [0, *(place for place, gap in gaps if gap > _SILENCE), len(spoken)]
    return [
        (after - first, Moment(spoken[first].start, max(end for _, end in spoken[first:after])))
        for first, after in pairwise(cuts)
    ]


def _shares(words: list[str], weights: Sequence[float]) -> Iterator[list[str]]:
    """The words in parts, whose lengths are about as the weights. Some may be empty."""
    ends = list(accumulate(map(len, words)))
    middles = [end - len(word) / 2 for end, word in zip(ends, words, strict=True)]
    scale = ends[-1] / sum(weights)
    cuts = [0, *(bisect_left(middles, scale * total) for total in accumulate(weights))]
    return (words[first:after] for first, after in pairwise(cuts))
