"""Where a voice is heard, and in which language."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from simulmask import InputError
from simulmask.media.audio import RATE, Resampler
from simulmask.speech import spoken_language
from simulmask.speech.spoken_language import another_spoken_language
from simulmask.speech.voice import Voice
from simulmask.speech.whisper_pass import Transcript
from simulmask.text.languages import Language
from tests.support import speech
from tests.support.speech import TINY, listener_with, needs_espeak, spoken

pytestmark = needs_espeak
ENGLISH = "We would like to thank everyone who took part in this project."
FRENCH = "Bonjour mesdames et messieurs, et merci beaucoup pour votre attention."


def said(text=ENGLISH, voice="en-us"):
    return Resampler(speech.RATE)(np.trim_zeros(spoken(text, voice)), last=True)


def chords(seconds):
    times = np.arange(seconds * RATE) / RATE
    tones = sum(np.sin(2 * np.pi * pitch * times) for pitch in (262, 330, 392))
    return (0.2 * tones * np.exp(-3 * (times % 1))).astype("float32")


def shown_of(*sounds):
    """What Whisper would be given."""
    shown = []

    def ear(asked):
        shown.append(asked.sound)
        return Transcript([])

    list(listener_with(ear, step=4, window=24).follow(sounds))
    return shown


@pytest.mark.parametrize("block", [333, RATE])
def test_a_voice_is_told_from_music_whatever_the_blocks(block):
    sound, voice = np.concatenate([chords(3), said(), chords(2)]), Voice()
    for start in range(0, len(sound), block):
        voice.feed(sound[start : start + block])
    voice.forget(RATE // 4)  # the detector may take a recording's first sound for a voice
    seconds = len(said()) / RATE
    assert voice.onset / RATE == pytest.approx(3, abs=0.15)
    assert voice.seconds_before(len(sound)) == pytest.approx(seconds, abs=0.4)
    assert voice.first_pause(1) / RATE == pytest.approx(3 + seconds + 0.5, abs=0.3)
    assert voice.first_pause(3) is None
    voice.forget(voice.first_pause(1))
    assert voice.seconds_before(len(sound)) == 0


def test_music_is_not_shown_to_the_recogniser():
    assert shown_of(chords(6)) == []
    lead_in = (len(shown_of(chords(6), said())[-1]) - len(said())) / RATE
    assert 0 < lead_in < 0.3


def test_a_clap_does_not_hide_the_soft_words_after_it():
    clap = np.random.default_rng(0).uniform(-1, 1, RATE // 25).astype("float32")
    assert len(shown_of(clap, np.zeros(RATE // 4, "float32"), 0.05 * said())[-1]) >= len(said())


@pytest.mark.slow
def test_the_detector_leaves_torch_its_threads():
    program = (
        "import numpy, torch; torch.set_num_threads(3); from simulmask.speech.voice import Voice;"
        "Voice().feed(numpy.zeros(999, 'float32')); print(torch.get_num_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "3\n"


@pytest.mark.slow
def test_whisper_tells_the_language_of_the_first_speech(tmp_path, monkeypatch):
    monkeypatch.setattr(spoken_language, "_CLEAR", 0.5)  # it is less sure of a synthetic voice
    sounds = {"fr": said(FRENCH, "fr"), "en": said(), "short": said("Bonjour", "fr")}
    found = {}
    for name, sound in sounds.items():
        soundfile.write(path := tmp_path / f"{name}.wav", np.concatenate([chords(3), sound]), RATE)
        found[name] = another_spoken_language([str(path)], Language.from_code("en"), TINY)
    assert found == {"fr": Language.from_code("fr"), "en": None, "short": None}


@pytest.fixture
def french(simulmask, monkeypatch):
    """`a.wav` is taken for French, and no weights can load."""
    soundfile.write("a.wav", said(), RATE)
    monkeypatch.setattr(spoken_language._Judge, "chances", lambda *_: {"fr": 0.95, "en": 0.05})
    monkeypatch.setattr("simulmask.cli.build.translator", lambda *_: sys.exit("loading"))
    return "data.audio=a.wav", f"speech.model={TINY}"


@pytest.mark.parametrize("command", ["translate", "eval"])
def test_a_spoken_language_that_the_model_lacks_is_refused(simulmask, french, command):
    outcome = simulmask(command, *french, "target_lang=de")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert "a.wav sounds French (if it is English, set source_lang=en)" in outcome.err


@pytest.mark.parametrize(("named", "used"), [((), "fr"), (("source_lang=en",), "en")])
@pytest.mark.parametrize("command", ["translate", "eval"])
def test_the_spoken_language_is_used_unless_one_is_named(
    simulmask, french, small, monkeypatch, command, named, used
):
    def recogniser(config, setup):
        Path("language").write_text(setup.task.source.code)
        raise InputError("enough")

    monkeypatch.setattr("simulmask.cli.build.recogniser", recogniser)
    outcome = simulmask(command, *french, small[0], "target_lang=de", *named)
    assert Path("language").read_text() == used
    assert ("a.wav sounds French, so source_lang=fr is used" in outcome.err) == (used == "fr")
