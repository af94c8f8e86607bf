"""Text of any length, through `Talk`."""

import gc
from collections import Counter
from itertools import accumulate

import pytest

from simulmask import Auto, Finished, Lines, Read, Talk, WaitK, Written
from simulmask.decoding.stream import Stream
from tests.support.models import tiny
from tests.support.tokenizers import ENGLISH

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
