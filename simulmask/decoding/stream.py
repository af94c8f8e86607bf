"""One line's way from arriving words to written chunks. No tensors."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from itertools import islice
from math import inf
from time import perf_counter
from types import MappingProxyType

from simulmask.attention.tape import Tape
from simulmask.decoding.branch import Branch, LastWord
from simulmask.decoding.choice import Choice
from simulmask.decoding.decider import Decider, weighed
from simulmask.decoding.ledger import Ledger
from simulmask.decoding.needs import checked_needs
from simulmask.decoding.questions import Supposer
from simulmask.decoding.reader import ProtectingReader, Reader
from simulmask.decoding.results import (
    Chunk,
    Drafted,
    Event,
    Finished,
    Hypothesis,
    Read,
    Translation,
)
from simulmask.decoding.round import Round
from simulmask.decoding.rules import OutputRules
from simulmask.decoding.settings import Settings
from simulmask.decoding.tail import Tail
from simulmask.errors import InputError
from simulmask.models.capabilities import Capabilities
from simulmask.policies import Draft, Policy, Question
from simulmask.text.chunker import Chunker
from simulmask.text.protections import Protection
from simulmask.text.segmenter import End, Item
from simulmask.text.source import Source


class Phase(Enum):
    """What a stream does next."""

    READING = auto()  # takes a word, or waits for one; meanwhile a tail may be drafted
    DECIDING = auto()  # asks the policy whether to read or to write
    DRAFTING = auto()  # has a round drafted, and writes what the policy takes of it
    WRITING_OUT = auto()  # a read found the sentence over: it drafts and writes without the policy
    FINISHED = auto()


class Stream:
    """A live sentence, as `Translator.open` gives it.

    It reads while the policy says READ. On WRITE it has a round drafted, and writes from that.
    If its source turns out to hold several sentences, each gets a tape and a policy of its own.

    Attributes:
        source: takes the text, by `feed` and `close`.
        chunks: what has been written.
        phase: what it does next.
        error: what stopped this sentence, and no other.
    """

    def __init__(
        self,
        number: int,
        settings: Settings,
        rules: OutputRules,
        offered: Capabilities,
        source: Source | None = None,
        tape: Tape | None = None,
        on_event: Callable[[Event], object] | None = None,
        on_draft: Callable[[Drafted], object] | None = None,
    ) -> None:
        assert settings.policy
        assert settings.search
        setup, task, layout = rules.setup, rules.setup.task, rules.setup.layout
        tape = tape or layout.new_tape()
        if not tape.is_blank:
            raise InputError("this tape holds a sentence already")
        self.number, self.rules, self.search = number, rules, settings.search
        self.source = source or setup.new_source(tape.context_source_tokens)
        self._settings, self._policy = settings, settings.policy.for_checkpoint(setup.card.file)
        self.needs = checked_needs(settings, setup, offered, traced=bool(on_draft))
        self.phase = Phase.READING
        self.error: Exception | None = None
        self._tell, self._on_draft = on_event or (lambda _: None), on_draft
        own = {name: str(text) for name, text in (settings.fields or {}).items()}
        self._facts = {"source_lang": task.source.code, "target_lang": task.target.code} | {
            "fields": MappingProxyType({**task.fields, **own})
        }
        self.rounds: list[Round] = []  # under way: the draft's and one per question, or the tail's
        self._unwritten: str | None = None
        mask = settings.tail_mask
        self._tail = None if mask is None else Tail(mask, task.target.unit)
        is_offline = self._policy.reads_whole_lines and not self._tail
        reader = partial(ProtectingReader, setup=setup) if rules.protects_source else Reader
        self.reader: Reader = reader(self.source, reads_all_first=is_offline)
        self._ledger = Ledger(number, task.target.unit, self.reader, self._tail, self._tell)
        self.counters = self._ledger.counters
        tapes = [tape, layout.new_tape()] if rules.pipeline.is_guided else [tape]
        self._blanks = [own.fork() for own in tapes]
        for blank in self._blanks:
            blank.evict()  # nobody counts its references
        self._earlier: list[Branch] = []  # the trunks of the sentences before this one
        self._begin_sentence(tapes)

    @property
    def chunks(self) -> list[Chunk]:
        return self._ledger.chunks

    @property
    def policy(self) -> Policy:
        """The current sentence's own copy."""
        return self._decider.policy

    @property
    def sentences(self) -> list[Branch]:
        """What has been read and written of each one in the line."""
        return [*self._earlier, self._trunk]

    @property
    def is_finished(self) -> bool:
        """True once nothing more will be written."""
        return self.phase is Phase.FINISHED

    @property
    def has_work(self) -> bool:
        """False once it has finished, and while it waits for its source."""
        if self.phase is not Phase.READING:
            return not self.is_finished
        has_news = self.reader.has_item or self.reader.has_word or self.source.is_closed
        return has_news or bool(self.rounds)

    @property
    def words_read(self) -> int:
        return self.reader.words_read

    @property
    def last_word_is_whole(self) -> bool:
        """False if the next chunk may still add to it, as `5` does to `3,`."""
        is_between = self.is_finished or self._is_between or not self._trunk.target_ids
        return is_between or self._trunk.last_word is LastWord.WHOLE

    @property
    def running(self) -> list[Branch]:
        """The branches that wait for the model."""
        if len(self.rounds) == 1:
            return self.rounds[0].running
        return [branch for round_ in self.rounds for branch in round_.running]

    @property
    def tapes(self) -> list[Tape]:
        """All that need their cache. Outside a round, the first holds what has been written."""
        branches = [
            branch for round_ in self.rounds for branch in (*round_.running, *round_.finished)
        ]
        if not branches or self.phase is Phase.READING:  # a tail is drafted on a fork
            branches.append(self._trunk)
        return [tape for branch in branches for tape in branch.tapes]

    def advance(self) -> bool:
        """Write and read as far as can be. True if the model is needed next.

        False means that the stream has finished, or waits for its source.
        """
        if self.is_finished:
            return False
        if self.phase is not Phase.READING and self.running:  # as at most steps
            return True
        try:
            is_complete = self._go_on()
        except Exception as error:  # a user's policy may raise anything
            self.fail(error)
            return False
        if is_complete:
            self._finish()
        return bool(self.running) and not self.is_finished

    def accept(self, choices: Sequence[Sequence[Choice]]) -> None:
        """Take the candidate tokens for each running branch."""
        self.counters.choices += len(choices)
        try:
            rest = iter(choices)
            for round_ in self.rounds:
                if round_.running:
                    round_.extend(list(islice(rest, len(round_.running))))
        except Exception as error:  # and a user's search may propose anything
            self.fail(error)

    @staticmethod
    def weigh_together(streams: Iterable["Stream"]) -> None:
        """Have each policy `weigh` the drafts of all its streams at once."""
        kinds = defaultdict(list)
        for stream in streams:
            is_due = stream._decider.weighs and stream.phase is Phase.DRAFTING
            if is_due and stream.rounds and not stream.running:
                kinds[id(stream._settings.policy)].append(stream)
        for alike in kinds.values():
            with suppress(Exception):  # each then meets it alone, and fails alone
                cases = [stream._decider.case(stream._trunk, stream.rounds) for stream in alike]
                for stream, value in zip(alike, weighed(alike[0]._policy, cases), strict=True):
                    stream._decider.weighed = [value]

    def fail(self, error: Exception) -> None:
        self.error = self.error or error
        self._finish()

    def cancel(self) -> None:
        """Stop here, without an event."""
        self.phase = Phase.FINISHED

    def result(self) -> Translation:
        """The translation so far."""
        return self._ledger.result(self.sentences, self.error)

    @property
    def _tokens_left(self) -> float:
        """Under the user's cap, which holds for the whole line."""
        spent = sum(trunk.tape.written for trunk in self._earlier)
        return (self._settings.max_target_tokens or inf) - spent

    def _begin_sentence(self, tapes: list[Tape]) -> None:
        rules, tape = self.rules, tapes[0]
        room = rules.setup.layout.max_target_tokens - tape.context_target_tokens
        room = int(min(rules.max_target_tokens, room, self._tokens_left))
        chunker = Chunker(rules.criteria, rules.criteria.unit.gap if self._ledger.text else "")
        self._trunk = Branch(self.source, tapes, chunker, room, self._settings.seed, rules.guard)
        self._decider = Decider(self._policy, Supposer(rules.setup, self._blanks[0]), self._facts)
        self._is_between = False  # true from this sentence's end until the next one's first word

    def _end_sentence(self) -> bool:
        """True if the line ends with it."""
        trunk, ledger, guard = self._trunk, self._ledger, self.rules.guard
        for text in guard.rest(trunk.words, trunk.written) if guard else ():
            self.reader.acts[Protection.CHARACTERS] += 1
            ledger.write([self.rules.criteria.unit.gap * bool(ledger.text) + text])
        self._is_between = True
        self._enter(Phase.READING)
        return not guard or self._tokens_left <= trunk.tape.written + 1

    def _go_on(self) -> bool:
        """True once the line is complete."""
        if self._tail and self.phase is Phase.READING and self._is_overtaken:
            self.rounds = []  # writing does not wait for a tail
        while not (self.running or self.is_finished):
            if self.phase is Phase.READING:
                if not (self._tend_tail() or self._read()):
                    return self.source.is_closed
            elif self.phase is Phase.DECIDING:
                is_due = self._has_text and self._decider.writes(self._trunk)
                self._enter(Phase.DRAFTING if is_due else Phase.READING)
            elif self._has_text and not self.rounds:
                self._start_round()
            elif (not self.rounds or self._write()) and self._end_sentence():
                return True
        return False

    @property
    def _has_text(self) -> bool:
        return not self.rules.guard or self.rules.guard.has_text(self._trunk.words)

    def _enter(self, phase: Phase) -> None:
        if not self.is_finished:  # a listener may have cancelled it meanwhile
            self.phase = phase

    def _read(self) -> bool:
        """False if there is neither a word nor the end of a sentence to read."""
        reader = self.reader
        if not (reader.has_item or reader.can_read):
            return False
        word = None if reader.has_item else reader.read()
        if reader.has_item:
            self._take(reader.items.popleft())
        if word:
            self.counters.reads.append(self.counters.seconds)
            unwritten, self._unwritten = self._unwritten, None
            self._tell(Read(self.number, word, unwritten))
        return True

    def _take(self, item: Item) -> None:
        if isinstance(item, End):
            if not self._is_between:  # as after a cap
                self._trunk.close()
                self.phase = Phase.WRITING_OUT
            return
        if self._is_between:
            self._earlier.append(self._trunk)
            tapes = [blank.fork() for blank in self._blanks]
            tapes[0].reuse(self._trunk.tape)
            self._begin_sentence(tapes)
        self._trunk.read(item)
        self._decider.words += (item.lstrip(),)
        self.phase = Phase.DECIDING

    @property
    def _is_overtaken(self) -> bool:
        """True if there is news that would outdate a tail at once."""
        if self.reader.items or self._is_between:
            return True
        return not self.source.is_simulated if self.reader.has_word else self.source.is_closed

    def _tend_tail(self) -> bool:
        """Show a tail that has been drafted, or begin one that is due. False if neither."""
        if not (tail := self._tail):
            return False
        if self.rounds:
            if tail.take(self.rounds.pop()):
                self._ledger.show_tail()
        elif tail.words_read < self.words_read and self._has_text and not self._is_overtaken:
            (fork,) = self._decider.supposer.branches(self._trunk, [Question(is_whole=True)])
            self.rounds = [tail.start(fork, self.search.shape, self.words_read)]
        else:
            return False
        return True

    def _start_round(self) -> None:
        trunk, shape, asides = self._trunk, self.search.shape, []
        horizon = inf if shape.to_the_end else 1
        if self.phase is Phase.DRAFTING:
            horizon = self._decider.horizon(trunk, shape)
            if self._decider.asks:
                started = perf_counter()  # it may run a model of its own
                asides = self._decider.ask(trunk, shape)
                self.counters.seconds += perf_counter() - started
        self.rounds = [Round(trunk, shape, horizon), *asides]
        # Answers are compared with the draft, so both must be held to the end of the last word.
        is_compared = self._decider.asks and self.phase is Phase.DRAFTING
        if trunk.look_ahead and shape.beams == 1 and not is_compared:
            # With nothing read since, feeding the last token again would give the same choice.
            self.rounds[0].extend([[trunk.look_ahead]])
        else:
            trunk.backtrack()
            trunk.ask_again()

    def _write(self) -> bool:
        """Write from the rounds, which are over. True if that completes the sentence."""
        if not all(round_.finished for round_ in self.rounds):
            raise InputError(
                "no token is left to write: the logits settings rule out every one, "
                "or the model's scores are not finite"
            )
        done, is_closed = self.rounds[0], self._trunk.tape.is_closed
        branch, drafted = self._decider.select(self._trunk, self.rounds)
        if self._on_draft:
            self._on_draft(drafted)
        is_whole = (count := len(drafted.taken)) == len(branch.draft)
        is_complete = is_whole and (branch.is_capped or (branch.has_ended and is_closed))
        if is_complete:
            self._ledger.hypotheses = [
                Hypothesis(self._ledger.text + _text(beam.draft), done.merit(beam))
                for beam in done.finished[: self.search.shape.hypotheses]
            ]
        if not is_closed:
            self._unwritten = drafted.beyond
            must_read = count < self._decider.shown or (is_whole and branch.has_ended)
            self._enter(Phase.READING if must_read else Phase.DECIDING)
        chosen = branch.chosen(count) + (branch.chosen_end if is_complete else [])
        self._trunk, self.rounds = branch, []
        branch.commit(count)
        self._ledger.write([chunk.text for chunk in drafted.taken], chosen)
        return is_complete

    def _finish(self) -> None:
        if self.is_finished:
            return
        self.phase, source = Phase.FINISHED, self.source
        if self._tail:
            self._tail.text = ""
            self._ledger.show_tail(quietly=True)
        written = self._ledger.written
        self._tell(Finished(self.number, source.words, source.moments, self.result(), written))


def _text(draft: Draft) -> str:
    return "".join(chunk.text for chunk in draft)
