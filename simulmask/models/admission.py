"""Which tier serves a model. A miniature of it goes through our path and through its own."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count, islice
from typing import Any, cast

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.cache import CacheManager
from simulmask.attention.decoder_tape import DecoderTape
from simulmask.attention.positions import STOCK_SCHEME, positions_named
from simulmask.attention.step import Unsupported
from simulmask.attention.tape import KeptTape, RecomputedTape, Tape
from simulmask.errors import InputError, summary
from simulmask.models.alibi import Bloom, Falcon
from simulmask.models.architecture import auto_class, miniature
from simulmask.models.capabilities import Capabilities, Capability
from simulmask.models.causal import Causal
from simulmask.models.encoder_decoder import EncoderDecoder
from simulmask.models.family import Family, Layout, Task
from simulmask.models.graphs import Recorder, check_recordable
from simulmask.models.m2m import M2M
from simulmask.models.marian import Marian
from simulmask.models.resuming import ResumingRunner, Resumption, Stride
from simulmask.models.runner import Runner, StepInput, TokenPlace
from simulmask.models.stock import StockPass, StockRunner, stock_logits
from simulmask.models.t5 import T5
from simulmask.models.weights import PackedLinear, Weights, pack_weights
from simulmask.models.whisper import Whisper
from simulmask.native.compiler import is_wanted
from simulmask.text.prompt import Prompt, PromptText
from simulmask.text.vocabulary import Vocabulary

# Those with prompts or attention modules of their own. Being listed admits nothing.
SPECIAL_FAMILIES: dict[str, Family] = {
    "bloom": Bloom(),
    "falcon": Falcon(),
    "marian": Marian(),
    "whisper": Whisper(),
    **dict.fromkeys(("m2m_100", "nllb-moe", "mbart"), M2M()),
    **dict.fromkeys(("t5", "mt5", "umt5", "longt5", "switch_transformers"), T5()),
}
TOLERANCE = 1e-3  # as a share of the logits' spread
_OFFSET = 50
_PROMPT = Prompt(prefix=(10, 11, 12), separator=(13, 14))
_PAIRS = [(range(20, 27), range(30, 38)), (range(40, 44), range(50, 55))]
_ADMITTED: dict[tuple[Any, str], "Admission"] = {}


@dataclass(frozen=True)
class Admission:
    """What an architecture has shown that it can do."""

    family: Family
    schemes: tuple[str, ...] = ()  # of positions, the default first; none on the stock tier
    obstacle: str | None = None  # what keeps it on the stock tier
    batches: bool = True  # whole passes, with padding
    resumption: Resumption | None = None  # on the stock tier, if its own cache serves
    # The fast paths are tried only once they are wanted, each on a miniature of its own.
    new_trial: Callable[[], "_Trial"] | None = field(default=None, compare=False, repr=False)

    @cached_property
    def replays(self) -> bool:
        """True if its steps can be recorded as CUDA graphs."""
        if not (self.new_trial and isinstance(self.family, Causal)):
            return False
        with _quietly():
            return self.new_trial().can_be_recorded(self.family)

    @property
    def packs_weights(self) -> bool:
        return self._with_packed_weights is not None

    @cached_property
    def _with_packed_weights(self) -> Family | None:
        """The fastest way to run it that gives the stock logits."""
        if not self.new_trial:
            return self.family if self.family.hears else None
        with _quietly():
            return self.new_trial().fastest_packed(self.family, self.schemes)

    @property
    def tier(self) -> str:
        return "stock" if self.obstacle else "packed"

    @cached_property
    def capabilities(self) -> Capabilities:
        """Those of the local back end on this tier."""
        if not self.obstacle:
            return Capabilities()
        given = frozenset({Capability.PROBABILITIES, Capability.STATES, Capability.ALL_SCORES})
        return Capabilities(given, f"the packed tier, but {self.obstacle}")

    def layout(self, config: PreTrainedConfig, vocabulary: Vocabulary, task: Task) -> Layout:
        layout = self.family.layout(config, vocabulary, task)
        return (
            replace(layout, new_tape=lambda **given: layout.new_tape(**given).uncached())
            if self.obstacle and not self.resumption
            else layout
        )

    def runner(
        self, model: PreTrainedModel, layout: Layout, record: Recorder | None = None
    ) -> Runner:
        self.family.check_weights(model)
        if self.resumption:
            return ResumingRunner(model, self.resumption)
        if self.obstacle:
            return StockRunner(model, batches=self.batches)
        is_packed = any(isinstance(module, PackedLinear) for module in model.modules())
        family = self._with_packed_weights if is_packed else None
        return (family or self.family).runner(model, layout, record)


def admit(config: PreTrainedConfig, kind: type[PreTrainedModel] | None = None) -> Admission:
    """Raises InputError if the model cannot stream at all."""
    if (key := (kind, config.to_json_string(use_diff=False))) not in _ADMITTED:
        kind or auto_class(config)
        with _quietly():
            _ADMITTED[key] = _examine(deepcopy(config), kind)
    return _ADMITTED[key]


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        yield


def _examine(config: PreTrainedConfig, kind: type[PreTrainedModel] | None) -> Admission:
    usual = EncoderDecoder() if config.is_encoder_decoder else Causal()
    family = SPECIAL_FAMILIES.get(config.model_type, usual)
    if not config.is_encoder_decoder and isinstance(family, EncoderDecoder):
        family = usual  # the decoder alone
    if family.hears:  # a trial has only text; the tests hold it to its stock pass
        return Admission(family, (STOCK_SCHEME,))
    new_trial = partial(_Trial, config, kind, family.stock_attention)
    try:
        trial = new_trial()
        sees_ahead = trial.sees_ahead()
    except Exception as error:  # each architecture has its own rules for its sizes
        untried = f"no small copy of this model could be tried ({summary(error)})"
        return Admission(family, obstacle=untried, batches=False)
    if sees_ahead:
        raise InputError(f"this {config.model_type} model is bidirectional, so it cannot stream")

    if obstacle := trial.failure(family.runner):
        batches = not trial.failure(lambda model, _: StockRunner(model, batches=True), whole=True)
        resumption = None if config.is_encoder_decoder else trial.resumption(batches=batches)
        return Admission(family, obstacle=obstacle, batches=batches, resumption=resumption)
    family = family.fitted(trial.model)
    schemes = [
        scheme
        for scheme in family.schemes(config)
        if scheme == STOCK_SCHEME or not trial.failure(family.runner, scheme)
    ]
    return Admission(family, tuple(schemes), new_trial=new_trial)


class _Numbers:
    """A vocabulary whose words are their ids."""

    def encode(self, text: str) -> tuple[int, ...]:
        return tuple(map(int, text.split()))

    encode_word = encode


class _Trial:
    """Two sentences, longer than a miniature's windows, that share steps and a prefix."""

    def __init__(
        self, config: PreTrainedConfig, kind: type[PreTrainedModel] | None, attention: str
    ) -> None:
        self.model = miniature(config, kind, attention)
        self._expected: dict[bool, Tensor] = {}
        if not 0 < self._stock_logits(STOCK_SCHEME).std() < torch.inf:
            raise ValueError("its logits tell nothing")

    def sees_ahead(self) -> bool:
        (tape, _), stock = self._tapes(whole=True), StockPass(self.model, batches=False)
        sources = [tape.sources] * 2 if tape.sources else []
        targets, place = [[*tape.ids, *[last] * 3] for last in (60, 61)], len(tape.ids) - 1
        return _differ(*stock.forward(targets, [(0, place), (1, place)], sources).logits)

    def failure(
        self,
        make: Callable[[PreTrainedModel, Layout], Runner],
        scheme: str = STOCK_SCHEME,
        *,
        whole: bool = False,
    ) -> str | None:
        """Why a runner does not give the stock logits, if it does not."""
        try:
            logits = self._run(make(self.model, self._layout(scheme)), self._tapes(whole=whole))
            if _differ(logits, self._stock_logits(scheme)):
                return (
                    "this model passes something along its tokens that our attention does not see, "
                    "such as a recurrent state, a convolution, or masks or positions of its own"
                )
        except Unsupported as error:
            return str(error)
        except Exception as error:  # a model's code may object in any way
            return f"this model cannot take packed steps ({summary(error)})"
        return None

    def resumption(self, *, batches: bool) -> Resumption | None:
        """The fastest way to go on from its own cache that gives the stock logits."""
        stock, expected = StockPass(self.model, batches=batches), list[Tensor]()

        def is_right(way: Resumption) -> bool:
            try:
                sequences, logits = _roll_back_and_fork(ResumingRunner(self.model, way))
                if not expected:
                    last = [(number, len(ids) - 1) for number, ids in enumerate(sequences)]
                    expected.append(stock.forward(sequences, last).logits)
                return not _differ(logits, expected[0])
            except Exception:  # a model's code may object in any way
                return False

        for stride in Stride:
            if is_right(together := Resumption(stride, batches=True)):
                return together
            if is_right(alone := Resumption(stride, batches=False)):
                return alone
        return None

    def fastest_packed(self, family: Family, schemes: Sequence[str]) -> Family | None:
        """Packs the miniature's weights. None if that changes its logits."""
        for weight in self.model.parameters():  # as most are published: one kernel fewer to build
            weight.copy_(weight.bfloat16())
        self._expected.clear()
        for scheme in schemes:  # while it is the stock model
            self._stock_logits(scheme)
        pack_weights(self.model, Weights.PACKED)
        if self.failure(family.runner):
            return None
        faster = family.shortcut(self.model.config) if is_wanted() else None
        is_right = faster and not any(self.failure(faster.runner, scheme) for scheme in schemes)
        return faster if is_right else family

    def can_be_recorded(self, family: Family) -> bool:
        runner = family.runner(self.model, self._layout(STOCK_SCHEME), check_recordable)
        try:
            for _ in range(2):  # a size of step is recorded when it comes again
                self._run(runner, self._tapes())
        except Exception:
            return False
        return True

    def _layout(self, scheme: str) -> Layout:
        positions = positions_named(scheme, _OFFSET)
        return Layout(_PROMPT, PromptText(""), positions, lambda: self._tapes()[0], 0, 0)

    def _tapes(self, *, whole: bool = False) -> list[Tape]:
        """With the source read."""
        is_paired = self.model.config.is_encoder_decoder
        kind: Any = partial(DecoderTape, keep=False) if is_paired else KeptTape
        # Some models count positions otherwise after the very token that starts their decoder.
        start = getattr(self.model.config, "decoder_start_token_id", None) if is_paired else None
        prompt = (
            _PROMPT if start is None else replace(_PROMPT, separator=(start, *_PROMPT.separator))
        )
        tapes: list[Tape] = [kind(prompt, _Numbers()) for _ in _PAIRS]
        for tape, (source, _) in zip(tapes, _PAIRS, strict=True):
            for token in source:
                tape.read(f" {token}")
        return [tape.uncached() for tape in tapes] if whole else tapes

    def _run(self, runner: Runner, tapes: Sequence[Tape]) -> Tensor:
        """-> the logits after each target token, in two steps"""
        cache, logits = CacheManager(), dict[TokenPlace, Tensor]()
        for part in (slice(3), slice(3, None)):
            rows = []
            for number, (tape, (_, target)) in enumerate(zip(tapes, _PAIRS, strict=True)):
                for token in target[part]:
                    rows.append(TokenPlace(number, len(tape.ids)))
                    tape.write(token)
            logits |= dict(
                zip(rows, runner.compute(cache, StepInput(tapes, rows)).logits, strict=True)
            )
            for tape in tapes:
                tape.mark_cached()
        return torch.stack([logits[row] for row in sorted(logits)])

    def _stock_logits(self, scheme: str) -> Tensor:
        """With the whole source read, only `group` positions differ from the stock ones."""
        if (is_group := scheme == "group") not in self._expected:
            rows = []
            for tape, (_, target) in zip(self._tapes(), _PAIRS, strict=True):
                for token in target:
                    tape.write(token)
                positions = positions_named(scheme, _OFFSET) if is_group else None
                rows.append(stock_logits(self.model, tape, positions)[-len(target) :])
            self._expected[is_group] = torch.cat(rows)
        return self._expected[is_group]


def _roll_back_and_fork(runner: Runner) -> tuple[list[list[int]], Tensor]:
    """Streams sentences of unequal lengths together. Returns each row's tokens, and its logits."""
    cache, sequences, logits = CacheManager(retain=runner.retain), [], []
    tapes = [RecomputedTape(_PROMPT, cast(Vocabulary, _Numbers())) for _ in range(2)]
    tokens = count(60)

    def step(written: int) -> None:
        for tape in tapes:
            for token in islice(tokens, written):
                tape.write(token)
        cache.recount(tapes)
        logits.append(runner.compute(cache, StepInput(tapes)).logits)
        for tape in tapes:
            tape.mark_cached()
            sequences.append(tape.ids.copy())

    for tape, length in zip(tapes, (13, 1), strict=True):  # past a miniature's windows, and within
        tape.read(" ".join(map(str, range(20, 20 + length))))
    step(0)
    step(3)
    tapes.append(tapes[0].fork())
    step(1)
    tapes[0].read("40")  # back to the end of its source, while the others go on
    step(1)
    tapes[1].rewind(tapes[1].written - 1)
    step(1)
    del tapes[0]  # the others must have kept nothing of their padding
    step(2)
    return sequences, torch.cat(logits)


def _differ(ours: Tensor, stock: Tensor) -> bool:
    return not (ours - stock).abs().max() <= TOLERANCE * stock.std()
