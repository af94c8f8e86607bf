"""The protections against scripted and random models, whose every step is known or arbitrary."""

from random import Random

import pytest

from simulmask import (
    Auto,
    Beam,
    Confidence,
    Finished,
    HoldN,
    Lines,
    Lsg,
    Offline,
    Read,
    Talk,
    WaitK,
)
from simulmask.decoding.guard import Guard
from simulmask.decoding.search import Forced, OnePath
from simulmask.text.languages import Language
from simulmask.text.loops import has_loop
from simulmask.text.spelling import completed
from simulmask.text.vocabulary import HOLE, Vocabulary
from tests.support import tokenizers
from tests.support.models import Tiny, tiny

TEXT = "the cat SAW A DOG. Dr. Lee etc. It no no and we ½ −5 Łuk 🙂 “Why?” so, 3. Stop! ..."
WORDS = TEXT.split()


class Script(OnePath):
    """Goes on with the first of its texts that fits the target so far, and is not ruled out."""

    def __init__(self, model, *texts):
        end = model.tokenizer.eos_token_id
        self.targets = [[*model.setup().vocabulary.encode(f" {text}"), end] for text in texts]

    def choose(self, scores, branches):
        return [
            next(
                target[len(written)]
                for target in self.targets
                if target[: len(written)] == written and row[target[len(written)]].isfinite()
            )
            for row, written in zip(scores, (one.target_ids for one in branches), strict=True)
        ]


@pytest.fixture(scope="module")
def t5_words():
    """A random model with t5-small's tokenizer."""
    tokenizer, model = tokenizers.load("t5"), tiny("t5").stock
    config = type(model.config).from_dict(model.config.to_dict() | {"vocab_size": len(tokenizer)})
    return Tiny(type(model)(config).eval(), tokenizer)


def scripted(model, source, *texts, policy=None, **settings):
    translator = model.translator(max_target_tokens=None, protect=True)
    search = Script(model, *texts)
    return translator.translate([source], search=search, policy=policy or Offline(), **settings)[0]


SOURCE = "We took the early train to the coast and then walked along the beach for hours."
LOOP = "nous avons pris" + " le petit train" * 9


def test_a_loop_is_taken_back_to_its_start_and_the_sentence_goes_on():
    rest = "nous avons pris le petit train vers la mer"
    result = scripted(tiny("llama"), SOURCE, LOOP, rest)
    assert (result.text, result.protections) == (rest, {"loops": 1})
    bare = scripted(tiny("llama"), SOURCE, LOOP, protect=False)
    assert bare.text == LOOP


def test_a_loop_ends_a_target_that_is_as_long_as_its_source():
    assert scripted(tiny("llama"), "We took the train.", LOOP).text == LOOP[:30]


def test_a_loop_makes_the_policy_read_before_the_model_must_choose_again():
    result = scripted(
        tiny("llama"), SOURCE, "un train train train", "un train train ici", policy=WaitK(1)
    )
    assert (result.text, result.delays) == ("un train train ici", [1, 2, 3, 5])


def test_a_run_of_marks_is_a_loop_too():
    assert scripted(tiny("llama"), "Hello.", "bonjour" + "!" * 40).text == "bonjour!!!!!"


class Hasty(Script):
    """Ends after its first token for as long as only one word is read."""

    def choose(self, scores, branches):
        is_early = len(branches[0].target_ids) == branches[0].words_read == 1
        return [self.targets[0][-1]] if is_early else super().choose(scores, branches)


@pytest.mark.parametrize(
    ("texts", "written"),
    [(["s ▁bien", "▁bien"], "3 bien"), ([", 5 ▁bien", ", ▁bien"], "3, bien")],
)
def test_an_ended_word_takes_punctuation_and_nothing_else(t5_words, texts, written):
    ids = t5_words.tokenizer.convert_tokens_to_ids
    search = Hasty(t5_words)
    search.targets = [ids(f"▁3 {text} </s>".split()) for text in texts]
    translator = t5_words.translator(protect=True, search=search, policy=WaitK(1))
    assert translator.translate(["Three more here."])[0].text == written


def test_a_search_that_insists_is_obeyed():
    model = tiny("llama")
    search = Forced({SOURCE: Script(model, "non non non merci").targets[0]})
    translator = model.translator(max_target_tokens=None, protect=True, search=search)
    assert translator.translate([SOURCE])[0].text == "non non non merci"


@pytest.mark.parametrize(
    ("source", "target", "is_loop"),
    [
        ("We are wrong.", "Nous nous trompons.", False),
        ("We are wrong.", "Nous nous nous trompons.", True),
        ("Go, go, go!", "Allez, allez, allez !", False),
        ("Go, go, go!", "Allez, allez, allez, allez !", True),
        ("It is cold today.", "Il fait froid il fait froid", True),
        ("It is cold, it is cold.", "Il fait très froid, il fait très froid.", False),
        ("A dog runs.", "un chien court ici, un chien court là et un chien court", True),
        ("Thanks a lot.", "非常感谢非常感谢非常感谢", True),
        ("Hand in hand through town.", "main dans la main dans la ville", False),
        ("It is funny.", "C'est drôle hahahahahaha", True),
        ("Hahahaha.", "Hahahahahaha.", False),
        ("A billion.", "1000000000", False),
        ("No.", "non,non,non", True),
        ("Thanks.", "谢谢你", False),
        ("It is late.", "Il est tard ... ... ...", True),
    ],
)
def test_a_loop_is_what_the_source_does_not_repeat(source, target, is_loop):
    assert has_loop(source, target) == is_loop


@pytest.mark.parametrize("holes", ["un Xqãzk ici", "un ¤ ¤ ¤ ici"])
def test_a_word_with_a_hole_that_nothing_fills_is_chosen_again(t5_words, holes):
    result = scripted(t5_words, "It is a fish.", holes, "un poisson ici")
    assert (result.text, result.protections) == ("un poisson ici", {"spelling": 1})
    assert result.unwritable_tokens == 0


@pytest.mark.parametrize(
    ("source", "model_writes", "written"),
    [
        ("It is −5 here.", "il fait 5 ici", "il fait −5 ici"),
        ("From 5 to −5.", "de 5 à −5", "de 5 à −5"),
        ("Pay ¥40 now.", "payez 40 ¥ ici", "payez 40 ¥ ici"),
        ("Pay ¥40 now.", "payez 40 ici", "payez 40 ici (¥40)"),
        ("Ask Erdoğan now.", "demandez Erdogan", "demandez Erdoğan"),
        ("It is naïve.", "c'est simple", "c'est simple"),
        ("So x ≤ y and y ≠ z.", "ainsi x ≤ y et y ≠ z", "ainsi x ≤ y et y ≠ z"),
        ("At least x < y.", "À la fin x < y", "À la fin x < y"),
        ("Use {name} here.", "prenez {nom} ici", "prenez {nom} ici"),
        ("The ﬁle is big…", "le file est grand...", "le file est grand..."),
        ("One 🙂 two three 🙂", "un deux trois", "un 🙂 deux trois 🙂"),
        ("Good job👍 my friend", "bon travail mon ami", "bon travail 👍 mon ami"),
        ("It is 68℉.", "il fait 68 °F", "il fait 68 °F"),
        ("We try.", "nous ¤ essayons", "nous essayons"),
        ("Thanks.", "¤ Merci", "Merci"),
        ("¿Really?", "vraiment", "vraiment"),
    ],
)
def test_characters_go_where_the_model_put_them_or_else_follow(
    t5_words, source, model_writes, written
):
    assert scripted(t5_words, source, model_writes).text == written


@pytest.mark.parametrize(
    ("seen", "code", "word"),
    [
        ("_tre", "fr", "Être"),
        ("ma_s", "fr", "maïs"),
        ("_nderungswunschzettel", "de", "Änderungswunschzettel"),
        ("_", "de", None),
        ("Xq_zk", "fr", None),
        ("No_l", "sw", None),
    ],
)
def test_a_hole_takes_the_letter_that_makes_a_word(seen, code, word):
    vocabulary = Vocabulary(tokenizers.load("t5"))
    assert completed(seen.replace("_", HOLE), Language.from_code(code), vocabulary) == word


def test_a_tokenizer_that_lacks_nothing_is_shown_everything():
    guard = Guard(tiny("llama").setup())
    assert [guard.shown(f" {word}") for word in WORDS] == [f" {word}" for word in WORDS]
    assert guard.rest(WORDS, "rien") == []


POLICIES = [WaitK(1), WaitK(3), HoldN(1), Confidence(0.01, min_lag=1), Lsg(0.9, 0.01)]


@pytest.fixture(scope="module", params=["llama", "t5"])
def babbler(request):
    return tiny(request.param).wordy.translator(max_target_tokens=None, protect=True)


def test_each_sentence_of_a_line_gets_a_fresh_cache(babbler):
    sentences = tokenizers.ENGLISH[:3]
    (line,), parts = babbler.translate([" ".join(sentences)]), babbler.translate(sentences)
    assert line.text == " ".join(part.text for part in parts if part.text)
    assert line.computed_tokens == sum(part.computed_tokens for part in parts)


@pytest.mark.parametrize("seed", range(10))
def test_unread_words_change_nothing(babbler, seed):
    random = Random(seed)
    start = random.choices(WORDS, k=random.randint(1, 7))
    lines = [" ".join(start + random.choices(WORDS, k=random.randint(1, 4))) for _ in range(3)]
    results = babbler.translate(lines, policy=POLICIES[seed % len(POLICIES)])
    early = [[chunk for chunk in one.chunks if chunk.delay <= len(start)] for one in results]
    assert early[0] == early[1] == early[2]


@pytest.mark.parametrize("segmenter", [Auto(), Lines()], ids=["auto", "lines"])
@pytest.mark.parametrize("seed", range(4))
def test_every_character_is_read_once_however_the_text_is_cut(babbler, segmenter, seed):
    random = Random(seed)
    text = " ".join(random.choices(WORDS, k=14))
    cuts = sorted(random.sample(range(len(text)), 9))
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    events, whole = (list(Talk(babbler, segmenter).follow(fed)) for fed in (pieces, [text]))
    assert "".join(event.text for event in events if isinstance(event, Read)) == f" {text}"
    assert events == whole
    done = [event for event in events if isinstance(event, Finished)]
    assert " ".join(sentence.source for sentence in done) == text
    for sentence in done:
        assert sentence.translation.error is None
        assert HOLE not in sentence.translation.text


@pytest.mark.parametrize("settings", [{}, {"search": Beam(2)}, {"policy": HoldN(0)}])
def test_a_model_that_babbles_writes_no_loop_and_guesses_change_nothing(babbler, settings):
    sources = tokenizers.ENGLISH[:4]
    bare = babbler.translate(sources, protect=False, max_target_tokens=60, **settings)
    assert any(has_loop(source, one.text) for source, one in zip(sources, bare, strict=True))
    together = babbler.translate(sources * 5, **settings)[:4]  # too many for guesses
    for source, result in zip(sources, together, strict=True):
        assert not has_loop(source, result.text)
        assert babbler.translate([source], **settings)[0].chunks == result.chunks
