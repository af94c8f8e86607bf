"""One sentence's way through the decoder, told line by line."""

from collections.abc import Iterator
from typing import Any

from simulmask.decoding.results import Drafted, Event, Finished, Read, Tentative, Written
from simulmask.decoding.stream import Stream
from simulmask.errors import summary
from simulmask.policies import Draft, DraftChunk
from simulmask.translator import Translator

_ENDED = "the source has ended"


def trace(translator: Translator, sentence: str, **settings: Any) -> str:
    """The prompt, then each READ, draft, WRITE and rollback of a sentence, with the reasons.

    Args:
        **settings: the sentence's own `Settings`.

    Example:
        >>> lines = trace(translator, "Good night.", policy=WaitK(1)).splitlines()
        >>> [line.split()[0] for line in lines if line[:4].isupper()]
        ['READ', 'WRITE', 'READ', 'WRITE']
    """
    return "\n".join(Tracer(translator, sentence, **settings))


class Tracer:
    """Its lines come as the sentence is decoded. After them, `stream.error` tells how it went."""

    def __init__(self, translator: Translator, sentence: str, **settings: Any) -> None:
        setup = translator.rules(**settings).setup
        self._translator, self._tokenizer = translator, setup.vocabulary.tokenizer
        self._lines = [_line("model", setup.summary)]
        for part, text in setup.layout.prompt.describe(setup.vocabulary).items():
            self._lines.append(_line("prompt", f"{part} {text!r}"))
        self._why_read, self._why_write = "nothing is written before the first word", ""
        self.stream: Stream = translator.open(
            setup.whole_source(sentence, "the sentence"),
            on_event=self._on_event,
            on_draft=self._on_draft,
            **settings,
        )

    def __iter__(self) -> Iterator[str]:
        try:
            while self._lines or not self.stream.is_finished:
                yield from self._lines
                self._lines = []
                if not self.stream.is_finished:
                    self._translator.step()
        finally:
            self.stream.cancel()

    def _on_draft(self, drafted: Drafted) -> None:
        if drafted.source_has_ended and self._why_write != _ENDED:
            self._lines.append(_line("end", "a read found no more source, so the policy is done"))
        for draft in drafted.drafts:
            self._add_draft("draft", draft)
        for question, answer in drafted.asked:
            seen = "all" if question.words is None else question.words
            guess = f" and {question.guess!r}" if question.guess else ""
            best = _tokens(answer.distribution.best(3))
            self._lines.append(_line("asked", f"after {seen} word(s){guess}: {best}"))
            if question.chunks:
                self._add_draft("", answer.draft)
        if drafted.source_has_ended:
            self._why_write = _ENDED
        else:
            shown, taken = len(drafted.drafts[0]), len(drafted.taken)
            self._why_write = f"the policy took {taken} of {max(shown, taken)} chunk(s)"
            if all(draft[:taken] != drafted.taken for draft in drafted.drafts):
                self._why_write = f"the policy took {taken} chunk(s) of an answer's draft"
            self._why_read = self._why_write if taken < shown else "the policy said so"
            if drafted.beyond == "":
                self._why_read = "the model would end the sentence, but there is more source"

    def _add_draft(self, label: str, draft: Draft) -> None:
        for number, text in enumerate([*map(_chunk, draft)] or ["the end of the sentence"]):
            self._lines.append(_line("" if number else label, text))

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Read):
            if event.taken_back is not None:
                tape = self.stream.tapes[0]
                dropped = repr(event.taken_back) if event.taken_back else "the end token"
                again = self._tokenizer.decode(tape.ids[tape.cached :])
                self._lines.append(
                    _line("rollback", f"{dropped} is dropped; next computed: {again!r}")
                )
            text = f"{event.text!r}, word {self.stream.words_read}: {self._why_read}"
            self._lines.append(_line("READ", text))
            self._why_read = "the policy said so"
        elif isinstance(event, Written):
            text = f"{event.text!r} at delay {event.delay}: {self._why_write}"
            self._lines.append(_line("WRITE", text))
        elif isinstance(event, Tentative):
            self._lines.append(_line("tail", repr(event.text)))
        else:
            self._lines.append(_line("result", _result(event)))


def _line(label: str, text: str) -> str:
    return f"{label:<9}{text}"


def _chunk(chunk: DraftChunk) -> str:
    return (
        f"{chunk.text!r}  p={chunk.probability:.2f}  entropy={chunk.entropy:.2f}  "
        f"ended by: {chunk.ending}  first token: {_tokens(chunk.alternatives[:3])}"
    )


def _tokens(best: list[tuple[str, float]]) -> str:
    return ", ".join(f"{repr(text) if text else 'end'} {chance:.2f}" for text, chance in best)


def _result(finished: Finished) -> str:
    result = finished.translation
    trouble = "; cut off by the cap on output length" if result.capped else ""
    trouble += f"; failed: {summary(result.error)}" if result.error else ""
    cost = f"{result.computed_tokens} tokens computed"
    return f"{result.text!r}, delays {result.delays}, {cost}{trouble}"
