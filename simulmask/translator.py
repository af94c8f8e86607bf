"""The public API."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count, islice
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from simulmask.attention.tape import Tape
from simulmask.config.decoding import DecodingConfig, EngineOptions
from simulmask.config.task import ModelConfig
from simulmask.declaring import takes
from simulmask.decoding.engine import Engine
from simulmask.decoding.local import LocalBackend
from simulmask.decoding.needs import checked_needs
from simulmask.decoding.remote import RemoteBackend
from simulmask.decoding.results import Chunk, Drafted, Event, Finished, Translation, Written
from simulmask.decoding.rollout import Rollout, log_probs
from simulmask.decoding.rules import OutputRules, RulesCache
from simulmask.decoding.settings import DEFAULTS, Settings, takes_settings
from simulmask.decoding.stream import Stream
from simulmask.errors import InputError
from simulmask.models.fingerprints import loaded_state
from simulmask.models.graphs import CudaGraphs, check_graphs
from simulmask.models.hardware import choose_device, input_device
from simulmask.models.loading import ModelCard, load_weights
from simulmask.models.masked_pass import MaskedPass
from simulmask.models.served import SERVED, ServedModel
from simulmask.models.setup import Setup
from simulmask.models.weights import PackedLinear, Weights
from simulmask.text.source import Source
from simulmask.warning import warn

_CPU = torch.device("cpu")
_NOT_KEYWORDS = "model", "preset", "segment", "speech", "recogniser"
Sentence = str | tuple[str, Mapping[str, Any]]  # perhaps with settings of its own


class Translator:
    """Translates sentences while they arrive, many at once. Use it from one thread at a time.

    Args:
        model: a transformers model. Between steps it stays usable as it was.
        setup: the model's languages, prompt and cache mode.
        config: what it was loaded by, if it was.
        **settings: the default `Settings` of every sentence; and `batch_size`, `max_cache_tokens`
            and `cuda_graphs`, as for the commands.

    Example:
        >>> sentences = ["Good night", ("Thanks", {"target_lang": "fr"})]
        >>> [one.text for one in translator.translate(sentences)]
        ['Gute Nacht', 'Merci']
    """

    @takes(EngineOptions, Settings)
    def __init__(
        self,
        model: PreTrainedModel | ServedModel,
        setup: Setup,
        config: DecodingConfig | None = None,
        **settings: Any,
    ) -> None:
        self.model: Any = model
        if isinstance(model, ServedModel):
            self.device, self.dtype, named = _CPU, "auto", model.config
        else:
            self.device = input_device(model.eval())
            self.dtype = str(model.dtype).removeprefix("torch.")
            named = ModelConfig(name=model.name_or_path or type(model).__name__)
        config = config or DecodingConfig(model=named, position_offset=setup.task.position_offset)
        self.config = replace(config, **EngineOptions.take_from(settings))
        self.loaded_state: str | None = None  # while it lasts, files stand for the model
        self.settings = DEFAULTS.override(**settings)
        self._rules = RulesCache(setup, self.device)
        self.setup = self._rules[self.settings].setup
        self._numbers = count()
        self._learns = False
        if self.config.cuda_graphs:
            is_8bit = getattr(model, "is_loaded_in_8bit", False)
            devices = len(set(getattr(model, "hf_device_map", {}).values()))
            check_graphs(setup.card, self.device, is_8bit=is_8bit, devices=devices)
        if (obstacle := setup.card.admission.obstacle) and not self.config.model.url:
            again = "every token again at each step"
            if setup.card.admission.resumption:
                again = "the translation so far again after each source word"
            warn(f"{obstacle}; so it runs on the stock tier, which computes {again}")
        self.engine = self._new_engine()

    @classmethod
    @takes(Settings, DecodingConfig, ModelConfig, but=_NOT_KEYWORDS)
    def from_pretrained(cls, name: str | os.PathLike[str], **settings: Any) -> "Translator":
        """Load a model by hub id or folder. Bad settings are refused before its weights load.

        Args:
            **settings: those of `simulmask translate`, without `model.` before any. Parts such as
                the policy are objects, as in `Settings`.
        """
        for key in settings.keys() & {"device", "dtype"}:  # they may be torch's objects
            settings[key] = str(settings[key]).removeprefix("torch.")
        model = ModelConfig(name=os.path.expanduser(name), **ModelConfig.take_from(settings))
        own = Settings.take_from(settings)
        config = DecodingConfig(model=model, **settings)
        setup = Setup.resolve(
            ModelCard.load(model.name, **model.card_options),
            **{key: getattr(config, key) for key in ("cache", "positions", "position_offset")},
            **{key: own.pop(key, None) for key in ("source_lang", "target_lang", "prompt")},
        )
        translator = cls.load(config, setup, own)
        if not model.url:
            translator.loaded_state = loaded_state(translator.model, model.name, setup.card.base)
        return translator

    @classmethod
    def load(
        cls,
        config: DecodingConfig,
        setup: Setup,
        settings: Mapping[str, Any],
        weights: Callable[..., PreTrainedModel] = load_weights,
    ) -> "Translator":
        """The `weights` are loaded only once the rest is known to be sound."""
        model = config.model
        device = _CPU if model.url else choose_device(config.device)
        if config.cuda_graphs:
            check_graphs(setup.card, device, is_8bit=model.weights.lower() == Weights.EIGHT_BIT)
        asked = DEFAULTS.override(**settings)
        own = RulesCache(setup, device)[asked].setup
        own = own.amended(about=asked.about) if asked.about else own
        checked_needs(asked, own, SERVED if model.url else None)
        if model.url:
            (served := ServedModel(model, setup.card)).check_tokenizer()
            return cls(served, setup, config, **settings)
        how = {key: getattr(model, key) for key in ("dtype", "weights", "device_map")}
        loaded = weights(model.path, setup.card, device=config.device, **how)
        return cls(loaded, setup, config, **settings)

    @property
    def has_room(self) -> bool:
        """True if another sentence would join the very next step."""
        return self.engine.has_room

    def rules(self, **settings: Any) -> OutputRules:
        """What a sentence with these `Settings` is decoded by. Bad ones raise InputError."""
        own = self.settings.override(**settings)
        checked_needs(own, self.setup, self.engine.backend.capabilities)
        return self._rules[own].with_texts(own)

    @takes_settings
    def open(
        self,
        source: Source | None = None,
        *,
        tape: Tape | None = None,
        on_event: Callable[[Event], object] | None = None,
        on_draft: Callable[[Drafted], object] | None = None,
        **settings: Any,
    ) -> Stream:
        """Start a live sentence: feed its `source`, and call `step`.

        Args:
            source: text that has arrived already; by default it starts empty.
            tape: one to borrow, which may hold earlier sentences; by default it makes its own.
            on_event: called with each `Read`, `Written` and `Tentative`, and then `Finished`
                unless cancelled.
            on_draft: called with the outcome of each search, before any of it is written.
            **settings: this sentence's own `Settings`.

        Example:
            >>> live = translator.open(policy=WaitK(1), target_lang="fr")
            >>> live.source.feed("Hello wor")
            >>> while translator.step():
            ...     pass
            >>> live.chunks
            [Chunk(text='Bonjour', delay=1)]
        """
        own = self.settings.override(**settings)
        rules = self._rules[own].with_texts(own)
        if self._learns and not (self._is_busy or tape):
            self.engine.backend.forget()  # the prompt's keys may be those of other weights
        offered = self.engine.backend.capabilities
        stream = Stream(next(self._numbers), own, rules, offered, source, tape, on_event, on_draft)
        self.engine.streams.append(stream)
        return stream

    def step(self) -> bool:
        """One model step for all open sentences. False if every one waits for its source.

        It raises nothing that concerns a sentence: that becomes the sentence's `error`. A server
        that is down raises InputError, and a later step tries again.
        """
        return self.engine.step()

    def stream(self, words: Iterable[str], **settings: Any) -> Iterator[Chunk]:
        """Translate one sentence, pulling from `words` only when the policy reads."""
        pieces = iter([words] if isinstance(words, str) else words)
        events: deque[Event] = deque()
        live = self.open(on_event=events.append, **settings)
        try:
            while not (events and isinstance(events[0], Finished)):
                if events:
                    if isinstance(event := events.popleft(), Written):
                        yield Chunk(event.text, event.delay)
                elif live.has_work:
                    if live.advance() and not events:
                        self.step()
                elif (piece := next(pieces, None)) is None:
                    live.source.close()
                else:
                    live.source.feed(piece + live.rules.setup.task.source.unit.gap)
        finally:
            live.cancel()
        if live.error:
            raise live.error
        if live.result().capped:
            warn("the translation was cut off by the cap on output length")

    def translate(self, sentences: Iterable[Sentence], **settings: Any) -> list[Translation]:
        """Translate whole sentences in a batch, each as if its words came one by one.

        Args:
            sentences: texts, or pairs of a text and a mapping with `Settings` of its own.
            **settings: `Settings` for all of them.
        """
        listed = list(_several(sentences))
        order = longest_first([_parts(sentence)[0] for sentence in listed], range(len(listed)))
        done = dict(self.completions(((index, listed[index]) for index in order), **settings))
        results = [done[index] for index in range(len(listed))]
        if error := next((result.error for result in results if result.error), None):
            raise error
        return results

    def translations(
        self, sentences: Iterable[Sentence], *, keep_going: bool = False, **settings: Any
    ) -> Iterator[Translation]:
        """As `translate`, but lazily: each result is yielded, in order, as soon as it can be.

        With `keep_going`, a sentence that fails has its `error` set, and nothing is raised.
        """
        early: dict[int, Translation] = {}
        due = 0
        with closing(self.completions(enumerate(_several(sentences)), **settings)) as completions:
            for index, result in completions:
                early[index] = result
                while due in early:
                    if (error := early[due].error) and not keep_going:
                        raise error
                    yield early.pop(due)
                    due += 1

    def completions(
        self, numbered: Iterable[tuple[int, Sentence]], **settings: Any
    ) -> Generator[tuple[int, Translation], None, None]:
        """(index, sentence) in, (index, result) out, in the order in which they finish."""
        waiting = iter(numbered)
        live: dict[int, tuple[int, Stream]] = {}
        done: deque[Finished] = deque()

        def listen(event: Event) -> None:
            if isinstance(event, Finished):
                done.append(event)

        try:
            while True:
                for index, sentence in islice(waiting, self.engine.backend.batch_size - len(live)):
                    text, own = _parts(sentence)
                    own = {**settings, **own}
                    source = self.rules(**own).setup.whole_source(text, f"sentence {index + 1}")
                    stream = self.open(source, on_event=listen, **own)
                    live[stream.number] = index, stream
                if not live:
                    return
                self.step()
                while done:
                    event = done.popleft()
                    yield live.pop(event.sentence)[0], event.translation
        finally:
            for _, stream in live.values():
                stream.cancel()

    def log_probs(self, rollouts: Iterable[Rollout]) -> list[Tensor]:
        """For each rollout, the log-probability of each of its tokens under the present weights.

        They come from one masked pass, and have a gradient unless it is turned off.

        Example:
            >>> rollout = translator.translate(["Good night."])[0].rollout
            >>> with torch.no_grad():
            ...     (scores,) = translator.log_probs([rollout])
            >>> torch.allclose(scores, torch.tensor(rollout.log_probs), atol=1e-3)
            True
        """
        if self.config.model.url or self.setup.family.hears:
            raise InputError("log_probs needs a model that runs here, and that reads text")
        if torch.is_grad_enabled():
            self._make_trainable()
        return log_probs(MaskedPass(self.model, self.setup, trains=False), list(rollouts))

    def parameters(self) -> Iterator[nn.Parameter]:
        """The model's weights, for an optimiser. Sentences that open after its steps use them."""
        if self.config.model.url:
            raise InputError("a model behind a server cannot be trained")
        self._make_trainable()
        return iter(self.model.parameters())

    def twin(self, setup: Setup, settings: Settings) -> "Translator":
        """Another on the same model. `setup` has the last word on languages and prompt."""
        own = vars(settings) | dict.fromkeys(("source_lang", "target_lang", "prompt"))
        return Translator(self.model, setup, self.config, **own)

    def _make_trainable(self) -> None:
        """Packed weights take no gradient, so the stock ones are loaded in their place."""
        if any(isinstance(module, PackedLinear) for module in self.model.modules()):
            model = self.config.model
            if not self.loaded_state or model.weights.lower() != "auto" or self._is_busy:
                raise InputError("packed weights take no gradient: load them with weights='stock'")
            card = self.setup.card
            self.model = load_weights(model.path, card, device=self.device, dtype=model.dtype)
            self.engine = self._new_engine()
        if not any(weight.requires_grad for weight in self.model.parameters()):
            for weight in self.model.parameters():
                weight.requires_grad_(weight.is_floating_point())
        self._learns, self.loaded_state = True, None

    @property
    def _is_busy(self) -> bool:
        is_open = any(not stream.is_finished for stream in self.engine.streams)
        return is_open or bool(self.engine.backend.kept)

    def _new_engine(self) -> Engine:
        setup, config, admission = self.setup, self.config, self.setup.card.admission
        if isinstance(self.model, ServedModel):
            return Engine(RemoteBackend(self.model, config.batch_size))
        record = CudaGraphs(self.device) if config.cuda_graphs else None
        runner = admission.runner(self.model, setup.layout, record)
        budgets = config.batch_size, config.max_cache_tokens
        backend = LocalBackend(runner, admission.capabilities, *budgets)
        # Or the first sentence would wait for it.
        runner.encode_prefixes(backend.cache, [setup.layout.new_tape()])
        return Engine(backend)


def longest_first(sentences: Sequence[str], indices: Iterable[int]) -> list[int]:
    """Streams of like length waste least in attention, and none is left to finish alone."""
    return sorted(indices, key=lambda index: -len(sentences[index]))


def _parts(sentence: Sentence) -> tuple[str, Mapping[str, Any]]:
    return (sentence, {}) if isinstance(sentence, str) else sentence


def _several(sentences: Iterable[Sentence]) -> Iterable[Sentence]:
    if isinstance(sentences, str):
        raise TypeError("pass a list of sentences, or use stream() for one")
    return sentences
