"""Parakeet and other CTC models, on tiny random weights, against transformers' own passes."""

from copy import deepcopy
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers

from simulmask import CtcWindow, InputError, Parakeet, Recording, load_run
from simulmask.media.audio import RATE
from simulmask.speech.conformer import CachedConformer, ConformerCache, Piece
from simulmask.speech.mel import MelStream
from simulmask.speech.stepping import NewSound
from simulmask.speech.terms import TermBias
from simulmask.speech.voice import Voice
from simulmask.text.languages import Language
from tests.support.recognisers import (
    BLANK,
    babble,
    by_loudness,
    parakeet,
    save_parakeet,
    save_wav2vec2,
)

ENGLISH = Recording(Language.from_code("en"))
CLOSE = {"atol": 2e-4, "rtol": 1e-4}


@pytest.fixture(autouse=True)
def loud_is_voice(monkeypatch):
    monkeypatch.setattr(Voice, "_chance", by_loudness)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_parakeet(parakeet(), tmp_path_factory.mktemp("parakeet"))


@pytest.fixture(scope="module")
def wav2vec2(tmp_path_factory):
    return save_wav2vec2(tmp_path_factory.mktemp("wav2vec2"))


def blocks(sound, seconds=1):
    return np.split(sound, range(size := round(seconds * RATE), len(sound), size))


def heard(recogniser, blocks):
    return list(recogniser.listener(ENGLISH).follow(blocks))


def text(words):
    return "".join(word.text for word in words)


def stock_pass(encoder, frames, mask):
    states, positions = frames[None], encoder.encode_positions(frames[None])
    for layer in encoder.layers:
        states = layer(states, attention_mask=mask[None, None], position_embeddings=positions)
    return states[0]


def test_features_in_any_pieces_are_the_stock_ones():
    sound, extractor = babble(1.237), transformers.ParakeetFeatureExtractor(feature_size=16)
    stock, mel = (
        extractor(sound, sampling_rate=RATE, return_tensors="pt"),
        MelStream(vars(extractor)),
    )
    for start, end in pairwise([0, 1, 1, 300, 7001, len(sound)]):
        mel.extend(sound[start:end], is_last=end == len(sound))
    assert mel.count == stock.attention_mask.sum()
    torch.testing.assert_close(mel.since(0), stock.input_features[0, : mel.count], **CLOSE)


def test_the_cached_encoder_is_one_stock_pass_under_the_same_mask():
    stock, frames, kept, size = parakeet().encoder, torch.randn(30, 32), 7, 5
    for layer in stock.layers:
        layer.conv.depthwise_conv.weight[..., 5:] = 0  # no mask holds a convolution back
    begins = (torch.arange(30) // size * size)[:, None]
    mask = (torch.arange(30) >= begins - kept) & (torch.arange(30) < begins + size)
    ours, cache = CachedConformer(deepcopy(stock), kept, longest=size), ConformerCache()
    outputs = [ours.encode([Piece(cache, part, size)])[0] for part in frames.split(size)]
    torch.testing.assert_close(torch.cat(outputs), stock_pass(stock, frames, mask), **CLOSE)


@pytest.mark.parametrize("kept", [0, 6, 40])
def test_with_right_context_it_is_a_stock_pass_whose_settled_frames_stay_as_they_were(kept):
    stock, frames, settled, earlier = parakeet().encoder, torch.randn(30, 32), 0, {}
    ours, cache = CachedConformer(deepcopy(stock), kept, longest=20), ConformerCache()

    def freeze(module, _, output):
        output[:, :settled] = earlier.get(module, output)[:, :settled]
        earlier[module] = output

    for layer in stock.layers:
        layer.norm_self_att.register_forward_hook(freeze)
        layer.norm_conv.register_forward_hook(freeze)
    for end, settling in [(3, 0), (8, 2), (9, 1), (21, 13), (30, 5)]:
        mask = torch.ones(end, end, dtype=torch.bool)
        mask[settled:, : max(settled - kept, 0)] = False
        (output,) = ours.encode([Piece(cache, frames[settled:end], settling)])
        torch.testing.assert_close(output, stock_pass(stock, frames[:end], mask)[settled:], **CLOSE)
        settled += settling


def test_frames_embedded_after_settled_ones_are_those_of_the_whole_clip(folder, monkeypatch):
    recogniser, pieces = Parakeet(model=folder, weights="stock", right_context=0.4), []
    encode, sound = recogniser.network.encoder.encode, babble(4)
    monkeypatch.setattr(
        recogniser.network.encoder, "encode", lambda given: pieces.extend(given) or encode(given)
    )
    heard(recogniser, blocks(sound))
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    features = extractor(sound, sampling_rate=RATE, return_tensors="pt").input_features[:, :-1]
    encoder, settled = parakeet().encoder, sum(piece.settling for piece in pieces[:-1])
    whole = encoder.subsampling(features)[0] * encoder.input_scale
    assert settled == 44
    torch.testing.assert_close(pieces[-1].frames, whole[settled:], atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", ["TDT", "RNNT", "CTC"])
@pytest.mark.parametrize("right_context", [0.4, 1.28])
def test_a_clip_in_one_pass_gives_the_words_of_generate(kind, right_context, tmp_path):
    model, sound = parakeet(kind), babble(3.3)
    name = save_parakeet(model, tmp_path)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extractor(sound, sampling_rate=RATE, return_tensors="pt")
    output = model.generate(**features, **({} if kind == "CTC" else {"max_new_tokens": 1000}))
    expected = transformers.AutoTokenizer.from_pretrained(name).decode(
        getattr(output, "sequences", output)[0],
        skip_special_tokens=True,
        group_tokens=kind == "CTC",
    )
    recogniser = Parakeet(
        model=name, weights="stock", step=4, right_context=right_context, blank_penalty=0
    )
    assert len(expected.split()) > 3
    assert text(heard(recogniser, [sound])).replace(" ", "") == expected.replace(" ", "")


@pytest.mark.parametrize("weights", ["stock", "auto"])
def test_recordings_in_a_batch_are_heard_as_each_alone(folder, weights):
    recogniser = Parakeet(model=folder, weights=weights, left_context=1)
    sounds = [blocks(babble(5 * size, seed), size) for seed, size in enumerate([1, 0.7, 1.7])]
    listeners, together = [recogniser.listener(ENGLISH) for _ in sounds], [[], [], []]
    for step in zip(*sounds, strict=True):
        for words, new in zip(
            together, recogniser.feed_all([*zip(listeners, step, strict=True)]), strict=True
        ):
            words += new
    for sound, listener, words in zip(sounds, listeners, together, strict=True):
        assert words
        assert words + listener.close() == heard(recogniser, sound)


def test_what_is_kept_of_a_recording_does_not_grow(folder):
    recogniser = Parakeet(model=folder, weights="stock")
    memory, sizes = recogniser.new_memory(ENGLISH), []
    for _ in range(30):
        (words,) = recogniser.hear([NewSound(memory, babble(4))])
        held = *memory.cache.keys_values.values(), *memory.cache.convolved.values()
        held += tuple(filter(torch.is_tensor, vars(memory.mel).values()))
        sizes.append(sum(tensor.untyped_storage().nbytes() for tensor in held))
    assert sizes[-1] == sizes[10]
    assert 100 < words[0].moment.start < words[-1].moment.end < 121


@pytest.mark.parametrize("seconds", [0, 0.001, 0.015, 0.1, 65])
@pytest.mark.parametrize("level", [0, 1, np.nan])
def test_any_length_of_sound_silence_or_nonsense_will_do(folder, wav2vec2, seconds, level):
    for recogniser in Parakeet(model=folder), CtcWindow(model=wav2vec2):
        words = heard(recogniser, [level * babble(seconds)])
        times = [time for word in words for time in word.moment]
        assert times == sorted(times)


def test_the_model_does_not_hear_what_comes_before_a_voice(folder):
    recogniser, sound = Parakeet(model=folder, weights="stock", step=4), babble(3)
    hiss = 0.01 * babble(8, seed=1)
    assert heard(Parakeet(model=folder, detect_voice=False), [hiss])
    assert not heard(recogniser, [hiss])
    soon, late = (heard(recogniser, [np.append(hiss[cut:], sound)]) for cut in (4 * RATE, 0))
    assert text(soon) == text(late) != ""
    assert late[-1].moment.end == pytest.approx(soon[-1].moment.end + 4)


def test_a_first_short_word_is_given_in_the_pause_after_it(folder):
    listener, silence = Parakeet(model=folder).listener(ENGLISH), np.zeros(3 * RATE, np.float32)
    assert listener.feed(babble(1)) == []
    assert listener.feed(silence)
    assert listener.close() == []


def test_the_blank_is_penalised_only_under_a_voice(tmp_path):
    model, sound = parakeet(), np.append(babble(2), np.zeros(2 * RATE, np.float32))
    model.joint.head.bias[BLANK] += 100
    name = save_parakeet(model, tmp_path)
    assert not heard(Parakeet(model=name), blocks(sound))
    words = heard(Parakeet(model=name, blank_penalty=200, step=4), [sound])
    assert 1.5 < max(word.moment.start for word in words) < 2.5


def test_a_window_that_holds_the_clip_gives_the_stock_words(wav2vec2):
    sound = babble(3)
    stock = transformers.pipeline("automatic-speech-recognition", wav2vec2)
    expected = stock(sound)["text"].replace("<unk>", "").split()
    words = heard(CtcWindow(model=wav2vec2, weights="stock", margin=4), blocks(sound))
    assert len(expected) > 3
    assert text(words).split() == expected


def test_a_sliding_window_times_words_from_the_start(wav2vec2):
    words = heard(CtcWindow(model=wav2vec2), blocks(babble(12)))
    assert {int(word.moment.start) for word in words} == set(range(12))


def test_a_term_wins_a_close_choice_but_no_clear_one():
    bias = TermBias([[1, 2]], boost=4)
    assert bias.choose(torch.tensor([3.0, 0, 0]), ()) == (0, ())
    best, begun = bias.choose(torch.tensor([1.0, 0, 0]), ())
    assert best == 1
    assert bias.choose(torch.tensor([3.0, 0, 0]), begun) == (2, ())


def test_a_glossary_reaches_the_transducer(simulmask, small, folder):
    soundfile.write("talk.wav", babble(3), RATE)
    Path("terms.tsv").write_text("hut\tcabane\n")
    given = "data.audio=talk.wav", "recogniser=parakeet", f"recogniser.model={folder}"
    more = "logits.glossary=terms.tsv", "recogniser.boost=100", "output_dir=run"
    outcome = simulmask("eval", *small, *given, *more)
    assert outcome.status == 0, outcome.err
    assert set(load_run("run").logged[0].transcript.split()[:-1]) == {"hut"}


def test_bad_input_is_refused_before_weights_load(tmp_path, wav2vec2, llama_folder):
    name = save_parakeet(parakeet(), tmp_path)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match="does not know Japanese, only en, fr"):
        Parakeet(model=name).load(Language.from_code("ja"))
    Parakeet(model=name).listener(Recording(Language.from_code("fr-CA")))
    with pytest.raises(InputError, match="must be a Parakeet model, not wav2vec2"):
        Parakeet(model=wav2vec2).listener(ENGLISH)
    with pytest.raises(InputError, match="must be a CTC model, not llama"):
        CtcWindow(model=llama_folder).listener(ENGLISH)
    with pytest.raises(InputError, match="commit must be margin or agreement"):
        Parakeet(commit="attention")


def test_a_run_knows_its_recognisers_weights(simulmask, small, tmp_path):
    soundfile.write("talk.wav", babble(2), RATE)
    name = save_parakeet(model := parakeet(), tmp_path / "hearing")
    given = "data.audio=talk.wav", "recogniser=parakeet", f"recogniser.model={name}"
    for _ in range(2):
        assert simulmask("eval", *small, *given, "output_dir=run").status == 0
    assert load_run("run").record["settings"]["recogniser.weights"] != "auto"
    model.joint.head.bias[3] += 1
    model.save_pretrained(name)
    outcome = simulmask("eval", *small, *given, "output_dir=run")
    assert outcome.status
    assert "the speech model" in outcome.err
