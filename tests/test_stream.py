"""Reading, writing and backtracking, through the public API."""

import pytest
import torch

from simulmask import Chunk, InputError, Offline, Translator, WaitK
from simulmask.attention.tape import Group
from simulmask.decoding import scheduler
from simulmask.decoding.search import OnePath
from simulmask.decoding.stream import Phase
from tests.support.models import tiny
from tests.support.streaming import force
from tests.support.tokenizers import ENGLISH, HUB

LLAMA = tiny("llama")


def token(piece):
    (index,) = LLAMA.tokenizer.encode(piece, add_special_tokens=False)
    return index


class Script(OnePath):
    """Answers each step with the next piece, and notes what the step had fed."""

    def __init__(self, *pieces):
        self.tokens = map(token, pieces)
        self.fed = []
        self.allowed = []

    def choose(self, scores, branches):
        (tape,) = (branch.tape for branch in branches)
        self.fed.append(LLAMA.tokenizer.decode(tape.ids[tape.cached :]))
        self.allowed.append(scores[0].isfinite())
        return [next(self.tokens)]


def play(source, *pieces, k=1):
    script = Script(*pieces)
    (result,) = LLAMA.translator(search=script, policy=WaitK(k)).translate([source])
    assert next(script.tokens, None) is None
    return script, [(chunk.text, chunk.delay) for chunk in result.chunks]


def test_a_word_boundary_backtracks_and_the_next_word_is_chosen_again():
    script, chunks = play("a b", " de", "s", " la", " le", "</s>")
    assert script.fed == [" a\nFrench:", " de", "s", " bs", " le"]
    assert chunks == [("des", 1), (" le", 2)]


def test_after_a_backtrack_a_word_must_open_or_the_sentence_end():
    script, _ = play("a b", " de", " la", " le", "</s>")
    assert [bool(allowed[token("s")]) for allowed in script.allowed] == [True, True, False, True]
    assert script.allowed[2][[token(" le"), token("</s>")]].all()


def test_punctuation_does_not_backtrack_and_the_word_may_go_on():
    script, chunks = play("a b", "3", ",", "5", "</s>")
    assert script.fed == [" a\nFrench:", "3", " b,", "5"]
    assert script.allowed[2].all()
    assert chunks == [("3,", 1), ("5", 2)]


def test_without_a_read_the_look_ahead_token_is_kept():
    script, chunks = play("a", " de", " la", " le", "</s>")
    assert script.fed[1:] == [" de", " la", " le"]
    assert chunks == [("de", 1), (" la", 1), (" le", 1)]


def test_the_work_is_counted():
    translator = LLAMA.translator(search=Script(" de", "s", " la", " le", "</s>"), policy=WaitK(1))
    (result,) = translator.translate(["a b"])
    separator = len(translator.setup.layout.prompt.separator)
    # Fed: a, the separator, de, s, b, s again, le. Thrown away: la.
    assert result.computed_tokens == separator + 6
    assert (result.reencoded_tokens, result.backtracked_tokens) == (1, 1)


def test_an_early_end_token_means_read():
    script, chunks = play("a b c d", "</s>", " de", "</s>", "</s>", " la", "</s>")
    assert script.fed == [" a\nFrench:", " b\nFrench:", " de", " c de", " d de", " la"]
    assert chunks == [("de", 2), (" la", 4)]


def test_blank_tokens_before_an_early_end_are_taken_back():
    script, chunks = play("a b", " ", "</s>", " de", "</s>")
    assert script.fed == [" a\nFrench:", " ", " b\nFrench:", " de"]
    assert chunks == [("de", 2)]


def test_gemmas_end_of_turn_ends_the_sentence():
    assert play("a", " de", "<end_of_turn>")[1] == [("de", 1)]


@pytest.mark.parametrize(
    ("policy", "delays"),
    [(WaitK(2), [2, 4, 5, 5]), (WaitK(9), [5, 5, 5, 5]), (Offline(), [5, 5, 5, 5])],
)
def test_policies_count_chunks_and_results_count_words(policy, delays):
    _, _, (result,) = force(LLAMA, [("a b c d e", "Il 3,5 fois plus")], policy=policy)
    assert (result.text, result.delays) == ("Il 3,5 fois plus", delays)


@pytest.mark.parametrize("name", ["llama", "mistral"])
def test_unspaced_scripts_go_by_character(name):
    model = tiny(name)
    setup = model.setup(source_lang="ja", target_lang="zh", cache="keep")
    _, _, (result,) = force(model, [("猫が 好き", "我喜欢猫。")], setup=setup, policy=WaitK(2))
    assert (result.text, result.delays, result.source_length) == ("我喜欢猫。", [2, 3, 4, 4, 4], 4)
    tape = setup.layout.new_tape()
    for character in setup.whole_source("猫が 好き", "").words:
        tape.read(character)
    source = [i for i, group in zip(tape.ids, tape.groups, strict=True) if group is Group.SOURCE]
    assert setup.vocabulary.decode(source) == "猫が 好き"


@pytest.mark.parametrize("cache", ["keep", "recompute"])
@pytest.mark.parametrize("name", ["llama", "marian"])
@pytest.mark.filterwarnings("ignore:the translation was cut off")
def test_stream_pulls_words_as_it_reads_and_equals_translate(name, cache):
    translator = tiny(name).translator(cache=cache, policy=WaitK(2), max_target_tokens=40)
    for sentence, result in zip(ENGLISH, translator.translate(ENGLISH[:3]), strict=False):
        pulled = []
        chunks = []
        for chunk in translator.stream(pulled.append(word) or word for word in sentence.split()):
            assert chunk.delay == len(pulled)
            chunks.append(chunk)
        assert chunks == result.chunks != []


@pytest.mark.filterwarnings("ignore:the translation was cut off")
def test_a_waiting_or_abandoned_stream_holds_up_no_other():
    translator = LLAMA.translator(batch_size=1, policy=WaitK(1))
    expected = translator.translate(ENGLISH[:2])
    waiting = translator.stream(ENGLISH[0].split())
    first = next(waiting)
    abandoned = translator.stream(ENGLISH[2].split())
    next(abandoned)
    abandoned.close()
    assert translator.translate(ENGLISH[1:2]) == expected[1:]
    assert [first, *waiting] == expected[0].chunks
    translator.step()
    assert translator.engine.streams == []


def test_a_stream_goes_through_its_phases_and_closes_the_tape_that_it_was_lent():
    translator = LLAMA.translator(policy=WaitK(2))
    live = translator.open(tape=(tape := translator.setup.layout.new_tape()))
    for text, phase in [("a ", Phase.READING), ("b ", Phase.DRAFTING)]:
        live.source.feed(text)
        live.advance()
        assert (live.phase, tape.is_closed) == (phase, False)
    while translator.step():
        pass
    live.source.close()
    live.advance()
    assert (live.phase, tape.is_closed) == (Phase.WRITING_OUT, True)
    while translator.step():
        pass
    assert live.phase is Phase.FINISHED
    assert tape.written >= len(live.chunks) > 0
    with pytest.raises(InputError, match="holds a sentence already"):
        translator.open(tape=tape)


def test_a_finished_streams_place_is_refilled_at_once():
    pairs = [("a b c d e f", "un deux trois quatre cinq six"), ("g", "de"), ("h", "la")]
    translator, recording, _ = force(LLAMA, pairs, batch_size=2)
    translator.engine.guesser.budget, sizes = 0, []
    choose = recording.choose
    recording.choose = lambda scores, rows: sizes.append(len(rows)) or choose(scores, rows)
    translator.translate([source for source, _ in pairs])
    busy = (len(recording.rows["g"]) + len(recording.rows["h"])) // 2
    assert sizes == [2] * busy + [1] * (len(sizes) - busy)


def test_the_step_budget_changes_no_result(monkeypatch):
    expected = LLAMA.translator(cache="recompute").translate(ENGLISH[:5])
    monkeypatch.setattr(scheduler, "MAX_STEP_TOKENS", 12)
    assert LLAMA.translator(cache="recompute").translate(ENGLISH[:5]) == expected


class Always(OnePath):
    def __init__(self, piece):
        self.token = token(piece)

    def choose(self, scores, branches):
        return [self.token] * len(branches)


@pytest.mark.parametrize(("piece", "words"), [(" de", 28), ("<pad>", 0), (" ", 0)])
def test_runaway_output_is_capped_and_reported(piece, words):
    translator = LLAMA.translator(search=Always(piece), max_target_tokens=None, max_chunk_tokens=2)
    (result,) = translator.translate(["a b"])
    assert result.capped
    assert words <= len(result.delays) <= words + 1
    with pytest.warns(UserWarning, match="cut off"):
        list(translator.stream(["a", "b"]))


def test_empty_sentences_keep_their_place():
    results = LLAMA.translator().translate(["", "Thanks", " \t"])
    assert [bool(result.text) for result in results] == [False, True, False]
    assert list(LLAMA.translator().stream([])) == []


def test_a_long_sentence_is_refused_by_number():
    translator = LLAMA.translator(LLAMA.setup(cache="keep", position_offset=40))
    limit = 40 - len(translator.setup.layout.prompt.prefix)
    translator.translate([" a" * limit])
    for sentence in (" a" * (limit + 1), "a" * 10**6):
        with pytest.raises(InputError, match=f"sentence 2 is longer than the limit of {limit} "):
            translator.translate(["fine", sentence])


def test_the_makers_banned_tokens_are_never_chosen(monkeypatch):
    monkeypatch.setattr(LLAMA.stock.generation_config, "bad_words_ids", [[token(" la")]])
    script, _ = play("a", " de", "</s>")
    assert torch.stack(script.allowed).logical_not().nonzero()[:, 1].tolist() == [token(" la")] * 2


def test_t5_small_translates():
    translator = Translator.from_pretrained(
        HUB["t5"], source_lang="en", target_lang="de", policy=WaitK(3), dtype="float32"
    )
    assert list(translator.stream(["The", "house", "is", "very", "small."])) == [
        Chunk("Das", 3),
        Chunk(" Haus", 4),
        Chunk(" ist", 5),
        Chunk(" sehr", 5),
        Chunk(" klein.", 5),
    ]
