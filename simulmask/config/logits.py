"""The settings of logit control."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, log1p
from typing import Any

from simulmask.declaring import Checked, check, setting
from simulmask.errors import InputError

# The order of transformers' generate(), with this package's own controls beside their kin.
ORDER = (
    *("bias", "glossary", "repetition_penalty", "no_repeat_ngram_size", "bad_words"),
    *("no_newline_after_colon", "min_length", "min_new_tokens", "forced_bos", "forced_tokens"),
    *("forced_eos", "suppress_tokens", "begin_suppress_tokens", "processors"),
    *("temperature", "top_k", "top_p"),
)


@dataclass(frozen=True)
class Bias(Checked):
    """A push on `text` or on a sequence of `ids`: by a `logit`, a change of `odds`, or `never`.

    Odds of 0.5 make it half as likely again, -0.5 half as likely, and -1 impossible.

    Example:
        >>> logits = Logits(bias=[Bias("klein", never=True)])
        >>> "klein" in translator.translate(["It is small."], logits=logits)[0].text
        False
    """

    prefix = "a bias's "
    text: str | None = None
    ids: list[int] | None = None
    logit: float | None = setting()
    odds: float | None = setting(least=-1)
    never: bool = False

    def __post_init__(self) -> None:
        has_text = isinstance(self.text, str) and bool(self.text.strip(" "))
        has_ids = isinstance(self.ids, list | tuple) and bool(self.ids)
        if not (has_text or has_ids) or None not in (self.text, self.ids):
            raise InputError("a bias needs either text, in quotes if a number, or a list of ids")
        if [self.logit is not None, self.odds is not None, self.never].count(True) != 1:
            raise InputError("a bias needs exactly one of logit, odds and never")
        super().__post_init__()

    @classmethod
    def of(cls, given: "Bias | Mapping[str, Any]") -> "Bias":
        if isinstance(given, Bias):
            return given
        if not isinstance(given, Mapping) or not given.keys() <= cls.__dataclass_fields__.keys():
            raise InputError(
                f"{given!r} is not a bias such as {{text: chat, logit: 2}}, "
                "{ids: [5, 6], odds: -0.5} or {text: chien, never: true}"
            )
        return cls(**given)

    @property
    def amount(self) -> float:
        if self.never or self.odds == -1:
            return -inf
        return float(self.logit or 0) if self.odds is None else log1p(self.odds)


@dataclass
class Logits(Checked):
    """The controls on scores between the model and the search; see docs/search.md.

    A token is given by its id or its exact text. Lengths and places count target tokens.

    Example:
        >>> Logits(top_k=5, bad_words=["Haus"]).active
        ['bad_words', 'top_k']
    """

    prefix = "logits."
    guidance_scale: float = setting(1.0, "classifier-free guidance; doubles the cache")
    bias: list[Any] = setting(list, "words or tokens to favour or avoid")
    glossary: str | None = setting(None, "a file of source and target terms")
    glossary_logit: float = setting(5.0, "the push on a term whose source has been read")
    repetition_penalty: float = setting(1.0, above=0)
    no_repeat_ngram_size: int = setting(0, least=0)
    bad_words: list[str] = setting(list, "never written, with or without a leading space")
    no_newline_after_colon: bool = setting(False)
    min_length: int = setting(0, least=0)
    min_new_tokens: int = setting(0, least=0)
    forced_bos: Any = setting(None, "the first target token")
    forced_tokens: list[Any] = setting(list, "each [place from 0, token]")
    forced_eos: bool = setting(False, "the end token is the last of max_target_tokens")
    suppress_tokens: list[Any] = setting(list)
    begin_suppress_tokens: list[Any] = setting(list)
    processors: list[Any] = setting(list, "each a transformers LogitsProcessor")
    temperature: float = setting(1.0, above=0)
    top_k: int = setting(0, least=0)
    top_p: float = setting(1.0, least=0, most=1)
    min_tokens_to_keep: int = setting(1, least=1)
    order: list[str] = setting(list, "these controls run first, and then the rest")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(word.strip(" ") for word in self.bad_words):
            raise InputError("logits.bad_words must be a list of words, none of them empty")
        for bias in self.bias:
            Bias.of(bias)
        for pair in self.forced_tokens:
            if not (isinstance(pair, list | tuple) and len(pair) == 2):
                raise InputError(f"logits.forced_tokens takes [place, token] pairs, not {pair!r}")
            check("a place in logits.forced_tokens", pair[0], int, least=0)
        places = [place for place, _ in self.forced_tokens] + [0] * (self.forced_bos is not None)
        if len(set(places)) < len(places):
            raise InputError("two tokens are forced at the same place")
        if unknown := [name for name in self.order if name not in ORDER]:
            raise InputError(f"logits.order takes {', '.join(ORDER)}; not {unknown[0]!r}")

    @property
    def is_guided(self) -> bool:
        return self.guidance_scale != 1

    @property
    def active(self) -> list[str]:
        """The controls that are set, in the order in which they run."""
        neutral = Logits()
        names = dict.fromkeys([*self.order, *ORDER])
        return [name for name in names if getattr(self, name) != getattr(neutral, name)]
