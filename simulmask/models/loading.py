"""Fetching a model from the hub or a folder: first its description, later its weights."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import (
    CONFIG_MAPPING,
    AutoConfig,
    AutoTokenizer,
    BitsAndBytesConfig,
    GenerationConfig,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import cached_file

from simulmask.errors import InputError, NoTargetLanguage, first_line, require_extra
from simulmask.files import read_text
from simulmask.models.admission import Admission, admit
from simulmask.models.architecture import auto_class, is_remote, text_config
from simulmask.models.hardware import choose_device, choose_dtype
from simulmask.models.weights import BITS_AND_BYTES, Weights, choose_weights, pack_layers
from simulmask.runs.checkpoint import OVERRIDABLE, RECORD_FILE, RUN_FILE, TrainingRecord
from simulmask.text.languages import Language
from simulmask.text.vocabulary import Vocabulary
from simulmask.warning import collected_warnings, collecting_warnings, warn


@dataclass(frozen=True)
class ModelCard:
    """All of a model but its weights, which is enough to check settings and data.

    Example:
        >>> ModelCard.load("google-t5/t5-small").config.model_type
        't5'
    """

    config: PreTrainedConfig
    generation: GenerationConfig
    tokenizer: PreTrainedTokenizerBase
    record: TrainingRecord | None = None  # if simulmask trained it
    base: str | None = None  # if it is a peft adapter: the model that it adapts
    override: Collection[str] = ()  # settings that may contradict the record
    kind: type[PreTrainedModel] | None = None  # the model's class, if it is loaded already
    name: str | None = None  # if it was loaded by one
    warnings: Sequence[str] = ()  # from loading it

    @classmethod
    def of(cls, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> "ModelCard":
        """The card of a model that is already loaded."""
        kind = type(model) if isinstance(model, PreTrainedModel) else None
        return cls(model.config, model.generation_config, tokenizer, kind=kind)

    @classmethod
    @collecting_warnings()
    def load(
        cls,
        name: str | Path,
        *,
        trust_remote_code: bool = False,
        ignore_checkpoint: bool = False,
        override: Collection[str] = (),
    ) -> "ModelCard":
        """Read it from the hub or a folder.

        Args:
            trust_remote_code: lets the model's files run code of their own.
            ignore_checkpoint: drops all that `simulmask train` recorded.
            override: names of the recorded settings that may be contradicted.
        """
        if not set(override) <= set(OVERRIDABLE):
            raise InputError(f"model.override takes a list of {', '.join(OVERRIDABLE)}")
        if Path(name, RUN_FILE).exists() and not Path(name, RECORD_FILE).exists():
            raise InputError(f"the training in {name} is unfinished: run its command again")
        with explained(name):
            adapter = optional_file(name, "adapter_config.json")
            base = json.loads(read_text(adapter))["base_model_name_or_path"] if adapter else None
            record = optional_file(name, RECORD_FILE)
        if record and ignore_checkpoint:
            _warn_of_ignoring(record)
            record = None
        with explained(base or name):
            config = _load_config(base or name, trust_remote_code)
            admit(config)
            tokenizer = AutoTokenizer.from_pretrained(
                name if not base or optional_file(name, "tokenizer_config.json") else base,
                trust_remote_code=trust_remote_code,
            )
        # Without tokenizer files, transformers makes one that knows only its control tokens.
        if not set(tokenizer.get_vocab()) - {*tokenizer.all_special_tokens, "▁"}:
            raise InputError(f"{name} has no tokenizer files: save the tokenizer beside the model")
        try:
            generation = GenerationConfig.from_pretrained(base or name)
        except OSError:
            generation = GenerationConfig.from_model_config(config)
        trained = TrainingRecord.read(record) if record else None
        card = cls(config, generation, tokenizer, trained, base, tuple(override))
        return replace(card, name=str(name), warnings=tuple(collected_warnings()))

    def languages(self, source: str | None, target: str | None) -> tuple[Language, Language]:
        """As given, else those that it was trained on. The source falls back to English."""
        if self.record:
            source, target = self.record.languages(source, target)
        if not target:
            raise NoTargetLanguage("set target_lang: this model does not name one")
        return Language.from_code(source or "en"), Language.from_code(target)

    @property
    def names_its_source(self) -> bool:
        """True if it was trained from one language."""
        return bool(self.record and len({source for source, _ in self.record.language_pairs}) < 2)

    @cached_property
    def file(self) -> Callable[[str], Path | None]:
        """Finds a file beside the weights by its name, and asks the hub only once."""
        name = self.name and (Path(self.name).absolute() if Path(self.name).is_dir() else self.name)
        look_up = cache(lambda file: optional_file(name, file) if name else None)

        def find(file: str) -> Path | None:
            self.asked_files.add(file)
            return look_up(file)

        return find

    @cached_property
    def asked_files(self) -> set[str]:
        """The names that `file` has been called with."""
        return set()

    @cached_property
    def admission(self) -> Admission:
        return admit(self.config, self.kind)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tokenizer, self.end_ids)

    @property
    def end_ids(self) -> set[int]:
        ids: set[int | None] = set()
        for owner in (self.generation, self.config, text_config(self.config), self.tokenizer):
            value = getattr(owner, "eos_token_id", None)
            ids.update(value if isinstance(value, list) else [value])
        # Gemma's base config leaves out the token that ends a chat turn.
        ids.add(self.tokenizer.get_added_vocab().get("<end_of_turn>"))
        return {token for token in ids if token is not None}

    @property
    def banned_ids(self) -> set[int]:
        """Tokens that the model's makers rule out, such as Marian's padding."""
        singles = (word[0] for word in self.generation.bad_words_ids or () if len(word) == 1)
        own = self.admission.family.banned_ids(self.config)
        return {*singles, *(self.generation.suppress_tokens or ()), *own} - self.end_ids


def load_weights(
    name: str | Path,
    card: ModelCard,
    *,
    device: str | torch.device = "auto",
    dtype: str | torch.dtype = "auto",
    weights: str = Weights.STOCK,
    device_map: str | Mapping[str, int | str] | None = None,
) -> PreTrainedModel:
    """An adapter is merged into its base, unless that is quantised by bitsandbytes."""
    device = choose_device(device)
    dtype = choose_dtype(dtype, device)
    weights = _suited_weights(weights, card, device, dtype, is_spread=bool(device_map))
    options: dict[str, Any] = {"device_map": device_map} if device_map else {}
    if is_quantised := weights in BITS_AND_BYTES:
        require_extra("4bit", "bitsandbytes")
        options["quantization_config"] = BitsAndBytesConfig(
            **{f"load_in_{weights}": True}, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
        )
    if is_quantised or getattr(card.config, "quantization_config", None):  # these cannot be moved
        options.setdefault("device_map", {"": device})
    with explained(card.base or name):
        model, report = auto_class(card.config).from_pretrained(
            card.base or name,
            dtype=dtype,
            trust_remote_code=is_remote(card.config),
            output_loading_info=True,
            **options,
        )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}")
    card.admission.family.check_weights(model)  # packing hides what is tied
    for layer in model.modules() if is_quantised else ():
        # On first use in evaluation, bitsandbytes would repack them in a form that cannot train.
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    if card.base:
        from peft import PeftModel

        with explained(name):
            adapted: Any = PeftModel.from_pretrained(model, str(name))
        model = adapted.get_base_model() if is_quantised else adapted.merge_and_unload()
    if "device_map" not in options:
        model.to(device)
    pack_layers(model.eval(), Weights.STOCK if is_quantised else weights)
    return model


def without_weights(card: ModelCard, dtype: torch.dtype) -> PreTrainedModel:
    """For a process that is sent its share of them by another."""
    from accelerate import init_empty_weights

    with init_empty_weights(include_buffers=False):
        remote = is_remote(card.config)
        model = auto_class(card.config).from_config(
            card.config, dtype=dtype, trust_remote_code=remote
        )
    model.tie_weights()
    return model


def _suited_weights(
    asked: str, card: ModelCard, device: torch.device, dtype: torch.dtype, *, is_spread: bool
) -> Weights:
    weights = choose_weights(asked, device, dtype)
    if card.record and card.record.load_in_4bit:
        return Weights.FOUR_BIT
    if weights in (Weights.PACKED, Weights.INT8) and (
        is_spread or not card.admission.packs_weights
    ):
        if asked.lower() != "auto":
            raise InputError(f"model.weights={asked} suits neither a device map nor every model")
        return Weights.STOCK
    return weights


def _load_config(name: str | Path, trust_remote_code: bool) -> PreTrainedConfig:
    """Where transformers has the architecture, its code is used: a model's own is often older."""
    settings, _ = PreTrainedConfig.get_config_dict(name)
    is_known = settings.get("model_type") in CONFIG_MAPPING
    if "auto_map" in settings and not (is_known or trust_remote_code):
        raise InputError(f"{name} brings its own code: model.trust_remote_code=true lets it run")
    if "auto_map" in settings and is_known and trust_remote_code:
        warn(f"transformers' code is used for {name}, not the model's own")
    return AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code and not is_known)


def _warn_of_ignoring(path: Path) -> None:
    stored = "all that it stores"
    with suppress(InputError):  # a damaged record is one reason to ignore it
        stored = TrainingRecord.read(path).summary
    warn(f"ignore_checkpoint drops {stored}; model.override=[NAME] changes one setting alone")


def optional_file(name: str | Path, file: str) -> Path | None:
    path = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
    return Path(path) if path else None


@contextmanager
def explained(name: str | Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the hub, safetensors and tokenizers each have their own kinds
        where = "" if Path(name).is_dir() else ", which is no folder here, from the hub"
        raise InputError(f"cannot load model '{name}'{where}: {first_line(error)}") from error
