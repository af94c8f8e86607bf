"""Target words per second: the engine against one `generate()` call per word.

Both follow wait-k on the same model and prompt. Both are made to write the reference, so their
outputs have the same length whatever the model knows.

    .venv/bin/python scripts/benchmark.py --source test.en --reference test.fr
"""

import argparse
from collections.abc import Callable, Sequence
from copy import deepcopy
from time import perf_counter

import torch
from transformers import PreTrainedModel

from simulmask import ModelCard, Setup, StopTokenCriteria, Translator, WaitK
from simulmask.data.corpus import Corpus
from simulmask.decoding.branch import Branch
from simulmask.decoding.search import Forced, Greedy
from simulmask.models.loading import load_weights
from simulmask.text.chunker import split_chunks
from simulmask.text.units import count_units, split_units

Pair = tuple[str, list[int]]  # a source sentence, and its target's ids up to the end token


class ForcedAfterGreedy(Forced):
    def choose(self, scores: torch.Tensor, branches: Sequence[Branch]) -> list[int]:
        Greedy().choose(scores, branches)  # for its cost
        return super().choose(scores, branches)


def generate_per_word(
    model: PreTrainedModel, setup: Setup, criteria: StopTokenCriteria, pair: Pair, k: int
) -> list[int]:
    """Encode the prompt afresh for each chunk, and stop at its boundary.

    Once the source is complete, one call writes the rest.
    """
    source, target = pair
    prompt, vocabulary = setup.plan.prompt, setup.vocabulary
    words = [
        vocabulary.encode_word(word) for word in split_units(source, setup.request.source.unit)
    ]
    written: list[int] = []

    def generate(read: int) -> list[int]:
        source_ids = [token for word in words[:read] for token in word]
        ids = [*prompt.prefix, *source_ids, *prompt.separator, *written]

        def force(sequence: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            scores[0, target[len(written) + sequence.shape[1] - len(ids)]] = torch.inf
            return scores

        def stop(sequence: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            is_done = read < len(words) and criteria(sequence, sequence.shape[1] - len(ids))[0]
            return torch.tensor([is_done], device=sequence.device)

        inputs = torch.tensor([ids], device=model.device)
        output = model.generate(
            inputs,
            attention_mask=torch.ones_like(inputs),
            do_sample=False,
            max_new_tokens=len(target) - len(written),
            logits_processor=[force],
            stopping_criteria=[stop],
        )
        return output[0, len(ids) :].tolist()

    for read in range(k, len(words)):
        if len(written) < len(target) - 1:
            written += split_chunks(generate(read), criteria)[0].ids
    return written + generate(len(words))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--source", help="default: the bundled sample")
    parser.add_argument("--reference")
    parser.add_argument("--source-lang", default="en")
    parser.add_argument("--target-lang", default="fr")
    parser.add_argument("--sentences", type=int, default=256)
    parser.add_argument("--every", type=int, default=16, help="single streams take every n-th")
    parser.add_argument("--streams", type=int, default=64)
    parser.add_argument("--k", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--dtype", default="auto")
    args = parser.parse_args()
    if bool(args.source) != bool(args.reference):
        parser.error("--source and --reference go together")

    card = ModelCard.load(args.model)
    if card.config.is_encoder_decoder:
        parser.error("the baseline is written for decoder-only models")
    setup = Setup.resolve(
        card, source_lang=args.source_lang, target_lang=args.target_lang, cache="keep"
    )
    request, vocabulary = setup.request, setup.vocabulary
    if args.source:
        corpus = Corpus.read(args.source, args.reference)
    else:
        corpus = Corpus.sample(request.source, request.target)
    targets = {
        source: [*vocabulary.encode(reference), min(vocabulary.end_ids)]
        for source, reference in zip(corpus.sources, corpus.references, strict=True)
        if source
    }
    pairs = (list(targets.items()) * args.sentences)[: args.sentences]
    stock = load_weights(args.model, card, device=args.device, dtype=args.dtype)
    model = deepcopy(stock)
    criteria = StopTokenCriteria(32, vocabulary, unit=request.target.unit)

    def baseline(some: list[Pair]) -> list[str]:
        return [
            vocabulary.decode(generate_per_word(stock, setup, criteria, pair, args.k))
            for pair in some
        ]

    def engine(streams: int) -> Callable[[list[Pair]], list[str]]:
        search = ForcedAfterGreedy(targets)
        translator = Translator(
            model, setup, policy=WaitK(args.k), search=search, batch_size=streams
        )
        return lambda some: [one.text for one in translator.translate(text for text, _ in some)]

    print(f"{args.model}, {model.dtype}, {model.device}, {torch.get_num_threads()} threads")
    print(f"{'':<24}{'sentences':>10}{'words':>8}{'words/s':>9}{'ratio':>7}")
    rates = []
    for name, run, some in [
        ("generate() per word", baseline, pairs[:: args.every]),
        ("engine, 1 stream", engine(1), pairs[:: args.every]),
        (f"engine, {args.streams} streams", engine(args.streams), pairs),
    ]:
        run(some[:1])  # warm-up
        started = perf_counter()
        texts = run(some)
        seconds = perf_counter() - started
        if texts != [vocabulary.decode(target) for _, target in some]:
            raise SystemExit(f"{name} did not write the references")
        words = sum(count_units(text, request.target.unit) for text in texts)
        rates.append(words / seconds)
        print(f"{name:<24}{len(some):>10}{words:>8}{rates[-1]:>9.1f}{rates[-1] / rates[0]:>7.1f}")


if __name__ == "__main__":
    main()
