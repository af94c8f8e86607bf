"""The JSON messages of both directions. docs/serving.md describes them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from simulmask.config.logits import Logits
from simulmask.declaring import check
from simulmask.decoding.results import Event, Read, Tentative, Written
from simulmask.decoding.settings import Settings
from simulmask.errors import InputError, summary
from simulmask.translator import Translator

VERSION = 1
_LARGEST_SETTING = 1000
_LONGEST_START = 8192  # characters; long lists of controls would slow every client's steps
_LONGEST_ABOUT = 8192  # characters, which do not count towards that; nor do those below
MOST_EARLIER = {"sentences": 256, "characters": 16_384}
_SERVERS_OWN_LOGITS = ("glossary", "processors")  # they name files and code

T = TypeVar("T")
Reply = dict[str, Any]


class Close(IntEnum):
    DONE = 1000
    REFUSED = 1008
    TOO_BIG = 1009
    FAILED = 1011
    BUSY = 1013


class Fatal(Exception):
    """Ends a connection, with a last message that says why."""

    def __init__(self, code: str, message: str, close: Close = Close.REFUSED) -> None:
        super().__init__(message)
        self.reply, self.close = error(code, message, fatal=True), close


class Strict(BaseModel):
    """What a client sends: no unknown field, and no value of another type."""

    model_config = ConfigDict(extra="forbid", strict=True)


# Of a sentence's `Settings`, those that a client gives as they are.
_PLAIN = "source_lang", "target_lang", "prompt", "stop_tokens", "seed", "tail", "protect"
_Plain: Any = create_model(
    "_Plain",
    __base__=Strict,
    **{key: (own.type | None, None) for key, own in Settings.declarations() if key in _PLAIN},  # type: ignore[call-overload]
)


class Start(_Plain):
    type: Literal["start"]
    segment: Literal["lines", "auto"] | None = None
    policy: dict[str, Any] = Field(default_factory=dict)
    search: dict[str, Any] = Field(default_factory=dict)
    logits: dict[str, Any] = Field(default_factory=dict)
    about: str | None = Field(None, max_length=_LONGEST_ABOUT)
    earlier: list[tuple[str, str]] = Field([], max_length=MOST_EARLIER["sentences"])


class Text(Strict):
    type: Literal["text"]
    text: str
    pause_ms: float | None = Field(None, ge=0, allow_inf_nan=False)  # the silence before it


class Mark(Strict):
    type: Literal["break", "end"]


Message = Start | Text | Mark
_MESSAGES: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])
_LOGITS = TypeAdapter(Logits)


def parse(data: str | bytes) -> Message:
    return validated(_MESSAGES, data)


def validated(kind: TypeAdapter[T], data: str | bytes) -> T:
    try:
        return kind.validate_json(data, strict=True)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        if first["type"].startswith("union_tag"):
            raise InputError("a message's type must be start, text, break or end") from None
        where = "".join(f"{part}: " for part in first["loc"][kind is _MESSAGES :][:1])
        raise InputError(f"{where[-80:]}{first['msg']}") from None


class Offered(NamedTuple):
    """A policy or search that clients may ask for by name. They never name a class."""

    kind: Callable[..., Any]
    defaults: Mapping[str, Any]


@dataclass(frozen=True)
class Offer:
    """What a client may choose. The server's own policy and search come first."""

    translator: Translator
    policies: Mapping[str, Offered]
    searches: Mapping[str, Offered]
    most_beams: int

    def settings(self, start: Start) -> dict[str, Any]:
        """The keywords for its `Talk`."""
        if len(start.model_dump_json(exclude={"about", "earlier"})) > _LONGEST_START:
            raise InputError(f"a start message may have {_LONGEST_START} characters")
        if sum(map(len, chain(*start.earlier))) > MOST_EARLIER["characters"]:
            raise InputError(f"earlier may have {MOST_EARLIER['characters']} characters in all")
        settings = {name: getattr(start, name) for name in (*_PLAIN, "about", "earlier")}
        if start.policy:
            settings["policy"] = _choose("policy", start.policy, self.policies)
        if start.search:
            own = self.translator.settings.search
            most = max(self.most_beams, own.shape.beams if own else 1)
            settings["search"] = search = _choose("search", start.search, self.searches, most)
            check("beam_size", search.shape.beams, int, most=most)
        if start.logits:
            settings["logits"] = self._logits(start.logits)
        return settings

    def _logits(self, asked: Mapping[str, Any]) -> Logits:
        allowed = [name for name in vars(Logits()) if name not in _SERVERS_OWN_LOGITS]
        if not asked.keys() <= set(allowed):
            raise InputError(f"logits takes only: {', '.join(allowed)}")
        checked = validated(_LOGITS, json.dumps(asked))
        own = self.translator.settings.logits or Logits()
        return replace(own, **{name: getattr(checked, name) for name in asked})


def _choose(
    noun: str, asked: Mapping[str, Any], choices: Mapping[str, Offered], most_beams: int = 1
) -> Any:
    settings = dict(asked)
    name = settings.pop("name", next(iter(choices)))
    if not isinstance(name, str) or name not in choices:
        raise InputError(f"a {noun}'s name must be one of {', '.join(choices)}")
    offered = choices[name]
    for key, value in settings.items():
        if key not in offered.defaults:
            raise InputError(f"{name} takes only: {', '.join(offered.defaults) or 'its name'}")
        is_beams = (noun, key) == ("search", "beam_size")
        if value is not None:
            _check_size(offered, key, value, most_beams if is_beams else _LARGEST_SETTING)
    return offered.kind(**{**offered.defaults, **settings})


def _check_size(offered: Offered, key: str, value: Any, most: int) -> None:
    """No larger number reaches a class. If its own range is narrower, that is the one to name."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"{key} must be a number, not {value!r:.40}")
    if abs(value) <= most:
        return
    edge = -most if value < 0 else most
    wanted = f"{key} must be at {'least' if value < 0 else 'most'} {edge} on this server"
    try:
        offered.kind(**{**offered.defaults, key: edge})
    except InputError as refusal:
        wanted = str(refusal).partition(", not ")[0]
    raise InputError(f"{wanted}, not {value!r:.40}")


def error(code: str, message: str, *, fatal: bool = False) -> Reply:
    return {"type": "error", "code": code, "message": message, "fatal": fatal}


def describe(event: Event, now: float) -> Reply:
    """`now` is in seconds, on the clock that the talk's moments were taken from."""
    reply: Reply = {"sentence": event.sentence}
    if isinstance(event, Read):
        return {"type": "read", **reply, "text": event.text, "taken_back": event.taken_back}
    if isinstance(event, Tentative):
        return {"type": "tail", **reply, "text": event.text}
    if isinstance(event, Written):
        times = {"time_ms": now, "wait_ms": now - event.heard, "compute_ms": event.computing}
        reply |= {"text": event.text, "delay": event.delay}
        reply |= {key: round(1000 * seconds, 1) for key, seconds in times.items()}
        return {"type": "chunk", **reply}
    result = event.translation
    return {
        "type": "sentence",
        **reply,
        "source": event.source,
        "text": result.text,
        "capped": result.capped,
        "unwritable_tokens": result.unwritable_tokens,
        "error": result.error and summary(result.error),
    }
