"""Training examples, and their agreement with streaming."""

from copy import deepcopy
from functools import cache
from random import Random

import pytest
import torch

from simulmask import InputError, ReadWrite, WaitK, Wording
from simulmask.attention.tape import Group, KeptTape
from simulmask.config.training import TrainOptions
from simulmask.corpora.corpus import Corpus
from simulmask.models import causal
from simulmask.models.masked_pass import MaskedPass
from simulmask.text.chunker import Piece
from simulmask.text.prompt import Prompt
from simulmask.training import methods, verification
from simulmask.training.examples import Examples, RunDataset, replay
from simulmask.training.mask_picture import reading_order_mask
from simulmask.training.objectives.supervised import Supervised
from simulmask.training.pairs import Pair, Pairs
from simulmask.training.schedules import (
    AlignmentSchedule,
    ReadWriteSchedule,
    WaitKSchedule,
    reads_under,
)
from simulmask.training.verification import verify
from tests.support import oracles
from tests.support.models import ALIBI, POSITIONED, Tiny, tiny
from tests.support.tokenizers import ENGLISH, FRENCH

CORPUS = Corpus("sample", [ENGLISH[3], "Thanks", ENGLISH[8]], [FRENCH[3], "Merci bien", "Oui, oui"])
LLAMA = tiny("llama")
SCHEMES = [
    *((name, scheme) for name in POSITIONED for scheme in ("group", "contiguous", "arrival")),
    *((name, scheme) for name in ALIBI for scheme in ("alibi", "arrival")),
]
SCHEMES.remove(("gpt2", "contiguous"))


def check(model, policy=None, corpus=CORPUS, **options):
    setup = model.setup(cache="keep", **options)
    return verify(deepcopy(model.stock), setup, policy or WaitK(2), list(Pairs(corpus, setup)))


def test_the_worked_example():
    """Wait-2; source words of 1, 2, 1, 1 tokens; target chunks of 2, 1, 1 tokens."""

    class ByLength:
        def encode_word(self, word):
            return [0] * len(word)

    pair = Pair(["a", "bb", "c", "d"], [Piece("", (5, 6)), Piece("", (7,)), Piece("", (8,))], 9)
    tape = KeptTape(Prompt(prefix=(1, 1), separator=(2, 2)), ByLength())
    example = replay(tape, pair, reads_under(WaitK(2), pair))
    _, mask = reading_order_mask(example, source_sees_target=False)
    assert ["".join(".1"[seen] for seen in row) for row in mask.tolist()] == [
        *("1" * count + "." * (13 - count) for count in range(1, 8)),
        "11111..1.....",
        "11111..11....",
        "11111..111...",
        "111111.1111..",
        "111111111111.",
        "1111111111111",
    ]
    assert [example.ids[row] for row in example.rows] == [2, 5, 6, 7, 8]
    assert example.labels == [5, 6, 7, 8, 9]


@pytest.mark.parametrize(("name", "positions"), SCHEMES)
def test_training_equals_streaming(name, positions):
    verdict = check(tiny(name), positions=positions)
    assert verdict.mismatch < 1e-4
    assert verdict.leak < 1e-4
    assert verdict.compared_tokens > 25
    assert verdict.probed_tokens > 5


@pytest.mark.parametrize("policy", [WaitK(1), ReadWrite(3, 2)])
@pytest.mark.parametrize("name", ["llama", "gemma2", "gpt2", "bloom"])
def test_a_conversation_equals_streaming(name, policy):
    verdict = check(tiny(name), policy, turns=True)
    assert max(verdict.mismatch, verdict.leak) < 1e-4


def test_unspaced_scripts_and_a_template_that_ends_in_a_space():
    corpus = Corpus("cats", ["私は猫が 好きです。"], ["我很喜欢 3 只猫。"])
    wording = Wording("日本語: {source}\n中文: ")
    verdict = check(
        tiny("mistral"), corpus=corpus, source_lang="ja", target_lang="zh", prompt=wording
    )
    assert max(verdict.mismatch, verdict.leak) < 1e-4


@pytest.mark.parametrize("name", ["t5", "marian"])
def test_verify_takes_encoder_decoder_models(name):
    setup = tiny(name).setup()
    verdict = verify(deepcopy(tiny(name).stock), setup, WaitK(2), list(Pairs(CORPUS, setup)))
    assert max(verdict.mismatch, verdict.leak) < 1e-4


@pytest.mark.parametrize("name", ALIBI)
def test_the_unmodified_alibi_ablation_breaks_the_invariant(name):
    assert check(tiny(name), positions="alibi_unmodified").mismatch > 1e-2


def test_verify_catches_a_mask_that_shows_one_word_too_many(monkeypatch):
    def early(tape, pair, reads):
        return replay(tape, pair, [read + 1 for read in reads])

    monkeypatch.setattr(verification, "replay", early)
    verdict = check(LLAMA)
    assert min(verdict.mismatch, verdict.leak) > 1e-2


def test_the_command_fails_on_a_mask_that_hides_nothing(simulmask, monkeypatch, llama_folder):
    arguments = "verify", f"model.name={llama_folder}", "data.limit=2"
    assert simulmask(*arguments).status == 0
    honest = causal.visible
    monkeypatch.setattr(causal, "visible", lambda *a, **k: honest(*a, **k).fill_(True))
    outcome = simulmask(*arguments)
    assert (outcome.status, "FAILED" in outcome.err) == (1, True)


@cache
def examples(name, method, **options):
    method = getattr(methods, method)()
    setup = tiny(name).setup(cache=method.cache, turns=method.turns, **options)
    return Examples(Pairs(CORPUS, setup), method, WaitKSchedule(2))


def packed_logits(name, source):
    batch = [source.draw(index, "seed") for index in range(3)]
    model = deepcopy(tiny(name).stock)
    return batch, model, MaskedPass(model, source.pairs.setup).logits(batch)


@pytest.mark.parametrize("method", ["OfflineTuning", "PrefixTuning", "Conversational"])
@pytest.mark.parametrize("name", ["llama", "gemma2", "bloom", "falcon_rw"])
def test_the_baselines_are_plain_causal_passes(name, method):
    batch, _, logits = packed_logits(name, examples(name, method))
    stock = [tiny(name).stock(torch.tensor([one.ids])).logits[0, one.rows] for one in batch]
    torch.testing.assert_close(logits, torch.cat(stock), atol=1e-4, rtol=0)


def test_a_packed_batch_has_the_gradients_of_separate_stock_passes():
    """With arrival positions, of which this is also the independent check."""
    batch, model, logits = packed_logits(
        "llama", examples("llama", "SimulMask", positions="arrival")
    )
    logits.logsumexp(-1).sum().backward()
    stock = deepcopy(LLAMA.stock)
    for one in batch:
        is_target = torch.tensor(one.groups) >= Group.SEPARATOR
        mask = (is_target[:, None] | ~is_target).tril()
        output = stock(
            torch.tensor([one.ids]), attention_mask=oracles.stock_masks(stock.config, mask)
        )
        output.logits[0, one.rows].logsumexp(-1).sum().backward()
    for ours, theirs in zip(model.parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-3)


def test_a_conversation_alternates_and_ends_only_once_the_source_has():
    setup = LLAMA.setup(cache="keep", turns=True, prompt=Wording("Go.\nen: {source}\nfr:"))
    pair = Pairs(Corpus("", ["a b c d"], ["de la"]), setup)[0]
    example = replay(setup.layout.new_tape(), pair, [1, 2])
    assert LLAMA.tokenizer.decode(example.ids) == "Go.\nen: a\nfr: de\nen: b\nfr: la\nen: c d\nfr:"
    assert LLAMA.tokenizer.decode(example.labels) == " de la</s>"
    # The last token of a turn learns that its word is over.
    cues = [LLAMA.tokenizer.decode([example.ids[place], token]) for place, token in example.cues]
    assert cues == [" de la", " la</s>"]


def test_prefix_tuning_cuts_both_sides_and_learns_the_end_only_from_whole_pairs():
    setup = LLAMA.setup(prompt=Wording("{source} ="))
    source = Examples(
        Pairs(Corpus("", ["a b c"], ["de la le de"]), setup),
        methods.PrefixTuning(),
        WaitKSchedule(1),
    )
    drawn = (source.draw(0, str(seed)) for seed in range(40))
    assert {tuple(map(LLAMA.tokenizer.decode, (one.ids, one.labels))) for one in drawn} == {
        (" a = de", " de la"),
        (" a b = de la", " de la le"),
        (" a b c = de la le", " de la le de"),
        (" a b c = de la le de", " de la le de</s>"),
    }


def test_the_end_token_is_learnt_when_it_is_also_the_padding():
    tokenizer = deepcopy(LLAMA.tokenizer)
    tokenizer.pad_token = tokenizer.eos_token
    setup = Tiny(LLAMA.stock, tokenizer).setup(cache="keep")
    example = Examples(Pairs(CORPUS, setup), methods.SimulMask(), WaitKSchedule()).draw(1, "")
    masked_pass = MaskedPass(deepcopy(LLAMA.stock), setup)
    log_probabilities = masked_pass.logits([example]).log_softmax(-1)
    labels = [*tokenizer.encode(" Merci bien"), tokenizer.pad_token_id]
    expected = -log_probabilities[range(len(labels)), labels].sum()
    torch.testing.assert_close(Supervised(masked_pass).loss([example]), expected)


@pytest.mark.parametrize(
    ("schedule", "reads"),
    [
        (WaitKSchedule(2), [2, 3, 4, 5, 6]),
        (ReadWriteSchedule(n=4, m=3), [4, 4, 4, 7, 7]),
        (AlignmentSchedule(), [1, 3, 3, 3, 6]),
        (AlignmentSchedule(lag=1), [2, 4, 4, 4, 6]),
    ],
)
def test_schedules(schedule, reads):
    corpus = Corpus("", ["a b c d e f"], ["de 3,5 la le"], ["2-1 1?2 5-3 0-3"])
    assert schedule.reads(Pairs(corpus, LLAMA.setup())[0], Random(0)) == reads


def test_k_is_drawn_per_example():
    pair, schedule = Pairs(CORPUS, LLAMA.setup())[0], WaitKSchedule([3, 5, 7])
    assert {schedule.reads(pair, Random(seed))[0] for seed in range(30)} == {3, 5, 7}


@pytest.mark.parametrize(("line", "message"), [("0-2", "lies outside"), ("0:1", "not a link")])
def test_bad_alignments_are_reported_by_line(line, message):
    corpus = Corpus("", ["a", "a b"], ["de", "de la"], ["", line])
    with pytest.raises(InputError, match=f"line 2 of the alignments: .*{message}"):
        Pairs(corpus, LLAMA.setup())


def test_skipped_pairs_are_counted():
    corpus = Corpus("", ["a", "", "a", "a " * 300, "a " * 60], ["de", "de", "", "de", "de"])
    pairs = Pairs(corpus, LLAMA.setup(), max_length=60)
    assert pairs.summary() == "1 pairs used; skipped 2 empty, 2 too long"


def test_each_epoch_holds_every_pair_in_batches_of_like_length():
    setup = LLAMA.setup(cache="keep")
    source = Examples(
        Pairs(Corpus("", ENGLISH, FRENCH), setup), methods.SimulMask(), WaitKSchedule()
    )
    dataset = RunDataset(source, 4, TrainOptions(epochs=2))
    epochs = [[dataset[start + i] for i in range(16)] for start in (0, 16)]
    assert len(dataset) == 32
    assert epochs[0] != epochs[1]
    for epoch in epochs:
        assert sorted(setup.vocabulary.decode(one.labels).strip() for one in epoch) == sorted(
            FRENCH
        )
        batches = sorted([len(one.ids) for one in epoch[i : i + 4]] for i in range(0, 16, 4))
        assert oracles.flat(batches) == sorted(oracles.flat(batches))
