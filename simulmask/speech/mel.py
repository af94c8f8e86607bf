"""The log-mel features of Parakeet and Nemotron, made as the sound arrives."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers.audio_utils import mel_filter_bank

from simulmask.media.audio import RATE, Samples

_NORMALISED_OVER = 20  # seconds
_LOG_GUARD, _EPSILON = 2.0**-24, 1e-5  # as in training


class MelStream:
    """One recording's. `settings` are those of the model's feature extractor."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._hop, self._size = settings["hop_length"], settings["n_fft"]
        self._emphasis = settings["preemphasis"] or 0.0
        rounded = getattr(torch, settings.get("mel_filters_dtype", "float32"))  # as in training
        self._window = torch.hann_window(settings["win_length"], periodic=False).to(rounded).float()
        bins = settings["feature_size"]
        filters = mel_filter_bank(self._size // 2 + 1, bins, 0, RATE / 2, RATE, "slaney", "slaney")
        self._filters = torch.from_numpy(filters).to(rounded).float()  # [frequencies, bins]
        self._last_sample = torch.zeros(1)
        self._sound = torch.zeros(self._size // 2)  # a frame is centred on its time
        self._recent = torch.zeros(0, bins)
        self.count = 0  # of all frames so far

    def extend(self, samples: Samples, *, is_last: bool = False) -> None:
        raw = torch.cat([self._last_sample, torch.from_numpy(samples)])
        self._last_sample = raw[-1:]
        sound = torch.cat([self._sound, raw[1:] - self._emphasis * raw[:-1]])
        if is_last:
            sound = pad(sound, (0, self._size // 2 - self._hop))
        if len(sound) >= self._size:
            spectrum = torch.stft(
                sound,
                self._size,
                self._hop,
                len(self._window),
                self._window,
                center=False,
                return_complex=True,
            )
            new = (spectrum.abs().square().T @ self._filters + _LOG_GUARD).log()
            self._recent = torch.cat([self._recent[-_NORMALISED_OVER * RATE // self._hop :], new])
            self.count += len(new)
            sound = sound[len(new) * self._hop :]
        self._sound = sound

    def raw_since(self, frame: int) -> Tensor:
        """[frames, bins]"""
        return self._recent[frame - self.count :]

    def since(self, frame: int) -> Tensor:
        """[frames, bins], normalised by the recent sound, as a whole clip is by all of its own."""
        deviation, mean = torch.std_mean(self._recent, 0, correction=int(self.count > 1))
        return (self.raw_since(frame) - mean) / (deviation + _EPSILON)
