"""From settings to controls. A control keeps no state, so a backtracked token leaves no trace."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers as stock
from torch import Tensor

from simulmask.config.logits import Bias, Logits
from simulmask.corpora.glossary import read_glossary
from simulmask.decoding.branch import Branch, LastWord
from simulmask.decoding.logits.bias import GlossaryBias, sequence_biases
from simulmask.errors import InputError
from simulmask.models.family import Task
from simulmask.text.stop_criteria import CLOSING_PUNCTUATION
from simulmask.text.vocabulary import Vocabulary

Control = Callable[[Tensor, Sequence[Branch]], Tensor]  # on scores [branches, vocabulary]
Processor = Callable[[Any, Any], Tensor]  # transformers' (input_ids, scores)


class OnTarget:
    """Shows processors the target so far, after `lead`. Targets of one length go in together."""

    def __init__(self, *processors: Processor, lead: Sequence[int] = ()) -> None:
        self._processors = stock.LogitsProcessorList(processors)
        self._lead = lead

    def __call__(self, scores: Tensor, branches: Sequence[Branch]) -> Tensor:
        by_length = defaultdict(list)
        for row, branch in enumerate(branches):
            by_length[len(branch.target_ids)].append(row)
        for rows in by_length.values():
            targets = [[*self._lead, *branches[row].target_ids] for row in rows]
            ids: Any = torch.tensor(targets, dtype=torch.long, device=scores.device)
            scores[rows] = self._processors(ids, scores[rows])
        return scores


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
            return OnTarget()
        # Without a token in front, some versions miss a sequence that opens the target.
        return OnTarget(stock.SequenceBiasLogitsProcessor(table), lead=[-1])

    def bad_words(self, words: list[str]) -> Control:
        return self.bias(Bias(word, never=True) for word in words)

    def glossary(self, path: str) -> Control:
        source, target = self.task.source, self.task.target
        terms = read_glossary(path, source, target)
        amount = self.options.glossary_logit
        return GlossaryBias(terms, amount, self.vocabulary, source.unit, target.unit)

    def repetition_penalty(self, penalty: float) -> Control:
        return OnTarget(stock.RepetitionPenaltyLogitsProcessor(float(penalty)))

    def no_repeat_ngram_size(self, size: int) -> Control:
        return OnTarget(stock.NoRepeatNGramLogitsProcessor(size))

    def no_newline_after_colon(self, _: bool) -> Control:
        """The colon may be the prompt's own."""
        decode = self.vocabulary.decode
        opening = self.vocabulary.word_opening_ids
        newlines = [token for token in opening if decode([token]).lstrip(" \t\r").startswith("\n")]

        def control(scores: Tensor, branches: Sequence[Branch]) -> Tensor:
            for row, branch in enumerate(branches):
                if decode(branch.tape.ids[-4:]).rstrip(" ").endswith((":", "：")):
                    scores[row, newlines] = -torch.inf
            return scores

        return control

    def min_length(self, length: int) -> Control:
        return OnTarget(stock.MinLengthLogitsProcessor(length, self._end_ids, self.device))

    def min_new_tokens(self, count: int) -> Control:
        return OnTarget(
            stock.MinNewTokensLengthLogitsProcessor(0, count, self._end_ids, self.device)
        )

    def forced_bos(self, token: int | str) -> Control:
        return self.forced_tokens([(0, token)])

    def forced_tokens(self, pairs: Iterable[tuple[int, int | str]]) -> Control:
        # That processor forces any token at the last place of any length.
        return OnTarget(
            *(
                stock.ForcedEOSTokenLogitsProcessor(place + 1, self._ids([token]), self.device)
                for place, token in pairs
            )
        )

    def forced_eos(self, _: bool) -> Control:
        length = self.max_target_tokens
        return OnTarget(stock.ForcedEOSTokenLogitsProcessor(length, self._end_ids, self.device))

    def suppress_tokens(self, tokens: list[int | str]) -> Control:
        return OnTarget(stock.SuppressTokensLogitsProcessor(self._ids(tokens), self.device))

    def begin_suppress_tokens(self, tokens: list[int | str]) -> Control:
        ids = self._ids(tokens)
        return OnTarget(stock.SuppressTokensAtBeginLogitsProcessor(ids, 0, self.device))

    def processors(self, own: list[Processor]) -> Control:
        if not all(map(callable, own)):
            raise InputError("each must be a LogitsProcessor")
        return OnTarget(*own)

    def temperature(self, value: float) -> Control:
        return OnTarget(stock.TemperatureLogitsWarper(float(value)))

    def top_k(self, count: int) -> Control:
        least = self.options.min_tokens_to_keep
        return OnTarget(stock.TopKLogitsWarper(count, min_tokens_to_keep=least))

    def top_p(self, mass: float) -> Control:
        least = self.options.min_tokens_to_keep
        return OnTarget(stock.TopPLogitsWarper(mass, min_tokens_to_keep=least))

    @property
    def _end_ids(self) -> list[int]:
        return sorted(self.vocabulary.end_ids)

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
        for row, branch in enumerate(branches):
            if branch.last_word is LastWord.ENDED and ruled[row].max() < scores[row].max():
                branch.count_kept_word()
            if refused := branch.refused:
                ruled[row, list(refused)] = -torch.inf
        return ruled

    def _table(self, size: int) -> Tensor:
        """[3, vocabulary]: a row for each state of the `LastWord`."""
        penalties = torch.zeros(len(LastWord), size)
        penalties[1:] = -torch.inf
        penalties[1:, [token for token in self._opening_ids if token < size]] = 0
        penalties[LastWord.ENDED, [token for token in self._closing_ids if token < size]] = 0
        penalties[:, self._banned_ids] = -torch.inf
        return penalties
