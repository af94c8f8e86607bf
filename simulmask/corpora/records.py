"""Corpora whose sentences are rows with named fields: tables, JSON Lines and datasets."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from simulmask.corpora.corpus import Corpus
from simulmask.corpora.tables import (
    HeaderSign,
    Sheet,
    find_name,
    language_names,
    name_key,
    usual_names,
)
from simulmask.errors import InputError
from simulmask.files import read_text, split_lines, stream_lines
from simulmask.nested import flatten
from simulmask.text.languages import Language, names_one_language
from simulmask.text.units import clean

Entry = tuple[int, Mapping[str, Any]]  # with its line or row number
_SCALAR = str | int | float | None
_ANY_TEXT = "text", "sentence"
_ROWS_PER_LABEL = 4  # from which on a column of single words is taken for labels
_TOP_LINES = 50
_NUMBERED_REFERENCE = re.compile(r"(reference|ref)(s|\d+)")
_LANGUAGE_FIELDS = [
    [f"{side} {word}" for side in sides for word in ("lang", "language")]
    for sides in (["source", "src"], ["target", "tgt", "trg"])
]


@dataclass(frozen=True)
class Columns:
    """Which fields hold the text: those named, or else those called after a language or role."""

    source_language: Language
    target_language: Language | None
    source: str | None = None
    references: Sequence[str] = ()
    turn_mark: str | None = None  # joins the texts of a field that is a list

    @property
    def are_numbers(self) -> bool:
        return bool(self.source) and all(map(str.isdigit, [self.source or "", *self.references]))

    def find_source(self, names: Iterable[str]) -> str | None:
        usual = [*usual_names("source", self.source_language), *_ANY_TEXT]
        return _find(names, [self.source] if self.source else usual)

    def evidence(self, cells: list[str]) -> HeaderSign:
        """That these are the names of the columns."""
        if self.are_numbers or not (source := self.find_source(cells)):
            return HeaderSign.NONE
        others = [cell for cell in cells if cell != source]
        if self.source or _find(others, language_names(self.target_language)):
            return HeaderSign.CERTAIN
        if len(cells) > 2 or _find([source], language_names(self.source_language)[:2]):
            return HeaderSign.CERTAIN if any(self._usual(others)) else HeaderSign.TWO_NAMES
        return HeaderSign.TWO_NAMES if any(self._usual(others)) else HeaderSign.ONE_NAME

    def choose(self, names: Sequence[str], where: str) -> list[str]:
        """The source's field, then those of the references, if there are any."""
        source = self.find_source(names)
        others = [name for name in names if name != source]
        references = [_find(others, [name]) for name in self.references] or self._usual(others)
        chosen = [name for name in (source, *references) if name is not None]
        if len(chosen) <= len(references):
            raise InputError(
                f"{where} has the fields {', '.join(map(repr, names[:12]))}: set "
                f"data.{'reference' if source else 'source'}_column to one of them"
            )
        if twice := [name for name in chosen if names.count(name) > 1]:
            raise InputError(f"{where} has two columns called {twice[0]!r}")
        if self._is_guess(chosen, 0) and (rival := _find(others, _ANY_TEXT)) not in (None, *chosen):
            raise InputError(
                f"{where}: the source could be {source!r} or {rival!r}: set data.source_column"
            )
        return chosen

    def refuse_labels(self, chosen: Sequence[str], texts: Sequence[list[str]], where: str) -> None:
        """A field called `source` may say where a text is from, and `target` what class it has."""
        for place, (name, column) in enumerate(zip(chosen[:2], texts, strict=False)):
            filled = list(filter(None, column))
            repeats = 0 < _ROWS_PER_LABEL * len(values := set(filled)) <= len(filled)
            if repeats and self._is_guess(chosen, place) and " " not in "".join(values):
                raise InputError(
                    f"{where}: {name!r} seems to hold labels, such as {filled[0]!r:.40}: set "
                    f"data.{'reference' if place else 'source'}_column"
                )

    def _is_guess(self, chosen: Sequence[str], place: int) -> bool:
        """True if neither the user nor a language named that field."""
        given = self.references if place else self.source
        language = self.target_language if place else self.source_language
        return not (given or _find([chosen[place]], language_names(language)))

    def language_fields(self, names: Sequence[str], chosen: Sequence[str]) -> list[str | None]:
        """Where a row names its two languages. A text field that is called `fr` has done so."""
        sides = self.source_language, self.target_language
        return [
            None if _find(chosen, language_names(side)) else _find(names, usual)
            for side, usual in zip(sides, _LANGUAGE_FIELDS, strict=True)
        ]

    def _usual(self, names: list[str]) -> list[str | None]:
        """The references' fields. None stands for one that should be there and is not."""
        first = _find(names, usual_names("target", self.target_language))
        numbered = (name for name in names if _NUMBERED_REFERENCE.fullmatch(name_key(name)))
        if found := dict.fromkeys(filter(None, [first, *numbered])):
            return list(found)
        # Beside `en`, a lone `de` more likely means the wrong target_lang than no references.
        codes = {name.rpartition(".")[2].lower() for name in names} - {"id", "no", "nr"}
        return [None] if any(map(names_one_language, codes)) else []


def format_by_content(path: Path, columns: Callable[[], Columns], has_columns: bool) -> str:
    """For a file whose name does not say."""
    if not path.is_file():  # a pipe can be read only once
        return "table" if has_columns else "lines"
    top = list(islice(filter(None, map(str.strip, stream_lines(path))), _TOP_LINES))
    if top and all(re.fullmatch(r'\{\s*".*\}', line) for line in top):
        return "json"
    if has_columns:
        return "table"
    if is_tabbed := 2 * sum("\t" in line for line in top) > len(top):
        rows = (line.split("\t") for line in top if "\t" in line)
        if any(columns().evidence(cells) >= HeaderSign.TWO_NAMES for cells in islice(rows, 2)):
            return "table"
    is_header = top and re.fullmatch(r"\w[\w -]{1,20}([,;|]\w[\w -]{1,20})+", top[0])
    if is_header and columns().evidence(re.split("[,;|]", top[0])) is HeaderSign.CERTAIN:
        return "table"
    if is_tabbed:
        raise InputError(
            f"{path} has tabs in most lines: set data.format=table, or data.format=lines if "
            "they are part of the sentences"
        )
    return "lines"


def read_table(path: Path, columns: Columns) -> Corpus:
    """Columns given by number, from 1, mean that there is no header."""
    table = Sheet.read(path, columns.evidence)
    if not table.rows:
        raise InputError(f"{path} holds no text")
    names = table.header
    if columns.are_numbers:
        names = [str(number + 1) for number in range(max(len(row.cells) for row in table.rows))]
    if names is None:
        wanted = columns.source or f"source or {columns.source_language.code}"
        raise InputError(
            f"{path} has no column called {wanted}: set data.source_column and "
            "data.reference_column to names in its header, or to 1 and 2 if it has none"
        )
    columns.choose(names, str(path))
    places = {name: names.index(name) for name in names}
    records = (
        (row.line, {name: row.cell(place) for name, place in places.items()}) for row in table.rows
    )
    return from_records(records, columns, str(path))


def read_json(path: Path, columns: Columns) -> Corpus:
    """An object on each line, or one array of them."""
    return from_records(_json_records(read_text(path), path), columns, str(path))


def from_records(records: Iterable[Entry], columns: Columns, name: str) -> Corpus:
    if not (flat := [(number, flatten(record)) for number, record in records]):
        raise InputError(f"{name} holds no text")
    every = list(dict.fromkeys(key for _, record in flat for key in record))
    fields = columns.choose(every, name)
    named: dict[tuple[str, ...], list[str | None]] = {}  # records may differ in their fields
    rows, texts, languages, extras = [], [], [], []
    for number, record in flat:
        rows.append(number)
        if (names := tuple(record)) not in named:
            named[names] = columns.language_fields(names, fields)
        where = f"{name}, line {number}"
        source_code, target_code = (_code(record, field, where) for field in named[names])
        languages.append((source_code, target_code))
        rest = ((key, value) for key, value in record.items() if key and key not in fields)
        extras.append({key: _text(value) for key, value in rest if isinstance(value, _SCALAR)})
        source, *references = (_texts(record, field, where) for field in fields)
        if mark := columns.turn_mark:
            source, *references = ([f" {mark} ".join(turns)] for turns in (source, *references))
        if len(source) != 1:
            raise InputError(f"{where}: {fields[0]!r} is not one text")
        texts.append([*source, *chain(*references)])
    width = max(map(len, texts))
    sources, *others = ([row[i] if i < len(row) else "" for row in texts] for i in range(width))
    if len(every) > len(fields):
        columns.refuse_labels(fields, [sources, *others], name)
    taken = " and ".join(map(repr, fields[1:])) or "no field"
    print(f"{name}: the source is {fields[0]!r}, and the reference {taken}", file=sys.stderr)
    corpus = Corpus(name, sources, rows=rows).with_references(others)
    named_languages = languages if any(map(any, languages)) else None
    return replace(corpus, languages=named_languages, fields=extras if any(extras) else None)


def _code(record: Mapping[str, Any], field: str | None, where: str) -> str:
    text = " ".join(_texts(record, field, where)) if field else ""
    try:
        return text and Language.from_code(text).code
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _find(names: Iterable[str], wanted: Sequence[str]) -> str | None:
    """`en` also finds `translation.en`."""
    names = list(names)
    nested = {name.rpartition(".")[2]: name for name in names if " " not in name}
    last_part = find_name(nested, wanted)
    return find_name(names, wanted) or (last_part and nested[last_part])


def _texts(record: Mapping[str, Any], field: str, where: str) -> list[str]:
    key = field if field in record else find_name(record, [field])
    if key is None:
        raise InputError(f"{where}: there is no {field!r}")
    values = record[key] if isinstance(record[key], list) else [record[key]]
    if not all(isinstance(value, _SCALAR) for value in values):
        raise InputError(f"{where}: {field!r} is not text")
    texts = [clean(_text(value)) for value in values]
    if any(re.search("[\ud800-\udfff]", text) for text in texts):
        raise InputError(f"{where}: {field!r} holds half of an escaped character")
    return texts


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _json_records(text: str, path: Path) -> Iterator[Entry]:
    is_array = text.lstrip().startswith("[")
    for line, part in enumerate([text] if is_array else split_lines(text), start=1):
        if not part.strip():
            continue
        try:
            # A sentence may be `1.50`, and pandas writes a missing one as NaN.
            value = json.loads(part, parse_int=str, parse_float=str, parse_constant=lambda _: None)
        except (json.JSONDecodeError, RecursionError) as error:
            number = getattr(error, "lineno", 1) if is_array else line
            raise InputError(f"{path}, line {number}: not a whole JSON object") from error
        for number, record in enumerate(value, start=1) if is_array else [(line, value)]:
            if not isinstance(record, dict):
                raise InputError(f"{path}, line {number}: not a JSON object")
            yield number, record
