"""Languages by code, named by langcodes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import langcodes
import regex
from langcodes.data_dicts import MACROLANGUAGES

from simulmask.errors import InputError
from simulmask.text.units import Unit
from simulmask.warning import warn

# ISO 15924 codes of the scripts that put no spaces between words.
_UNSPACED_SCRIPTS = frozenset(
    {"Hani", "Hans", "Hant", "Jpan", "Hira", "Kana", "Thai", "Laoo", "Khmr", "Mymr", "Tibt"}
)
# CLDR rates regional variants up to 5, and neighbouring languages from 8.
_SAME_LANGUAGE_DISTANCE = 5
# Unicode's names for the letters by which these mixed scripts are known.
_TELLING_LETTERS = {"Hans": "Hani", "Hant": "Hani", "Jpan": "Hira", "Kore": "Hang"}
_LEAST_SHARE_OF_LETTERS = 0.15
_OWN_CODES = {"ns": "nso"}  # M2M-100's
_OWN_VARIETIES = {"pob": "pt-BR"}  # OPUS's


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
        """The one of a model's own codes that means this language, if any. A guess is warned of."""
        tags = _by_tag(codes, _OWN_CODES)
        known = {tag: Language.from_code(tag) for tag in tags}
        in_script = [tag for tag in tags if _is_same_script(known[tag].script, self.script)]
        if same := [tag for tag in in_script if known[tag].base_code == self.base_code]:
            return tags[langcodes.closest_supported_match(self.code, same) or same[0]]
        members = (
            tag for tag in in_script if MACROLANGUAGES.get(known[tag].base_code) == self.base_code
        )
        best = langcodes.closest_supported_match(self.code, list(tags), _SAME_LANGUAGE_DISTANCE)
        if best := best or next(members, None):
            warn(f"this model has no {self.name} ({self.code}), so {tags[best]} is taken for it")
        return tags[best] if best else None

    def match_variety(self, codes: Iterable[str]) -> str | None:
        """The one of a model's own codes that also names this language's region or script."""
        tags = _by_tag(codes, _OWN_VARIETIES)
        wanted = self.code, f"{self.base_code}-{self.script}"
        return next((tags[tag] for tag in wanted if "-" in tag and tag in tags), None)


def language_by_script(text: str, candidates: Sequence[Language]) -> Language | None:
    """The first in whose script the text is. Japanese goes before Chinese, which it includes."""
    letters = len(regex.findall(r"\p{L}", text))
    for language in sorted(candidates, key=lambda candidate: candidate.script != "Jpan"):
        script = _TELLING_LETTERS.get(language.script, language.script)
        if len(regex.findall(rf"\p{{sc={script}}}", text)) >= _LEAST_SHARE_OF_LETTERS * letters:
            return language
    return None


def _by_tag(codes: Iterable[str], meanings: Mapping[str, str]) -> dict[str, str]:
    named = {code: meanings.get(code, code) for code in codes}
    return {
        _parse(tag).to_tag(): code for code, tag in named.items() if langcodes.tag_is_valid(tag)
    }


def _is_same_script(script: str, other: str) -> bool:
    return script == other or {script, other} == {"Kore", "Hang"}  # Korean, with or without Han


def _parse(code: str) -> langcodes.Language:
    language = langcodes.Language.get(code).prefer_macrolanguage().simplify_script()
    is_twi = re.match(r"twi?(?![a-z])", code.lower())  # CLDR takes it for Akan; models do not
    return language.update_dict({"language": "tw"}) if is_twi else language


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
