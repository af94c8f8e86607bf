"""When Whisper's words were spoken. Times are seconds of the window."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from simulmask.text.timed import Moment

TICK = 0.02  # seconds per timestamp token, and per frame of the encoder
_LONGEST_TOKEN = 0.6


@dataclass(frozen=True)
class Word:
    text: str  # with its leading space
    ids: tuple[int, ...]
    stamps: tuple[float, ...] = ()  # the timestamps just before it
    moment: Moment = Moment()  # noqa: RUF009

    def earlier(self, seconds: float) -> "Word":
        """Once so much has been cut from the window's start."""
        stamps = tuple(max(stamp - seconds, 0) for stamp in self.stamps)
        return replace(self, stamps=stamps, moment=Moment(*(at - seconds for at in self.moment)))


def timed_by_attention(words: list[Word], rows: NDArray[np.float32], seconds: float) -> list[Word]:
    """`rows` is the attention from which each token was chosen, stamps too: [tokens, frames]."""
    places, row = [], 0
    for word in words:
        places.append(range(row := row + len(word.stamps), row := row + len(word.ids)))
    spoken = rows[[row for own in places for row in own]]
    times = [*(TICK * _rising_peaks(spoken[:, : max(int(seconds / TICK), 1)])).tolist(), seconds]
    timed, first = [], 0
    for word in words:
        after = first + len(word.ids)
        latest = times[first] + _LONGEST_TOKEN * len(word.ids)  # or it would fill a pause
        moment = Moment(times[first], min(times[after], latest))
        timed.append(replace(word, moment=moment))
        first = after
    return timed


def _rising_peaks(rows: NDArray[np.float32]) -> NDArray[np.int64]:
    """A frame for each row, none before that of the row above, with the most weight in all."""
    totals = rows.copy()
    for row in range(1, len(rows)):
        totals[row] += np.maximum.accumulate(totals[row - 1])
    peaks = [rows.shape[1]]
    for total in totals[::-1]:
        peaks.append(int(total[: peaks[-1] + 1].argmax()))
    return np.array(peaks[:0:-1])
