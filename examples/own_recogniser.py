"""Any of transformers' speech models as the recogniser, heard in blocks of five seconds.

simulmask translate data.audio=talk.mp3 recogniser=custom recogniser._target_=own_recogniser.Blocks
"""

import numpy as np
from transformers import pipeline

from simulmask import Listener, Moment, Recogniser, TimedText

RATE = 16_000


class Blocks(Recogniser):
    def __init__(self, model="openai/whisper-tiny"):
        self.transcribe = pipeline("automatic-speech-recognition", model)

    def listener(self, recording):
        return BlockListener(self.transcribe)


class BlockListener(Listener):
    def __init__(self, transcribe):
        self.transcribe, self.waiting, self.start = transcribe, np.zeros(0, np.float32), 0.0

    def feed(self, samples):
        self.waiting = np.concatenate([self.waiting, samples])
        return self.close() if len(self.waiting) >= 5 * RATE else []

    def close(self):
        sound, self.waiting = self.waiting, self.waiting[:0]
        heard = Moment(self.start, self.start + len(sound) / RATE)
        self.start = heard.end
        text = self.transcribe(sound, return_timestamps=True)["text"] if len(sound) else ""
        return [TimedText(f"{word} ", heard) for word in text.split()]
