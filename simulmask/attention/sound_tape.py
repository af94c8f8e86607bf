"""The tape of an encoder-decoder whose source is sound."""

from math import ceil

import numpy as np

from simulmask.attention.decoder_tape import DecoderTape
from simulmask.errors import InputError
from simulmask.media.audio import RATE, Samples
from simulmask.media.sound_blocks import as_sound

FRAME = RATE // 50  # samples for each output of the encoder
WORD_SECONDS = 0.3  # of sound count as one source word, where a policy measures its lag

# In frames. Whisper was trained on 30 s. It hears as well in 15, but not in less, nor without some
# silence at the end.
_LONGEST, _SHORTEST, _SILENCE = 1500, 750, 150


class SoundTape(DecoderTape):
    """It reads blocks of sound. `encoder_ids` only counts the frames of the padded window."""

    sound: Samples = np.zeros(0, np.float32)

    def _add_word(self, word: str) -> None:
        self.sound = np.concatenate([self.sound, as_sound(word).samples])
        if (frames := ceil(len(self.sound) / FRAME)) > _LONGEST:
            raise InputError("this model hears at most 30 seconds at once")
        self._encode_anew([0] * min(max(frames + _SILENCE, _SHORTEST), _LONGEST), frames)

    @property
    def words_per_read(self) -> float:
        return len(self.sound) / RATE / WORD_SECONDS / max(len(self.word_ends), 1)
