"""Sentence pairs, cut into the words and chunks that the decoder works in."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from simulmask.data.alignments import parse_links
from simulmask.data.corpus import Corpus
from simulmask.errors import InputError
from simulmask.models.setup import Setup
from simulmask.text.chunker import Piece, split_chunks
from simulmask.text.source import MAX_CHARACTERS
from simulmask.text.stop_criteria import DEFAULT_CHUNK_TOKENS, StopTokenCriteria
from simulmask.text.units import count_units, split_units, unit_chunks


@dataclass(frozen=True)
class Pair:
    """A training pair: the source's words, and the target's chunks."""

    words: list[str]
    chunks: list[Piece]
    end_id: int
    # (source word, chunk) for each link of a word alignment, if there is one.
    links: list[tuple[int, int]] | None = None
    fields: Mapping[str, str] = field(default_factory=dict)  # for the prompt
    languages: tuple[str, str] = ("", "")  # codes

    @property
    def target_ids(self) -> list[int]:
        return [*(token for chunk in self.chunks for token in chunk.ids), self.end_id]


class Pairs:
    """The usable pairs of a corpus. They are cut on demand, so a large corpus stays small."""

    def __init__(self, corpus: Corpus, setup: Setup, max_length: int | None = None) -> None:
        if corpus.references is None:
            raise InputError(f"{corpus.name} has no references")
        corpus.require_one_pair(setup.request.source, setup.request.target, "training")
        self.corpus = replace(corpus, languages=None)
        self.setup = setup
        self.lines: list[int] = []  # index into the corpus
        self.lengths: list[int] = []  # in tokens, prompt included
        self.skipped: Counter[str] = Counter()
        self._references = corpus.references
        self._unit = setup.request.target.unit
        self._criteria = StopTokenCriteria(
            DEFAULT_CHUNK_TOKENS, setup.vocabulary.target_side, unit=self._unit
        )
        for line, texts in enumerate(zip(corpus.sources, corpus.references, strict=True)):
            if not all(texts):
                self.skipped["empty"] += 1
            elif (length := self._length(*texts, line)) is None or length > (max_length or length):
                self.skipped["too long"] += 1
            else:
                self._links(line)  # raises now what would stop the training halfway
                self.lines.append(line)
                self.lengths.append(length)
        if not self.lines:
            raise InputError(f"no usable pairs in {corpus.name}: {self.summary()}")

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, index: int) -> Pair:
        line = self.lines[index]
        pair = self.cut(self.corpus.sources[line], self._references[line], self._links(line))
        return replace(pair, fields=self._fields(line))

    def cut(self, source: str, target: str, links: list[tuple[int, int]] | None = None) -> Pair:
        ids = self._target_ids(target)
        chunks = split_chunks(ids, self._criteria)
        if links is not None:
            # A word waits for its source from its first chunk on.
            spans = unit_chunks([chunk.text for chunk in chunks], self._unit)
            links = [(word, spans[unit][0]) for word, unit in links if unit < len(spans)]
        request = self.setup.request
        words, codes = (
            split_units(source, request.source.unit),
            (request.source.code, request.target.code),
        )
        return Pair(words, chunks, ids[-1], links, languages=codes)

    def summary(self) -> str:
        skipped = ", ".join(f"{self.skipped[cause]:,} {cause}" for cause in ("empty", "too long"))
        return f"{len(self):,} pairs used; skipped {skipped}"

    def _fields(self, line: int) -> dict[str, str]:
        own = self.corpus.fields_of(line, self.setup.request.wording.field_names)
        return {**self.setup.request.fields, **own}

    def _target_ids(self, text: str) -> tuple[int, ...]:
        return self.setup.plan.prompt.encode_target(text, self.setup.vocabulary, self._unit)

    def _length(self, source: str, target: str, line: int) -> int | None:
        """None if a side is past what the decoder could take."""
        plan, vocabulary = self.setup.with_fields(self._fields(line)).plan, self.setup.vocabulary
        if max(len(source), len(target)) > MAX_CHARACTERS:
            return None
        words = split_units(source, self.setup.request.source.unit)
        read = sum(len(vocabulary.encode_word(word)) for word in words)
        written = len(self._target_ids(target))
        if read > plan.max_source_tokens or written > plan.max_target_tokens:
            return None
        return len(plan.prompt.prefix) + read + len(plan.prompt.separator) + written

    def _links(self, line: int) -> list[tuple[int, int]] | None:
        if self.corpus.alignments is None:
            return None
        try:
            return parse_links(
                self.corpus.alignments[line],
                count_units(self.corpus.sources[line], self.setup.request.source.unit),
                count_units(self._references[line], self._unit),
            )
        except InputError as error:
            raise InputError(f"line {line + 1} of the alignments: {error}") from None
