"""Model steps per word and speed for one stream, without and with guessed tokens.

The model writes freely, since a forced target would make every guess right.

    .venv/bin/python scripts/benchmark_guesses.py --model google-t5/t5-small --source test.en
"""

import argparse
from time import perf_counter

from simulmask import HoldN, LocalAgreement, Policy, Translator, WaitK
from simulmask.corpora.corpus import Corpus
from simulmask.decoding.guesses import MOST_GUESSES
from simulmask.models.runner import StepInput, StepOutput

POLICIES = {"wait_k": WaitK(3), "hold_n": HoldN(), "local_agreement": LocalAgreement()}


def measure(
    translator: Translator, sentences: list[str], policy: Policy, budget: int
) -> tuple[list[object], float, float]:
    """-> the chunks, steps per word and words per second"""
    translator = translator.twin(translator.setup, translator.settings)  # it knows no words yet
    backend, steps = translator.engine.backend, []
    backend.guesser.budget, compute = budget, backend.compute

    def counted(asked: StepInput) -> StepOutput:
        steps.append(None)
        return compute(asked)

    backend.compute, started = counted, perf_counter()
    results = translator.translate(sentences, policy=policy)
    seconds, words = perf_counter() - started, sum(len(one.delays) for one in results)
    return [one.chunks for one in results], len(steps) / words, words / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", required=True)
    parser.add_argument("--source", required=True)
    parser.add_argument("--target-lang", default="fr")
    parser.add_argument("--sentences", type=int, default=16)
    args = parser.parse_args()
    sentences = list(Corpus.read(args.source).sources[: args.sentences])
    translator = Translator.from_pretrained(args.model, target_lang=args.target_lang, batch_size=1)
    translator.translate(sentences[:1], max_target_tokens=4)  # warm-up
    for name, policy in POLICIES.items():
        (before, steps, speed), (after, fewer, faster) = (
            measure(translator, sentences, policy, budget) for budget in (0, MOST_GUESSES)
        )
        same = sum(one == other for one, other in zip(before, after, strict=True))
        print(
            f"{name}: steps per word {steps:.2f} to {fewer:.2f}, words/s {speed:.1f} to "
            f"{faster:.1f}, {same} of {len(sentences)} outputs the same"
        )


if __name__ == "__main__":
    main()
