"""From the `data` settings to a corpus."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from simulmask.corpora.collections import read_dataset, read_test_set
from simulmask.corpora.corpus import Corpus, read_lines
from simulmask.corpora.doubts import check_in_step
from simulmask.corpora.markup import is_markup
from simulmask.corpora.markup_corpus import Languages, read_markup, reference_sides
from simulmask.corpora.records import Columns, format_by_content, read_json, read_table
from simulmask.declaring import Config, OneOrMore, setting
from simulmask.errors import InputError, NoTargetLanguage
from simulmask.files import suffix_of
from simulmask.media.subtitles.reading import is_subtitle_file
from simulmask.text.languages import Language
from simulmask.warning import Doubt, accepted

_READERS = {"table": read_table, "json": read_json}
_FORMATS = {".tsv": "table", ".tab": "table", ".csv": "table"} | dict.fromkeys(
    (".jsonl", ".ndjson", ".json"), "json"
)


class AcceptOptions(Config, prefix="data."):
    accept: Any = setting(None, f"doubts to overrule, of {', '.join(Doubt)}")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "accept", accepted(self.accept))


class DataOptions(AcceptOptions):
    source: str | None = setting(None, "a file; null: the bundled sample")
    reference: OneOrMore = setting(None, "files that are aligned with it line by line")
    format: str = setting("auto", "the files' kind", among=("auto", "lines", *_READERS, "markup"))
    source_column: str | None = setting(None, "a name, or a number from 1")
    reference_column: OneOrMore = setting(None, "one column or several")
    dataset: str | None = setting(None, "a Hugging Face dataset")
    subset: str | None = setting()
    split: str | None = setting()
    test_set: str | None = setting(None, "a test set of sacrebleu, such as wmt14")
    limit: int | None = setting(None, "sentences to take", least=1)
    start: int = setting(0, "sentences to skip", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(given is not None for given in (self.source, self.dataset, self.test_set)) > 1:
            raise InputError("set only one of data.source, data.dataset and data.test_set")
        if self.reference and not (self.source or getattr(self, "audio", None)):
            raise InputError("data.reference needs a data.source")
        if (self.subset or self.split) and not self.dataset:
            raise InputError("data.subset and data.split need a data.dataset")

    @property
    def is_given(self) -> bool:
        return any(given is not None for given in (self.source, self.dataset, self.test_set))

    @property
    def turn_mark(self) -> str | None:
        """What joins a field that is a list. Without one, such a list holds several references."""
        return None

    def read(
        self,
        languages: Languages,
        *,
        split: str = "test",
        alignment: str | None = None,
        timestamps: str | None = None,
        docids: str | None = None,
    ) -> Corpus:
        """The bundled sample if no data is given."""
        beside = {"alignments": alignment, "timestamps": timestamps, "docids": docids}
        needed = self.limit and self.start + self.limit
        corpus = self._read(languages, split, None if any(beside.values()) else needed)
        columns: Any = {name: corpus.aligned_lines(file) for name, file in beside.items() if file}
        corpus = replace(corpus, **columns)
        if not any(corpus.sources):
            raise InputError(f"{corpus.name} holds no source text")
        check_in_step(corpus := corpus.head(self.limit, self.start), self.accept)
        return corpus

    def _read(self, languages: Languages, split: str, limit: int | None) -> Corpus:
        def columns() -> Columns:
            sides: tuple[Language, Language | None] = Language.from_code("en"), None
            with suppress(NoTargetLanguage):  # the rows may name it
                sides = languages()
            return Columns(
                *sides, self.source_column, listed(self.reference_column), self.turn_mark
            )

        if self.test_set is not None:
            return read_test_set(self.test_set, *languages())
        if self.dataset is not None:
            return read_dataset(self.dataset, self.subset, self.split or split, columns(), limit)
        if self.source is None:
            return Corpus.sample(*languages())
        is_auto, path = self.format == "auto", Path(self.source).expanduser()
        if is_auto and is_subtitle_file(path):
            raise InputError(f"{self.source} holds subtitles, which only eval and translate read")
        kind, references = self._format(path, columns), listed(self.reference)
        if kind in _READERS:
            references = [file for file in references if file != self.source]
        if is_auto and (tables := list(filter(_format_by_name, references))):
            raise InputError(
                f"data.reference takes a sentence per line; for {tables[0]}, put the source in "
                "the same file, or set data.format=lines if it is plain text"
            )
        if kind == "markup":
            if self.source_column or self.reference_column:
                raise InputError(f"{path} has no columns: its languages say what is read")
            return read_markup(self.source, references, languages, self.accept)
        if kind in _READERS:
            corpus = _READERS[kind](path, columns())
        else:
            corpus = Corpus(self.source, read_lines(path, plain=True))
        texts = [
            corpus.aligned(lines, file)
            for file in references
            for lines in self._texts_in(file, languages)
        ]
        return corpus.with_references(texts) if references else corpus

    def _format(self, path: Path, columns: Callable[[], Columns]) -> str:
        if self.format != "auto":
            return self.format
        if by_name := _format_by_name(path):
            return by_name
        if is_markup(path):
            return "markup"
        if self.reference and not (self.source_column or self.reference_column):
            return "lines"
        return format_by_content(path, columns, bool(self.source_column or self.reference_column))

    def _texts_in(self, file: str, languages: Languages) -> list[list[str]]:
        """A file of references in markup may hold several."""
        if self.format == "lines" or not is_markup(path := Path(file).expanduser()):
            return [read_lines(file, plain=True)]
        sides = reference_sides(path, languages)
        places = dict.fromkeys(place for side in sides for place in side.texts)
        return [[side.texts.get(place, "") for place in places] for side in sides]


def _format_by_name(name: str | Path) -> str | None:
    return _FORMATS.get(suffix_of(name))


def listed(value: Any) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    return [str(item) for item in values if item is not None]
