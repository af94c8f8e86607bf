"""Tables as spreadsheets and scripts save them: any usual separator, quoted or not."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from simulmask.data.files import MAX_FILE_BYTES, read_text, split_lines
from simulmask.errors import InputError
from simulmask.text.languages import Language
from simulmask.text.units import clean

_SEPARATORS = "\t;|,"  # the likeliest to stand inside a sentence comes last
_TOP_ROWS = 50  # titles and notes may stand above the header
_QUOTED_TSV = re.compile(r'(?:(?:"(?:[^"\t]|"")*+"|[^"\t\r\n]*+)(?:[\t\r\n]|\Z))*+')
_NO_ROW = re.compile(r"```\w*|sep=")  # a Markdown fence, and a hint for spreadsheets
_MAX_WIDE_TITLES = 5
_ROLES = {
    "source": ("source", "src", "source text", "source term", "source sentence"),
    "target": (
        *("reference", "ref", "target", "tgt", "trg", "translation"),
        *("target text", "target term", "target sentence"),
    ),
}


class Row(NamedTuple):
    line: int
    cells: list[str]  # without the empty ones at its end

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def name_key(name: str) -> str:
    """One spelling for `Source Text`, `source_text` and `source-text`."""
    return re.sub(r"[\s_-]+", "", name.casefold())


def usual_names(role: str, language: Language | None) -> list[str]:
    """What a source or target column may be called. The language outranks the role."""
    return [
        *((language.code, language.base_code, language.name) if language else ()),
        *_ROLES[role],
    ]


def find_name(available: Iterable[str], wanted: Iterable[str]) -> str | None:
    """The available spelling of the first wanted name that is there."""
    by_key = {name_key(name): name for name in available}
    return next((by_key[key] for key in map(name_key, wanted) if key in by_key), None)


@dataclass(frozen=True)
class Sheet:
    header: list[str] | None
    rows: list[Row]  # those below the header, empty ones left out

    @classmethod
    def read(cls, path: Path, is_header: Callable[[list[str]], bool]) -> "Sheet":
        """The separator is one that reveals a header, or else gives the most even rows."""
        text = read_text(path)
        csv.field_size_limit(MAX_FILE_BYTES - 1)
        tops = {one: list(islice(_rows(text, one, path), _TOP_ROWS)) for one in _SEPARATORS}
        headers = [
            (separator, row)
            for separator, top in tops.items()
            for place, row in enumerate(top)
            if is_header(row.cells) and not _are_data(top[:place], len(row.cells))
        ]
        if not headers:
            separator = max(tops, key=lambda one: _evenness(tops[one]))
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


def _rows(text: str, separator: str, path: Path, *, strict: bool = False) -> Iterator[Row]:
    for line, cells in _records(text, separator, path, strict):
        cells = [clean(cell) for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not (len(cells) == 1 and _NO_ROW.fullmatch(cells[0])):
            yield Row(line, cells)


def _records(
    text: str, separator: str, path: Path, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    # Scripts write tab-separated text with its quotation marks as they are.
    if separator == "\t" and not _QUOTED_TSV.fullmatch(text):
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


def _evenness(rows: list[Row]) -> int:
    return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)


def _are_data(above: list[Row], width: int) -> bool:
    """Below these, a row with a word such as `text` in it is no header."""
    return sum(len(row.cells) == width > 1 for row in above) > _MAX_WIDE_TITLES
