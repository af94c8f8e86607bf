"""The systems that encode the prompt afresh for each word.

Each returns, per sentence, the seconds from its start at which each target token was chosen.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, repeat
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import torch

from bench.workload import Pair, Workload
from simulmask.text.chunker import split_chunks
from simulmask.text.units import split_units


@dataclass
class Call:
    """One word under wait-k, or all the rest once the source is complete."""

    source: list[int]
    written: list[int]
    wanted: list[int]  # with the token that shows the word to be over


class Sentence:
    def __init__(self, workload: Workload, pair: Pair, k: int) -> None:
        self.calls = deque(_calls(workload, pair, k))
        self.times = [0.0] * len(pair.target)
        self._started = perf_counter()

    def note(self, call: Call, step: int) -> bool:
        """A token has been generated. True if it was the call's last."""
        self.times[len(call.written) + step] = perf_counter() - self._started
        return step + 1 == len(call.wanted)


def _calls(workload: Workload, pair: Pair, k: int) -> Iterator[Call]:
    setup, criteria, target = workload.setup, workload.criteria, pair.target
    words = map(setup.vocabulary.encode_word, split_units(pair.source, setup.task.source.unit))
    sources = list(accumulate(map(list, words)))
    done = 0
    for source, chunk in zip(sources[k - 1 : -1], split_chunks(target, criteria), strict=False):
        length = len(chunk.ids)
        look_ahead = not criteria([chunk.ids], length).is_done
        yield Call(source, target[:done], target[done : done + length + look_ahead])
        done += length
    yield Call(sources[-1], target[:done], target[done:])


class GeneratePerWord:
    """Stock `generate()`, stopped at the word's boundary."""

    def __init__(self, workload: Workload, k: int) -> None:
        self._workload, self._k = workload, k
        self._model = workload.model()

    def __call__(self, pairs: list[Pair]) -> list[list[float]]:
        times = []
        for pair in pairs:
            sentence = Sentence(self._workload, pair, self._k)
            for call in sentence.calls:
                self._generate(sentence, call)
            times.append(sentence.times)
        return times

    def _generate(self, sentence: Sentence, call: Call) -> None:
        model, prompt = self._model, self._workload.setup.layout.prompt
        source = [*prompt.prefix, *call.source, *prompt.source_end]
        target = [*prompt.separator, *call.written]
        if model.config.is_encoder_decoder:
            inputs = {"input_ids": source, "decoder_input_ids": target}
        else:
            inputs = {"input_ids": (target := source + target)}

        def force(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            scores[0, call.wanted[ids.shape[1] - len(target)]] = torch.inf
            return scores

        def stop(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            is_done = sentence.note(call, ids.shape[1] - len(target) - 1)
            return torch.tensor([is_done], device=ids.device)

        tensors = {name: torch.tensor([ids], device=model.device) for name, ids in inputs.items()}
        output = model.generate(
            **tensors,
            attention_mask=torch.ones_like(tensors["input_ids"]),
            do_sample=False,
            num_beams=1,
            max_new_tokens=len(call.wanted),
            logits_processor=[force],
            stopping_criteria=[stop],
        )
        if output[0, len(target) :].tolist() != call.wanted:
            raise SystemExit("generate() did not write the reference")


class CTranslate2:
    """int8, with the prompt's prefix cached.

    It cannot be forced, so it generates as many tokens of its own, and the reference goes into
    its next prompt. It takes ragged prompts a token at a time, so like lengths are batched.
    """

    def __init__(self, workload: Workload, k: int, streams: int, batch: int) -> None:
        import ctranslate2

        self._workload, self._k, self._streams, self._batch = workload, k, streams, batch
        self._spell = workload.card.tokenizer.convert_ids_to_tokens
        self._is_causal = not workload.card.config.is_encoder_decoder
        with TemporaryDirectory() as folder:
            workload.model().save_pretrained(folder)
            workload.card.tokenizer.save_pretrained(folder)
            converter = ctranslate2.converters.TransformersConverter(folder)
            path = converter.convert(f"{folder}/converted", quantization="int8")
            kind = ctranslate2.Generator if self._is_causal else ctranslate2.Translator
            self._model = kind(path, compute_type="int8", intra_threads=torch.get_num_threads())

    def __call__(self, pairs: list[Pair]) -> list[list[float]]:
        waiting = map(Sentence, repeat(self._workload), pairs, repeat(self._k))
        started: list[Sentence] = []
        live: list[Sentence] = []
        while True:
            while len(live) < self._streams and (sentence := next(waiting, None)):
                started.append(sentence)
                live.append(sentence)
            if not live:
                return [sentence.times for sentence in started]
            # A sentence's last call is long, and would keep the others waiting.
            due = [sentence for sentence in live if len(sentence.calls) > 1] or live
            self._generate(due, [sentence.calls.popleft() for sentence in due])
            live = [sentence for sentence in live if sentence.calls]

    def _generate(self, sentences: list[Sentence], calls: list[Call]) -> None:
        prompt, spell = self._workload.setup.layout.prompt, self._spell
        counts = [0] * len(calls)
        echoes = not self._is_causal  # the callback must not keep `self`: a worker thread frees it

        def on_token(result: Any) -> bool:
            index = result.batch_id
            if echoes and result.step < len(calls[index].written):
                return False
            counts[index] += 1
            return sentences[index].note(calls[index], counts[index] - 1)

        options = {"max_batch_size": self._batch, "callback": on_token, "end_token": []}
        if self._is_causal:
            self._model.generate_batch(
                [spell([*call.source, *prompt.separator, *call.written]) for call in calls],
                static_prompt=spell(list(prompt.prefix)),
                include_prompt_in_result=False,
                **options,
            )
        else:
            self._model.translate_batch(
                [spell([*prompt.prefix, *call.source, *prompt.source_end]) for call in calls],
                [spell(call.written) for call in calls],
                beam_size=1,
                max_decoding_length=1024,
                **options,
            )
        if counts != [len(call.wanted) for call in calls]:
            raise SystemExit("CTranslate2 did not generate as many tokens as the reference has")
