"""What a talk's context costs: tokens against none, and time per word as the talk goes on.

    .venv/bin/python scripts/benchmark_context.py talk.en talk.de

The references are forced, so the work is the same for any weights. The model is a small random
one with SmolLM2's tokenizer and chat template, on which growing overhead would show.
"""

import argparse
from pathlib import Path
from time import process_time

import psutil
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from simulmask import Finished, Lines, ModelCard, Setup, Talk, Translator, pack_weights
from simulmask.decoding.search import Forced
from simulmask.models.family import History

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = {"num_hidden_layers": 3, "hidden_size": 128, "intermediate_size": 384, "head_dim": 64}
SMALL |= {"num_attention_heads": 2, "num_key_value_heads": 1}
MODES = {
    "recomputed": ("recompute", History.TURNS),
    "kept, untuned": ("keep", History.TURNS),
    "kept, trained with context": ("keep", History.KEPT),
}


def translator_for(mode: str, sources: list[str], targets: list[str]) -> Translator:
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(NAME, **SMALL)).float()
    card, (cache, history) = ModelCard.of(model, AutoTokenizer.from_pretrained(NAME)), MODES[mode]
    setup = Setup.resolve(card, target_lang="de", cache=cache).amended(history=history)
    encode, unit = setup.layout.prompt.encode_target, setup.task.target.unit
    ids = [encode(target, setup.vocabulary, unit) for target in targets]
    pack_weights(model)
    return Translator(
        model, setup, search=Forced(dict(zip(sources, ids, strict=True))), protect=False
    )


def play(talk: Talk, sources: list[str]) -> tuple[float, float]:
    """A sentence at a time. Gives the tokens for each, and the milliseconds per target word."""
    results, started = [], process_time()
    for source in sources:
        talk.feed(f"{source}\n")
        results += (event.translation for event in talk.catch_up() if isinstance(event, Finished))
    if error := next((result.error for result in results if result.error), None):
        raise error
    words = sum(len(result.delays) for result in results)
    tokens = sum(result.computed_tokens for result in results)
    return tokens / len(results), 1000 * (process_time() - started) / words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source")
    parser.add_argument("reference")
    parser.add_argument("--context", type=int, default=12)
    parser.add_argument("--lines", type=int, default=75, help="about ten minutes of a talk")
    parser.add_argument("--rounds", type=int, default=12, help="how often those are said")
    args = parser.parse_args()
    files = args.source, args.reference
    sources, targets = (Path(name).read_text("utf-8").splitlines()[: args.lines] for name in files)
    for mode in MODES:
        translator = translator_for(mode, sources, targets)
        alone, _ = play(Talk(translator, Lines()), sources)
        print(f"{mode}: {alone:.0f} tokens a sentence without context", flush=True)
        talk = Talk(translator, Lines(context=args.context))
        for number in range(1, args.rounds + 1):
            tokens, time = play(talk, sources)
            memory = psutil.Process().memory_info().rss >> 20
            cost = f"{tokens:.0f} tokens ({tokens / alone:.2f} times), {time:.1f} ms a word"
            print(f"  round {number}: {cost}, {memory} MB", flush=True)


if __name__ == "__main__":
    main()
