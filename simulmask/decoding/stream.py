"""One sentence's way from arriving words to written chunks. Plain Python, no tensors."""

from simulmask.attention.tape import Tape
from simulmask.decoding.results import Chunk, Translation
from simulmask.policies import Action, Policy, Progress
from simulmask.text.chunker import Chunker, Piece
from simulmask.text.source import Source
from simulmask.text.units import Unit, unit_chunks

# The cap on runaway output, in chunks: a flat allowance plus so many per source word read.
SPARE_CHUNKS = 20
CHUNKS_PER_WORD = {Unit.WORD: 4, Unit.CHARACTER: 16}


class Stream:
    def __init__(
        self, source: Source, tape: Tape, chunker: Chunker, policy: Policy, max_tokens: int
    ) -> None:
        self.source = source
        self.tape = tape
        self.chunker = chunker
        self.policy = policy
        self.chunks: list[Chunk] = []
        self.words_read = 0
        self.is_finished = False
        self._word_is_closed = False  # the last chunk was written as a whole word
        self._max_tokens = max_tokens
        self._capped = False
        self._between_chunks = True
        self._end_proposed = False
        self._look_ahead: int | None = None

    def advance(self) -> bool:
        """Read as far as the policy asks. True if the model is needed next.

        False means that the stream has finished, or waits for its source.
        """
        while self._between_chunks and not self.is_finished:
            cannot_write = self._end_proposed or self.words_read == 0
            progress = Progress(self.words_read, len(self.chunks))
            if not cannot_write and self.policy.decide(progress) is Action.WRITE:
                self._open_chunk()
            elif self.words_read < len(self.source.words):
                self._read()
            elif not self.source.is_closed:
                return False
            elif cannot_write:
                self.is_finished = True
            else:
                self._open_chunk()
        return not self.is_finished

    def accept(self, token: int) -> None:
        """Take the token that the search chose."""
        cut = self.chunker.push(token)
        if cut is not None:
            self._commit(cut.piece)
            self._between_chunks = True
        if cut is not None and cut.back_track_kv:
            self._look_ahead = token
            self._word_is_closed = True
        elif cut is not None and cut.ends_sentence:
            self._end_proposed = True
            self.tape.rewind(len(self.chunker.ids))
        else:
            self.tape.write(token)
            if self._is_running_away():
                self._commit(self.chunker.flush())
                self._capped = self.is_finished = True

    def cancel(self) -> None:
        self.is_finished = True

    @property
    def must_open_word(self) -> bool:
        """True if the next token has to open a word or end the sentence."""
        return self._word_is_closed and self.chunker.open_tokens == 0

    def result(self) -> Translation:
        texts = [chunk.text for chunk in self.chunks]
        spans = unit_chunks(texts, self.chunker.criteria.unit)
        return Translation(
            text="".join(texts),
            delays=[self.chunks[last].delay for _, last in spans],
            chunks=list(self.chunks),
            source_length=len(self.source.words),
            capped=self._capped,
            unwritable_tokens=self.chunker.unwritable,
            computed_tokens=self.tape.computed,
        )

    def _read(self) -> None:
        # The backtrack: what was chosen without this word is forgotten, and the tape drops
        # the cache entry that it was chosen from.
        self._look_ahead = None
        self._end_proposed = False
        self.tape.read(self.source.words[self.words_read])
        self.words_read += 1

    def _open_chunk(self) -> None:
        self._between_chunks = False
        # With nothing read since, feeding the last token again would give the same choice.
        if (token := self._look_ahead) is not None:
            self._look_ahead = None
            self.accept(token)

    def _commit(self, piece: Piece | None) -> None:
        if piece is not None:
            self.chunks.append(Chunk(piece.text, self.words_read))
            self._word_is_closed = False

    def _is_running_away(self) -> bool:
        criteria = self.chunker.criteria
        # Blank tokens never finish a chunk, so they count by the chunkful.
        spent = len(self.chunks) + self.chunker.open_tokens // criteria.max_new_tokens
        allowed = SPARE_CHUNKS + CHUNKS_PER_WORD[criteria.unit] * self.words_read
        return spent >= allowed or self.tape.written >= self._max_tokens
