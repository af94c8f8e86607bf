"""Time per word and memory as one talk goes on: the same text, ten times over.

.venv/bin/python scripts/benchmark_talk.py --source talk.en
"""

import argparse
from time import perf_counter

import transformers
from bench.machine import watching_memory

from simulmask import Auto, Talk, Translator, Written
from simulmask.corpora.corpus import SAMPLE_FOLDER, read_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", default=SAMPLE_FOLDER / "sample.en")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--target-lang", default="de")
    parser.add_argument("--context", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--live", action="store_true", help="a word at a time, not all at once")
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    words = [f"{word} " for line in read_lines(args.source) for word in line.split()]
    translator = Translator.from_pretrained(args.model, target_lang=args.target_lang)
    talk = Talk(translator, Auto(context=args.context))

    print(*(f"{name:>12}" for name in ("source words", "written", "ms per word", "peak MB")))
    for done in range(1, args.rounds + 1):
        written, started = 0, perf_counter()
        with watching_memory(translator.model.device) as memory:
            for piece in words if args.live else ["".join(words)]:
                talk.feed(piece)
                written += sum(isinstance(event, Written) for event in talk.catch_up())
        per_word = f"{1000 * (perf_counter() - started) / written:.1f}"
        cells = done * len(words), written, per_word, max(memory) >> 20
        print(*(f"{cell:>12}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
