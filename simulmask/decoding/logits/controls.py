"""From settings to controls. A control keeps no state, so a backtracked token leaves no trace."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers as stock
from torch import Tensor

from simulmask.data.glossary import read_glossary
from simulmask.decoding.branch import Branch
from simulmask.decoding.logits.bias import GlossaryBias, sequence_biases
from simulmask.decoding.logits.options import Bias, Logits
from simulmask.errors import InputError
from simulmask.models.family import Request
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
    request: Request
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
        source, target = self.request.source, self.request.target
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
