"""How a setting is declared, and what follows from that: its check, its default and its help."""

import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass
from functools import cache, wraps
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, dataclass_transform, get_args

import pydantic

from simulmask.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
OneOrMore = str | list[str] | None  # texts
REQUIRED = "???"  # as Hydra marks it
_BOUNDS = {"least": "ge", "above": "gt", "most": "le", "below": "lt"}
_LAX = pydantic.ConfigDict(
    arbitrary_types_allowed=True, coerce_numbers_to_str=True, allow_inf_nan=False
)


def setting(
    default: Any = None,
    help: str = "",
    *,
    free: bool = False,
    kw_only: Any = MISSING,
    **limits: Any,
) -> Any:
    """A field of a `Checked` dataclass.

    Args:
        default: a value, or a class that makes one, such as `list` or a section's.
        free: it leaves the result as it is, so a resumed run may change it.
        **limits: as for `check`.
    """
    given = {"default_factory" if isinstance(default, type) else "default": default}
    return field(**given, kw_only=kw_only, metadata={"help": help, "free": free, "limits": limits})


def check(name: str, value: Any, kind: Any, *, among: Sequence[str] = (), **bounds: float) -> Any:
    """The value as a `kind`, or an `InputError` that says what it must be.

    Args:
        among: the texts allowed, which match in any case.
        **bounds: `least`, `above`, `most` and `below`.
    """
    kinds = get_args(kind) if isinstance(kind, UnionType) else (kind,)
    value = os.fspath(value) if isinstance(value, os.PathLike) and str in kinds else value
    if among and isinstance(value, str):
        value = next((text for text in among if text.lower() == value.lower()), value)
    if is_dataclass(kinds[0]) or inspect.isabstract(kinds[0]):
        if isinstance(value, kind):  # pydantic would make one of a mapping
            return value
        raise InputError(f"{name} must be a {kinds[0].__name__}, not {value!r:.60}")
    wanted = "a number"
    try:
        if not (isinstance(value, bool) and kinds[0] in (int, float)):
            return _adapter(kind, tuple(among), *bounds.items()).validate_python(value)
    except pydantic.ValidationError as invalid:
        wanted = invalid.errors()[0]["msg"].removeprefix("Input should be ")
    words = (f"{'at ' * (key in ('least', 'most'))}{key} {bound}" for key, bound in bounds.items())
    limits = " and ".join(words)
    if among:
        wanted = f"{', '.join(among[:-1])} or {among[-1]}"
    elif kinds[0] is int:
        wanted = f"a whole number of {limits}" if limits else "a whole number"
    elif kinds[0] is float:
        wanted = limits or "a number"
    raise InputError(f"{name} must be {wanted}, not {value!r:.60}")


@cache
def _adapter(kind: Any, among: Any, *bounds: tuple[str, float]) -> pydantic.TypeAdapter[Any]:
    if among:
        kind = Literal[(*among, *[None] * (type(None) in get_args(kind)))]
    limits: Any = {_BOUNDS[key]: bound for key, bound in bounds}
    return pydantic.TypeAdapter(Annotated[kind, pydantic.Field(**limits)], config=_LAX)


class Checked:
    """The base of dataclasses whose settings are checked when one is made.

    A setting whose type is `Checked` too is a section, and may be given as a mapping.
    """

    prefix: ClassVar[str] = ""  # of its settings' names on the command line

    def __post_init__(self) -> None:
        for own in _settings(type(self)):
            if (value := getattr(self, own.name)) is own.default:
                continue
            if not is_section(own):
                value = check(self.prefix + own.name, value, own.type, **own.metadata["limits"])
            elif isinstance(value, Mapping):
                value = own.type(**value)
            object.__setattr__(self, own.name, value)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """From nested mappings. Keys that are no settings are passed over."""
        values = cls.take_from(dict(given))
        for own in filter(is_section, _settings(cls)):
            values[own.name] = own.type.parse(check(own.name, given.get(own.name, {}), dict))
        return cls(**values)

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """As nested mappings."""
        return {
            own.name: own.type.defaults() if is_section(own) else _default(own)
            for own in _settings(cls)
        }

    def to_mapping(self) -> dict[str, Any]:
        """Its sections become mappings, and all else stays the object that it is."""
        values = ((own, getattr(self, own.name)) for own in _settings(type(self)))
        return {own.name: value.to_mapping() if is_section(own) else value for own, value in values}

    @classmethod
    def declarations(cls, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """Every setting and section with its field, by names such as `data.limit`."""
        for own in _settings(cls):
            yield prefix + own.name, own
            if is_section(own):
                yield from own.type.declarations(f"{prefix}{own.name}.")

    @classmethod
    def free_settings(cls) -> list[str]:
        return [key for key, own in cls.declarations() if own.metadata["free"]]

    @classmethod
    def take_from(cls, keywords: dict[str, Any]) -> dict[str, Any]:
        """Removes its own settings from `keywords`, and gives them."""
        return {own.name: keywords.pop(own.name) for own in _settings(cls) if own.name in keywords}


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Config(Checked):
    """A part of the tree of settings: a frozen dataclass, whose arguments are keywords."""

    def __init_subclass__(cls, prefix: str | None = None) -> None:
        cls.prefix = prefix or cls.prefix
        dataclass(frozen=True, kw_only=True)(cls)


def is_section(own: Any) -> bool:
    return isinstance(own.type, type) and issubclass(own.type, Checked)


def takes(*kinds: type[Checked], but: Collection[str] = ()) -> Callable[[Function], Function]:
    """Their settings are what a function's `**keywords` may be, and `help()` shows them."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        shown = {parameter.name: parameter for parameter in named}
        for own in (own for kind in kinds for own in _settings(kind) if own.name not in but):
            default = None if is_section(own) else _default(own)
            shown.setdefault(own.name, Parameter(own.name, Parameter.KEYWORD_ONLY, default=default))

        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            if unknown := keywords.keys() - shown.keys():
                raise TypeError(f"{min(unknown)!r} is no setting of {function.__qualname__}()")
            return function(*arguments, **keywords)

        vars(checked)["__signature__"] = signature.replace(parameters=list(shown.values()))
        return checked  # type: ignore[return-value]

    return decorate


def _settings(kind: Any) -> list[Any]:
    """A user's subclass may have fields of its own, which are left alone."""
    return [own for own in fields(kind) if "limits" in own.metadata]


def _default(own: Field[Any]) -> Any:
    return own.default if own.default_factory is MISSING else own.default_factory()
