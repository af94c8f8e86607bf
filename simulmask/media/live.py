"""Input that is still arriving, through a pipe or from a keyboard."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from queue import Empty, Queue
from threading import Thread
from typing import Generic, TypeVar

from simulmask.files import not_utf8

LINE_END = "\n"
_BLOCK_BYTES = 1 << 16
_READ_AHEAD = 256  # fragments
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # NUL, and the escapes of undecodable bytes
Fragment = TypeVar("Fragment")


def decoded_blocks(descriptor: int) -> Iterator[str]:
    """Whatever has arrived, without waiting for a line's end."""
    blocks = iter(lambda: os.read(descriptor, _BLOCK_BYTES), b"")
    return codecs.iterdecode(blocks, "utf-8-sig", errors="surrogateescape")


def fragments(blocks: Iterable[str], name: str) -> Iterator[str]:
    """Parts of lines, and LINE_END on its own after each line, the last one too."""
    line = 1
    last = LINE_END
    for block in blocks:
        for last in filter(None, re.split(f"({LINE_END})", block)):
            if _NOT_TEXT.search(last):
                raise not_utf8(name, line)
            line += last == LINE_END
            yield last
    if last != LINE_END:
        yield LINE_END


class Inbox(Generic[Fragment]):
    """Waits for fragments in the background, so that decoding goes on meanwhile."""

    def __init__(self, arriving: Iterable[Fragment], room: int = _READ_AHEAD) -> None:
        self.is_drained = False
        self.error: Exception | None = None  # what ended the input early
        self._queue: Queue[Fragment | None] = Queue(room)
        Thread(target=self._receive, args=[arriving], daemon=True).start()

    def take(self, *, wait: bool) -> Fragment | None:
        """The next fragment, if there is one."""
        try:
            fragment = self._queue.get(block=wait and not self.is_drained)
        except Empty:
            return None
        self.is_drained = fragment is None
        return fragment

    def _receive(self, arriving: Iterable[Fragment]) -> None:
        try:
            for fragment in arriving:
                self._queue.put(fragment)
        except Exception as error:
            self.error = error
        self._queue.put(None)
