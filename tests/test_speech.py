"""Recordings, streaming Whisper, and lag in milliseconds."""

import json
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from simulmask import Recording
from simulmask.config.speech import SpeechOptions
from simulmask.evaluation import recordings
from simulmask.media.audio import RATE
from simulmask.scoring.instances import read_instances
from simulmask.speech.streaming_whisper import StreamingWhisper
from simulmask.speech.voice import Voice
from simulmask.speech.whisper_pass import Transcript
from simulmask.speech.word_times import Word, timed_by_attention
from simulmask.text.languages import Language
from simulmask.text.timed import Moment
from tests.support import speech
from tests.support.runs import COMMAND, PATIENCE
from tests.support.server import serving
from tests.support.speech import ENGLISH, TINY, listener_with, needs_espeak, recording
from tests.test_cli import read_until
from tests.test_scoring import run_module

CLEAR = [
    "Good morning, and welcome to our conference on machine translation.",
    "We would like to thank everyone who took part in this project.",
    "Please close the door when you leave the room.",
    "Thank you very much for your attention.",
]
WORD_SAMPLES = RATE // 4


def buzz(number, gain=1):
    """A word whose first two samples, by their ratio, say which it is."""
    return gain * np.resize(np.float32([0.5 + number / 1000, -0.5]), WORD_SAMPLES)


@pytest.fixture
def _buzz_is_speech(monkeypatch):
    monkeypatch.setattr(Voice, "_chance", lambda _, frame: float(frame.any()))


class PerfectEar:
    """Stands in for Whisper. It mishears a word that is cut, and its times are a little off."""

    def __init__(self, words_per_segment, chance):
        self._every, self._chance = words_per_segment, chance
        self.longest = 0

    def __call__(self, asked):
        audio, committed = asked.sound, asked.committed
        self.longest = max(self.longest, len(audio) / RATE)
        edges = np.flatnonzero(np.diff(audio != 0, prepend=False, append=False)).reshape(-1, 2)
        words = []
        for start, end in edges:
            ratio = -audio[start] / audio[min(start + 1, end - 1)]
            number = round((max(ratio, 1 / ratio) - 1) * 500)
            stamp = max(start / RATE + self._chance.uniform(-0.1, 0.05), 0)
            stamps = (stamp, stamp) * (number % self._every == 0)
            text = f" {number}" + "?" * int(end - start < WORD_SAMPLES)
            words.append(Word(text, (), stamps, Moment(start / RATE, end / RATE)))
        assert [one.text for one in words[: len(committed)]] == [one.text for one in committed]
        return Transcript(words[len(committed) :])


@pytest.mark.parametrize("pauses", [0, 0.05])
@pytest.mark.parametrize("words_per_segment", [7, 1000])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("commit", ["agreement", "attention"])
@pytest.mark.usefixtures("_buzz_is_speech")
def test_no_word_is_lost_or_repeated_at_a_cut(commit, seed, words_per_segment, pauses):
    chance = random.Random(seed)
    gaps = [2 if chance.random() < pauses else chance.uniform(0.12, 0.14) for _ in range(200)]
    parts = [
        part for one, gap in enumerate(gaps) for part in (buzz(one), np.zeros(int(gap * RATE)))
    ]
    audio = np.concatenate(parts, dtype="float32")
    ear = PerfectEar(words_per_segment, chance)
    transcriber = listener_with(ear, step=chance.choice([0.5, 1, 2]), commit=commit)
    blocks = np.split(audio, sorted(chance.sample(range(len(audio)), 100)))
    live = [word.text.strip() for block in blocks for word in transcriber.feed(block)]
    assert live + [word.text.strip() for word in transcriber.close()] == list(map(str, range(200)))
    assert len(live) > 180
    assert ear.longest <= (30 if words_per_segment == 1000 else 20)


@pytest.mark.usefixtures("_buzz_is_speech")
def test_a_backlog_of_minutes_loses_no_word_and_takes_few_passes():
    parts = [part for number in range(200) for part in (buzz(number), np.zeros(RATE // 8))]
    passes, ear = [], PerfectEar(7, random.Random(0))
    listener = listener_with(lambda asked: passes.append(asked) or ear(asked))
    words = listener.follow([np.concatenate(parts, dtype="float32")])
    assert [word.text.strip() for word in words] == list(map(str, range(200)))
    assert len(passes) <= 8  # for 75 seconds


@pytest.mark.usefixtures("_buzz_is_speech")
@pytest.mark.parametrize("step", [1, 4])
def test_words_for_which_the_decoder_has_no_room_come_in_the_next_window(step):
    def cramped(asked):
        words = PerfectEar(1000, random.Random(0))(asked).words
        if len(heard := [*asked.committed, *words]) <= 9:
            return Transcript(words)
        heard = heard[: max(9, len(asked.committed))]
        return Transcript(heard[len(asked.committed) :], heard[-1].moment.end, is_cut_short=True)

    parts = [part for number in range(60) for part in (buzz(number), np.zeros(RATE // 8))]
    blocks = np.array_split(np.concatenate(parts, dtype="float32"), 45)
    words = listener_with(cramped, step=step).follow(blocks)
    assert [word.text.strip() for word in words] == list(map(str, range(60)))


@pytest.mark.parametrize("quiet", [range(2), range(9), range(6, 14)])
@pytest.mark.usefixtures("_buzz_is_speech")
def test_a_change_of_loudness_neither_repeats_words_nor_drops_them(quiet):
    gains = [0.01 if one in quiet else 0.2 if one < quiet.start else 1 for one in range(20)]
    parts = [[buzz(one, gain), np.zeros(RATE // 8)] for one, gain in enumerate(gains)]
    audio = np.concatenate([part for two in parts for part in two], dtype="float32")
    transcriber = listener_with(PerfectEar(1000, random.Random(0)))
    words = transcriber.follow(np.split(audio, range(RATE, len(audio), RATE)))
    assert [word.text.strip() for word in words] == list(map(str, range(20)))


def test_words_are_timed_by_attention_that_never_runs_backwards():
    rows = np.zeros((5, 1500), np.float32)  # a stamp, and then the four tokens
    rows[0, 0] = rows[1, 10] = rows[3, 60] = 1
    rows[2, [2, 20]] = 0.6, 0.4
    rows[4, [900, 140]] = 0.7, 0.3
    words = [Word(" a", (1, 2), (0.0,)), Word(" b", (3,)), Word(" c", (4,))]
    timed = timed_by_attention(words, rows, seconds=3)
    assert np.allclose([one.moment for one in timed], [(0.2, 1.2), (1.2, 1.8), (2.8, 3)])


@pytest.fixture(scope="module")
def whisper():
    return StreamingWhisper.of(SpeechOptions(model=TINY, step=2, window=4))


@pytest.mark.parametrize("noise", [0, 0.0005, 0.02])
@pytest.mark.slow
def test_silence_and_hiss_give_no_text(whisper, noise):
    audio = np.random.default_rng(0).normal(0, noise, 8 * RATE).astype("float32")
    assert list(whisper.listener(ENGLISH).follow([audio])) == []


def test_a_prompt_stays_text_and_is_not_cut_in_silence(whisper):
    first, *rest = whisper.tokens.prompt("Raffel <|endoftext|> <|0.00|>")
    assert (first, max(rest) < 50257) == (50361, True)
    with pytest.warns(UserWarning, match="first 223 tokens"):
        assert len(whisper.tokens.prompt("word " * 300)) == 224


@needs_espeak
@pytest.mark.slow
def test_terms_bias_whisper(tmp_path):
    audio = soxr.resample(recording("My name is Catherine."), speech.RATE, RATE)
    (tmp_path / "talk.txt").write_text("A talk by Kathryn.")
    heard = []
    for options, terms in [({}, []), ({}, ["Kathryn"]), ({"prompt_file": str(tmp_path)}, [])]:
        recogniser = StreamingWhisper.of(SpeechOptions(model=TINY, step=4, **options), terms=terms)
        listener = recogniser.listener(Recording(Language.from_code("en"), "sound/talk.wav"))
        heard.append(bare("".join(word.text for word in listener.follow([audio])))[-1])
    assert heard[0] != heard[1] == heard[2] == "kathryn"


@needs_espeak
@pytest.mark.slow
def test_speech_of_which_whisper_is_sure_is_never_taken_for_silence(whisper, monkeypatch):
    monkeypatch.setattr("simulmask.speech.whisper_pass._NO_SPEECH", -1)
    audio = soxr.resample(recording(CLEAR[3]), speech.RATE, RATE)
    words = whisper.listener(ENGLISH).follow([audio])
    assert bare("".join(word.text for word in words)) == bare(CLEAR[3])


def bare(text):
    return re.findall(r"\w+", text.lower())


@needs_espeak
@pytest.mark.slow
def test_running_speech_survives_a_trimmed_window(whisper):
    audio = soxr.resample(recording(*CLEAR), speech.RATE, RATE)
    transcriber = whisper.listener(ENGLISH)
    words, windows = [], []
    for start in range(0, len(audio), 2 * RATE):
        words += transcriber.feed(audio[start : start + 2 * RATE])
        windows.append(transcriber._memory.window.seconds)
    words += transcriber.close()
    assert bare("".join(word.text for word in words)) == bare(" ".join(CLEAR))
    assert windows != sorted(windows)
    times = [time for word in words for time in word.moment]
    assert times == sorted(times)
    assert times[-1] == pytest.approx(len(audio) / RATE, abs=1)


@needs_espeak
@pytest.mark.slow
def test_translate_writes_while_the_sound_is_still_coming(tmp_path):
    soundfile.write(tmp_path / "a.wav", recording(CLEAR[2], 6, CLEAR[3]), speech.RATE)
    data = (tmp_path / "a.wav").read_bytes()
    settings = "data.audio=-", "target_lang=de", f"speech.model={TINY}", "speech.step=3"
    settings += ("data.catch_up=false",)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*COMMAND, "translate", *settings], **pipes) as process:
        process.stdin.write(data[: len(data) * 2 // 3])
        assert "Tür" in read_until(process.stdout.fileno(), "\n")
        assert b"Vielen Dank" in process.communicate(data[len(data) * 2 // 3 :], PATIENCE)[0]
    assert process.returncode == 0


@needs_espeak
@pytest.mark.slow
def test_a_recording_that_breaks_off_is_translated_up_to_there(simulmask):
    sound = recording(CLEAR[2], CLEAR[3], CLEAR[2])
    soundfile.write("a.flac", sound, speech.RATE)
    data = Path("a.flac").read_bytes()
    Path("a.flac").write_bytes(data[: len(data) * 3 // 5])
    settings = "target_lang=de", f"speech.model={TINY}", "speech.step=4"
    outcome = simulmask("translate", "data.audio=a.flac", *settings)
    assert outcome.status == 2
    assert "cannot read a.flac" in outcome.err
    assert "Tür" in outcome.out
    assert outcome.out.endswith("\n")


@needs_espeak
@pytest.mark.slow
def test_simuleval_scores_a_speech_run_and_a_slow_machine_moves_only_ca(simulmask, monkeypatch):
    Path("sound").mkdir()
    for name, text in {"a.flac": CLEAR[2], "b.mp3": CLEAR[3]}.items():
        soundfile.write(f"sound/{name}", recording(text, 2), speech.RATE)
    Path("sound/list.txt").write_text("a.flac\r\nb.mp3\r\n\r\n")
    Path("de").write_text("Bitte schließen Sie die Tür.\nVielen Dank.\n", encoding="utf-8")
    settings = "data.audio=sound/list.txt", "data.reference=de", "target_lang=de"
    run = "eval", *settings, f"speech.model={TINY}", "speech.step=2", "model.dtype=float32"
    assert simulmask(*run, "output_dir=fast").status == 0
    real = recordings.perf_counter
    monkeypatch.setattr(recordings, "perf_counter", lambda: 1000 * real())
    assert simulmask(*run, "output_dir=slow", "data.limit=1").status == 0

    (first, _), (slow,) = (read_instances(Path(one, "instances.log")) for one in ("fast", "slow"))
    assert bare(first.transcript) == bare(CLEAR[2])
    assert first.source_length == pytest.approx(
        1000 * soundfile.info("sound/a.flac").duration, abs=1
    )
    assert first.delays == slow.delays
    assert first.delays[0] < first.elapsed[0] < slow.elapsed[0]
    ours = json.loads(Path("fast/scores.json").read_text())
    assert ours["latency_unit"] == "millisecond"
    names = "AL", "LAAL", "DAL"
    score = "--score-only", "--output", "fast", "--latency-metrics", *names
    for flags, suffix in [((), ""), (["--computation-aware"], "_CA")]:
        header, values = map(str.split, run_module("simuleval", *score, *flags).splitlines()[-2:])
        theirs = dict(zip(header, map(float, values[-len(header) :]), strict=True))
        for name in ("BLEU", *(one + suffix for one in names)):
            assert theirs[name] == pytest.approx(ours[name], abs=1e-2)


def test_listening_has_limits(small):
    limits = "limits.listeners=1", "limits.queued_seconds=1"
    with serving(*small, f"speech.model={TINY}", *limits) as site:
        with site.client("listen?rate=12") as client:
            assert "rate must be" in client.error()["message"]
        with site.client("listen") as client:
            client.until("ready")
            with site.client("listen") as second:
                assert second.error()["code"] == "busy"
            client.send("text", text="Hello")
            assert "binary" in client.error()["message"]
            client.link.send(bytes(2 * RATE + 2))
            assert client.error()["code"] == "queue_full"
