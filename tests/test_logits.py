"""Logit control, against generate() and by worked example."""

from math import log

import pytest
import torch
import transformers as stock

from simulmask import Beam, Bias, HoldN, InputError, Logits, Offline, Sample, WaitK
from simulmask.corpora.glossary import read_glossary
from simulmask.text.languages import Language
from tests.support import oracles
from tests.support.models import tiny
from tests.support.streaming import LogitRecorder, assert_same_scores, force, token_ids
from tests.support.tokenizers import ENGLISH

LLAMA = tiny("llama")
VOCABULARY = LLAMA.setup().vocabulary
OFFLINE = {"cache": "recompute", "policy": Offline(), "max_target_tokens": 12}


class FavourEven(stock.LogitsProcessor):
    def __call__(self, input_ids, scores):
        return scores + (input_ids.sum(1, keepdim=True) % 3) * (torch.arange(scores.shape[1]) % 2)


def behind_a_token(processor):
    """For processors that take a decoder's start token for granted."""
    return lambda ids, scores: processor(torch.nn.functional.pad(ids, (1, 0)), scores)


def force_at(place, token):
    def processor(ids, scores):
        forced = torch.full_like(scores, -torch.inf).index_fill(1, torch.tensor(token), 0)
        return forced if ids.shape[1] == place else scores

    return processor


# From the ids that the model writes untouched, and its end ids: our setting, and its stock twin.
CONTROLS = {
    "repetition_penalty": lambda ids, ends: (0.3, stock.RepetitionPenaltyLogitsProcessor(0.3)),
    "no_repeat_ngram_size": lambda ids, ends: (1, stock.NoRepeatNGramLogitsProcessor(1)),
    "min_length": lambda ids, ends: (9, stock.MinLengthLogitsProcessor(9, ends)),
    "min_new_tokens": lambda ids, ends: (9, stock.MinNewTokensLengthLogitsProcessor(0, 9, ends)),
    "forced_bos": lambda ids, ends: (70, behind_a_token(stock.ForcedBOSTokenLogitsProcessor(70))),
    "forced_eos": lambda ids, ends: (True, stock.ForcedEOSTokenLogitsProcessor(12, ends)),
    "forced_tokens": lambda ids, ends: ([[1, 70]], force_at(1, 70)),
    "suppress_tokens": lambda ids, ends: (ids[:2], stock.SuppressTokensLogitsProcessor(ids[:2])),
    "begin_suppress_tokens": lambda ids, ends: (
        ids[:2],
        stock.SuppressTokensAtBeginLogitsProcessor(ids[:2], 0),
    ),
    "bias": lambda ids, ends: (
        [{"ids": ids[:2], "never": True}],
        behind_a_token(stock.NoBadWordsLogitsProcessor([ids[:2]])),
    ),
    "processors": lambda ids, ends: ([FavourEven()], FavourEven()),
    "temperature": lambda ids, ends: (0.5, stock.TemperatureLogitsWarper(0.5)),
    "top_k": lambda ids, ends: (30, stock.TopKLogitsWarper(30)),
    "top_p": lambda ids, ends: (0.95, stock.TopPLogitsWarper(0.95)),
}


@pytest.mark.parametrize("name", ["llama", "marian"])
@pytest.mark.parametrize("control", CONTROLS)
def test_each_control_equals_generate(control, name):
    model, sources = tiny(name).wordy, ENGLISH[:3]
    plain = max(token_ids(model.translator(**OFFLINE), sources)[0], key=len)
    value, processor = CONTROLS[control](plain, sorted(model.setup().vocabulary.end_ids))
    logits, recording = Logits(**{control: value}), LogitRecorder()
    translator = model.translator(logits=logits, search=recording, batch_size=2, **OFFLINE)
    for source, ids in zip(sources, token_ids(translator, sources)[0], strict=True):
        (expected,), output = oracles.generate(model.stock, translator, source, [processor])
        assert ids == expected
        ours = torch.stack([row.scores for row in recording.kept(source)])
        torch.testing.assert_close(ours, torch.cat(output.scores), atol=2e-4, rtol=0)
    translator = model.translator(logits=logits, search=Beam(2), **OFFLINE)
    expected, _ = oracles.generate(model.stock, translator, sources[0], [processor], num_beams=2)
    assert token_ids(translator, sources[:1])[0] == expected


def test_guidance_equals_generate_with_a_prompt_without_source():
    model = LLAMA.wordy
    translator = model.translator(logits=Logits(guidance_scale=2), **OFFLINE)
    prompt = translator.setup.layout.prompt
    negative = torch.tensor([[*prompt.prefix, *prompt.separator]])
    ours, _ = token_ids(translator, ENGLISH[:3])
    assert ours != token_ids(model.translator(**OFFLINE), ENGLISH[:3])[0]
    for source, ids in zip(ENGLISH, ours, strict=False):
        options = {"guidance_scale": 2.0, "negative_prompt_ids": negative}
        assert [ids] == oracles.generate(model.stock, translator, source, **options)[0]


@pytest.mark.parametrize("name", ["llama", "t5", "m2m"])
def test_guidance_follows_reads_and_rollbacks(name):
    model, recording = tiny(name), LogitRecorder()
    pairs = [(ENGLISH[0], "de la de le la de")]
    options = {"cache": "recompute", "policy": HoldN(1), "logits": Logits(guidance_scale=3)}
    translator, recording, _ = force(model, pairs, **options)
    target = model.tokenizer.encode(pairs[0][1], add_special_tokens=False)
    words = oracles.word_ids(translator, ENGLISH[0])
    for row in recording.rows[ENGLISH[0]]:
        seen, blind = (
            oracles.fresh_pass(
                model.stock, translator.setup.layout.prompt, words[:read], target[: row.written]
            ).log_softmax(-1)
            for read in (row.words_read, 0)
        )
        assert_same_scores(
            row.scores, 3 * (seen - blind) + blind, translator.setup.vocabulary, 1e-3
        )


def changes(logits, source="a b c", target="de la le", **options):
    """Per row computed: words read, target so far, and what the controls added to which text."""
    plain, changed = (
        force(LLAMA, [(source, target)], logits=one, policy=WaitK(1), **options)[1].rows[source]
        for one in (None, logits)
    )
    ids = VOCABULARY.encode(target)
    rows = []
    for before, after in zip(plain, changed, strict=True):
        gaps = (after.scores - before.scores).masked_fill(before.scores.isneginf(), 0)
        moved = {
            VOCABULARY.decode([i]): round(gaps[i].item(), 3) for i in gaps.nonzero()[:, 0].tolist()
        }
        rows.append((after.words_read, VOCABULARY.decode(ids[: after.written]), moved))
    return rows


def test_controls_see_the_target_across_chunks_and_forget_a_backtracked_token():
    rows = changes(Logits(no_repeat_ngram_size=1))
    assert [(read, text, sorted(moved)) for read, text, moved in rows[1:4]] == [
        (1, "de", ["de"]),
        (2, "de", []),  # " la" was chosen and dropped; "de" cannot open a word anyway
        (2, "de la", [" la", "de"]),
    ]


@pytest.mark.parametrize(
    ("given", "amount"),
    [
        ({"logit": -2}, -2),
        ({"odds": 0.5}, log(1.5)),
        ({"odds": -0.5}, log(0.5)),
        ({"odds": 0}, None),
        ({"odds": -1}, -torch.inf),
        ({"never": True}, -torch.inf),
    ],
)
def test_bias_matches_text_with_and_without_its_space_and_spares_the_end(given, amount):
    bias = [{"text": "le", **given}, Bias(ids=[LLAMA.tokenizer.eos_token_id], **given)]
    expected = {} if amount is None else dict.fromkeys(["le", " le"], round(amount, 3))
    assert changes(Logits(bias=bias))[0][2] == expected


def test_a_phrase_is_favoured_at_every_token_and_shunned_at_its_last():
    ids = list(VOCABULARY.encode("de la"))
    favoured, shunned = (changes(Logits(bias=[Bias(ids=ids, logit=x)])) for x in (1, -1))
    assert [moved for *_, moved in favoured[:2]] == [{"de": 1}, {"de": 1, " la": 1}]
    assert [moved for *_, moved in shunned[:2]] == [{}, {" la": -1}]


@pytest.mark.parametrize("search", [None, Beam(3), Sample(0)], ids=["greedy", "beam", "sample"])
@pytest.mark.parametrize("policy", [WaitK(1), HoldN(1)])
def test_a_bad_phrase_never_appears_even_across_chunks(policy, search):
    keen = [Bias(ids=[VOCABULARY.token(piece)], logit=12) for piece in (" de", " la", ",")]
    options = {"policy": policy, "search": search}

    def pairs(bad_words):
        translator = LLAMA.wordy.translator(
            logits=Logits(bias=keen, bad_words=bad_words), **options
        )
        ids, _ = token_ids(translator, ENGLISH[:6])
        return {VOCABULARY.decode(one[i : i + 2]) for one in ids for i in range(len(one) - 1)}

    bad = [" de la", " la de", " de de", " la la", " de,", " la,"]
    assert pairs([]) & {*bad}
    assert not pairs([phrase.strip() for phrase in bad]) & {*bad}


def test_the_order_can_be_changed():
    def allowed(**options):
        recording = LogitRecorder()
        logits = Logits(top_k=1, bias=[Bias(" de", logit=50)], **options)
        LLAMA.translator(search=recording, logits=logits, max_target_tokens=1).translate(["a"])
        return VOCABULARY.decode(recording.rows["a"][0].scores.isfinite().nonzero()[:, 0].tolist())

    assert allowed().strip() == "de" != allowed(order=["top_k"]).strip()


def test_top_p_keeps_the_least_number_of_tokens():
    recording = LogitRecorder()
    logits = Logits(top_p=0.001, min_tokens_to_keep=3)
    LLAMA.translator(search=recording, logits=logits).translate(["a"])
    assert {row.scores.isfinite().sum().item() for row in recording.rows["a"]} == {3}


def test_no_newline_after_a_colon_in_the_prompt_or_the_target():
    rows = changes(Logits(no_newline_after_colon=True), "a", "de: la")
    assert [(text, moved) for _, text, moved in rows if moved] == [
        (text, {"\n": -torch.inf}) for text in ("", "de:")
    ]


def test_a_forced_end_is_reported_as_capped():
    logits = Logits(forced_eos=True, min_length=3)
    assert LLAMA.wordy.translator(logits=logits, max_target_tokens=4).translate(["a"])[0].capped


@pytest.mark.parametrize("search", [None, Beam(2), Sample()], ids=["greedy", "beam", "sample"])
def test_ruling_out_every_token_is_said_clearly(search):
    logits = Logits(forced_tokens=[[1, " de"]], suppress_tokens=[" de"], min_length=2)
    with pytest.raises(InputError, match="logits settings rule out every one"):
        LLAMA.wordy.translator(logits=logits, search=search).translate(["a b"])


def test_a_glossary_term_is_favoured_from_when_it_is_read_until_it_is_written(tmp_path):
    (tmp_path / "terms.tsv").write_text("red cat\tle de\ndog\tla\n")
    logits = Logits(glossary=str(tmp_path / "terms.tsv"), glossary_logit=2)
    rows = changes(logits, "dogs Red CAT, b c", "de la le de la")
    assert [row for row in rows if row[2]] == [
        (3, "de la", {" le": 2}),
        (3, "de la le", {" le": 2, " de": 2}),
        (4, "de la le", {" le": 2, " de": 2}),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "cat\tchat\nyes, sir\toui\n",
        '\ufeffcat,chat\r\n\r\n"yes, sir",oui',
        "cat;chat;\n;;\nyes, sir;oui;\n",
        "Our terms\n\nSOURCE;Target\ncat;chat\nyes, sir;oui\n",
        "note\tFrench\ten\npet\tchat\tcat\n\toui\tyes, sir\n",
        "sep=;\nOur terms\ncat;chat\nyes, sir;oui\n",
        "# terms\ncat | chat\nyes, sir | oui\n",
    ],
)
def test_glossaries_as_people_save_them(tmp_path, text):
    (tmp_path / "terms").write_text(text, encoding="utf-8", newline="")
    terms = read_glossary(tmp_path / "terms", *map(Language.from_code, ("en", "fr")))
    assert terms == [("cat", "chat"), ("yes, sir", "oui")]


@pytest.mark.parametrize("text", ["cat,chat\ndog\n", "cat,chat\nyes, sir,oui\ndog,chien\n"])
def test_an_unclear_glossary_row_is_named(tmp_path, text):
    (tmp_path / "terms").write_text(text)
    with pytest.raises(InputError, match="line 2: expected a source term and a target term"):
        read_glossary(tmp_path / "terms", *map(Language.from_code, ("en", "fr")))
