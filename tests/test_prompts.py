"""Languages, prompts, and what each model is refused."""

from copy import deepcopy

import pytest
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

from simulmask import InputError, ModelCard, Translator, Wording
from simulmask.text.languages import Language
from simulmask.text.vocabulary import Vocabulary
from tests.support import tokenizers
from tests.support.models import Tiny, tiny
from tests.support.tokenizers import load

TURNS = "{% for m in messages %}BODY<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>model\n"


def prompt_text(model, **options):
    setup = model.setup(**options)
    return tuple(setup.layout.prompt.describe(setup.vocabulary).values())


def with_chat_template(template):
    tokenizer = deepcopy(load("byte_level"))
    tokenizer.chat_template = template
    return Tiny(tiny("llama").stock, tokenizer)


@pytest.mark.parametrize(
    ("typed", "code", "name", "unit"),
    [
        ("fr", "fr", "French", "word"),
        ("FR", "fr", "French", "word"),
        ("deu", "de", "German", "word"),
        ("french", "fr", "French", "word"),
        ("no", "no", "Norwegian", "word"),
        ("pt_BR", "pt-BR", "Portuguese (Brazil)", "word"),
        ("ko", "ko", "Korean", "word"),
        ("zh-CN", "zh-CN", "Chinese (China)", "character"),
        ("jpn_Jpan", "ja", "Japanese", "character"),
        ("th", "th", "Thai", "character"),
    ],
)
def test_languages(typed, code, name, unit):
    assert Language.from_code(typed) == Language(code, name, unit)


@pytest.mark.parametrize("typed", ["xx", "", "und", "french toast", "fr!"])
def test_unknown_languages(typed):
    with pytest.raises(InputError, match="unknown language"):
        Language.from_code(typed)


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "t5", "xlm-roberta", "byte_fallback"])
@pytest.mark.parametrize("word", [" </s>", " a</s>b", " <|endoftext|>", " <|im_end|>", " <pad>"])
def test_control_tokens_in_the_source_stay_text(name, word):
    tokenizer = load(name)
    ids = Vocabulary(tokenizer).encode(word)
    assert not set(ids) & set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    # T5 has no token for "<".
    assert Vocabulary(tokenizer).decode(ids) == (word.replace("<", "") if name == "t5" else word)


@pytest.mark.parametrize("name", ["gpt2", "t5", "xlm-roberta", "byte_fallback"])
def test_words_add_up_to_the_tokenizers_own_ids(name):
    vocabulary = Vocabulary(load(name))
    words = [
        token for word in tokenizers.ENGLISH[3].split() for token in vocabulary.encode(f" {word}")
    ]
    whole = load(name).encode(f"So: {tokenizers.ENGLISH[3]}", add_special_tokens=False)
    assert [*vocabulary.encode_markup("So:", opens_text=True), *words] == whole


def test_plain_prompt_opens_with_the_tokenizers_bos():
    model = tiny("mistral")
    prompt = model.setup().layout.prompt
    text = "Translate from English to French.\nEnglish:"
    assert list(prompt.prefix) == model.tokenizer.encode(text)
    assert model.setup().vocabulary.decode(prompt.separator) == "\nFrench:"


def test_a_trailing_space_in_the_template_changes_nothing():
    spaced, bare = (
        tiny("llama").setup(prompt=Wording(template)).layout.prompt
        for template in ("en: {source}\nfr: ", "en:{source}\nfr:")
    )
    assert spaced == bare


def test_chat_prompt():
    model = with_chat_template(TURNS.replace("BODY", ""))
    assert prompt_text(model, prompt=Wording("Say: {source}", "Use {target_lang}.")) == (
        "<s>system\nUse French.</s><s>user\nSay:",
        "</s><s>model",
    )


@pytest.mark.parametrize(
    "template",
    [
        TURNS.replace("BODY", "{{ raise_exception('no') if m.role == 'system' else '' }}"),
        TURNS.replace("messages %}BODY", "messages if m.role != 'system' %}"),
    ],
    ids=["rejected", "ignored"],
)
def test_without_a_system_role_the_instruction_goes_in_the_user_turn(template):
    wording = Wording("Say: {source}", "Use French.")
    prefix, _ = prompt_text(with_chat_template(template), prompt=wording)
    assert prefix == "<s>user\nUse French.\n\nSay:"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "no source"}, "exactly once"),
        ({"template": "{source} {langauge}:"}, "holds {langauge}"),
        ({"template": "en: {source}"}, "needs text after"),
        ({"chat": True}, "no chat template"),
    ],
)
def test_bad_prompts(options, message):
    with pytest.raises(InputError, match=message):
        tiny("llama").setup(prompt=Wording(**options)).varied(fields={})


@pytest.mark.parametrize(
    ("code", "mark"),
    [
        ("fr", "fra_Latn"),
        ("zh", "zho_Hans"),
        ("zh-TW", "zho_Hant"),
        ("ar", "arb_Arab"),
        ("pt-BR", "por_Latn"),
        ("no", "nob_Latn"),
    ],
)
def test_nllb_language_marks(code, mark):
    model = tiny("nllb")
    prompt = model.setup(target_lang=code).layout.prompt
    assert model.tokenizer.convert_ids_to_tokens(list(prompt.separator)) == ["</s>", mark]


@pytest.mark.filterwarnings("error")
def test_each_of_nllbs_codes_means_itself():
    found = [
        Language.from_code(code).match(FAIRSEQ_LANGUAGE_CODES) for code in FAIRSEQ_LANGUAGE_CODES
    ]
    assert found == FAIRSEQ_LANGUAGE_CODES


@pytest.mark.parametrize(
    ("code", "mark", "is_guess"),
    [
        ("ko", "kor_Hang", False),
        ("ak", "aka_Latn", False),
        ("tw", "twi_Latn", False),
        ("sr", "srp_Cyrl", False),
        ("sr-Latn", "srp_Cyrl", True),
        ("ps", "pbt_Arab", True),
        ("qu", "quy_Latn", True),
        ("ff", "fuv_Latn", True),
    ],
)
def test_a_guess_at_a_language_is_named(recwarn, code, mark, is_guess):
    assert Language.from_code(code).match(FAIRSEQ_LANGUAGE_CODES) == mark
    assert [mark in str(one.message) for one in recwarn] == [True] * is_guess


def test_marians_target_text_is_cut_by_the_targets_model(tmp_path):
    tokenizer = tokenizers.marian(tmp_path, target_text=tokenizers.FRENCH)
    translator = Tiny(tiny("marian").stock, tokenizer).translator(cache="recompute")
    ours, words = translator.rules().criteria.vocabulary, " ".join(tokenizers.FRENCH).split()
    expected = [tokenizer(text_target=word, add_special_tokens=False).input_ids for word in words]
    assert [list(ours.encode(f" {word}")) for word in words] == expected
    assert [list(translator.setup.vocabulary.encode(f" {word}")) for word in words] != expected


def test_m2m_language_marks():
    model = tiny("m2m")
    prompt = model.setup(source_lang="de", target_lang="zh-CN").layout.prompt
    assert (prompt.prefix[0], prompt.separator[1]) == tuple(
        map(model.tokenizer.get_lang_id, ("de", "zh"))
    )
    with pytest.raises(InputError, match="does not know Basque"):
        model.setup(target_lang="eu")


def test_marian_language_marks(tmp_path):
    model = Tiny(tiny("marian").stock, tokenizers.marian(tmp_path, [">>fr<<", ">>spa<<"]))
    (mark,) = model.setup(target_lang="es").layout.prompt.prefix
    assert model.tokenizer.convert_ids_to_tokens(mark) == ">>spa<<"
    for one in (model, tiny("marian")):
        with pytest.raises(InputError, match="opus-mt-en-de"):
            one.setup(target_lang="de")


def test_t5_small_says_what_to_use_for_other_pairs():
    with pytest.raises(InputError, match=r"en-de, en-fr, en-ro; for en-es use model\.name="):
        Translator.from_pretrained(tokenizers.HUB["t5"], target_lang="es")


def test_the_offset_must_leave_room_on_both_sides():
    for offset in (5, 2048):
        with pytest.raises(InputError, match="no room"):
            tiny("llama").setup(cache="keep", position_offset=offset)


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_a_folder_without_a_tokenizer_is_refused(tmp_path, name):
    tiny(name).stock.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="tokenizer"):
        ModelCard.load(tmp_path)
