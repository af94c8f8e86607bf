"""A table of source terms and their translations."""

from pathlib import Path

from simulmask.corpora.tables import HeaderSign, Sheet, find_name, language_names, usual_names
from simulmask.errors import InputError
from simulmask.text.languages import Language


def read_glossary(file: str | Path, source: Language, target: Language) -> list[tuple[str, str]]:
    """Two columns need no header. More need one that names the two by language or by role."""
    path = Path(file).expanduser()
    wanted = [*usual_names("source", source), "term"], usual_names("target", target)

    def columns(cells: list[str]) -> list[int]:
        names = dict.fromkeys(find_name(cells, usual) for usual in wanted)
        return [cells.index(name) for name in names if name is not None]

    def evidence(cells: list[str]) -> HeaderSign:
        if len(columns(cells)) < 2:
            return HeaderSign.NONE
        is_plain = len(cells) > 2 or find_name(cells, language_names(target))
        return HeaderSign.CERTAIN if is_plain else HeaderSign.TWO_NAMES

    table = Sheet.read(path, evidence)
    left, right = columns(table.header) if table.header else (0, 1)
    terms: list[tuple[str, str]] = []
    for row in table.rows:
        is_title = not (terms or table.header)
        if len(row.cells) == 1 and (is_title or row.cells[0].startswith("#")):
            continue
        if not (row.cell(left) and row.cell(right)) or (not table.header and len(row.cells) > 2):
            raise InputError(
                f"{path}, line {row.line}: expected a source term and a target term; "
                f"more columns need a header such as {source.code},{target.code}"
            )
        terms.append((row.cell(left), row.cell(right)))
    if not terms:
        raise InputError(f"{path} holds no terms")
    return terms
