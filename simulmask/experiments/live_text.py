"""Translate text while it arrives, and hand it on in order."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from simulmask.data.live import Inbox
from simulmask.errors import summary, users_traceback
from simulmask.talks.events import Event, Finished, Read, Written
from simulmask.talks.talk import Talk
from simulmask.translator import Translator


class Display(Protocol):
    def read(self, word: str) -> None: ...

    def write(self, chunk: str) -> None: ...

    def finish(self, sentence: Finished) -> None: ...

    def warn(self, message: str) -> None: ...


def follow_inbox(translator: Translator, talk: Talk, inbox: Inbox) -> Iterator[Event]:
    """Takes in more text only while the batch has room for it, and waits only when idle."""
    is_busy = False
    while not (inbox.is_drained and talk.is_idle):
        while not (talk.waiting or inbox.is_drained):
            piece = inbox.take(wait=not is_busy)
            if inbox.is_drained:
                talk.end_sentence()
            elif piece is None:
                break
            else:
                talk.feed(*piece)
            is_busy = True
            yield from talk.advance()
        is_busy = translator.step()
        yield from talk.advance()
    if inbox.error:
        raise inbox.error


def show(events: Iterable[Event], display: Display, noun: str) -> int:
    """Returns how many sentences could not be translated. Each is still finished."""
    failures = 0
    for event in events:
        if isinstance(event, Read):
            display.read(event.text)
        elif isinstance(event, Written):
            display.write(event.text)
        else:
            display.finish(event)
            result, name = event.translation, f"{noun} {event.sentence + 1}"
            if result.error:
                trace = None if failures else users_traceback(result.error)
                failures += 1
                display.warn(f"{name} failed: {summary(result.error)}\n{trace or ''}".rstrip())
            elif result.capped:
                display.warn(f"{name} was cut off by the cap on output length")
            if lost := result.unwritable_tokens:
                display.warn(f"{name} lacks {lost} token(s) that the model has no text for")
    return failures
