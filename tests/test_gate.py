"""What the voice gate lets through, and where it puts words back."""

import numpy as np
import pytest

from simulmask.media.audio import RATE
from simulmask.speech.gate import VoiceGate
from simulmask.speech.voice import FRAME, Voice
from simulmask.text.timed import Moment, TimedText
from tests.support.recognisers import by_loudness


@pytest.mark.parametrize("seed", range(10))
def test_in_any_pieces_all_voice_passes_and_keeps_its_time(seed, monkeypatch):
    monkeypatch.setattr(Voice, "_chance", by_loudness)
    random = np.random.default_rng(seed)
    lengths = (random.uniform(0.3, 5, 12) * RATE).astype(int)  # pauses and voices in turn
    is_loud = (np.arange(12) % 2).repeat(lengths)
    places = np.arange(1, len(is_loud) + 1, dtype=np.float32)
    sound = np.where(is_loud, places, 0)  # a loud sample says where it was
    *pieces, last = np.split(sound, np.sort(random.integers(len(sound), size=40)))
    gate = VoiceGate()
    passed = np.concatenate([*map(gate.admit, pieces), gate.admit(last, is_last=True)])
    assert np.array_equal(passed, VoiceGate().admit(sound, is_last=True))
    assert np.array_equal(passed[passed > 0], sound[sound > 0])
    loud = np.flatnonzero(passed)
    assert loud[0] < 0.4 * RATE
    assert np.diff(loud).max() < 2.2 * RATE
    for place in random.choice(loud, 50):
        word = gate.placed(TimedText("word", Moment(place / RATE, place / RATE)))
        assert word.moment.start * RATE == pytest.approx(passed[place] - 1, abs=0.5)


def test_clicks_do_not_open_it(monkeypatch):
    monkeypatch.setattr(Voice, "_chance", by_loudness)
    clicks = np.float32(np.arange(5 * RATE) % (8 * FRAME) == 0)
    assert not len(VoiceGate().admit(clicks, is_last=True))


def test_silence_noise_and_a_chord_do_not_pass_the_real_detector():
    time = np.arange(2 * RATE) / RATE
    chord = sum(0.1 * np.sin(2 * np.pi * pitch * time) for pitch in (262, 330, 392))
    noise = np.random.default_rng(0).normal(0, 0.1, len(time))
    sound = np.concatenate([0 * time, noise, chord], dtype=np.float32)
    assert not len(VoiceGate().admit(sound, is_last=True))
