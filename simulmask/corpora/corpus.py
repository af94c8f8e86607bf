"""Sentences, and whatever is aligned with them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, zip_longest
from pathlib import Path
from typing import Any, NotRequired, TypedDict, TypeVar

from simulmask.corpora.markup import is_markup, read_sides
from simulmask.corpora.tables import find_name
from simulmask.declaring import check
from simulmask.errors import InputError
from simulmask.files import read_text, split_lines
from simulmask.hashing import digest
from simulmask.media.subtitles.passages import Passage
from simulmask.text.languages import Language
from simulmask.text.units import clean

SAMPLE_FOLDER = Path(__file__).parent / "sample"
T = TypeVar("T")
Texts = Iterable[str] | str | Path  # or a file of them


class Misaligned(InputError):
    """Two files that differ in their number of lines."""


class Segment(TypedDict):
    """A reference sentence of a document."""

    references: list[str]
    span: list[float] | None  # the source that it translates, in the unit of the delays
    span_ms: NotRequired[list[float]]  # when that was spoken, if the delays count words


@dataclass(frozen=True)
class Corpus:
    name: str
    sources: list[str]
    references: list[str] | None = None
    alignments: list[str] | None = None  # a Pharaoh line per pair
    more_references: Sequence[list[str]] = ()
    timestamps: list[str] | None = None  # a line of seconds per sentence
    rows: list[int] | None = None  # where each sentence stands in its file, if not line by line
    docids: list[str] | None = None
    segments: list[list[Segment]] | None = None  # if the sources are whole documents
    is_speech: bool = False  # the sources are then paths of recordings
    languages: list[tuple[str, str]] | None = None  # source and target codes; "" is the run's
    fields: list[dict[str, str]] | None = None  # each row's other columns
    weights: list[float] | None = None  # how often training draws each, against the others
    clips: list[list[float]] | None = None  # when each was spoken in its recording, in milliseconds
    passages: list[list[Passage]] | None = None  # if the sources are subtitles
    abouts: list[str] | None = None  # the standing text of each one's talk

    @classmethod
    def read(
        cls, source: str | Path, reference: str | Path | None = None, limit: int | None = None
    ) -> "Corpus":
        """From line-aligned files."""
        return cls.of(source, reference).head(limit)

    @classmethod
    def of(
        cls,
        sources: "Texts",
        references: "Texts | Iterable[Sequence[str]] | None" = None,
        alignments: "Texts | None" = None,
        columns: Mapping[str, Iterable[Any]] | None = None,
    ) -> "Corpus":
        """From lists of texts, or files of them. A sentence may have a list of references."""
        name = str(sources) if isinstance(sources, str | Path) else "the sentences given"
        corpus = cls(name, _texts(sources, "sources"))
        if not any(corpus.sources):
            raise InputError("there are no sentences")

        def aligned(given: Any, what: str) -> list[str]:
            if isinstance(given, str | Path):
                return corpus.aligned_lines(given)
            if len(lines := _texts(given, what)) != len(corpus.sources):
                raise Misaligned(f"there are {len(corpus.sources)} sources but {len(lines)} {what}")
            return lines

        sets: list[Any] = [] if references is None else [references]
        if sets and not isinstance(references, str | Path):
            rows = [given if isinstance(given, list | tuple) else [given] for given in sets[0]]
            sets = list(zip_longest(*rows, fillvalue="")) or [[]]
        sets = [aligned(texts, "references") for texts in sets]
        named = {key: aligned(map(str, column), key) for key, column in (columns or {}).items()}
        sides = [named.pop(key, None) for key in ("source_lang", "target_lang")]
        source_codes, target_codes = (
            [code and Language.from_code(code).code for code in side or ()] for side in sides
        )
        return replace(
            corpus.with_references(sets),
            languages=list(zip_longest(source_codes, target_codes, fillvalue="")) or None,
            alignments=None if alignments is None else aligned(alignments, "alignments"),
            fields=[dict(zip(named, row, strict=True)) for row in zip(*named.values(), strict=True)]
            or None,
        )

    @classmethod
    def mixed(cls, parts: Sequence["Corpus"], weights: Sequence[float] | None = None) -> "Corpus":
        """Corpora end to end. `weights` are their shares of the training."""
        if len({part.alignments is None for part in parts}) > 1:
            raise InputError("either every corpus of a mix has an alignment, or none")

        def joined(column: Callable[[Corpus], Sequence[T] | None], blank: T) -> list[T]:
            return list(chain(*(column(part) or [blank] * len(part.sources) for part in parts)))

        has_references = any(part.references for part in parts)
        sizes = [len(part.sources) for part in parts]
        numbers = [number for number, size in enumerate(sizes) for _ in range(size)]
        docids = joined(lambda part: part.docids, "")
        starts = {*accumulate(sizes, initial=0)}  # each corpus begins a document
        return cls(
            " + ".join(part.name for part in parts),
            joined(lambda part: part.sources, ""),
            joined(lambda part: part.references, "") if has_references else None,
            parts[0].alignments and joined(lambda part: part.alignments, ""),
            rows=[part.row(index) for part in parts for index in range(len(part.sources))],
            docids=[
                f"{numbers[line]} {docid}" if docid or line in starts else ""
                for line, docid in enumerate(docids)
            ],
            languages=joined(lambda part: part.languages, ("", "")),
            fields=joined(lambda part: part.fields, {}),
            weights=[weights[number] / sizes[number] for number in numbers] if weights else None,
        )

    @classmethod
    def sample(cls, source: Language, target: Language, limit: int | None = None) -> "Corpus":
        """The bundled model-written sentences; without references for other target languages."""
        source_path, target_path = (
            SAMPLE_FOLDER / f"sample.{language.base_code}" for language in (source, target)
        )
        if not source_path.exists():
            raise InputError(f"the bundled sample has no {source.name}: set data.source")
        corpus = cls.read(source_path, target_path if target_path.exists() else None, limit)
        return replace(corpus, name="the bundled sample")

    def with_references(self, columns: Iterable[list[str]]) -> "Corpus":
        """Each column has a line per sentence."""
        rest = iter(columns)
        return replace(self, references=next(rest, None), more_references=list(rest))

    def with_columns(self, docids: "Texts | None", weights: Sequence[float] | None) -> "Corpus":
        if isinstance(docids, str | Path):
            docids = self.aligned_lines(docids)
        columns: dict[str, Any] = {}
        if docids is not None:
            columns["docids"] = list(map(str, docids))
        if weights is not None:
            for weight in weights:
                check("a weight", weight, float, above=0)
            columns["weights"] = list(map(float, weights))
        for name, column in columns.items():
            if len(column) != len(self.sources):
                raise Misaligned(f"there are {len(self.sources)} sources but {len(column)} {name}")
        return replace(self, **columns)

    def aligned_lines(self, path: str | Path) -> list[str]:
        """A file with a line per sentence."""
        return self.aligned(read_lines(path), path)

    def aligned(self, lines: list[str], path: str | Path) -> list[str]:
        """Empty lines at the very end do not count."""
        length = len(self.sources)
        ours, theirs = _filled_length(self.sources), _filled_length(lines)
        if ours != theirs and length != len(lines):
            raise Misaligned(
                f"{self.name} has {ours} lines but {path} has {theirs}: "
                "they must be aligned line by line"
            )
        return (lines + [""] * length)[:length]

    def head(self, limit: int | None, start: int = 0) -> "Corpus":
        """At most `limit` sentences from `start` on, and none of the empty ones at the very end."""
        length = max(map(_filled_length, [self.sources, self.references or []]))
        if start >= max(length, 1):
            raise InputError(f"data.start={start} skips all {length} sentences of {self.name}")
        return self.subset(range(start, length)[:limit])

    def subset(self, lines: Sequence[int]) -> "Corpus":
        def take(column: list[T]) -> list[T]:
            return column and [column[line] for line in lines]

        columns: Any = {
            name: take(column)
            for name, column in vars(self).items()
            if column and name not in ("name", "is_speech", "more_references")
        }
        columns["rows"] = list(map(self.row, lines))
        return replace(self, **columns, more_references=list(map(take, self.more_references)))

    def with_default_languages(self, source: Language, target: Language) -> "Corpus":
        """Its `languages` are then complete, or None if these hold for every row."""
        pairs = [(own or source.code, other or target.code) for own, other in self.languages or ()]
        return replace(self, languages=pairs if set(pairs) - {(source.code, target.code)} else None)

    def fields_of(self, index: int, names: Sequence[str] = ()) -> dict[str, str]:
        """Its other columns, also under the spelling that they have in `names`."""
        own = self.fields[index] if self.fields else {}
        return own | {name: own[key] for name in names if (key := find_name(own, [name]))}

    def about(self, index: int) -> str | None:
        return self.abouts[index] if self.abouts else None

    def fields_digest(self, names: Sequence[str]) -> str:
        rows = (self.fields_of(index, names) for index in range(len(self.sources)))
        return digest(str(list(map(row.get, names))) for row in rows)

    def require_one_pair(self, source: Language, target: Language, job: str) -> None:
        for index, pair in enumerate(self.with_default_languages(source, target).languages or ()):
            if pair != (source.code, target.code):
                raise InputError(
                    f"{self.label(index)} is {' to '.join(pair)}, but {job} takes one language "
                    f"pair, here {source.code} to {target.code}: set it, or split the corpus"
                )

    def digest(self) -> str:
        """Tells corpora apart by their text, wherever and however it is stored."""
        columns = self.sources, self.references, self.alignments, self.timestamps
        others = self.segments, self.languages, self.weights, self.clips
        more = *self.more_references, *(map(str, values or ()) for values in others)
        lines = (line for column in (*columns, *more) for line in column or ())
        return f"{len(self.sources)} lines ({digest(lines)})"

    def row(self, index: int) -> int:
        return self.rows[index] if self.rows else index + 1

    def label(self, index: int) -> str:
        if self.is_speech:
            return f"segment {self.row(index)}, in " * bool(self.clips) + self.sources[index]
        return f"line {self.row(index)} of {self.name}"


def sample_sentences(language: str) -> list[str]:
    """Sixteen model-written sentences to try things on, the same in `en`, `fr` and `de`.

    Example:
        >>> len(sample_sentences("fr"))
        16
    """
    return Corpus.sample(own := Language.from_code(language), own).sources


def read_lines(
    file: str | Path, tidy: Callable[[str], str] = clean, *, plain: bool = False
) -> list[str]:
    """Or the segments of a file in markup, unless it is known to be `plain`."""
    path = Path(file).expanduser()
    if not plain and is_markup(path):
        side, *others = read_sides(path)
        if others:
            raise InputError(f"{path} holds {len(others) + 1} texts, but here one is needed")
        return list(side.texts.values())
    lines = [tidy(line) for line in split_lines(read_text(path))]
    if not any(lines):
        raise InputError(f"{path} holds no text")
    return lines


def _texts(given: Texts, what: str) -> list[str]:
    if isinstance(given, str | Path):
        return read_lines(given)
    texts = list(given)
    if odd := [index for index, text in enumerate(texts) if not isinstance(text, str)]:
        raise InputError(f"{what} must be texts, but item {odd[0]} is {texts[odd[0]]!r:.40}")
    return list(map(clean, texts))


def _filled_length(lines: list[str]) -> int:
    return next((index + 1 for index in reversed(range(len(lines))) if lines[index]), 0)
