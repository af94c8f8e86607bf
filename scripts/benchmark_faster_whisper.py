"""faster-whisper in int8, streamed as whisper_streaming does, as a peer for our recognisers.

    ct2-transformers-converter --model openai/whisper-base --quantization int8 \\
        --copy_files tokenizer.json preprocessor_config.json --output_dir base-ct2
    .venv/bin/python scripts/benchmark_faster_whisper.py talk.flac talk.en \\
        --recogniser faster_whisper --with model=base-ct2 "model=base-ct2 step=0.5"

The arguments and the scoring are those of benchmark_recogniser.py. `PEER_PACKAGES` may name the
site-packages of another environment, which has faster-whisper.

Each step decodes the whole window again, greedily and without a fallback to sampling. Words on
which two passes agree are committed (LocalAgreement-2). The window is trimmed at a sentence's end
or at a pause, and silence is not decoded.
"""

import os
import sys
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import benchmark_recogniser
import numpy as np
import torch

from simulmask import Listener, Recogniser, Recording, TimedText
from simulmask.declaring import Checked, setting
from simulmask.media.audio import RATE, Samples
from simulmask.speech.voice import Voice
from simulmask.text.languages import Language
from simulmask.text.timed import Moment

LEAD_IN, LONGEST_WINDOW = 0.3, 25.0  # seconds
PROMPT_CHARACTERS, LONGEST_OVERLAP = 200, 5  # whisper_streaming's; the second in words


@dataclass(frozen=True, kw_only=True)
class FasterWhisper(Checked, Recogniser):
    model: str = setting("base-ct2", "a converted model's folder")
    step: float = setting(1.0, "seconds between passes")
    window: float = setting(10.0, "a longer one is trimmed")
    pause: float = setting(0.8, "this long without a voice commits all before it")
    timestamps: bool = setting(False, "true: Whisper's own segments, at up to two encodings a step")

    @cached_property
    def whisper(self) -> Any:
        sys.path += filter(None, [os.environ.get("PEER_PACKAGES")])
        from faster_whisper import WhisperModel

        threads = torch.get_num_threads()
        return WhisperModel(self.model, "cpu", compute_type="int8", cpu_threads=threads)

    def load(self, language: Language) -> None:
        list(self.whisper.transcribe(np.zeros(RATE, np.float32), "en", temperature=0)[0])

    def listener(self, recording: Recording) -> Listener:
        return Window(self, recording.language)


class Window(Listener):
    def __init__(self, peer: FasterWhisper, language: Language) -> None:
        self._peer, self._language, self._voice = peer, language.code, Voice()
        self._sound: Samples = np.zeros(0, np.float32)
        self._start = 0  # the window's first sample
        self._committed: list[TimedText] = []
        self._unsure: list[TimedText] = []

    def feed(self, samples: Samples) -> list[TimedText]:
        self._sound = np.concatenate([self._sound, samples])
        self._voice.feed(samples)
        self._trim(self._voice.onset - round(LEAD_IN * RATE))
        if pause := self._voice.first_pause(self._peer.pause):
            return self._finish(pause)
        words, ends = self._decode(self._end)
        pairs = enumerate(zip(words, self._unsure, strict=False))
        differing = (place for place, (new, old) in pairs if new.text != old.text)
        agreed = next(differing, min(len(words), len(self._unsure)))
        self._committed += words[:agreed]
        self._unsure = words[agreed:]
        if (seconds := len(self._sound) / RATE) > self._peer.window:
            cuts = [end for end in ends if end <= self._reached]
            self._trim(round(RATE * max(cuts, default=self._reached * (seconds > LONGEST_WINDOW))))
        return words[:agreed]

    def close(self) -> list[TimedText]:
        return self._finish(self._end)

    @property
    def _end(self) -> int:
        return self._start + len(self._sound)

    @property
    def _reached(self) -> float:
        return self._committed[-1].moment.end if self._committed else 0.0

    def _finish(self, end: int) -> list[TimedText]:
        words, _ = self._decode(end)
        self._committed += words
        self._unsure = []
        self._trim(end)
        return words

    def _trim(self, start: int) -> None:
        if start > self._start:
            self._sound, self._start = self._sound[start - self._start :], start
            self._voice.forget(start)

    def _decode(self, end: int) -> tuple[list[TimedText], list[float]]:
        """The words after those committed, and the seconds at which the window may be trimmed."""
        if not self._voice.seconds_before(end):
            return [], []
        offset = self._start / RATE
        before = "".join(text for text, moment in self._committed if moment.end <= offset)
        segments, _ = self._peer.whisper.transcribe(
            self._sound[: end - self._start],
            self._language,
            beam_size=1,
            temperature=0,
            initial_prompt=before[-PROMPT_CHARACTERS:] or None,
            word_timestamps=True,
            without_timestamps=not self._peer.timestamps,
        )
        # They are decoded on demand, and any more than an untimed one would cost a second encoding.
        segments = list(islice(segments, None if self._peer.timestamps else 1))
        words = [
            TimedText(word.word, Moment(offset + word.start, offset + word.end))
            for segment in segments
            for word in segment.words
        ]
        ends = [offset + segment.end for segment in segments[:-1]]
        if not self._peer.timestamps:
            ends = [moment.end for text, moment in words[:-1] if text.endswith(tuple(".?!"))]
        new = [word for word in words if word.moment.start > self._reached - 0.1]
        return self._without_overlap(new), ends

    def _without_overlap(self, words: list[TimedText]) -> list[TimedText]:
        if words and words[0].moment.start - self._reached < 1:
            for count in range(1, LONGEST_OVERLAP + 1):
                if [w.text for w in self._committed[-count:]] == [w.text for w in words[:count]]:
                    return words[count:]
        return words


def main() -> None:
    benchmark_recogniser.RECOGNISERS["faster_whisper"] = FasterWhisper
    benchmark_recogniser.main()


if __name__ == "__main__":
    main()
