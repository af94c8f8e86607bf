"""Files whose cues say everything twice, in one language above and in another below."""

from pathlib import Path

import regex

from simulmask.errors import InputError
from simulmask.media.subtitles.cue import Cue
from simulmask.text.identification import (
    CLEAR,
    LIKELY,
    is_plainly_english,
    likeliest_code,
    likelihoods,
    shortfall,
)
from simulmask.text.languages import Language
from simulmask.warning import warn

# A lone letter of an alphabet is a symbol, as in a formula.
_OTHER_SCRIPT = regex.compile(r"[\p{L}--\p{Latin}--\p{Common}]{2}|[\p{Lo}--\p{Latin}]", regex.V1)
_SAMPLE_CUES = 60
_LEAST_CUES = 3  # from which on bilingual cues among others are no accident


def in_one_language(cues: list[Cue], language: Language, name: str | Path) -> list[Cue]:
    """Of a bilingual file, the lines in that language. No cue loses all of its lines."""
    own = _by_script(cues, language) or _by_wording(cues, language, name)
    if not own:
        return cues
    warn(f"{name} is bilingual: reading its {language.name} lines")
    return [cue._replace(lines=lines) for cue, lines in zip(cues, own, strict=True)]


def _by_script(cues: list[Cue], language: Language) -> list[list[str]] | None:
    """Where Latin lines stand beside others. A sentence that quotes some may wrap like that too."""
    mixed = [cue.lines for cue in cues if len(set(map(_is_latin, cue.lines))) > 1]
    others = " ".join(line for lines in mixed for line in lines if not _is_latin(line))
    latin_bytes = len("".join(regex.findall(r"\p{Latin}", others)).encode())
    other_bytes = len("".join(regex.findall(r"[^\P{L}\p{Latin}]", others)).encode())
    if 2 * len(mixed) <= len(cues) or latin_bytes > other_bytes:
        return None
    is_latin = language.script == "Latn"
    return [
        [line for line in cue.lines if _is_latin(line) == is_latin] or cue.lines for cue in cues
    ]


def _is_latin(line: str) -> bool:
    return not _OTHER_SCRIPT.search(line)


def _by_wording(cues: list[Cue], language: Language, name: str | Path) -> list[list[str]] | None:
    stacked = [cue.lines for cue in cues if cue.lines[1:]]
    sample = stacked[:: len(stacked) // _SAMPLE_CUES + 1]
    top, bottom = (" ".join(lines[place] for lines in sample).lower() for place in (0, -1))
    if not stacked or all(is_plainly_english(side.split()) for side in (top, bottom)):
        return None
    upper, lower = likeliest_code(top), likeliest_code(bottom)
    leads = shortfall(top, lower), shortfall(bottom, upper)
    is_throughout = 2 * len(stacked) > len(cues)
    if (
        min(leads) < LIKELY
        or max(leads) < CLEAR
        or not (is_throughout or stacked[_LEAST_CUES - 1 :])
    ):
        return None
    both = f"{Language.from_code(upper).name} above {Language.from_code(lower).name}"
    if len(stacked) < 2 or not is_throughout:
        raise InputError(
            f"{name} has {both} in {len(stacked)} of {len(cues)} cues, too few to tell speech "
            "from translation: keep one language in it"
        )
    is_upper, is_lower = (
        language.base_code in likelihoods(side) and shortfall(side, language.base_code) < LIKELY
        for side in (top, bottom)
    )
    if is_upper == is_lower:
        raise InputError(f"{name} has {both}, not {language.name}: set source_lang to one of them")
    codes = (upper, lower) if is_upper else (lower, upper)
    step = 1 if is_upper else -1
    return [_own_lines(cue.lines[::step], *codes)[::step] for cue in cues]


def _own_lines(lines: list[str], own: str, other: str) -> list[str]:
    """Those in `own` come first. That decides for a line whose words do not."""
    leans = [scores[own] - scores[other] for scores in map(likelihoods, map(str.lower, lines))]
    cut = max(range(1, len(lines)), key=lambda cut: sum(leans[:cut]), default=1)
    kept = (
        line
        for place, (line, lean) in enumerate(zip(lines, leans, strict=True))
        if lean > (-LIKELY if place < cut else LIKELY)
    )
    return list(kept) or lines[:cut]
