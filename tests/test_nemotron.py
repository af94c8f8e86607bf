"""Nemotron's streaming transducers, on tiny random weights, against transformers' own passes."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers

from simulmask import InputError, Nemotron, Recording, load_run
from simulmask.media.audio import RATE
from simulmask.speech.mel import MelStream
from simulmask.speech.stepping import NewSound
from simulmask.text.languages import Language
from tests.support.recognisers import BLANK, babble, nemotron, save_nemotron

ENGLISH = Recording(Language.from_code("en"))
KINDS = ENGLISH_ONLY, TOLD = "NemotronAsrStreaming", "Nemotron3_5Asr"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {kind: save_nemotron(nemotron(kind), tmp_path_factory.mktemp(kind)) for kind in KINDS}


@pytest.fixture
def folder(folders):
    return folders[ENGLISH_ONLY]


def cut(sound, seed, count=25):
    return np.split(sound, np.sort(np.random.default_rng(seed).integers(len(sound), size=count)))


def heard(recogniser, blocks, recording=ENGLISH):
    return [word.text.strip() for word in recogniser.listener(recording).follow(blocks)]


def stock_inputs(folder, sound, lookahead, **language):
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.set_num_lookahead_tokens(lookahead)
    return processor, processor(sound, sampling_rate=RATE, **language)


def test_features_are_rounded_as_the_model_asks():
    sound, settings = babble(0.5), {"feature_size": 16, "mel_filters_dtype": "bfloat16"}
    extractor = transformers.NemotronAsrStreamingFeatureExtractor(**settings)
    (mel := MelStream(vars(extractor))).extend(sound, is_last=True)
    stock = extractor(sound, sampling_rate=RATE, return_tensors="pt").input_features[0, :-1]
    torch.testing.assert_close(mel.raw_since(0), stock, atol=1e-4, rtol=0)


@pytest.mark.parametrize("lookahead", [0, 1, 6, 13])
def test_in_any_pieces_the_frames_are_those_of_one_stock_pass(folder, lookahead, monkeypatch):
    sound, frames = babble(4 + lookahead / 37), []
    recogniser = Nemotron(model=folder, weights="stock", lookahead=lookahead, step=0.01)
    search = recogniser.network.head.search
    monkeypatch.setattr(
        recogniser.network.head, "search", lambda new, *at: frames.append(new) or search(new, *at)
    )
    heard(recogniser, cut(sound, lookahead))
    stock = nemotron().encoder(**stock_inputs(folder, sound, lookahead)[1])
    expected = stock.last_hidden_state[0, : stock.attention_mask.sum()]
    assert len(frames) > 3
    torch.testing.assert_close(torch.cat(frames), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("kind", "code"), [(ENGLISH_ONLY, "en"), (TOLD, "de"), (TOLD, "fr-CA")])
@pytest.mark.parametrize("lookahead", [1, 13])
def test_in_any_pieces_the_words_are_those_of_generate(folders, kind, code, lookahead):
    sound, told = babble(5), {"language": code} if kind == TOLD else {}
    processor, inputs = stock_inputs(folders[kind], sound, lookahead, **told)
    ids = nemotron(kind).generate(**inputs, max_new_tokens=1000).sequences[0]
    expected = processor.decode(ids, skip_special_tokens=True).split()
    assert len(set(expected)) > 2
    recogniser = Nemotron(model=folders[kind], weights="stock", lookahead=lookahead, step=0.2)
    for seed in range(3):
        assert heard(recogniser, cut(sound, seed), Recording(Language.from_code(code))) == expected


@pytest.mark.parametrize("weights", ["stock", "auto"])
def test_recordings_in_a_batch_are_heard_as_each_alone(folders, weights):
    recogniser = Nemotron(model=folders[TOLD], weights=weights, lookahead=6, step=0.2)
    recordings = [Recording(Language.from_code(code)) for code in ("en", "fr", "de")]
    sounds = [cut(babble(3 + seed, seed), seed, 8) for seed in range(3)]
    listeners = list(map(recogniser.listener, recordings))
    steps = [
        recogniser.feed_all([*zip(listeners, step, strict=True)])
        for step in zip(*sounds, strict=True)
    ]
    for index, listener in enumerate(listeners):
        words = [word for step in steps for word in step[index]]
        assert words
        alone = recogniser.listener(recordings[index]).follow(sounds[index])
        assert words + listener.close() == list(alone)


def test_a_last_word_waits_only_for_a_pause_that_the_model_has_heard(tmp_path):
    recogniser = Nemotron(model=save_nemotron(nemotron(), tmp_path), weights="stock", margin=0)
    listener, head = recogniser.listener(ENGLISH), recogniser.network.head._model.joint.head
    head.bias[1] += 100  # a word in each frame
    assert len(listener.feed(babble(1.1))) == 13
    assert listener.feed(babble(1)) == []  # less than a chunk
    head.bias[BLANK] += 200
    assert len(listener.feed(babble(1))) == 1


def test_what_is_kept_of_a_recording_does_not_grow(folder):
    recogniser = Nemotron(model=folder, weights="stock")
    memory, sizes = recogniser.new_memory(ENGLISH), []
    for _ in range(12):
        (words,) = recogniser.hear([NewSound(memory, babble(4.48))])
        held = *memory.cache.keys_values.values(), *memory.cache.convolved.values()
        sizes.append(sum(tensor.untyped_storage().nbytes() for tensor in held))
    assert sizes[-1] == sizes[2]
    assert 40 < words[0].moment.start < words[-1].moment.end < 54


@pytest.mark.parametrize("seconds", [0, 0.001, 0.015, 1.05, 1.12, 62])
def test_any_length_of_sound_will_do(folder, seconds):
    words = list(Nemotron(model=folder).listener(ENGLISH).follow([babble(seconds)]))
    assert all(word.moment.start < seconds + 0.2 for word in words)


def test_the_command_takes_it_with_a_glossary(simulmask, small, folder):
    soundfile.write("talk.wav", babble(3), RATE)
    Path("terms.tsv").write_text("hut\tcabane\n")
    given = "data.audio=talk.wav", "recogniser=nemotron", f"recogniser.model={folder}"
    more = "logits.glossary=terms.tsv", "recogniser.boost=100", "output_dir=run"
    outcome = simulmask("eval", *small, *given, *more)
    assert outcome.status == 0, outcome.err
    assert set(load_run("run").logged[0].transcript.split()[:-1]) == {"hut"}


def test_bad_input_is_refused_before_weights_load(tmp_path, llama_folder):
    name = save_nemotron(nemotron(TOLD), tmp_path)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match="has no prompt for Welsh"):
        Nemotron(model=name).load(Language.from_code("cy"))
    with pytest.raises(InputError, match=r"lookahead must be one of \[13, 6, 1, 0\]"):
        Nemotron(model=name, lookahead=5).listener(ENGLISH)
    with pytest.raises(InputError, match="must be a streaming Nemotron model, not llama"):
        Nemotron(model=llama_folder).listener(ENGLISH)
