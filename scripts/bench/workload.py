"""A model, and sentences with the targets that every system is made to write."""

import argparse
import json
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from typing import Any, NamedTuple

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from simulmask import ModelCard, Setup, StopTokenCriteria
from simulmask.corpora.corpus import SAMPLE_FOLDER, Corpus
from simulmask.models.hardware import choose_device, choose_dtype
from simulmask.models.loading import load_weights


def _llama(vocabulary: int, width: int, inner: int, layers: int, *heads: int) -> dict[str, Any]:
    return {
        "model_type": "llama",
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads[0],
        "num_key_value_heads": heads[1],
        "tie_word_embeddings": True,
    }


SHAPES = {
    "tiny": _llama(2048, 32, 48, 2, 4, 2),
    "smollm2-135m": _llama(49152, 576, 1536, 30, 9, 3),
    "llama-1.2b": _llama(128256, 2048, 8192, 16, 32, 8),
    "t5-small": {"model_type": "t5", "decoder_start_token_id": 0},
}


class Pair(NamedTuple):
    source: str
    target: list[int]  # up to the end token


@dataclass
class Workload:
    model_name: str
    source: str
    reference: str
    target_lang: str
    device: str
    dtype: str

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--model",
            default="smollm2-135m",
            help=f"a hub id or folder, or random weights in the shape of {', '.join(SHAPES)}",
        )
        parser.add_argument("--source", help="English text; default: the bundled sample")
        parser.add_argument("--reference")
        parser.add_argument("--target-lang", default="fr")
        parser.add_argument("--device", default="auto")
        parser.add_argument("--dtype", default="auto")

    @classmethod
    def of(cls, args: argparse.Namespace) -> "Workload":
        if bool(args.source) != bool(args.reference):
            raise SystemExit("--source and --reference go together")
        source = args.source or SAMPLE_FOLDER / "sample.en"
        reference = args.reference or SAMPLE_FOLDER / f"sample.{args.target_lang}"
        return cls(args.model, source, reference, args.target_lang, args.device, args.dtype)

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus.read(self.source, self.reference)

    @cached_property
    def card(self) -> ModelCard:
        if self.model_name not in SHAPES:
            return ModelCard.load(self.model_name)
        ids = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": None}
        config = transformers.AutoConfig.for_model(**SHAPES[self.model_name], **ids)
        tokenizer = train_tokenizer(self.corpus, config.vocab_size, config.is_encoder_decoder)
        return ModelCard(config, transformers.GenerationConfig.from_model_config(config), tokenizer)

    @cached_property
    def setup(self) -> Setup:
        cache = "recompute" if self.card.config.is_encoder_decoder else "keep"
        return Setup.resolve(self.card, target_lang=self.target_lang, cache=cache)

    @cached_property
    def criteria(self) -> StopTokenCriteria:
        return StopTokenCriteria(32, self.setup.vocabulary, unit=self.setup.task.target.unit)

    @property
    def hardware(self) -> tuple[torch.device, torch.dtype]:
        device = choose_device(self.device)
        return device, choose_dtype(self.dtype, device)

    def pairs(self, count: int) -> list[Pair]:
        """The corpus's first sentences, over again if it has too few; the longest first."""
        setup, corpus = self.setup, self.corpus
        targets = dict(filter(all, zip(corpus.sources, corpus.references, strict=True)))
        encode, unit = setup.layout.prompt.encode_target, setup.task.target.unit
        pairs = [
            Pair(source, list(encode(target, setup.vocabulary, unit)))
            for source, target in islice(cycle(targets.items()), count)
        ]
        return sorted(pairs, key=lambda pair: -len(pair.source))

    def model(self) -> transformers.PreTrainedModel:
        device, dtype = self.hardware
        if self.model_name not in SHAPES:
            return load_weights(self.model_name, self.card, device=device, dtype=dtype)
        torch.manual_seed(0)
        with device:
            model = self.architecture(dtype)
        for weight in model.parameters():
            weight.data.copy_(weight.bfloat16())  # as all three were published
        return model.eval()

    def architecture(self, dtype: torch.dtype) -> transformers.PreTrainedModel:
        config = self.card.config
        kind = "Seq2SeqLM" if config.is_encoder_decoder else "CausalLM"
        return getattr(transformers, f"AutoModelFor{kind}").from_config(config, dtype=dtype)


def train_tokenizer(corpus: Corpus, size: int, ends_text: bool) -> Any:
    """A small vocabulary, so that words are cut into pieces as a real tokenizer would."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    if ends_text:
        backend.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    text = [*corpus.sources, *corpus.references]
    trainer = trainers.BpeTrainer(
        vocab_size=min(2048, 300 + len({word for line in text for word in line.split()})),
        special_tokens=["<pad>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(text, trainer)
    # Fill it up to the model's size with pieces that no text has.
    vocabulary, merges = backend.get_vocab(), json.loads(backend.to_str())["model"]["merges"]
    vocabulary |= {f"Ġ{token}Ġ": token for token in range(len(vocabulary), size)}
    backend.model = models.BPE(vocabulary, list(map(tuple, merges)))
    roles = dict.fromkeys(("pad_token", "bos_token", "unk_token"), "<pad>")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>", **roles)
