"""Test sets in markup: IWSLT's XML, WMT's SGML and XML, and TMX."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, NamedTuple

from simulmask.errors import InputError
from simulmask.files import read_bytes, read_text, suffix_of
from simulmask.text.languages import Language
from simulmask.text.units import clean, with_bare_ampersands
from simulmask.warning import warn

Element = Any  # of lxml
_SUFFIXES = ".xml", ".sgm", ".sgml", ".tmx", ".html", ".htm", ".xlf", ".xliff"
_SETS = {"srcset": ("source", "srclang"), "refset": ("reference", "trglang")}
_SETS["tstset"] = "output", "trglang"
_ROLES = {"src": "source", "ref": "reference", "hyp": "output"}
_SGML_TAGS = "|".join(["mteval", *_SETS, "doc", "seg"])
_START = re.compile(rf"\W*<(\?xml|!doctype|({_SGML_TAGS}|tmx|dataset|html|url)[\s>])", re.I)
_NATIVE_CODE = {"bpt", "ept", "it", "ph", "ut"}  # in TMX, they hold the original's formatting


class Place(NamedTuple):
    document: str
    segment: str

    def __str__(self) -> str:
        return f"segment {self.segment}" + f" of document {self.document}" * bool(self.document)


@dataclass
class Side:
    """One language's text, or one translator's."""

    role: str  # source, reference or output; empty in TMX, where any language may be any
    language: str  # as the file spells it, if it does
    texts: dict[Place, str] = field(default_factory=dict)
    lines: dict[Place, int] = field(default_factory=dict)  # in the file


def is_markup(path: Path) -> bool:
    if suffix_of(path) in _SUFFIXES:
        return True
    # A pipe can be read only once.
    return path.is_file() and bool(_START.match(read_bytes(path, 200).decode("ascii", "ignore")))


def read_sides(path: Path) -> list[Side]:
    root, sides = _tree(path), dict[tuple[Any, ...], Side]()
    for owner, document, segments in _groups(root, path):
        side = sides.setdefault(owner, Side(*owner[:2]))
        for number, (name, segment) in enumerate(segments, start=1):
            if (place := Place(document, name or str(number))) in side.texts:
                raise InputError(f"{path}, line {segment.sourceline}: {place} appears twice")
            side.texts[place], side.lines[place] = clean(_text(segment)), segment.sourceline
    if not (filled := [side for side in sides.values() if any(side.texts.values())]):
        raise InputError(
            f"{path} is <{_name(root)}> markup without the sentences of an IWSLT, WMT or TMX "
            "file: extract its text, or set data.format=lines if it is plain text"
        )
    return filled


def in_language(sides: Sequence[Side], language: Language) -> list[Side]:
    """Those in just that language, or else in a variant of it, or else in none that is named."""
    known: list[tuple[Side, Language | None]] = []
    for side in sides:
        known.append((side, None))
        with suppress(InputError):  # such as `any`
            known[-1] = side, Language.from_code(side.language) if side.language != "any" else None
    return (
        [side for side, found in known if found and found.code == language.code]
        or [side for side, found in known if found and found.base_code == language.base_code]
        or [side for side, found in known if not found and side.role]
    )


Group = tuple[tuple[Any, ...], str, list[tuple[str, Element]]]  # side, document, named segments


def _groups(root: Element, path: Path) -> Iterator[Group]:
    for number, unit in enumerate(_named(root, "tu"), start=1):
        for variant in _named(unit, "tuv"):
            segments = [(str(number), segment) for segment in _named(variant, "seg")]
            yield ("", _attribute(variant, "lang").lower()), "", segments
    suites = 0
    for number, document in enumerate(_named(root, "doc"), start=1):
        if _attribute(document, "testsuite"):
            suites += 1
            continue
        name = _attribute(document, "docid") or _attribute(document, "id") or str(number)
        for part in [child for child in document if _name(child) in _ROLES] or [document]:
            segments = [(_attribute(segment, "id"), segment) for segment in _named(part, "seg")]
            yield _owner(part), name, segments
    if suites:
        warn(f"{path}: {suites} document(s) of test suites are left out, as sacrebleu leaves them")


def _owner(part: Element) -> tuple[Any, ...]:
    """Its role, its language, and what tells it from others that have the same."""
    if role := _ROLES.get(_name(part)):
        author = _attribute(part, "translator") or _attribute(part, "system")
        return role, _attribute(part, "lang"), author
    for above in part.iterancestors():
        if kind := _SETS.get(_name(above)):
            names = (
                _attribute(above, "refid"),
                _attribute(above, "sysid"),
                _attribute(part, "sysid"),
            )
            return kind[0], _attribute(above, kind[1]), names * (kind[0] != "source")
    return "source", ""


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower() if isinstance(element.tag, str) else ""


def _named(above: Element, name: str) -> Iterator[Element]:
    return (element for element in above.iter() if _name(element) == name)


def _attribute(element: Element, name: str) -> str:
    values = (value for key, value in element.items() if key.rpartition("}")[2].lower() == name)
    return next(values, "").strip()


def _text(element: Element) -> str:
    is_text = _name(element) and _name(element) not in _NATIVE_CODE
    inner = (_text(child) + (child.tail or "") for child in element)
    return (element.text or "") + "".join(inner) if is_text else ""


def _tree(path: Path) -> Element:
    from lxml import etree

    parser = etree.XMLParser(resolve_entities="internal", load_dtd=False, no_network=True)
    data = read_bytes(path)
    try:
        if suffix_of(path) not in (".sgm", ".sgml"):  # where any other tag is text
            return etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        if not re.search(rb"(?i)<(src|ref|tst)set[\s>]", data) or b"<!ENTITY" in data:
            cause = error.msg.partition(", line ")[0]
            raise InputError(
                f"{path}, line {error.lineno}: not well-formed XML: {cause}"
            ) from error
    return _Sgml(etree.Element("sgml"), path).parse()


class _Sgml(HTMLParser):
    """Takes unquoted attributes, and a bare `&` or `<`, which IWSLT's XML has too."""

    def __init__(self, root: Element, path: Path) -> None:
        super().__init__()
        self._open, self._path = [root], path

    def parse(self) -> Element:
        text = with_bare_ampersands(read_text(self._path))
        self.feed(re.sub(rf"(?i)<(?!/?({_SGML_TAGS})(\s[^<>]*)?/?>)", "&lt;", text))
        self.close()
        if self._open[1:]:
            raise self._unclosed()
        return self._open[0]

    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        if tag not in _SGML_TAGS.split("|") or self._open[-1].tag in (tag, "seg"):
            raise self._unclosed()
        named = {
            key: _xml_text(value or "") for key, value in attributes if re.fullmatch("[a-z]+", key)
        }
        self._open[-1].append(element := self._open[-1].makeelement(tag, named))
        element.sourceline = self.getpos()[0]
        self._open.append(element)

    def handle_endtag(self, tag: str) -> None:
        if self._open[-1].tag != tag:
            raise self._unclosed()
        self._open.pop()

    def handle_data(self, data: str) -> None:
        if (element := self._open[-1]).tag == "seg":
            element.text = (element.text or "") + _xml_text(data)

    def _unclosed(self) -> InputError:
        return InputError(
            f"{self._path}, line {self.getpos()[0]}: a tag before here has no partner"
        )


def _xml_text(text: str) -> str:
    return re.sub("[\0-\x08\x0b-\x1f\ufffe\uffff]", " ", text)
