"""Small tokenizers of each kind, trained on the bundled sample, and real ones from the hub."""

import json
from functools import cache

import sentencepiece
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import (
    AutoTokenizer,
    M2M100Tokenizer,
    MarianTokenizer,
    NllbTokenizer,
    PreTrainedTokenizerFast,
)

from simulmask.corpora.corpus import SAMPLE_FOLDER

ENGLISH, FRENCH, GERMAN = (
    (SAMPLE_FOLDER / f"sample.{code}").read_text(encoding="utf-8").splitlines()
    for code in ("en", "fr", "de")
)
TEXT = [*ENGLISH, *FRENCH, *GERMAN, "Translate from English to French. English: French:"]
SPECIALS = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "bos_token": "<s>"}
HUB = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
    "t5": "google-t5/t5-small",
}


def byte_level():
    """As GPT-2, SmolLM2 and Qwen have."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=[*SPECIALS.values(), "<end_of_turn>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    )
    backend.train_from_iterator(TEXT, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, **SPECIALS)


def _pieces():
    backend = Tokenizer(models.BPE(unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.train_from_iterator(
        TEXT, trainers.BpeTrainer(vocab_size=400, special_tokens=list(SPECIALS.values()))
    )
    model = json.loads(backend.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def byte_fallback():
    """As Llama 2 and Mistral have: SentencePiece that adds a space, a BOS and byte tokens."""
    vocab, merges = _pieces()
    vocab |= {f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)}
    backend = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    backend.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    backend.post_processor = processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", vocab["<s>"])]
    )
    return PreTrainedTokenizerFast(tokenizer_object=backend, **SPECIALS)


def t5_like():
    backend = Tokenizer(models.BPE(*_pieces(), unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Metaspace()
    backend.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    return PreTrainedTokenizerFast(tokenizer_object=backend, **SPECIALS)


def nllb():
    return NllbTokenizer(*_pieces())


def _sentencepiece(path, text=TEXT, size=300):
    path.parent.mkdir(exist_ok=True)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text),
        model_prefix=path,
        vocab_size=size,
        character_coverage=1,
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(f"{path}.model")
    return f"{path}.model", list(map(model.id_to_piece, range(size)))


def _sentencepiece_files(folder, extra=()):
    model, own = _sentencepiece(folder / "spm")
    pieces = dict.fromkeys([*SPECIALS.values(), *own, *extra])
    (folder / "vocab.json").write_text(json.dumps({piece: i for i, piece in enumerate(pieces)}))
    return model, str(folder / "vocab.json")


def marian(folder, target_marks=(), target_text=None):
    other, pieces = _sentencepiece(folder / "to", target_text, 100) if target_text else (None, [])
    model, vocab = _sentencepiece_files(folder, [*target_marks, *pieces])
    target = "ROMANCE" if target_marks else "fr"
    return MarianTokenizer(model, other or model, vocab, source_lang="en", target_lang=target)


def m2m(folder):
    model, vocab = _sentencepiece_files(folder)
    return M2M100Tokenizer(vocab, model)


@cache
def load(name):
    return AutoTokenizer.from_pretrained(HUB[name]) if name in HUB else globals()[name]()
