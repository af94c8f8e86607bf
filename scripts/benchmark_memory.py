"""Peak memory of short lines, of the same with one very long line, and of short lines after that.

.venv/bin/python scripts/benchmark_memory.py --source test.en --reference test.fr
"""

import argparse
from itertools import cycle

from bench import machine
from bench.ours import Ours
from bench.workload import Pair, Workload

from simulmask import Setup
from simulmask.models.causal import MAX_SIDE_TOKENS


def long_pair(workload: Workload, pairs: list[Pair], tokens: int) -> Pair:
    """The pairs end to end, until each side has so many tokens."""
    encode, words, target = workload.setup.vocabulary.encode_word, [], []
    source = cycle(word for pair in pairs for word in pair.source.split())
    length = 0
    while length < tokens:
        words.append(next(source))
        length += len(encode(f" {words[-1]}"))
    for pair in cycle(pairs):
        if len(target) + len(pair.target) > tokens:
            break
        target += pair.target[:-1]
    return Pair(" ".join(words), [*target, pairs[0].target[-1]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    Workload.add_arguments(parser)
    parser.add_argument("--sentences", type=int, default=200)
    parser.add_argument("--tokens", type=int, default=3500)
    args = parser.parse_args()
    workload = Workload.of(args)
    workload.card.config.max_position_embeddings = 2 * MAX_SIDE_TOKENS
    workload.setup = Setup.resolve(
        workload.card, target_lang=args.target_lang, cache="keep", position_offset=MAX_SIDE_TOKENS
    )
    short = workload.pairs(args.sentences)
    mixed = [long_pair(workload, short, args.tokens), *short]
    run = Ours(workload, 3, mixed, "auto")
    for label, pairs in {"short": short, "with a long line": mixed, "short again": short}.items():
        with machine.watching_memory(workload.hardware[0]) as memory:
            run(pairs)
        print(f"{label:<18}peak {max(memory) >> 20} MB, at the end {memory[-1] >> 20} MB")


if __name__ == "__main__":
    main()
