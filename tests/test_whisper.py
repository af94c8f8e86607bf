"""Whisper on the engine, against transformers' own code; and direct speech translation."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers
from transformers import AutoProcessor, WhisperForConditionalGeneration

import simulmask as api
from simulmask import InputError, Talk, Translator
from simulmask.attention import sound_tape
from simulmask.config.speech import SpeechOptions
from simulmask.media.audio import RATE, Resampler
from simulmask.media.sound_blocks import SoundBlock
from simulmask.scoring.instances import read_instances
from simulmask.speech.streaming_whisper import StreamingWhisper
from simulmask.speech.utterances import Utterances
from simulmask.speech.voice import Voice
from simulmask.speech.whisper_pass import Pass
from simulmask.text.loops import runaway_start
from tests.support import speech
from tests.support.speech import ENGLISH, TINY, needs_espeak, recording
from tests.test_speech import CLEAR, bare

pytestmark = needs_espeak


def said(*parts):
    return Resampler(speech.RATE)(recording(*parts), last=True)


@pytest.fixture(scope="module")
def stock():
    model = WhisperForConditionalGeneration.from_pretrained(TINY, dtype=torch.float32)
    processor = AutoProcessor.from_pretrained(TINY)

    def generate(sound, **how):
        features = processor(sound, sampling_rate=RATE, return_tensors="pt").input_features
        return processor.decode(model.generate(features, **how)[0], skip_special_tokens=True)

    return generate


@pytest.fixture(scope="module")
def exact():
    """In float32, even on a CPU that would run it in bfloat16."""
    recogniser = StreamingWhisper.of(SpeechOptions(model=TINY, weights="stock"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("simulmask.models.hardware.has_native_bfloat16", lambda _: False)
        recogniser.load(ENGLISH)
    return recogniser


@pytest.fixture(scope="module")
def direct():
    return Translator.from_pretrained(TINY, target_lang="en", dtype="float32")


@pytest.fixture
def _whole_window(monkeypatch):
    monkeypatch.setattr(sound_tape, "_SHORTEST", 1500)


def text_of(transcript):
    return "".join(word.text for word in transcript.words)


@pytest.mark.usefixtures("_whole_window")
def test_passes_in_a_batch_give_what_generate_does(exact, stock):
    sounds, start = [said(CLEAR[0], 1, CLEAR[1]), said(CLEAR[3])], exact.new_memory(ENGLISH)._start
    heard = exact.network([Pass(sound, start) for sound in sounds])
    expected = [stock(sound, language="en", return_timestamps=True) for sound in sounds]
    assert list(map(text_of, heard)) == expected


def test_guesses_save_steps_and_change_nothing(exact, monkeypatch):
    asked = Pass(said(CLEAR[1]), exact.new_memory(ENGLISH)._start)
    runner, steps = exact.network._runner, []
    monkeypatch.setattr(runner, "step", lambda it, step=runner.step: steps.append(1) or step(it))
    (plain,) = exact.network([asked])
    assert len(steps) > 12
    steps.clear()
    (guessed,) = exact.network([asked._replace(expected=plain.words[:3] + plain.words[4:])])
    assert guessed.words == plain.words
    assert len(steps) <= 5


@pytest.mark.parametrize(("source", "task"), [("en", "transcribe"), ("fr", "translate")])
@pytest.mark.usefixtures("_whole_window")
def test_offline_it_writes_what_generate_does(direct, stock, source, task):
    sound = said(CLEAR[2])
    live = direct.open(policy=api.Offline(), source_lang=source)
    live.source.add(list(map(SoundBlock, np.array_split(sound, 3))))
    live.source.close()
    while direct.step():
        pass
    assert live.result().text == stock(sound, language=source, task=task).strip()


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy", [api.AlignAtt(), api.LocalAgreement(), api.HoldN(), api.WaitK(6)]
)
def test_each_policy_writes_while_the_sound_comes(direct, policy):
    blocks = np.array_split(sound := said(CLEAR[1], 2, CLEAR[3]), len(sound) // RATE)
    words = Utterances(SpeechOptions()).listener(ENGLISH).follow(blocks)
    events = Talk(direct, policy=policy).follow(words)
    first, second = (event for event in events if isinstance(event, api.Finished))
    assert bare(first.translation.text) == bare(CLEAR[1])
    assert bare(second.translation.text) == bare(CLEAR[3])
    assert first.translation.delays[2] <= 3 < len(first.words)
    assert {type(word) for word in first.words} == {str}


def test_wait_k_counts_a_word_for_each_300_ms(direct):
    live = direct.open(policy=api.WaitK(8))
    live.source.add([SoundBlock(block) for block in np.split(said(CLEAR[1], 1)[:57600], 6)])
    live.source.close()
    while direct.step():
        pass
    assert live.result().delays[:6] == [4, 5, 5, 6, 6, 6]  # reads of 600 ms


@pytest.mark.parametrize("seed", range(5))
def test_utterances_hold_all_speech_once_and_fit_the_model(seed, monkeypatch):
    monkeypatch.setattr(Voice, "_chance", lambda _, frame: float(frame.any()))
    chance = random.Random(seed)
    lengths = [(chance.choice([0.5, 3, 40]), chance.choice([0.1, 0.4, 3])) for _ in range(8)]
    spoken = np.concatenate([np.arange(int(sum(two) * RATE)) < two[0] * RATE for two in lengths])
    sound = (spoken * np.arange(1, len(spoken) + 1)).astype("float32")
    blocks = np.split(sound, sorted(chance.sample(range(len(sound)), 40)))
    utterances = [[]]
    for block, moment in Utterances(SpeechOptions()).listener(ENGLISH).follow(blocks):
        assert np.array_equal(block.samples, sound[slice(*(round(at * RATE) for at in moment))])
        utterances[-1].append(block.samples)
        utterances += [[]] * block.ends_utterance
    whole = [np.concatenate(parts) for parts in utterances if parts]
    assert max(map(len, whole)) <= 30 * RATE
    passed = np.concatenate(whole)
    assert np.array_equal(passed[passed > 0], sound[spoken])


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Well" + " no," * 6, "Well no,"),
        ("So" + " thank you for watching." * 4, "So thank you for watching."),
        ("Well" + " no," * 5, None),
        ("It is 1000000000000000", None),
        ("Press 1 to listen. Press 2 to listen. Press 3 to listen. Press 4 to listen.", None),
    ],
)
def test_a_runaway_is_told_from_ordinary_repeats(text, kept):
    start = runaway_start(text)
    assert (start and text[:start]) == kept


def test_a_distilled_whisper_runs(tmp_path):
    model = WhisperForConditionalGeneration.from_pretrained(TINY, decoder_layers=2)
    model.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(TINY).save_pretrained(tmp_path)
    rules = {"alignment_heads": [[7, 0], [25, 6]], "suppress_tokens": None}
    (tmp_path / "generation_config.json").write_text(json.dumps(rules))
    recogniser = StreamingWhisper.of(SpeechOptions(model=str(tmp_path), weights="stock"))
    list(recogniser.listener(ENGLISH).follow([said(CLEAR[3])[:RATE]]))
    assert recogniser.network._runner.watched_heads == {1: list(range(6))}


def test_text_is_refused(direct):
    with pytest.raises(InputError, match="translates sound"):
        direct.translate(["Hello"])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["data.source=a.txt"], "translates sound"),
        (["data.audio=a.wav", "source_lang=fr", "target_lang=de"], "only into English"),
        (["data.audio=a.wav", "recogniser=parakeet"], "takes no recogniser"),
        (["data.audio=a.wav", "speech.prompt=x"], "takes only speech.step"),
        (["data.audio=a.wav", "prompt.system=x"], "no prompt settings"),
    ],
)
def test_what_a_model_that_hears_cannot_do_is_refused(simulmask, settings, cause):
    Path("a.txt").write_text("Hello\n")
    soundfile.write("a.wav", said(CLEAR[3]), RATE)
    model = f"model.name={TINY}", "source_lang=en", "target_lang=en"
    outcome = simulmask("translate", *model, *settings)
    assert (outcome.status, outcome.err.count("\n"), cause in outcome.err) == (2, 1, True)


@pytest.mark.slow
def test_eval_scores_direct_translation_in_milliseconds(simulmask):
    soundfile.write("a.wav", said(CLEAR[2], 2, CLEAR[3]), RATE)
    Path("en").write_text(f"{CLEAR[2]}\n{CLEAR[3]}\n")
    model = f"model.name={TINY}", "source_lang=en", "target_lang=en", "policy=align_att"
    data = "data.audio=a.wav", "data.reference=en", "output_dir=run"
    assert simulmask("eval", *model, *data).status == 0
    (instance,) = read_instances(Path("run/instances.log"))
    assert bare(instance.prediction) == bare(" ".join(CLEAR[2:]))
    assert instance.transcript is None
    assert 1000 <= instance.delays[0] < instance.source_length - 2000


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ([], "Parakeet"),
        (["speech.step=2", "source_lang=fr"], "Parakeet"),
        (["source_lang=ja"], "StreamingWhisper"),
        (["speech.commit=attention"], "StreamingWhisper"),
        (["speech.model=openai/whisper-base"], "StreamingWhisper"),
    ],
)
def test_the_default_is_parakeet_unless_whisper_is_called_for(small, settings, kind):
    from simulmask.cli import build
    from simulmask.cli.composing import embedded_config

    config = embedded_config((small[0], "target_lang=de", *settings), "a test")
    assert type(build.recogniser(config, build.setup(config, "auto"))).__name__ == kind
