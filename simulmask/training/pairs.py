"""Sentence pairs, cut into the words and chunks that the decoder works in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from simulmask.corpora.alignments import parse_links
from simulmask.corpora.corpus import Corpus
from simulmask.corpora.documents import document_lines
from simulmask.decoding.context import Turn, tape_after, window_of
from simulmask.errors import InputError
from simulmask.models.family import History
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
    context: Sequence[Turn] = ()  # earlier sentences, which it follows
    references: Sequence[str] = ()  # as text
    line: int = 0  # its index in the corpus

    @property
    def all_read(self) -> int:
        """The count of reads that finds the source over."""
        return len(self.words) + 1

    @property
    def offline_reads(self) -> list[int]:
        """The schedule on which every chunk waits for that."""
        return [self.all_read] * len(self.chunks)

    @property
    def target_ids(self) -> list[int]:
        return [*(token for chunk in self.chunks for token in chunk.ids), self.end_id]


class Pairs:
    """The usable pairs of a corpus. They are cut on demand, so a large corpus stays small.

    Without references, each has an empty target.
    """

    def __init__(self, corpus: Corpus, setup: Setup, max_length: int | None = None) -> None:
        self.corpus = corpus.with_default_languages(setup.task.source, setup.task.target)
        self.setup = setup
        self.lines: list[int] = []  # index into the corpus
        self.lengths: list[int] = []  # in tokens, prompt included
        self.skipped: Counter[str] = Counter()
        self._references = corpus.references or [""] * len(corpus.sources)
        self._max_length = max_length
        self._document_starts = {lines[0] for lines in document_lines(corpus.docids or [])}
        for line, source in enumerate(corpus.sources):
            if not source or (corpus.references and not self._references[line]):
                self.skipped["empty"] += 1
            elif (length := self._length(line)) is None:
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
        return self.after((), index)

    @property
    def language_pairs(self) -> Counter[tuple[str, str]]:
        return Counter(map(self._languages, self.lines))

    def goes_on(self, index: int) -> bool:
        """True if that pair comes next after the one before, in one document and language pair."""
        line = self.lines[index]
        is_next = index > 0 and self.lines[index - 1] == line - 1
        is_apart = not is_next or line in self._document_starts
        return not is_apart and self._setup(line - 1) is self._setup(line)

    def after(self, earlier: Sequence[Turn], index: int) -> Pair:
        """A pair with as many of those sentences before it as there is room for."""
        line = self.lines[index]
        setup, (source, target) = self._setup(line), self._texts(line)
        task, context = setup.task, window_of(earlier, len(earlier), setup)
        while context and not self._length(line, context):
            context = context[(len(context) + 1) // 2 :]
        ids, unit = _target_ids(setup, target, context), task.target.unit
        criteria = StopTokenCriteria(DEFAULT_CHUNK_TOKENS, setup.vocabulary.target_side, unit=unit)
        chunks = split_chunks(ids, criteria)
        if (links := self._links(line)) is not None:
            # A word waits for its source from its first chunk on.
            spans = unit_chunks([chunk.text for chunk in chunks], unit)
            links = [(word, spans[place][0]) for word, place in links if place < len(spans)]
        words = split_units(source, task.source.unit)
        codes = task.source.code, task.target.code
        references = [target, *(column[line] for column in self.corpus.more_references)]
        given = self._fields(line), codes, context, tuple(filter(None, references))
        return Pair(words, chunks, ids[-1], links, *given, line)

    def summary(self) -> str:
        skipped = ", ".join(f"{self.skipped[cause]:,} {cause}" for cause in ("empty", "too long"))
        counts = [f"{n:,} {' to '.join(pair)}" for pair, n in self.language_pairs.items()]
        which = f" ({', '.join(counts)})" if len(counts) > 1 else ""
        return f"{len(self):,} pairs used{which}; skipped {skipped}"

    def _texts(self, line: int) -> tuple[str, str]:
        return self.corpus.sources[line], self._references[line]

    def _languages(self, line: int) -> tuple[str, str]:
        task, own = self.setup.task, self.corpus.languages
        return own[line] if own else (task.source.code, task.target.code)

    def _setup(self, line: int) -> Setup:
        return in_languages(self.setup, *self._languages(line))

    def _fields(self, line: int) -> dict[str, str]:
        own = self.corpus.fields_of(line, self.setup.task.wording.field_names)
        return {**self.setup.task.fields, **own}

    def _length(self, line: int, context: Sequence[Turn] = ()) -> int | None:
        """None if it is too long, or a side is past what the decoder could take."""
        setup, (source, target) = self._setup(line), self._texts(line)
        setup = setup.varied(fields=self._fields(line))
        if max(len(source), len(target)) > MAX_CHARACTERS:
            return None
        words = split_units(source, setup.task.source.unit)
        read = sum(len(setup.vocabulary.encode_word(word)) for word in words)
        written, layout = len(_target_ids(setup, target, context)), setup.layout
        tape = tape_after(context, setup)
        if (
            tape.context_source_tokens + read > layout.max_source_tokens
            or tape.context_target_tokens + written > layout.max_target_tokens
        ):
            return None
        length = len(tape.ids) + read + written
        return length if length <= (self._max_length or length) else None

    def _links(self, line: int) -> list[tuple[int, int]] | None:
        if self.corpus.alignments is None:
            return None
        task, (source, target) = self._setup(line).task, self._texts(line)
        try:
            return parse_links(
                self.corpus.alignments[line],
                count_units(source, task.source.unit),
                count_units(target, task.target.unit),
            )
        except InputError as error:
            raise InputError(f"line {self.corpus.row(line)} of the alignments: {error}") from None


def in_languages(setup: Setup, source: str, target: str) -> Setup:
    """The setup for a pair's codes, settled only once."""
    is_own = (source, target) == (setup.task.source.code, setup.task.target.code)
    return setup if is_own else _varied(setup, source, target)


_varied = lru_cache(4096)(Setup.varied)


def _target_ids(setup: Setup, text: str, context: Sequence[Turn]) -> tuple[int, ...]:
    unit = setup.task.target.unit
    if not text:
        return (setup.layout.prompt.end_id(setup.vocabulary),)
    ids = setup.layout.prompt.encode_target(text, setup.vocabulary, unit)
    if context and setup.layout.history is History.JOINED and not setup.task.turns:
        # It follows a sentence, not the separator.
        return *setup.vocabulary.target_side.encode(unit.gap + text), ids[-1]
    return ids
