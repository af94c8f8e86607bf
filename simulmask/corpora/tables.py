"""Tables as spreadsheets and scripts save them: any usual separator, quoted or not."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from simulmask.errors import InputError
from simulmask.files import MAX_FILE_BYTES, read_text, split_lines
from simulmask.text.languages import Language
from simulmask.text.units import clean

_SEPARATORS = "\t;|,"  # the likeliest to stand inside a sentence comes last
_TOP_ROWS = 50  # titles and notes may stand above the header
_QUOTED_TSV = re.compile(r'(?:(?:"(?:[^"\t]|"")*+"|[^"\t\r\n]*+)(?:[\t\r\n]|\Z))*+')
_TSV_FIELD = re.compile(r'"(?:[^"\t]|"")*+"|[^\t\r\n]++')
_NO_ROW = re.compile(r"```\w*|sep=")  # a Markdown fence, and a hint for spreadsheets
_MAX_WIDE_TITLES = 5
_ROLES = {
    "source": ("source", "src", "source text", "source term", "source sentence"),
    "target": (
        *("reference", "ref", "target", "tgt", "trg", "translation"),
        *("target text", "target term", "target sentence"),
    ),
}


class SheetRow(NamedTuple):
    line: int
    cells: list[str]  # without the empty ones at its end

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class HeaderSign(IntEnum):
    """That a row is the header. `Text` or `source` may as well be a sentence or a term."""

    NONE = 0
    ONE_NAME = 1
    TWO_NAMES = 2
    CERTAIN = 3  # languages, or names that the user gave


def language_names(language: Language | None) -> list[str]:
    return [language.code, language.base_code, language.name] if language else []


def name_key(name: str) -> str:
    """One spelling for `Source Text`, `source_text` and `source-text`."""
    return re.sub(r"[\s_-]+", "", name.casefold())


def usual_names(role: str, language: Language | None) -> list[str]:
    """What a source or target column may be called. The language outranks the role."""
    return [*language_names(language), *_ROLES[role]]


def find_name(available: Iterable[str], wanted: Iterable[str]) -> str | None:
    """The available spelling of the first wanted name that is there."""
    by_key = {name_key(name): name for name in available}
    return next((by_key[key] for key in map(name_key, wanted) if key in by_key), None)


@dataclass(frozen=True)
class Sheet:
    header: list[str] | None
    rows: list[SheetRow]  # those below the header, empty ones left out

    @classmethod
    def read(cls, path: Path, evidence: Callable[[list[str]], HeaderSign]) -> "Sheet":
        """The separator is one that reveals a header, or else gives the most even rows."""
        text = read_text(path)
        csv.field_size_limit(MAX_FILE_BYTES - 1)
        tops = {mark: list(islice(_rows(text, mark, path), _TOP_ROWS)) for mark in _SEPARATORS}
        headers = [
            (separator, row)
            for separator, top in tops.items()
            for place, row in enumerate(top)
            if (found := evidence(row.cells)) and _is_header(row, found, top[:place], separator)
        ]
        if not headers:
            separator = max(tops, key=lambda separator: _evenness(tops[separator]))
            return cls(None, list(_rows(text, separator, path, strict=True)))
        separator, header = max(headers, key=lambda pair: (len(pair[1].cells) > 1, -pair[1].line))
        rows = [
            row
            for row in _rows(text, separator, path, strict=True)
            if row.line > header.line and row.cells != header.cells  # joined files repeat it
        ]
        for row in rows:
            if len(row.cells) > len(header.cells):
                raise InputError(
                    f"{path}, line {row.line}: {len(row.cells)} cells under {len(header.cells)} "
                    f"column names; quote text that holds {separator!r}"
                )
        return cls(header.cells, rows)


def _rows(text: str, separator: str, path: Path, *, strict: bool = False) -> Iterator[SheetRow]:
    for line, cells in _records(text, separator, path, strict):
        cells = [clean(cell) for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not (len(cells) == 1 and _NO_ROW.fullmatch(cells[0])):
            yield SheetRow(line, cells)


def _records(
    text: str, separator: str, path: Path, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    if separator == "\t" and not _is_quoted(text):
        yield from enumerate((line.split("\t") for line in split_lines(text)), start=1)
        return
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quotation mark is out of place") from error


def _is_quoted(text: str) -> bool:
    """Scripts write tab-separated text with its quotation marks as they are. Spreadsheets quote
    every text, or just those that hold a quotation mark, a line break or, in Excel, a comma."""
    if '"' not in text or not _QUOTED_TSV.fullmatch(text):
        return False
    fields = _TSV_FIELD.findall(text)
    quoted = [field[1:-1] for field in fields if field.startswith('"')]
    plain = [field for field in fields if not field.startswith('"')]
    if any('""' in field for field in quoted) or not any(map(str.isalpha, "".join(plain))):
        return True
    if any(re.search("[\r\n]", field) for field in quoted):  # or a quotation runs over two rows
        return len({line.count("\t") for line in split_lines(text) if line.strip()}) > 1
    return all("," in field for field in quoted) and not any("," in field for field in plain)


def _evenness(rows: list[SheetRow]) -> int:
    return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)


def _is_header(row: SheetRow, evidence: HeaderSign, above: list[SheetRow], separator: str) -> bool:
    """False if the rows above look like data. A title may hold a comma, or be `Date:` and one."""
    alike = [earlier for earlier in above if len(earlier.cells) == len(row.cells) > 1]
    if evidence is HeaderSign.CERTAIN:
        return len(alike) <= _MAX_WIDE_TITLES
    alike = [earlier for earlier in alike if not earlier.cells[0].endswith(":")]
    return len(alike) <= (evidence is HeaderSign.TWO_NAMES and separator == ",")
