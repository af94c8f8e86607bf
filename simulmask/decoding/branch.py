"""Drafting, token by token, and rolling back. No tensors."""

from collections.abc import Sequence
from copy import copy
from enum import IntEnum
from typing import Any, NamedTuple

from simulmask.attention.tape import Tape, TurnTape
from simulmask.decoding.choice import Choice, draft_chunk
from simulmask.decoding.guard import Guard, Verdict
from simulmask.decoding.rollout import Chosen
from simulmask.policies.drafts import DraftChunk
from simulmask.text.chunker import Chunker, Piece
from simulmask.text.protections import Protection
from simulmask.text.source import Source
from simulmask.text.units import Unit

# The cap on runaway output, in chunks: a flat allowance plus so many per source word read.
SPARE_CHUNKS = 20
CHUNKS_PER_WORD = {Unit.WORD: 4, Unit.CHARACTER: 16}
_MOST_REFUSALS = 8  # in one place; then the model has nothing more to say


class LastWord(IntEnum):
    """What the next token may add to it."""

    OPEN = 0  # anything
    WHOLE = 1  # nothing: the model had begun the next word
    ENDED = 2  # only punctuation: an early end token has closed it


class _Boundary(NamedTuple):
    """The state at a chunk's end, to return to."""

    tokens: int = 0
    unwritable: int = 0
    last_word: LastWord = LastWord.OPEN
    text: str = ""  # of the sentence so far
    is_echo: bool = False  # its last word repeats one before it
    is_counted: bool = False  # that the model would have added to an ended word
    refused: tuple[int, ...] = ()  # the first tokens of chunks that the guard let not follow
    acts: tuple[Protection, ...] = ()  # the guard's, in the sentence so far
    chosen: tuple[Chosen, ...] = ()  # the tokens of the chunk that ends here


class Branch:
    """One way in which a target may go on: what has been written, then a draft."""

    def __init__(
        self,
        source: Source,
        tapes: Sequence[Tape],
        chunker: Chunker,
        max_tokens: int,
        seed: int | None = None,
        guard: Guard | None = None,
    ) -> None:
        """Only the first tape reads. Guidance adds a second, which stays without source."""
        self.source = source
        self.tapes = tapes
        self.chunker = chunker
        self.seed = seed  # the sentence's, if it has one of its own
        self.words: tuple[str, ...] = ()  # those of this sentence that it has read
        self.draft: tuple[DraftChunk, ...] = ()
        self.score = 0.0  # summed over the draft's choices
        self.choices = 0
        self.look_ahead: Choice | None = None  # what ended the draft, and is no part of it
        self._move_before_choice = -1  # the tape's, when the latest token was chosen
        self.has_ended = False  # by an end token
        self.is_capped = False
        self._max_tokens, self._guard = max_tokens, guard
        self._chunks_written = 0
        self._boundaries: tuple[_Boundary, ...] = (_Boundary(),)  # before and after each of `draft`
        self._open: tuple[tuple[Choice, int], ...] = ()  # each with the tape's move before it
        self._last_draft: list[int] = []  # the whole target, before the latest rollback

    @property
    def tape(self) -> Tape:
        return self.tapes[0]

    @property
    def target_ids(self) -> list[int]:
        return self.chunker.ids

    @property
    def words_read(self) -> int:
        return len(self.words)

    @property
    def written(self) -> str:
        """The target's text before the draft."""
        return self._boundaries[0].text

    @property
    def acts(self) -> tuple[Protection, ...]:
        return self._boundaries[-1].acts

    def chosen(self, count: int) -> list[Chosen]:
        """The tokens of the draft's first chunks."""
        return [token for boundary in self._boundaries[1 : count + 1] for token in boundary.chosen]

    @property
    def chosen_end(self) -> list[Chosen]:
        """The token that ended the sentence, if one did."""
        end = self.look_ahead if self.has_ended else None
        return [Chosen(end.token, end.unruled, self._move_before_choice)] if end else []

    @property
    def refused(self) -> tuple[int, ...]:
        """The tokens that may not come next."""
        if self._open:
            return ()
        # After a joined sentence's full stop, a model would end without translating this one.
        must_write = self._guard and self.tape.context_words and not self.target_ids
        ends = self.chunker.criteria.vocabulary.end_ids if self.tape.is_closed else ()
        return *self._boundaries[-1].refused, *(ends if must_write else ())

    @property
    def last_word(self) -> LastWord:
        return LastWord.OPEN if self._open else self._boundaries[-1].last_word

    def count_kept_word(self) -> None:
        """Take in that the model would have added to an ended word."""
        if not self._boundaries[-1].is_counted:
            self._amend(is_counted=True, acts=(*self.acts, Protection.WHOLE_WORDS))

    @property
    def room(self) -> int:
        """For more target tokens."""
        return self._max_tokens - self.tape.written

    @property
    def rolled_back(self) -> tuple[int, ...]:
        """What came next before the latest rollback, unless the target has gone another way."""
        known = len(target := self.target_ids)
        return tuple(self._last_draft[known:]) if self._last_draft[:known] == target else ()

    def expect(self, target: Sequence[int]) -> None:
        """Take a whole target as that which was rolled back."""
        self._last_draft = list(target)

    def is_done(self, horizon: float) -> bool:
        """Once the source is over, a repeat is drafted on until it proves to be a loop, or none."""
        is_in_doubt = self._boundaries[-1].is_echo and self.tape.is_closed
        return self.has_ended or self.is_capped or (len(self.draft) >= horizon and not is_in_doubt)

    def fork(self) -> "Branch":
        twin = copy(self)
        twin.tapes = [tape.fork() for tape in self.tapes]
        twin.chunker = self.chunker.fork()
        return twin

    def supposing(self, source: Source, words_read: int, tape: Tape | None = None) -> "Branch":
        """A fork that has read all of another source, of which `tape` holds the first words."""
        twin = self.fork()
        twin.tapes = [own.aside() for own in self.tapes]
        twin.backtrack()
        if tape:
            tape.borrow(twin.tape)
            twin.tapes[0] = tape
        twin.source, twin.words = source, self.words[:words_read]
        for word in source.words[words_read:]:
            twin.read(word)
        twin.ask_again()
        return twin

    def reopen_turn(self) -> None:
        """Predict the next token of the source, where none of the target's rules holds."""
        assert isinstance(self.tape, TurnTape)
        self.tape.reopen_turn()
        self._amend(last_word=LastWord.OPEN, refused=())

    def adopt(self, supposed: "Branch") -> None:
        """Exchange the draft for one that was made under another source."""
        self.commit(0)
        self.backtrack()
        self.draft, self._boundaries = supposed.draft, supposed._boundaries
        written, self.chunker = len(self.target_ids), supposed.chunker
        self.chunker.rewind(self._boundaries[-1].tokens, self._boundaries[-1].unwritable)
        for token in self.target_ids[written:]:
            for tape in self.tapes:
                tape.write(token)
        self.is_capped = self._is_running_away()

    def extend(self, choice: Choice, horizon: float) -> None:
        """Add a token to a draft that is to have `horizon` chunks."""
        self.score += choice.score
        self.choices += 1
        self.look_ahead, self._move_before_choice = choice, self.tape.last_move
        cut = self.chunker.push(choice.token)
        if cut and cut.back_track_kv:
            is_taken = self._close(cut.piece, "the next word began", LastWord.WHOLE)
            if self.is_done(horizon) or not is_taken:
                return
            cut = self.chunker.push(choice.token)
        if cut and cut.ends_sentence:
            self._end(cut.piece, choice.token)
            return
        self.look_ahead = None
        self._open += ((choice, self._move_before_choice),)
        for tape in self.tapes:
            tape.write(choice.token)
        if cut:
            self._close(cut.piece, self.chunker.criteria.cause(cut.piece.text if cut.piece else ""))
        if self._is_running_away():
            self.is_capped = True
            self._close(self.chunker.flush(), "the cap on output length")

    def beyond(self, count: int) -> str | None:
        """The text that was chosen after the draft's first chunks; None if nothing was."""
        texts = [chunk.text for chunk in self.draft[count:]]
        if self.look_ahead:
            texts.append(self.chunker.criteria.vocabulary.decode([self.look_ahead.token]))
        return "".join(texts) if texts else None

    def commit(self, count: int) -> None:
        """Count the draft's first chunks as written, and roll back the rest."""
        is_partial = count < len(self.draft)
        self._chunks_written += count
        self._boundaries = (self._boundaries[count],)
        self.draft = ()
        self.score, self.choices = 0.0, 0
        if is_partial:
            self.backtrack()

    def backtrack(self) -> None:
        """Forget all that was chosen after the last chunk written."""
        (boundary,) = self._boundaries
        ahead = [self.look_ahead.token] if self.look_ahead and not self.has_ended else []
        if ahead or len(self.target_ids) > boundary.tokens:
            self._last_draft = [*self.target_ids, *ahead]
        self.chunker.rewind(boundary.tokens, boundary.unwritable)
        self._rewind_tapes()
        self._open = ()
        self.look_ahead = None
        self.has_ended = self.is_capped = False

    def read(self, word: str) -> None:
        """The tape drops the cache entry from which the forgotten token was chosen."""
        self.backtrack()
        self.tape.read(self.shown(word))
        self.words += (word,)

    def close(self) -> None:
        """Take in that the source is over. With an end marker that is news, as a word is."""
        if self.tape.prompt.closing:
            self.backtrack()
        self.tape.close()

    def shown(self, word: str) -> str:
        """What the model gets of a source word."""
        return self._guard.shown(word) if self._guard else word

    def ask_again(self) -> None:
        """Make sure that every tape has a token to feed, since logits are not kept."""
        for tape in self.tapes:
            if not tape.backlog:
                tape.rewind(tape.written)

    @property
    def reached_the_cap(self) -> bool:
        """Also true for an end token in the last place, where it may have been forced."""
        return self.is_capped or (self.has_ended and self.tape.written + 1 >= self._max_tokens)

    def _end(self, piece: Piece | None, token: int) -> None:
        taken, kept = [opened.token for opened, _ in self._open], list(piece.ids if piece else ())
        criteria = self.chunker.criteria
        ending = "an end token" if token in criteria.vocabulary.end_ids else "a stop string"
        if not self._close(piece, ending):
            return
        self.has_ended = True
        if kept != taken[: len(kept)]:  # a stop string began inside a token
            for tape in self.tapes:
                tape.rewind(tape.written - len(taken))
                for token in kept:
                    tape.write(token)
        self._rewind_tapes()  # blank tokens before the end are taken back
        has_words = self.target_ids and criteria.unit is Unit.WORD
        if self._guard and has_words and self.last_word is LastWord.OPEN:
            self._amend(last_word=LastWord.ENDED)

    def _close(self, piece: Piece | None, ending: str, word: LastWord = LastWord.OPEN) -> bool:
        """False if the guard has refused the chunk."""
        opened, self._open, last = self._open, (), self._boundaries[-1]
        if piece is None:
            return True
        if (verdict := self._judge(piece)).text is None:
            self._refuse(verdict)
            return False
        choices = [choice for choice, _ in opened]
        chosen = tuple(Chosen(choice.token, choice.unruled, move) for choice, move in opened)
        self.draft += (draft_chunk(Piece(verdict.text, piece.ids), choices, ending),)
        counts, text = (len(self.target_ids), self.chunker.unwritable), last.text + verdict.text
        if last.last_word is LastWord.ENDED and not piece.text[0].isspace():
            word = word or LastWord.ENDED  # or `3` could yet become `3,5`
        acts = last.acts + verdict.acts
        boundary = _Boundary(*counts, word, text, verdict.is_echo, acts=acts, chosen=chosen)
        self._boundaries += (boundary,)
        return True

    def _judge(self, piece: Piece) -> Verdict:
        last = self._boundaries[-1]
        if not self._guard or piece.ids[0] in last.refused:  # which only force brings back
            return Verdict(piece.text)
        if self.chunker.unwritable > last.unwritable:
            return Verdict(None, (Protection.SPELLING,))
        return self._guard.judge(piece.text, self.words, last.text)

    def _refuse(self, verdict: Verdict) -> None:
        """The model chooses again. Out of a loop it gets more source first, or else may end."""
        assert self._guard
        is_loop = (start := verdict.loop_start) is not None
        while self.draft and start is not None and len(self._boundaries[-1].text) > start:
            self.draft, self._boundaries = self.draft[:-1], self._boundaries[:-1]
        last = self._boundaries[-1]
        self._amend(
            refused=(*last.refused, self.target_ids[last.tokens]), acts=last.acts + verdict.acts
        )
        self.chunker.rewind(last.tokens, last.unwritable)
        self._rewind_tapes()
        self.ask_again()
        self.look_ahead = None
        may_wait = not (self.tape.is_closed or last.refused)
        is_over = may_wait or self._guard.is_long_enough(self.words, last.text)
        self.has_ended = (is_loop and is_over) or len(last.refused) >= _MOST_REFUSALS

    def _amend(self, **changes: Any) -> None:
        self._boundaries = (*self._boundaries[:-1], self._boundaries[-1]._replace(**changes))

    def _rewind_tapes(self) -> None:
        for tape in self.tapes:
            if tape.written > len(self.target_ids):
                tape.rewind(len(self.target_ids))

    def _is_running_away(self) -> bool:
        criteria = self.chunker.criteria
        # Blank tokens never finish a chunk, so they count by the chunkful.
        spent = self._chunks_written + len(self.draft) + len(self._open) // criteria.max_new_tokens
        words = self.words_read * self.tape.words_per_read
        allowed = SPARE_CHUNKS + CHUNKS_PER_WORD[criteria.unit] * words
        return spent >= allowed or self.tape.written >= self._max_tokens
