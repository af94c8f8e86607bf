"""Text of any length, through `Talk`."""

import gc
from collections import Counter
from itertools import accumulate

import pytest
import torch

from simulmask import Auto, Finished, Lines, Read, Talk, WaitK, Written
from simulmask.decoding.context import Context
from simulmask.decoding.stream import Stream
from simulmask.text.units import Unit, split_units
from tests.support.models import tiny
from tests.support.streaming import LogitRecorder, assert_same_logits
from tests.support.tokenizers import ENGLISH, FRENCH

TEXT = " ".join(ENGLISH[:6])


def translator(name="llama", **options):
    return tiny(name).wordy.translator(**{"max_target_tokens": 200, **options})


def of_kind(kind, events):
    return [event for event in events if isinstance(event, kind)]


@pytest.mark.parametrize("name", ["llama", "t5"])
@pytest.mark.parametrize("pieces", [[TEXT], TEXT], ids=["at once", "by letter"])
def test_a_talk_equals_its_sentences_translated_apart(name, pieces):
    own = translator(name, batch_size=4)
    expected = own.translate(ENGLISH[:6])
    events = list(Talk(own).follow(pieces))
    assert [one.translation for one in of_kind(Finished, events)] == expected
    assert "".join(one.text for one in of_kind(Read, events)) == f" {TEXT}"
    starts = accumulate((one.source_length for one in expected), initial=0)
    assert [one.delay for one in of_kind(Written, events)] == [
        start + chunk.delay
        for start, one in zip(starts, expected, strict=False)
        for chunk in one.chunks
    ]


def test_a_chunk_is_told_right_after_the_words_that_it_saw():
    read = 0
    for event in Talk(translator()).follow([TEXT]):
        read += isinstance(event, Read)
        assert not isinstance(event, Written) or event.delay == read
    assert read == len(TEXT.split())


def test_a_word_that_was_needed_to_find_the_end_counts_as_lag():
    events = list(Talk(translator(), policy=WaitK(9)).follow(["We sell plums etc. They are good."]))
    assert {(one.sentence, one.delay) for one in of_kind(Written, events)} == {(0, 5), (1, 7)}


@pytest.mark.parametrize("cap", [3, 200], ids=["output capped", "source too long"])
@pytest.mark.parametrize("by_word", [False, True])
def test_no_word_is_lost_when_the_model_runs_out_of_room(cap, by_word):
    model = tiny("llama").wordy
    setup = model.setup(cache="keep", position_offset=48)
    words = TEXT.replace(".", "").split()
    pieces = [f"{word} " for word in words] if by_word else [" ".join(words)]
    events = list(Talk(model.translator(setup, max_target_tokens=cap)).follow(pieces))
    done = of_kind(Finished, events)
    assert len(done) > 2
    assert [one.translation.error for one in done] == [None] * len(done)
    assert [one.text.strip() for one in of_kind(Read, events)] == words
    assert " ".join(one.source for one in done).split() == words


def test_lines_keep_their_places():
    done = of_kind(Finished, Talk(translator(), Lines()).follow(["Dr. No. Yes.\n\nThanks"]))
    assert [one.source for one in done] == ["Dr. No. Yes.", "", "Thanks"]


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_context_is_the_stock_prompt_with_the_earlier_pair_in_it(name):
    model, recording = tiny(name), LogitRecorder()
    own = model.translator(cache="recompute", search=recording, max_target_tokens=1)
    context = Context.of([(split_units(ENGLISH[0], Unit.WORD), FRENCH[0])], own.setup)
    own.open(own.setup.whole_source("Thanks", ""), tape=context.new_tape(own.setup))
    own.step()
    encode, source = model.tokenizer.encode, f"{ENGLISH[0]} Thanks"
    if name == "t5":
        inputs = {
            "input_ids": encode(f"translate English to French: {source}"),
            "decoder_input_ids": [model.tokenizer.pad_token_id, *encode(FRENCH[0])[:-1]],
        }
    else:
        prompt = f"Translate from English to French.\nEnglish: {source}\nFrench: {FRENCH[0]}"
        inputs = {"input_ids": encode(prompt)}
    expected = model.stock(**{key: torch.tensor([ids]) for key, ids in inputs.items()}).logits
    assert_same_logits(recording.rows["Thanks"][0].logits, expected[0, -1])


def test_context_reaches_back_only_when_asked():
    def second(first, context):
        events = Talk(translator(), Auto(context=context)).follow([f"{first} {ENGLISH[1]}"])
        return of_kind(Finished, events)[-1].translation.text

    assert second("Good day.", 0) == second("Thank you.", 0)
    assert second("Good day.", 1) != second("Thank you.", 1)


def test_context_never_takes_more_than_its_share():
    setup = tiny("llama").setup(cache="keep", position_offset=128)
    earlier = [(split_units(line, Unit.WORD), "Oui.") for line in ["Hello there."] * 50]
    assert 0 < Context.of(earlier, setup).source_tokens <= setup.layout.max_source_tokens / 4
    assert Context.of([([" word"] * 200, "Oui.")], setup) == Context()


def test_nothing_is_kept_of_finished_sentences():
    def kept():
        gc.collect()
        kinds = Counter(map(type, gc.get_objects()))
        return kinds[Stream], kinds[Written], own.engine.backend.cache.capacity

    own = translator(max_target_tokens=8)
    talk, sizes = Talk(own, Auto(context=1)), []
    for rounds in (2, 20):
        for _ in range(rounds):
            talk.feed("Good morning. Thank you. ")
            assert sum(isinstance(event, Finished) for event in talk.catch_up()) >= 2
        sizes.append(kept())
    assert sizes[0] == sizes[1]
