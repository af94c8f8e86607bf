"""StopTokenCriteria and the chunker, on byte-level and SentencePiece tokenizers."""

from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from simulmask import InputError, StopTokenCriteria
from simulmask.text.chunker import Chunker, split_chunks
from simulmask.text.units import Unit, UnitSplitter, split_units, unit_chunks
from tests.support.tokenizers import load

TOKENIZERS = ["gpt2", "smollm2", "xlm-roberta", "byte_fallback"]


@cache
def criteria(name, unit="word", max_new_tokens=32):
    return StopTokenCriteria(max_new_tokens, load(name), unit=unit)


def encode(name, text):
    return load(name).encode(text, add_special_tokens=False)


def chunks(name, text, **options):
    ids = [*encode(name, text), load(name).eos_token_id]
    return [piece.text for piece in split_chunks(ids, criteria(name, **options))]


def ask(stop, ids):
    return stop(torch.tensor([[7, 7, *ids]]), len(ids))


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([], (False, False)),
        (["Ġhello"], (False, False)),
        (["Ġhello", "ish"], (False, False)),
        (["Ġhello", "Ġworld"], (True, True)),
        (["Ġhello", "Ċ"], (True, True)),
        (["Ġ", "Ġworld"], (False, False)),
        (["Ġhello", "."], (True, False)),
        (["Ġhello", ")."], (True, False)),
        (["Ġhello", "Ġ!"], (True, True)),
        (["Ġ!"], (True, False)),
        (["Ġhello", "<|endoftext|>"], (True, False)),
        (["end", "of", "text"], (False, False)),
        (["a", "b", "c", "d"], (True, False)),
        (["a", "b", "c", "Ġd"], (True, True)),
    ],
)
def test_stop_rules(tokens, expected):
    stop = ask(criteria("gpt2", max_new_tokens=4), load("gpt2").convert_tokens_to_ids(tokens))
    assert (stop.is_done, stop.back_track_kv) == stop == expected


@pytest.mark.parametrize("mark", ".,:;?!。，：；？！،؛؟")
def test_closing_punctuation_ends_a_chunk_without_backtracking(mark):
    assert ask(criteria("gpt2"), encode("gpt2", f" oui{mark}")) == (True, False)


def test_end_ids_replace_the_tokenizers():
    tokenizer = load("byte_level")
    turn = tokenizer.convert_tokens_to_ids("<end_of_turn>")
    stop = StopTokenCriteria(8, tokenizer, end_ids=[turn, 1])
    word = encode("byte_level", "Merci")
    for end in (turn, 1):
        assert [piece.text for piece in split_chunks([*word, end, *word], stop)] == ["Merci"]


def test_the_cap_must_be_positive():
    with pytest.raises(InputError, match="max_new_tokens"):
        StopTokenCriteria(0, load("byte_level"))


@pytest.mark.parametrize("name", TOKENIZERS)
@pytest.mark.parametrize(
    "text",
    [
        "Bonjour le monde",
        'Il dit "oui."',
        "3,5 %",
        "1.000",
        "14:30",
        "U.S.A.",
        "www.example.org",
        "Bonjour !",
        "Alors ... oui",
        "il y a 7 jours",
    ],
)
def test_chunks_add_up_to_the_text(name, text):
    written = chunks(name, text)
    assert "".join(written) == text
    assert all(len(chunk.split()) == 1 for chunk in written)


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        (["▁Gut", "en", "▁Tag"], ["Guten", " Tag"]),
        (["▁um", "▁", "7", "▁Uhr", "▁"], ["um", " 7", " Uhr"]),
    ],
)
def test_sentencepiece_spaces(tokens, expected):
    ids = load("xlm-roberta").convert_tokens_to_ids(tokens)
    assert [piece.text for piece in split_chunks(ids, criteria("xlm-roberta"))] == expected


@pytest.mark.parametrize("name", ["gpt2", "byte_fallback"])
@pytest.mark.parametrize("unit", ["word", "character"])
@pytest.mark.parametrize("cap", [1, 2])
def test_a_character_is_never_cut(name, unit, cap):
    assert chunks(name, "猫猫", unit=unit, max_new_tokens=cap) == ["猫", "猫"]


def test_a_token_may_finish_one_character_and_begin_the_next():
    ids = load("gpt2").convert_tokens_to_ids(["ãģ®ç", "Į", "«", "ãģ®"])
    pieces = split_chunks(ids, criteria("gpt2", unit="character"))
    assert [piece.text for piece in pieces] == ["の猫", "の"]


def test_tokens_without_text_are_counted_and_not_written():
    tokenizer = load("t5")
    ids = [*encode("t5", "Àla"), tokenizer.pad_token_id, *encode("t5", "<extra_id_0>"), 32120]
    chunker = Chunker(criteria("t5"))
    assert not any(map(chunker.push, ids))
    assert chunker.flush().text == "la"
    assert chunker.unwritable == 4


def test_a_broken_character_is_counted_and_not_written():
    chunker = Chunker(criteria("gpt2"))
    for token in [*encode("gpt2", "a"), *encode("gpt2", "猫")[:2]]:
        chunker.push(token)
    assert (chunker.flush().text, chunker.unwritable) == ("a", 1)


_ALPHABET = st.sampled_from(
    [*"  aeéßsStT019.,:!?'\"«»%-…\u00a0\u202f\nжЯ猫の本。，สวัดีبا،🙂", "ent"]
)
_TEXT = st.lists(_ALPHABET | st.characters(categories=["L", "N", "P"]), max_size=40).map("".join)


@pytest.mark.parametrize("name", TOKENIZERS)
@settings(max_examples=300, derandomize=True, deadline=None)
@given(text=_TEXT, unit=st.sampled_from(Unit), cap=st.sampled_from([1, 3, 32]))
def test_replay_rebuilds_the_tokenizers_own_decoding(name, text, unit, cap):
    expected = load(name).decode(encode(name, text), skip_special_tokens=True)
    written = chunks(name, text, unit=unit, max_new_tokens=cap)
    assert "".join(written).rstrip() == expected.strip()
    assert all(chunk.strip() for chunk in written)


def test_the_chunks_of_each_unit():
    spans = unit_chunks(["3,", "5", " %", " a\u00a0!"], Unit.WORD)
    assert spans == [(0, 1), (2, 2), (3, 3), (3, 3)]
    assert unit_chunks(["你好 "], Unit.CHARACTER) == [(0, 0), (0, 0)]


def test_units_carry_their_space():
    assert split_units("\ufeffa\u00a0 be\u0301\r", Unit.WORD) == [" a", " bé"]
    assert split_units(" 你好  世界 ", Unit.CHARACTER) == ["你", "好", " 世", "界"]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(parts=st.lists(st.text("ab猫 \t", max_size=5)), unit=st.sampled_from(Unit))
def test_units_do_not_depend_on_where_the_text_was_cut(parts, unit):
    splitter = UnitSplitter(unit)
    units = [one for part in parts for one in splitter.feed(part)] + splitter.flush()
    assert units == split_units("".join(parts), unit)
