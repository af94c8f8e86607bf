"""Settings per sentence, the cache's blocks, a step's outputs, events and recovery."""

import json
import random
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
import torch

from simulmask import (
    AlignAtt,
    Beam,
    Confidence,
    Finished,
    HoldN,
    InputError,
    Logits,
    Read,
    Sample,
    Translator,
    WaitK,
    Wording,
    Written,
)
from simulmask.attention import cache
from simulmask.decoding.search import OnePath
from simulmask.models import causal
from simulmask.models.runner import StepInput, TokenPlace
from simulmask.scoring.instances import read_instances
from tests.support import oracles
from tests.support.models import ALL, tiny
from tests.support.streaming import assert_same_logits, target_ids
from tests.support.tokenizers import ENGLISH, FRENCH

ENGINES = [("llama", "keep"), ("gemma2", "recompute"), ("t5", "recompute"), ("m2m", "keep")]
KINDS = [
    {},
    {"target_lang": "de", "policy": WaitK(1)},
    {"source_lang": "zh", "target_lang": "ja", "max_target_tokens": 9},
    {"prompt": Wording("Say {source} in {target_lang}:"), "policy": AlignAtt(max_lag=3)},
    {"search": Beam(3, num_hypotheses=2), "policy": HoldN(1)},
    {"search": Sample(), "seed": 5, "logits": Logits(temperature=1.5, top_k=20)},
    {"search": Sample(), "seed": 6, "policy": Confidence(0.05, max_lag=3)},
    {"logits": Logits(guidance_scale=1.5, repetition_penalty=2), "search": Beam(2)},
    {"stop_tokens": [","], "max_chunk_tokens": 2},
]
MIXED = list(zip(ENGLISH, KINDS, strict=False))


def outputs(results):
    """Without the counts of work, which grow when tokens are encoded again."""
    return [(one.chunks, one.hypotheses, one.error) for one in results]


def watch(translator, before):
    """Calls `before` with each step's input."""
    runner = translator.engine.backend.runner
    step = runner.step
    runner.step = lambda asked: (before(asked), step(asked))[1]


@pytest.mark.parametrize(("name", "mode"), ENGINES)
def test_sentences_with_their_own_settings_share_steps_and_equal_their_runs_alone(name, mode):
    model, sizes = tiny(name).wordy, []
    watch(translator := model.translator(cache=mode), lambda asked: sizes.append(len(asked.tapes)))
    together = translator.translate(MIXED)
    assert max(sizes) >= len(MIXED)
    for (sentence, settings), result in zip(MIXED, together, strict=True):
        own = dict(settings)
        task = {key: own.pop(key) for key in ("source_lang", "target_lang", "prompt") if key in own}
        if "seed" in own:
            own["search"] = Sample(own.pop("seed"))
        alone = model.translator(model.setup(cache=mode, **task), **own)
        assert alone.translate([sentence]) == [result]


def test_settings_are_checked_when_a_sentence_opens_and_never_go_stale():
    translator = tiny("llama").wordy.translator()
    for bad in ({"target_lang": "xx"}, {"search": "beam"}, {"seed": -1}, {"prompt": "{source}"}):
        with pytest.raises(InputError):
            translator.open(**bad)
    with pytest.raises(TypeError, match="'cache' is no setting of"):
        translator.open(cache="keep")
    assert not translator.step()
    logits = Logits(bad_words=["zz"])
    first = translator.translate(ENGLISH[:1], logits=logits)[0].text.split()[0]
    logits.bad_words.append(first)
    assert translator.translate(ENGLISH[:1], logits=logits)[0].text.split()[0] != first


def test_a_corpus_with_a_language_per_row(simulmask, llama_folder):
    rows = [("de", "Das Museum ist offen"), ("ZH", "博物馆开放了"), ("German", "Vielen Dank auch")]
    lines = [
        f"{source}\t{code}\t{text}" for source, (code, text) in zip(ENGLISH, rows, strict=False)
    ]
    Path("rows.tsv").write_text("\n".join(["Source\tTarget Lang\tReference", *lines]), "utf-8")
    model = f"model.name={llama_folder}", "model.dtype=float32", "data.source=rows.tsv"
    done = simulmask("eval", *model, "max_target_tokens=9", "output_dir=run")
    assert "en to zh: BLEU" in done.out
    logged = read_instances(Path("run/instances.log"))
    for one, (code, _) in zip(logged, rows, strict=True):
        alone = Translator.from_pretrained(llama_folder, target_lang=code, dtype="float32")
        (result,) = alone.translate([one.source], max_target_tokens=9)
        assert (one.prediction, one.delays) == (result.text, result.delays)
    log = Path("run/instances.log")
    near = [json.loads(line) for line in log.read_text().splitlines()]
    log.write_text(
        "".join(json.dumps(one | {"prediction": one["reference"][:-1]}) + "\n" for one in near)
    )
    simulmask("score", "run=run")
    scores = json.loads(Path("run/scores.json").read_text())
    chinese = sacrebleu.corpus_bleu([rows[1][1][:-1]], [[rows[1][1]]], tokenize="zh").score
    assert scores["by_language"]["en to zh"]["BLEU"] == chinese > 0
    assert scores["latency_unit"] == "word+character"
    talk = simulmask("eval", "segment=auto", *model, "target_lang=de")
    assert "line 3 of rows.tsv is en to zh" in talk.err


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_opening_feeding_and_cancelling_ends_with_no_block_held(monkeypatch, seed):
    """Beams fork, and the policies that draft roll back."""
    monkeypatch.setattr(cache, "_LEAST_CAPACITY", 16)
    (name, mode), chance = ENGINES[seed % 4], random.Random(seed)
    model = tiny(name).wordy
    translator = model.translator(cache=mode, batch_size=4, max_cache_tokens=[None, 150][seed // 4])
    manager, live = translator.engine.backend.cache, []

    def check(asked):
        new = np.concatenate([tape.blocks[tape.cached :] for tape in asked.tapes]).tolist()
        held = {
            block
            for tape in translator.engine.backend.scheduler.tapes
            for block in tape.held.tolist()
        }
        assert len(set(new)) == len(new)
        assert not held.intersection(new)
        assert all(manager.references[block] for block in (*held, *new))

    watch(translator, check)
    for _ in range(150):
        action = chance.choices(["open", "feed", "cancel", "step"], [2, 9, 0.5, 8])[0]
        if action == "open" or not live:
            sentence, settings = chance.choice(MIXED)
            live.append((translator.open(**settings), sentence.split(), sentence, settings))
        elif action == "step":
            translator.step()
        elif action == "cancel":
            live.pop(chance.randrange(len(live)))[0].cancel()
        elif (picked := chance.choice(live))[1]:
            picked[0].source.feed(picked[1].pop(0) + " ")
    for stream, words, *_ in live:
        stream.source.feed(" ".join(words))
        stream.source.close()
    while translator.step():
        pass
    expected = model.translator(cache=mode).translate([one[2:] for one in live])
    assert outputs(one[0].result() for one in live) == outputs(expected)
    assert manager.held == sum(map(len, manager.prefixes.values()))
    manager.recount(translator.engine.backend.scheduler.tapes, spare_prefixes=0)
    assert (manager.held, manager.capacity) == (0, 16)


def test_prefixes_and_a_beams_common_start_are_held_once():
    translator = tiny("llama").wordy.translator(search=Beam(4), policy=HoldN(2))
    manager, seen = translator.engine.backend.cache, []

    def note(asked):
        tapes = translator.engine.backend.scheduler.tapes
        starts = {(one.prompt.prefix, one.blocks[0]) for one in tapes if len(one.blocks)}
        seen.append((len(starts), manager.held, sum(len(one.ids) - one.shared for one in tapes)))

    watch(translator, note)
    translator.translate(
        [(one, {"target_lang": code}) for one in ENGLISH[:4] for code in ("fr", "de")]
    )
    starts, held, unshared = max(seen, key=lambda one: one[2])
    assert (starts, held < unshared / 2) == (2, True)


@pytest.mark.parametrize(("name", "mode"), ENGINES[:3])
def test_under_a_small_budget_the_output_is_the_same_only_later(name, mode):
    def run(budget):
        translator, held = tiny(name).translator(cache=mode, max_cache_tokens=budget), []
        watch(translator, lambda _: held.append(translator.engine.backend.cache.held))
        return outputs(translator.translate(ENGLISH[:10])), held

    (free, unbounded), (bounded, held), (starved, _) = map(run, (None, 120, 1))
    assert free == bounded == starved
    assert max(held) <= 120 < max(unbounded) / 2
    assert len(held) > len(unbounded)


@pytest.mark.parametrize(("name", "positions"), [("mistral", "contiguous"), ("bloom", "alibi")])
def test_a_long_backlog_goes_in_parts_to_the_same_result(monkeypatch, name, positions):
    setup = tiny(name).setup(cache="keep", positions=positions)
    expected = tiny(name).translator(setup, policy=WaitK(9)).translate(ENGLISH[:4])
    monkeypatch.setattr(causal, "MAX_SPAN_TOKENS", 3)
    assert tiny(name).translator(setup, policy=WaitK(9)).translate(ENGLISH[:4]) == expected


@pytest.mark.parametrize("name", ["llama", "gemma3", "bloom", "t5", "marian"])
def test_a_step_gives_any_rows_of_logits_hidden_states_and_attention(monkeypatch, name):
    monkeypatch.setattr(causal, "MAX_SPAN_TOKENS", 4)
    model = tiny(name)
    translator = model.translator(cache="recompute")
    layout, tapes, stock = translator.setup.layout, [], []
    for source, text in zip(ENGLISH[:2], FRENCH, strict=False):
        tapes.append(tape := layout.new_tape())
        tape.recall([f" {word}" for word in source.split()], target := target_ids(model, text)[:-1])
        inputs = oracles.stock_inputs(
            model.stock, layout.prompt, oracles.word_ids(translator, source), target
        )
        stock.append(model.stock(**inputs, output_hidden_states=True, output_attentions=True))
    rows = [
        TokenPlace(number, len(tapes[number].ids) - back)
        for number, back in [(1, 1), (0, 7), (1, 5)]
    ]
    output = translator.engine.backend.compute(StepInput(tapes, rows, [0, 1, 2], [1]))
    for line, (number, place) in enumerate(rows):
        own = stock[number]
        assert_same_logits(output.logits[line], own.logits[0, place])
        for layer, states in enumerate(own.get("hidden_states") or own.decoder_hidden_states):
            assert_same_logits(output.hidden[layer][line], states[0, place], 1e-3)
        weights = (own.get("attentions") or own.cross_attentions)[1][0, :, place].mean(0)
        assert_same_logits(output.attention[1][line, : len(weights)], weights)
    with pytest.raises(ValueError, match="backlog"):
        translator.engine.backend.compute(StepInput(tapes, [TokenPlace(0, 999)]))


@pytest.mark.parametrize("name", ALL)
def test_a_model_stays_usable_between_steps(name):
    model = tiny(name)
    translator = Translator(lent := deepcopy(model.stock), model.setup(), max_target_tokens=3)
    inputs = oracles.stock_inputs(lent, translator.setup.layout.prompt, [[5, 6, 7]])
    translator.translate(["Thanks a lot"])
    assert torch.equal(lent(**inputs).logits, model.stock(**inputs).logits)


def test_events_tell_a_sentence_in_order_and_a_property_moves_nothing():
    translator, events = tiny("llama").wordy.translator(policy=WaitK(2)), []
    live = translator.open(on_event=events.append)
    live.source.feed(ENGLISH[0])
    live.source.close()
    assert (translator.has_room, events) == (True, [])
    while translator.step():
        pass
    *news, last = events
    assert (type(last), last.translation, last.source) == (Finished, live.result(), ENGLISH[0])
    assert last.chunks == [one for one in news if isinstance(one, Written)]
    assert [one.text for one in last.chunks] == [one.text for one in live.chunks] != []
    for index, event in enumerate(news):
        if isinstance(event, Written):
            assert event.delay == sum(isinstance(one, Read) for one in news[:index])


@pytest.mark.filterwarnings("ignore:out of memory")
@pytest.mark.parametrize("sentences", [1, 6])
@pytest.mark.parametrize(("name", "mode"), ENGINES)
def test_running_out_of_memory_twice_halfway_through_a_step_harms_no_sentence(
    name, mode, sentences
):
    translator, calls = tiny(name).wordy.translator(cache=mode), []
    expected = translator.translate(MIXED[:sentences])

    def run_out(*_):
        calls.append(None)
        if len(calls) in (5, 6):
            raise torch.OutOfMemoryError("CUDA out of memory")

    translator.model.get_output_embeddings().register_forward_hook(run_out)
    assert outputs(translator.translate(MIXED[:sentences])) == outputs(expected)
    assert len(calls) > 6


@pytest.mark.filterwarnings("ignore:out of memory")
@pytest.mark.parametrize(
    ("fault", "native"),  # only a NaN gets as far as the kernels
    [(torch.nan, "1"), (torch.nan, "0"), (torch.OutOfMemoryError, "1"), (IndexError, "0")],
)
@pytest.mark.parametrize(("name", "mode"), ENGINES)
def test_a_sentence_that_breaks_the_model_harms_no_other(monkeypatch, name, mode, fault, native):
    monkeypatch.setenv("SIMULMASK_NATIVE", native)
    translator = tiny(name).wordy.translator(cache=mode, batch_size=3, max_target_tokens=12)
    sentences = ["I see", "I QQ see it all", "See", *["See it", "I see it all", "I do"] * 2]
    expected = translator.translate(sentences)
    encode = translator.setup.vocabulary.encode
    poison = min({*encode(" QQ")} - {*encode(" ".join(sentences).replace("QQ ", ""))})

    def spoil(_, inputs, output):
        if fault is not torch.nan and (inputs[0] == poison).any():
            raise fault("broken")
        return output.masked_fill((inputs[0] == poison)[..., None], torch.nan)

    for module in translator.model.modules():
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings > 300:
            module.register_forward_hook(spoil)
    results = list(translator.translations(sentences, keep_going=True))
    assert isinstance(results.pop(1).error, InputError if fault is torch.nan else fault)
    assert outputs(results) == outputs([expected[0], *expected[2:]])


@pytest.mark.parametrize(
    "answer", [lambda rows: 1 / 0, lambda rows: [], lambda rows: [10**6] * rows]
)
def test_a_broken_search_fails_its_own_sentence_alone(answer):
    class Broken(OnePath):
        def choose(self, scores, branches):
            return answer(len(branches))

    translator = tiny("llama").translator()
    good, bad = translator.translations(
        [ENGLISH[0], (ENGLISH[1], {"search": Broken()})], keep_going=True
    )
    assert ([good], bool(bad.error)) == (translator.translate(ENGLISH[:1]), True)
