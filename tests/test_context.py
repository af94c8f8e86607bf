"""One cache for a whole talk: earlier sentences, the window that moves, and a standing text."""

import gc
from copy import deepcopy
from pathlib import Path

import pytest
import torch

from simulmask import (
    Auto,
    Beam,
    Finished,
    HoldN,
    InputError,
    Lines,
    Logits,
    Lsg,
    Taf,
    Talk,
    Translator,
    WaitK,
    Wording,
)
from simulmask.attention.tape import Group
from simulmask.corpora.corpus import Corpus
from simulmask.decoding.context import Turn, tape_after, window_of
from simulmask.decoding.search import Forced
from simulmask.models.family import History
from simulmask.scoring.instances import read_instances
from simulmask.talks.documents import document_sentences
from simulmask.text.units import Unit, split_units
from simulmask.training.pairs import Pairs
from simulmask.training.verification import verify_context
from tests.support.models import ALIBI, POSITIONED, tiny
from tests.support.streaming import LogitRecorder, assert_same_logits
from tests.support.tokenizers import ENGLISH, FRENCH

LINES = "".join(f"{line}\n" for line in ENGLISH[:6])


def finished(talk, *pieces):
    return [event.translation for event in talk.follow(pieces) if isinstance(event, Finished)]


def forced(setup):
    pairs = Pairs(Corpus("", ENGLISH[:6], FRENCH[:6]), setup)
    return Forced({"".join(pairs[at].words): pairs[at].target_ids for at in range(6)})


def first_logits(model, setup, earlier=(), **settings):
    recording = LogitRecorder()
    own = model.translator(setup, search=recording, max_target_tokens=1)
    finished(Talk(own, Auto(context=5), earlier=earlier, **settings), "Thanks")
    return recording.rows["Thanks"][0].logits


def stock_logits(model, **texts):
    ids = {name: torch.tensor([tokens]) for name, tokens in texts.items()}
    return model.stock(**ids).logits[0, -1]


@pytest.mark.parametrize(
    ("history", "prompt"),
    [
        (History.TURNS, "English: {0}\nFrench: {1}\nEnglish: Thanks\nFrench:"),
        (History.JOINED, "English: {0} Thanks\nFrench: {1}"),
    ],
)
def test_context_is_a_stock_prompt(history, prompt):
    model, pair = tiny("llama"), (ENGLISH[0], FRENCH[0])
    setup = model.setup(cache="recompute").amended(history=history)
    ids = model.tokenizer.encode("Translate from English to French.\n" + prompt.format(*pair))
    assert_same_logits(first_logits(model, setup, [pair]), stock_logits(model, input_ids=ids))


def test_an_encoder_decoder_joins_the_sentences():
    model = tiny("t5")
    encode, start = model.tokenizer.encode, model.tokenizer.pad_token_id
    expected = stock_logits(
        model,
        input_ids=encode(f"translate English to French: {ENGLISH[0]} Thanks"),
        decoder_input_ids=[start, *encode(FRENCH[0])[:-1]],
    )
    setup = model.setup(cache="recompute")
    assert_same_logits(first_logits(model, setup, [(ENGLISH[0], FRENCH[0])]), expected)


def test_a_chat_model_sees_finished_turns():
    from simulmask import ModelCard, Setup

    setup = Setup.resolve(ModelCard.load("HuggingFaceTB/SmolLM2-135M-Instruct"), target_lang="de")
    tape = tape_after([Turn.written([" Hello."], "Hallo.", setup)], setup)
    tape.read(" Thanks")
    messages = [
        ("system", "You are a translator. Reply with the German translation only."),
        ("user", "Translate from English to German.\nEnglish: Hello."),
        ("assistant", "German: Hallo."),
        ("user", "English: Thanks"),
    ]
    turns = [{"role": role, "content": text} for role, text in messages]
    tokenizer = setup.vocabulary.tokenizer
    text = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    assert tape.ids == tokenizer.encode(f"{text}German:")


MODES = {
    "recomputed": ({"cache": "recompute"}, History.TURNS),
    "untuned": ({"cache": "keep"}, History.TURNS),
    "simulmask": ({"cache": "keep"}, History.KEPT),
    "conversational": ({"cache": "keep", "turns": True}, History.KEPT),
}
CASES = [(name, mode, None) for name in POSITIONED | ALIBI for mode in ("untuned", "simulmask")]
CASES += [(name, mode, None) for name in ("llama", "gemma3", "bloom") for mode in ("recomputed",)]
CASES += [("llama", "conversational", None)]
CASES += [("qwen2", m, at) for m in ("untuned", "simulmask") for at in ("contiguous", "arrival")]


@pytest.mark.parametrize(("name", "mode", "positions"), CASES)
def test_the_kept_window_equals_one_pass_as_it_moves(name, mode, positions):
    model, (options, history) = tiny(name), MODES[mode]
    setup = model.setup(positions=positions, **options).amended(history=history)
    pairs = Pairs(Corpus("", ENGLISH[:4], FRENCH[:4]), setup)
    mismatch, tokens = verify_context(deepcopy(model.stock), setup, WaitK(2), list(pairs))
    assert mismatch < 1e-4
    assert tokens > 50


def test_verify_notices_a_stale_cache(monkeypatch):
    def careless(tape, other):
        tape.cached = min(tape.opening, other.cached)
        tape.blocks = other.blocks[: tape.cached]

    monkeypatch.setattr("simulmask.attention.tape.Tape.reuse", careless)
    setup = (model := tiny("llama")).setup(cache="recompute")
    pairs = list(Pairs(Corpus("", ENGLISH[:4], FRENCH[:4]), setup))
    assert verify_context(deepcopy(model.stock), setup, WaitK(2), pairs)[0] > 0.01


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("live", [False, True])
def test_every_pass_is_counted_and_context_costs_little(mode, live, monkeypatch):
    model, (options, history) = tiny("llama"), MODES[mode]
    setup = model.setup(**options).amended(history=history)
    own = model.translator(setup, search=forced(setup), max_target_tokens=200)
    own.engine.guesser.budget, runner, passes = 0, own.engine.backend.runner, []

    def step(asked, step=runner.step):
        passes.append(sum(tape.backlog for tape in asked.tapes))
        return step(asked)

    monkeypatch.setattr(runner, "step", step)
    pieces = LINES.splitlines(keepends=True) * 5 if live else [LINES * 5]
    none = sum(done.computed_tokens for done in finished(Talk(own, Lines()), *pieces))
    passes.clear()
    results = finished(Talk(own, Lines(context=12)), *pieces)
    assert [done.text for done in results] == FRENCH[:6] * 5
    computed = sum(done.computed_tokens for done in results)
    assert computed == sum(passes[:-1] if sum(passes) > computed else passes)  # one for no sentence
    assert none < computed < 2.6 * none
    assert sum(done.reencoded_tokens for done in results) > (computed - none) / 2


def test_a_window_that_moved_is_encoded_while_the_speaker_pauses():
    setup = (model := tiny("llama")).setup(cache="recompute")
    own = model.translator(setup, search=forced(setup), max_target_tokens=200)
    talk = Talk(own, Lines(context=5))
    talk.feed(LINES)
    list(talk.catch_up())
    (tape,) = own.engine.backend.kept
    assert tape.cached == tape.opening > 60
    talk.cancel()
    assert not own.engine.backend.kept


@pytest.mark.parametrize("budget", [None, 200])
def test_talks_share_a_batch_and_a_budget_without_changing_each_other(budget):
    model, segmenter = tiny("llama").wordy, Auto(context=3)
    texts = [" ".join(ENGLISH[start : start + 5]) for start in range(3)]
    alone = model.translator(max_target_tokens=200, logits=BRIEF)
    expected = [[done.text for done in finished(Talk(alone, segmenter), text)] for text in texts]
    own = model.translator(max_target_tokens=200, logits=BRIEF, max_cache_tokens=budget)
    done = dict(document_sentences(own, segmenter, enumerate(texts)))
    assert [[one.translation.text for one in done[at]] for at in range(3)] == expected
    assert budget or done[0][1].translation.timing.streams == 3


def test_context_reaches_back_only_when_asked():
    def second(first, context):
        own = tiny("llama").wordy.translator(max_target_tokens=200)
        return finished(Talk(own, Auto(context=context)), f"{first} {ENGLISH[1]}")[-1].text

    assert second("Good day.", 0) == second("Thank you.", 0)
    assert second("Good day.", 1) != second("Thank you.", 1)


@pytest.mark.parametrize(("history", "share"), [(History.TURNS, 2), (History.JOINED, 4)])
def test_the_window_never_takes_more_than_its_share(history, share):
    setup = tiny("llama").setup(cache="keep", position_offset=256).amended(history=history)
    turn = Turn.written(split_units("Hello there.", Unit.WORD), "Oui.", setup)
    taken = tape_after(window_of([turn] * 50, 50, setup), setup).context_source_tokens
    assert 0 < taken <= setup.layout.max_source_tokens / share
    assert window_of([Turn.written([" word"] * 200, "Oui.", setup)], 5, setup) == ()


def test_a_standing_text_stays_text_and_is_encoded_once():
    model, about = tiny("llama"), "Bees, {source} and <|endoftext|>."
    setup = model.setup(cache="recompute")
    prompt = (
        f"About this talk: {about}\nTranslate from English to French.\nEnglish: Thanks\nFrench:"
    )
    ids = model.tokenizer.encode(prompt, split_special_tokens=True)
    assert_same_logits(first_logits(model, setup, about=about), stock_logits(model, input_ids=ids))

    own, prefixes = model.wordy.translator(max_target_tokens=4), []
    cache = own.engine.backend.cache
    cache.share = lambda prefix, share=cache.share: prefixes.append(1) or share(prefix)
    talks = [Talk(own, Lines(), about=f"Topic {number}") for number in range(8)]
    for talk in talks * 3:
        talk.feed("Good day.\n")
        list(talk.catch_up())
    assert len(prefixes) == len(talks)
    with pytest.raises(InputError, match="decoder-only"):
        Talk(tiny("t5").translator(), about=about)


def brief(ids, scores):
    """Or a random model would run into the cap, which empties the context."""
    scores[:, tiny("llama").tokenizer.eos_token_id] += 3 * (ids.shape[-1] - 5)
    return scores


BRIEF = Logits(processors=[brief])

WAYS = {
    "beams": {"search": Beam(2, look_ahead=1)},
    "tail": {"tail": 0},
    "hold": {"policy": HoldN(1)},
    "lsg": {"policy": Lsg(1, 0.05)},
    "taf": {"policy": Taf(lambda text, count: [" the house", " of"], 2, 0.5)},
    "guided": {"logits": Logits(guidance_scale=1.5, processors=[brief])},
    "protected": {"protect": True},
    "stop": {"prompt": Wording(stop=[","])},
}


@pytest.mark.parametrize("mode", ["recomputed", "simulmask"])
@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_decoding_leaves_a_sound_window(way, mode, monkeypatch):
    model, (options, history) = tiny("llama").wordy, MODES[mode]
    setup = model.setup(**options).amended(history=history)
    own = model.translator(setup, max_target_tokens=200, logits=BRIEF)

    def texts():
        talk, said = Talk(own, Lines(context=3), simulated=True, **WAYS[way]), []
        for line in ["Good day.", "Thank you. The house is small.", "Hello there.", "It is open."]:
            talk.feed(f"{line}\n")
            said += (one.translation for one in talk.catch_up() if isinstance(one, Finished))
            assert (said[-1].error, said[-1].capped) == (None, False)
            for turn in talk._context.turns:  # nothing that was only drafted stays behind
                pairs = zip(turn.ids, turn.groups, strict=True)
                target = [token for token, group in pairs if group is Group.TARGET]
                assert model.tokenizer.decode(target).strip() == turn.text
        assert talk._context.turns
        return [one.text for one in said], sum(one.computed_tokens for one in said)

    kept, tokens = texts()
    monkeypatch.setattr("simulmask.attention.tape.Tape.reuse", lambda *_: None)
    monkeypatch.setattr(own.engine.backend, "prepare", lambda _: None)
    afresh, more_tokens = texts()
    assert kept == afresh
    assert tokens < more_tokens


@pytest.mark.parametrize(
    "trouble", ["", "word " * 2000, " ".join(ENGLISH[:4])], ids=["empty", "failed", "capped"]
)
def test_context_does_not_reach_past_trouble(trouble):
    own = tiny("llama").wordy.translator(max_target_tokens=12, logits=BRIEF, protect=True)
    first, second, last = finished(Talk(own, Lines(context=3)), f"Good day.\n{trouble}\nThanks\n")
    assert first.text
    assert not first.capped
    assert second.capped or second.error or not trouble
    assert last.text == own.translate(["Thanks"])[0].text


def test_context_gives_way_to_a_line_that_needs_its_room():
    model = tiny("llama").wordy
    setup = model.setup(cache="keep", position_offset=128)
    own = model.translator(setup, policy=WaitK(200), logits=BRIEF)
    long = "the " * (setup.layout.max_source_tokens - 2)
    first, last = finished(Talk(own, Lines(context=3)), f"Good day.\n{long}\n")
    assert (first.capped, last.error) == (False, None)
    assert last.text == own.translate([long])[0].text


def test_a_talk_that_is_over_or_cancelled_leaves_nothing_in_the_cache():
    own, segmenter = tiny("llama").wordy.translator(max_target_tokens=200), Auto(context=3)
    gc.disable()
    try:
        list(document_sentences(own, segmenter, enumerate(["Good day. Thanks."] * 2)))
        assert not own.engine.backend.kept
    finally:
        gc.enable()
    talk = Talk(own, segmenter)
    talk.feed("Good day. The house is very small ")
    list(talk.catch_up())
    talk.cancel()
    assert not own.step()
    assert own.engine.backend.cache.held == len(own.setup.layout.prompt.prefix)


def test_a_resumed_run_has_the_context_of_an_unbroken_one(simulmask, tmp_path):
    Path("en").write_text("Good day.\nThank you.\nHello there.\nIt is open.\nThanks.\n")
    Path("ids").write_text("a\na\na\nb\nb\n")
    folder = tiny("llama").save(tmp_path / "model")
    command = f"model.name={folder}", "target_lang=fr", "data.source=en", "data.docids=ids"
    command += "segment=lines", "segment.context=2", "about=Bees.", "output_dir=run"
    command += (f"logits.processors=[{__name__}.brief]",)
    assert simulmask("eval", *command).status == 0
    whole = read_instances(log := Path("run/instances.log"))
    assert not any(one.capped for one in whole)
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:2]))
    assert "3 of 5" in simulmask("eval", *command).err
    assert [one.prediction for one in read_instances(log)] == [one.prediction for one in whole]


@pytest.mark.slow
def test_a_joined_sentence_is_not_left_out():
    own = Translator.from_pretrained("google-t5/t5-small", target_lang="de")
    done = finished(Talk(own, Auto(context=2)), "Good night. Thank you. It is small. Hello.")
    assert ["Nacht" in done[0].text, "ank" in done[1].text, "Hallo" in done[3].text] == [True] * 3
