"""Target tokens in, chunks of text out."""

from collections.abc import Iterable
from copy import copy
from typing import NamedTuple

from simulmask.text.stop_criteria import StopTokenCriteria, has_text
from simulmask.text.vocabulary import PARTIAL_CHARACTER


class Piece(NamedTuple):
    """A finished chunk. Its text is never blank."""

    text: str
    ids: tuple[int, ...]


class Cut(NamedTuple):
    """The end of a chunk, and what the token that ended it was."""

    piece: Piece | None  # None if the end token came before any text
    back_track_kv: bool = False  # it opens the next word, and was not taken
    ends_sentence: bool = False  # it is an end token or completes a stop string, and was not taken


class Chunker:
    """The target of one sentence: finished chunks, then the tokens of the open one."""

    def __init__(self, criteria: StopTokenCriteria, lead: str = "") -> None:
        """`lead` goes before the first chunk, in place of its own whitespace."""
        self.criteria, self._lead = criteria, lead
        self.ids: list[int] = []
        self.open_tokens = 0
        self.unwritable = 0  # silent tokens and broken characters

    @property
    def open_ids(self) -> list[int]:
        return self.ids[len(self.ids) - self.open_tokens :]

    def push(self, token: int) -> Cut | None:
        is_done, back_track_kv = self.criteria([[*self.open_ids, token]], self.open_tokens + 1)
        if back_track_kv:
            return Cut(self.flush(), back_track_kv=True)
        if token in self.criteria.vocabulary.end_ids:
            return Cut(self.flush(), ends_sentence=True)
        is_first = self.open_tokens == len(self.ids)
        if (
            text := self.criteria.before_stop([*self.open_ids, token], is_first=is_first)
        ) is not None:
            return Cut(self._flush_as(text), ends_sentence=True)
        self.ids.append(token)
        self.open_tokens += 1
        # Blank tokens that fill a chunk wait for text to go with.
        if is_done and has_text(self.criteria.vocabulary.decode(self.open_ids)):
            return Cut(self.flush())
        return None

    def flush(self) -> Piece | None:
        """Close the open chunk. If it has no text, its tokens are taken back."""
        vocabulary, ids = self.criteria.vocabulary, self.open_ids
        is_first = len(ids) == len(self.ids)
        self.open_tokens = 0
        text = vocabulary.decode(ids)
        self.unwritable += sum(map(vocabulary.is_silent, ids)) + text.count(PARTIAL_CHARACTER)
        if not has_text(text):
            del self.ids[len(self.ids) - len(ids) :]
            return None
        text = text.replace(PARTIAL_CHARACTER, "")
        return Piece(self._lead + text.lstrip() if is_first else text, tuple(ids))

    def fork(self) -> "Chunker":
        twin = copy(self)
        twin.ids = self.ids.copy()
        return twin

    def rewind(self, tokens: int, unwritable: int) -> None:
        """Go back to an earlier end of a chunk, where these were the counts."""
        del self.ids[tokens:]
        self.open_tokens = 0
        self.unwritable = unwritable

    def _flush_as(self, text: str) -> Piece | None:
        """A stop string may begin inside a token, so what precedes it may need other ones."""
        vocabulary, ids = self.criteria.vocabulary, self.open_ids
        del self.ids[len(self.ids) - len(ids) :]
        while not text.startswith(kept := vocabulary.decode(ids)):
            ids.pop()
        ids += vocabulary.encode(text[len(kept) :]) if kept != text else ()
        self.ids += ids
        self.open_tokens = len(ids)
        return self.flush()


def split_chunks(ids: Iterable[int], criteria: StopTokenCriteria) -> list[Piece]:
    """The chunks that the decoder would write if the model chose exactly these tokens."""
    chunker = Chunker(criteria)
    cuts = []
    for token in ids:
        cuts.append(cut := chunker.push(token))
        if cut and cut.back_track_kv:
            cuts.append(chunker.push(token))
        elif cut and cut.ends_sentence:
            break
    pieces = [*(cut.piece for cut in cuts if cut), chunker.flush()]
    return [piece for piece in pieces if piece]
