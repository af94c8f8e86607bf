"""From settings to controls. A control keeps no state, so a backtracked token leaves no trace.

A control takes all rows at once, so its copies between host and device do not grow with the batch.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

import torch
import transformers as stock
from torch import Tensor

from simulmask.config.logits import Bias, Logits
from simulmask.corpora.glossary import read_glossary
from simulmask.decoding.branch import Branch, LastWord
from simulmask.decoding.logits.bias import GlossaryBias, sequence_biases
from simulmask.decoding.logits.cells import ban, cells, force
from simulmask.errors import InputError
from simulmask.models.family import Task
from simulmask.text.stop_criteria import CLOSING_PUNCTUATION
from simulmask.text.vocabulary import Vocabulary

Control = Callable[[Tensor, Sequence[Branch]], Tensor]  # on scores [branches, vocabulary]
Processor = Callable[[Any, Any], Tensor]  # transformers' (input_ids, scores)


class OnTarget:
    """Shows a user's processors the target so far. Targets of one length go in together."""

    def __init__(self, processors: Iterable[Processor]) -> None:
        self._processors = stock.LogitsProcessorList(processors)

    def __call__(self, scores: Tensor, branches: Sequence[Branch]) -> Tensor:
        by_length = defaultdict(list)
        for row, branch in enumerate(branches):
            by_length[len(branch.target_ids)].append(row)
        parts = []
        for rows in by_length.values():
            parts += [rows, [token for row in rows for token in branches[row].target_ids]]
        placed = torch.tensor([*chain(*parts)], device=scores.device).split([*map(len, parts)])
        for length, members, targets in zip(by_length, placed[::2], placed[1::2], strict=True):
            ids: Any = targets.view(len(members), length)
            scores[members] = self._processors(ids, scores[members])
        return scores


def _on_scores(processor: Processor) -> Control:
    """For one that does not look at the target."""
    return lambda scores, _: processor(None, scores)


def _banning(tokens: Callable[[list[int]], Collection[int]]) -> Control:
    """`tokens` gives those that may not follow a target."""
    return lambda scores, branches: ban(scores, [tokens(branch.target_ids) for branch in branches])


def _forcing(by_place: Mapping[int, Collection[int]]) -> Control:
    return lambda scores, branches: force(
        scores, [by_place.get(len(branch.target_ids), ()) for branch in branches]
    )


@dataclass(frozen=True)
class Controls:
    """Each method builds the control for the setting of its name."""

    options: Logits
    vocabulary: Vocabulary
    task: Task
    max_target_tokens: int
    device: Any = "cpu"

    def build(self) -> list[Control]:
        controls = []
        for name in self.options.active:
            try:
                controls.append(getattr(self, name)(getattr(self.options, name)))
            except InputError as error:
                raise InputError(f"logits.{name}: {error}") from None
        return controls

    def bias(self, given: Iterable[Any]) -> Control:
        table: Any = sequence_biases(map(Bias.of, given), self.vocabulary)
        if not table:
            return lambda scores, _: scores
        processor: Processor = stock.SequenceBiasLogitsProcessor(table)
        # A token more than any sequence's start: some versions miss one that fills their input.
        width = max(map(len, table))

        def control(scores: Tensor, branches: Sequence[Branch]) -> Tensor:
            ends = [([-1] * width + branch.target_ids[-width:])[-width:] for branch in branches]
            return processor(torch.tensor(ends, device=scores.device), scores)

        return control

    def bad_words(self, words: list[str]) -> Control:
        return self.bias(Bias(word, never=True) for word in words)

    def glossary(self, path: str) -> Control:
        source, target = self.task.source, self.task.target
        terms = read_glossary(path, source, target)
        amount = self.options.glossary_logit
        return GlossaryBias(terms, amount, self.vocabulary, source.unit, target.unit)

    def repetition_penalty(self, penalty: float) -> Control:
        def control(scores: Tensor, branches: Sequence[Branch]) -> Tensor:
            written = cells(scores, [branch.target_ids for branch in branches])
            before = scores[written]
            scores[written] = torch.where(before < 0, before * penalty, before / penalty)
            return scores

        return control

    def no_repeat_ngram_size(self, size: int) -> Control:
        def repeating(target: list[int]) -> list[int]:
            start = target[len(target) - size + 1 :]
            ends = range(size - 1, len(target))
            return [target[end] for end in ends if target[end - size + 1 : end] == start]

        return _banning(repeating)

    def no_newline_after_colon(self, _: bool) -> Control:
        """The colon may be the prompt's own."""
        decode = self.vocabulary.decode
        opening = self.vocabulary.word_opening_ids
        newlines = [token for token in opening if decode([token]).lstrip(" \t\r").startswith("\n")]

        def control(scores: Tensor, branches: Sequence[Branch]) -> Tensor:
            ends = (decode(branch.tape.ids[-4:]).rstrip(" ") for branch in branches)
            return ban(scores, [newlines if end.endswith((":", "：")) else () for end in ends])

        return control

    def min_length(self, length: int) -> Control:
        return _banning(lambda target: self.vocabulary.end_ids if len(target) < length else ())

    def min_new_tokens(self, count: int) -> Control:
        return self.min_length(count)

    def forced_bos(self, token: int | str) -> Control:
        return self.forced_tokens([(0, token)])

    def forced_tokens(self, pairs: Iterable[tuple[int, int | str]]) -> Control:
        return _forcing({place: self._ids([token]) for place, token in pairs})

    def forced_eos(self, _: bool) -> Control:
        return _forcing({self.max_target_tokens - 1: self.vocabulary.end_ids})

    def suppress_tokens(self, tokens: list[int | str]) -> Control:
        return _on_scores(stock.SuppressTokensLogitsProcessor(self._ids(tokens), self.device))

    def begin_suppress_tokens(self, tokens: list[int | str]) -> Control:
        ids = self._ids(tokens)
        return _banning(lambda target: () if target else ids)

    def processors(self, own: list[Processor]) -> Control:
        if not all(map(callable, own)):
            raise InputError("each must be a LogitsProcessor")
        return OnTarget(own)

    def temperature(self, value: float) -> Control:
        return _on_scores(stock.TemperatureLogitsWarper(float(value)))

    def top_k(self, count: int) -> Control:
        least = self.options.min_tokens_to_keep
        return _on_scores(stock.TopKLogitsWarper(count, min_tokens_to_keep=least))

    def top_p(self, mass: float) -> Control:
        least = self.options.min_tokens_to_keep
        return _on_scores(stock.TopPLogitsWarper(mass, min_tokens_to_keep=least))

    def _ids(self, tokens: Iterable[int | str]) -> list[int]:
        return [self.vocabulary.token(token) for token in tokens]


class Pipeline:
    """Guidance, then the rules that no search may break, then the user's controls."""

    def __init__(self, controls: Controls, banned_ids: Collection[int]) -> None:
        self.is_guided = controls.options.is_guided
        self.device = controls.device
        self._scale = controls.options.guidance_scale
        self._rules = _TokenRules(controls.vocabulary, banned_ids)
        self._controls: list[Control] = [self._rules, *controls.build()]

    def untouched(self, logits: Tensor, branches: Sequence[Branch]) -> Tensor:
        """The model's own log-probabilities, among the tokens that may come next."""
        return self._rules(logits[: len(branches)], branches).log_softmax(-1)

    def __call__(self, scores: Tensor, branches: Sequence[Branch]) -> Tensor:
        """[tapes, vocabulary] -> [branches, vocabulary]"""
        if self.is_guided:
            with_source, without = scores.log_softmax(-1).chunk(2)
            scores = self._scale * (with_source - without) + without
        for control in self._controls:
            scores = control(scores, branches)
        return scores


class _TokenRules:
    """Rules out banned ids, refused chunks, and the continuation of a word that is over."""

    def __init__(self, vocabulary: Vocabulary, banned_ids: Collection[int]) -> None:
        self._opening_ids = [*vocabulary.word_opening_ids, *vocabulary.end_ids]
        self._closing_ids = vocabulary.single_ids(CLOSING_PUNCTUATION)
        self._banned_ids = list(banned_ids)
        self._penalties: Tensor | None = None

    def __call__(self, scores: Tensor, branches: Sequence[Branch]) -> Tensor:
        if self._penalties is None:
            self._penalties = self._table(scores.shape[-1]).to(scores.device)
        cases = torch.tensor([int(branch.last_word) for branch in branches])
        ruled = self._penalties.index_select(0, cases.to(scores.device)).add_(scores)
        ended = [row for row, branch in enumerate(branches) if branch.last_word is LastWord.ENDED]
        if ended:
            lost = torch.stack([ruled[row].max() < scores[row].max() for row in ended])
            for row in compress(ended, lost.tolist()):
                branches[row].count_kept_word()
        return ban(ruled, [branch.refused for branch in branches])

    def _table(self, size: int) -> Tensor:
        """[3, vocabulary]: a row for each state of the `LastWord`."""
        penalties = torch.zeros(len(LastWord), size)
        penalties[1:] = -torch.inf
        penalties[1:, [token for token in self._opening_ids if token < size]] = 0
        penalties[LastWord.ENDED, [token for token in self._closing_ids if token < size]] = 0
        penalties[:, self._banned_ids] = -torch.inf
        return penalties
