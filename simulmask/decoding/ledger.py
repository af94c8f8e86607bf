"""What a stream has written, and the `Translation` that it adds up to. No tensors."""

from collections import Counter
from collections.abc import Callable, Sequence

from simulmask.decoding.branch import Branch
from simulmask.decoding.counters import Counters
from simulmask.decoding.reader import Reader
from simulmask.decoding.results import Chunk, Event, Hypothesis, Tentative, Translation, Written
from simulmask.decoding.rollout import Chosen, Rollout
from simulmask.decoding.tail import Tail
from simulmask.text.revisions import last_changes
from simulmask.text.units import Unit, unit_chunks


class Ledger:
    """One line's. It tells its listener of each entry."""

    def __init__(
        self,
        number: int,
        unit: Unit,
        reader: Reader,
        tail: Tail | None,
        tell: Callable[[Event], object],
    ) -> None:
        self.text = ""
        self.chunks: list[Chunk] = []
        self.written: list[Written] = []
        self.hypotheses: list[Hypothesis] = []
        self.counters = Counters()
        self._chosen: list[Chosen] = []
        self._reads: list[int] = []  # for each of those
        self._reader = reader
        self._number, self._unit, self._tail, self._tell = number, unit, tail, tell

    def write(self, texts: Sequence[str], chosen: Sequence[Chosen] = ()) -> None:
        self._chosen += chosen
        self._reads += [self._reader.words_read] * len(chosen)
        moment, seconds = self._reader.moment, self.counters.seconds
        for text in texts:
            self.chunks.append(Chunk(text, self._reader.words_read))
            self.text += text
            self.written.append(Written(self._number, text, self._delay, moment.end, seconds))
            self._tell(self.written[-1])
        if self._tail and texts:
            self._tail.give_way("".join(texts))
            self.show_tail(quietly=not self._tail.text)

    def show_tail(self, *, quietly: bool = False) -> None:
        assert self._tail
        self._tail.record(self.text, self._delay, self.counters.seconds)
        if not quietly:
            self._tell(Tentative(self._number, self._tail.text))

    def result(self, sentences: Sequence[Branch], error: Exception | None) -> Translation:
        """`sentences` are the trunks of the line's. Their tapes share one count of work."""
        lasts = [last for _, last in unit_chunks([chunk.text for chunk in self.chunks], self._unit)]
        kept = sum(trunk.tape.written + trunk.has_ended for trunk in sentences)
        works = [tape.work for tape in sentences[-1].tapes]
        acts = self._reader.acts + Counter(act for trunk in sentences for act in trunk.acts)
        return Translation(
            text=self.text,
            delays=[self.chunks[last].delay for last in lasts],
            chunks=list(self.chunks),
            source_length=len(sentences[-1].source.words),
            capped=any(trunk.reached_the_cap for trunk in sentences),
            unwritable_tokens=sum(trunk.chunker.unwritable for trunk in sentences),
            computed_tokens=sum(work.computed for work in works),
            reencoded_tokens=sum(work.reencoded for work in works),
            backtracked_tokens=max(self.counters.choices - kept, 0),
            hypotheses=self.hypotheses,
            timing=self.counters.timing([self.written[last].computing for last in lasts]),
            error=error,
            protections={str(name): count for name, count in acts.items()},
            revisions=self._tail.revisions.copy() if self._tail else None,
            last_changes=last_changes(self._tail.revisions, self._unit) if self._tail else None,
            rollout=Rollout.of(self._chosen, self._reads.copy(), sentences[0].tape),
        )

    @property
    def _delay(self) -> int:
        return self._reader.words_read + self._reader.has_peeked
