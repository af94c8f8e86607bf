"""Where a chunk ends, and whether the KV cache must backtrack there."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from simulmask.declaring import check
from simulmask.text.units import Unit
from simulmask.text.vocabulary import HOLE, PARTIAL_CHARACTER, Vocabulary

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedTokenizerBase

DEFAULT_CHUNK_TOKENS = 32
# ASCII, then full-width and ideographic, then Arabic.
CLOSING_PUNCTUATION = tuple(".,:;?!" + "．，：；？！。、" + "۔،؛؟")


class Stop(NamedTuple):
    is_done: bool
    back_track_kv: bool


def has_text(decoded: str) -> bool:
    """A hole alone is none: the word after it tells what it is."""
    return decoded.replace(PARTIAL_CHARACTER, "").strip() not in ("", HOLE)


class StopTokenCriteria:
    """Ends a chunk at a word boundary, closing punctuation, an end token or `max_new_tokens`.

    A word is known to be over only when the next token opens another. That token was chosen
    before the next read, so `back_track_kv` asks for it to be dropped and chosen again.

    Args:
        max_new_tokens: the most tokens in a chunk.
        tokenizer: or a `Vocabulary`, which brings its own end ids.
        end_ids: by default the tokenizer's end token.
        unit: with `character`, a chunk ends as soon as it holds whole characters.
        stop: texts that end the sentence. A chunk stays open while one may be under way.

    Example:
        >>> tokenizer = translator.setup.card.tokenizer
        >>> StopTokenCriteria(32, tokenizer)([tokenizer.encode("Das Haus")[:2]], 2)
        Stop(is_done=True, back_track_kv=True)
    """

    def __init__(
        self,
        max_new_tokens: int,
        tokenizer: "PreTrainedTokenizerBase | Vocabulary",
        *,
        end_ids: Iterable[int] | None = None,
        unit: Unit | str = Unit.WORD,
        stop: Sequence[str] = (),
    ) -> None:
        check("max_new_tokens", max_new_tokens, int, least=1)
        self.max_new_tokens = max_new_tokens
        self.vocabulary = (
            tokenizer if isinstance(tokenizer, Vocabulary) else Vocabulary(tokenizer, end_ids)
        )
        self.unit = Unit(unit)
        self.stop = tuple(stop)
        self._stop_starts = tuple(text[:end] for text in stop for end in range(1, len(text)))

    def __call__(self, input_ids: "Tensor | Sequence[Sequence[int]]", token_count: int) -> Stop:
        """`input_ids` is [1, n]; its last `token_count` ids are the chunk so far."""
        if token_count == 0:
            return Stop(is_done=False, back_track_kv=False)
        *earlier, newest = (int(token) for token in input_ids[0][-token_count:])
        vocabulary = self.vocabulary
        before = vocabulary.decode(earlier) if vocabulary.opens_word(newest) else ""
        if has_text(before) and not before.endswith(self._stop_starts):
            return Stop(is_done=True, back_track_kv=True)
        if newest in vocabulary.end_ids:
            return Stop(is_done=True, back_track_kv=False)
        text = vocabulary.decode([*earlier, newest])
        is_done = not text.endswith((PARTIAL_CHARACTER, *self._stop_starts)) and (
            text.endswith(CLOSING_PUNCTUATION)
            or (self.unit is Unit.CHARACTER and has_text(text))
            or token_count >= self.max_new_tokens
        )
        return Stop(is_done, back_track_kv=False)

    def cause(self, text: str) -> str:
        """Why a chunk with this text was done without a look at the next token."""
        if text.endswith(CLOSING_PUNCTUATION):
            return "closing punctuation"
        return "a whole character" if self.unit is Unit.CHARACTER else "max_chunk_tokens"

    def before_stop(self, ids: Sequence[int], *, is_first: bool) -> str | None:
        """A chunk's text up to a stop string, if it holds one. None may open the sentence."""
        text = self.vocabulary.decode(ids) if self.stop else ""
        start = len(text) - len(text.lstrip()) if is_first else 0
        found = [place for stop in self.stop if (place := text.find(stop, start)) >= 0]
        return text[: min(found)].rstrip() if found else None
