"""The JSON messages of both directions. docs/serving.md describes them."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from simulmask.errors import InputError, require_number, summary
from simulmask.policies import Policy
from simulmask.talks.events import Event, Read, Written

VERSION = 1
_LARGEST_SETTING = 1000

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


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Start(_Message):
    type: Literal["start"]
    policy: dict[str, str | int | float | None] = {}
    segment: Literal["lines", "auto"] | None = None


class Text(_Message):
    type: Literal["text"]
    text: str


class Mark(_Message):
    type: Literal["break", "end"]


Message = Start | Text | Mark
_MESSAGES: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


def parse(data: str | bytes) -> Message:
    try:
        return _MESSAGES.validate_json(data)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        if first["type"].startswith("union_tag"):
            raise InputError("a message's type must be start, text, break or end") from None
        where = "".join(f"{part}: " for part in first["loc"][1:2])
        raise InputError(f"{where[-80:]}{first['msg']}") from None


@dataclass(frozen=True)
class PolicyChoice:
    """A policy that clients may ask for by name. They never name a class."""

    kind: type[Policy]
    defaults: Mapping[str, Any]


def choose_policy(
    asked: Mapping[str, Any], choices: Mapping[str, PolicyChoice], usual: str
) -> Policy:
    settings = dict(asked)
    name = settings.pop("name", usual)
    if name not in choices:
        raise InputError(f"a policy's name must be one of {', '.join(choices)}")
    choice = choices[name]
    for key, value in settings.items():
        if key not in choice.defaults:
            raise InputError(f"{name} takes only: {', '.join(choice.defaults) or 'its name'}")
        if value is not None:
            require_number(key, value, least=-_LARGEST_SETTING, most=_LARGEST_SETTING)
    return choice.kind(**{**choice.defaults, **settings})


def error(code: str, message: str, *, fatal: bool = False) -> Reply:
    return {"type": "error", "code": code, "message": message, "fatal": fatal}


def describe(event: Event, now: float) -> Reply:
    """`now` is in seconds, on the clock that the talk's moments were taken from."""
    reply: Reply = {"sentence": event.sentence}
    if isinstance(event, Read):
        return {"type": "read", **reply, "text": event.text, "taken_back": event.taken_back}
    if isinstance(event, Written):
        times = {"time_ms": now, "wait_ms": now - event.heard, "compute_ms": event.computing}
        reply |= {"text": event.text, "delay": event.delay}
        return {"type": "chunk", **reply} | {
            key: round(1000 * one, 1) for key, one in times.items()
        }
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
