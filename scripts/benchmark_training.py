"""A SimulMask training step against a plain causal one on the same batch.

Both are a forward and a backward pass. The optimiser, which costs the two the same, is left out.

    .venv/bin/python scripts/benchmark_training.py --source train.en --reference train.fr
"""

import argparse
from copy import deepcopy

import torch
import transformers
from bench.machine import best_seconds
from bench.workload import Workload
from torch.nn.utils.rnn import pad_sequence

from simulmask import WaitK
from simulmask.models.masked_pass import MaskedPass
from simulmask.text.chunker import split_chunks
from simulmask.text.units import split_units
from simulmask.training.examples import replay
from simulmask.training.objectives.supervised import Supervised
from simulmask.training.pairs import Pair
from simulmask.training.schedules import reads_under


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    Workload.add_arguments(parser)
    parser.add_argument("--batch-size", type=int, default=16)
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    workload = Workload.of(args)
    setup, stock = workload.setup, workload.model().train()
    prompt, masked = setup.layout.prompt, MaskedPass(deepcopy(stock), setup)

    examples, rows, labels = [], [], []
    for source, target in workload.pairs(args.batch_size):
        words = split_units(source, setup.task.source.unit)
        pair = Pair(words, split_chunks(target, workload.criteria), target[-1])
        examples.append(replay(setup.layout.new_tape(), pair, reads_under(WaitK(3), pair)))
        source_ids = [token for word in words for token in setup.vocabulary.encode_word(word)]
        given = [*prompt.prefix, *source_ids, *prompt.separator]
        rows.append(torch.tensor(given + target, device=stock.device))
        labels.append(torch.tensor([-100] * len(given) + target, device=stock.device))
    # Padded on the right, so that the plain step needs no mask and gets the fastest attention.
    batch = pad_sequence(rows, batch_first=True)
    padded_labels = pad_sequence(labels, batch_first=True, padding_value=-100)

    steps = {
        "plain": lambda: stock(batch, labels=padded_labels, use_cache=False).loss.backward(),
        "simulmask": lambda: Supervised(masked).loss(examples).backward(),
    }
    plain, ours = (best_seconds(step, stock.device, tries=3) for step in steps.values())
    print(f"plain {plain:.2f} s, SimulMask {ours:.2f} s, ratio {ours / plain:.2f}")


if __name__ == "__main__":
    main()
