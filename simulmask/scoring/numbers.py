"""Whether a translation keeps the numbers of its source, in whatever form."""

import unicodedata
from collections.abc import Iterator
from functools import cache, partial

import regex

_NUMBER = regex.compile(r"\d{1,3}(?:[\s,.'’٬]\d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,٫]\d+)?")
_SCALE = regex.compile(
    r"[mb]ill?[ijy]?[oóõa]|\bmil(le)?\b|thousand|tausend|\b(mio|mrd)\b|\d(k|m|bn)\b"
    r"|тыс|мил|млн|млрд|[千万萬亿億兆천만억]|ألف|آلاف|ملي|ملاي|ล้าน|แสน|หมื่น|พัน"
)
_CLOCK = regex.compile(r"\d(\s?[ap]\.?m\b|\s?(h|uhr)\b|[:h]\d\d)|o.clock")
_NEGATIVE = regex.compile(r"(?<![^\s(])(?<!\d\s)[−-]\d")
_MINUS = regex.compile(
    r"[−–-]\s?\d|m[ie]n[uo]s|moins|n[eé]gati|below|unter|sous|bajo|минус|零下|[负負]|マイナス"
)
# The minutes of a full hour go unsaid, and a month's number becomes its name.
_UNSAID = regex.compile(r"(?<=\d)[:.]00(?!\d)|(?<!\d)\d\d?\s?[月월]")
_ROMAN = "", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"
_SPELT = [*range(20), *range(20, 101, 10), 1000]
# By their stems, so that ordinals and compounds hold them too.
_WORDS = {
    "en": "zero one|first two|second|twice three|third four five|fifth six seven eight nine|ninth "
    "ten eleven twel thirteen fourteen fifteen sixteen seventeen eighteen nineteen twent thirt "
    "fort fift sixt sevent eight ninet hundred thousand",
    "de": "null ein|erst zwei|beide drei|dritt vier fünf sechs sieb acht neun zehn elf zwölf "
    "dreizehn vierzehn fünfzehn sechzehn siebzehn achtzehn neunzehn zwanzig dreißig|dreissig "
    "vierzig fünfzig sechzig siebzig achtzig neunzig hundert tausend",
    "fr": "zéro un|premi deux|second trois quatr cinq six sept huit neuf|neuvi dix onz douz treiz "
    "quatorz quinz seiz dix-sept dix-huit dix-neuf vingt trent quarant cinquant soixant "
    "soixante|septante quatre-vingt|huitante quatre-vingt|nonante cent mill",
    "es": "cero un|primer dos|dós|segund tres|trés|tercer cuatro|cuart cinco|quint seis|séis|sext "
    "siete|séptim ocho|octav nueve|noven diez|décim once doce trece catorce quince dieciséis "
    "diecisiete dieciocho diecinueve veint treinta cuarenta cincuenta sesenta setenta ochenta "
    "noventa cien mil",
    "zh": "[零〇] 一 [二两兩] 三 四 五 六 七 八 九 十 十一 十二 十三 十四 十五 十六 十七 十八 十九 "
    "二十 三十 四十 五十 六十 七十 八十 九十 百 千",
}
_WORDS["ja"] = _WORDS["zh"]
_MOST_SPELT_DIGITS = 4
_MOST_OFTEN_SPELT = 12  # up to here, a language whose words are not known has the benefit of doubt


def loses_number(source: str, target: str, language: str | None) -> bool:
    """Of those that the source gives in digits. `language` is the target's base code."""
    if not regex.search(r"\p{N}", source):
        return False
    source, target = _plain(source), _plain(target)
    if _NEGATIVE.search(source) and not _MINUS.search(target):
        return True
    written = {_digits(number) for number in _NUMBER.findall(target) + _groups(target)}
    both = f"{source} {target}"
    if _SCALE.search(both):  # 1.5 million is 150万: both are 15e
        written |= {f"{digits.rstrip('0')}e" for digits in written}
    if regex.search(r"['’]\d\d", source):  # '71 is 1971
        written |= set(regex.findall(r"\b(?:19|20)(\d\d)", target))
    has_clock, decades = bool(_CLOCK.search(both)), {*regex.findall(r"(\d0)['’]?s", source)}

    is_spelt = cache(partial(_is_spelt, text=target, language=language))

    def is_kept(number: str) -> bool:
        digits = _digits(number)
        if written.intersection(_forms(digits, has_clock, decades)):
            return True
        return len(digits) <= _MOST_SPELT_DIGITS and is_spelt(int(digits))

    def is_kept_in_parts(number: str) -> bool:
        return all(map(is_kept, _groups(number)))

    numbers = {*_NUMBER.findall(_UNSAID.sub(" ", source))}
    return not all(is_kept(number) or is_kept_in_parts(number) for number in numbers)


def _plain(text: str) -> str:
    """In lower case and ASCII digits. `10⁶` and `1½` come apart, and `m²` is no number."""
    text = regex.sub(r"\p{No}+", r" \g<0>", regex.sub(r"(?<=\p{L})[²³]", "", text))
    text = unicodedata.normalize("NFKC", text).lower()
    return regex.sub(r"\d", lambda digit: str(unicodedata.digit(digit[0], 0)), text)


def _groups(text: str) -> list[str]:
    return regex.findall(r"\d+", text)


def _digits(number: str) -> str:
    return "".join(_groups(number)).lstrip("0") or "0"


def _forms(digits: str, has_clock: bool, decades: set[str]) -> Iterator[str]:
    """The digits by which it may be written."""
    yield from (digits, f"{digits.rstrip('0')}e")
    if has_clock and len(digits) <= 2 and int(digits) <= 24:
        yield str((int(digits) + 12) % 24)
    if digits[-2:] in decades:
        yield from (digits[-2:], f"19{digits}")


def _is_spelt(value: int, text: str, language: str | None) -> bool:
    if 10 < value < 30 and regex.search(rf"\b{'x' * (value // 10)}{_ROMAN[value % 10]}e?\b", text):
        return True  # a century
    if language not in _WORDS:
        return value <= _MOST_OFTEN_SPELT
    stems = dict(zip(_SPELT, _WORDS[language].split(), strict=True))
    if value in stems:
        return bool(regex.search(stems[value], text))
    place = 10 ** (len(str(value)) - 1)
    parts = [value - value % place] if place == 10 else [value // place, place]
    rest = value % 20 if language == "fr" and 60 < value < 100 else value % place
    return all(_is_spelt(part, text, language) for part in [*parts, rest] if part)
