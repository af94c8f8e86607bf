"""From the sides of files in markup to a corpus. They are paired by document and segment."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from simulmask.corpora.corpus import Corpus
from simulmask.corpora.markup import Place, Side, in_language, is_markup, read_sides
from simulmask.errors import InputError
from simulmask.text.languages import Language
from simulmask.warning import Doubt

Languages = Callable[[], tuple[Language, Language]]  # asked only when needed: it may be slow


def read_markup(
    file: str, references: Sequence[str], languages: Languages, accept: Collection[str]
) -> Corpus:
    """Without `references`, or with itself among them, the file's own are taken."""
    path = Path(file).expanduser()
    sides = read_sides(path)
    source = _source(sides, languages, path)
    places = list(source.texts)
    others = [side for side in sides if side is not source and side.role != "output"]
    columns: list[Side | str] = []
    for name in references or [file]:
        if (other := Path(name).expanduser()) == path:
            columns += _references(others, languages, path)
        elif is_markup(other):
            columns += (found := reference_sides(other, languages))
            _require_same_places(source, found, path, other)
        else:
            columns.append(name)
    if not source.role and columns and isinstance(first := columns[0], Side):
        places = [place for place in places if place in first.texts]
        if lone := len(source.texts) + len(first.texts) - 2 * len(places):
            problem = f"{path}: {lone} unit(s) lack one of the two languages, and are left out"
            Doubt.MISSING.refuse_unless(accept, problem, "complete or remove them")
    corpus = Corpus(
        file,
        [source.texts[place] for place in places],
        rows=[source.lines[place] for place in places],
        docids=[place.document for place in places] if source.role else None,
    )
    return corpus.with_references(_column(corpus, side, places) for side in columns)


def reference_sides(path: Path, languages: Languages) -> list[Side]:
    """A file that holds only one text is that, whatever it calls it."""
    if len(sides := read_sides(path)) == 1:
        return sides
    others = [side for side in sides if side.role in ("reference", "")]
    return _references(others or sides, languages, path)


def _column(corpus: Corpus, reference: Side | str, places: Sequence[Place]) -> list[str]:
    if isinstance(reference, str):
        return corpus.aligned_lines(reference)
    return [reference.texts.get(place, "") for place in places]


def _source(sides: list[Side], languages: Languages, path: Path) -> Side:
    if len(sides) == 1 and sides[0].role:
        return sides[0]
    found = in_language(sides, language := languages()[0])
    found = [side for side in found if side.role == "source"] or found
    if len(found) != 1:
        cause = "several texts" if found else "no text"
        raise InputError(
            f"{path} has {cause} in {language.name}: set source_lang to {_list(sides)}"
        )
    return found[0]


def _references(sides: list[Side], languages: Languages, path: Path) -> list[Side]:
    if not sides:
        return []
    found = in_language(sides, language := languages()[1])
    if not found or len({side.language for side in found}) > 1:
        cause = "several kinds of" if found else "no"
        raise InputError(f"{path} has {cause} {language.name}: set target_lang to {_list(sides)}")
    return found


def _require_same_places(source: Side, references: list[Side], path: Path, other: Path) -> None:
    ours = source.texts
    theirs = {place: text for side in references for place, text in side.texts.items()}
    for places, owner, rest, lacker in [(ours, path, theirs, other), (theirs, other, ours, path)]:
        if lone := next((place for place in places if place not in rest), None):
            raise InputError(f"{owner} has {lone}, but {lacker} has not")


def _list(sides: list[Side]) -> str:
    return " or ".join(dict.fromkeys(side.language or "none" for side in sides))
