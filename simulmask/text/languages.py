"""Languages by code, named by langcodes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import langcodes

from simulmask.errors import InputError
from simulmask.text.units import Unit

# ISO 15924 codes of the scripts that put no spaces between words.
_UNSPACED_SCRIPTS = frozenset(
    {"Hani", "Hans", "Hant", "Jpan", "Hira", "Kana", "Thai", "Laoo", "Khmr", "Mymr", "Tibt"}
)
# CLDR rates regional variants up to 5, and neighbouring languages from 8.
_SAME_LANGUAGE_DISTANCE = 5


@dataclass(frozen=True)
class Language:
    code: str
    name: str
    unit: Unit

    @classmethod
    @lru_cache(1024)
    def from_code(cls, code: str) -> "Language":
        """Accepts any BCP 47 spelling (`fr`, `FR`, `fra`, `pt_BR`) or an English name."""
        language = _look_up(str(code).strip())
        unit = Unit.CHARACTER if language.maximize().script in _UNSPACED_SCRIPTS else Unit.WORD
        return cls(language.to_tag(), language.display_name(), unit)

    @property
    def base_code(self) -> str:
        """The code without script or region: `zh` for `zh-Hant`."""
        return self.code.split("-")[0]

    @property
    def script(self) -> str:
        """Its ISO 15924 code, such as `Latn`."""
        return langcodes.Language.get(self.code).maximize().script or ""

    def match(self, codes: Iterable[str]) -> str | None:
        """The one of a model's own codes that means this language, if any."""
        tags = {_parse(code).to_tag(): code for code in codes if langcodes.tag_is_valid(code)}
        best = langcodes.closest_supported_match(self.code, list(tags), _SAME_LANGUAGE_DISTANCE)
        return tags[best] if best else None


def _parse(code: str) -> langcodes.Language:
    return langcodes.Language.get(code).prefer_macrolanguage().simplify_script()


def _look_up(code: str) -> langcodes.Language:
    if langcodes.tag_is_valid(code) and _parse(code).language:
        return _parse(code)
    try:
        named = langcodes.find(code, language="en")
    except LookupError:
        named = None
    # `find` also accepts a name followed by anything else.
    if named is None or named.display_name().lower() != code.lower():
        raise InputError(f"unknown language {code!r}: use a code such as en, fr, zh or pt-BR")
    return named


def names_one_language(code: str) -> bool:
    """False for groups such as `mul`, `ROMANCE` or `gem`."""
    return langcodes.tag_is_valid(code) and len(_parse(code).language or "") == 2
