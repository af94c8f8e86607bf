"""Every GPU check and benchmark, with no hub and no Hydra, into one JSON file.

.venv/bin/python scripts/check_gpu.py --output gpu.json
.venv/bin/python scripts/check_gpu.py --output toy.json --toy       # any CPU will do
"""

import argparse
import json
import os
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import architectures
import torch
import transformers
from bench.ours import Ours
from bench.peers import GeneratePerWord
from bench.workload import Pair, Workload
from torch import Tensor

from simulmask import Setup, Translator, pack_weights
from simulmask.corpora.corpus import SAMPLE_FOLDER
from simulmask.decoding.local import LocalBackend
from simulmask.decoding.search import Forced
from simulmask.models.architecture import miniature
from simulmask.models.capabilities import Capabilities
from simulmask.models.graphs import CudaGraphs, check_recordable
from simulmask.training.examples import Examples
from simulmask.training.masked_pass import MaskedPass
from simulmask.training.methods import SimulMask
from simulmask.training.pairs import Pairs
from simulmask.training.schedules import WaitKSchedule

ARCHITECTURES = "llama", "t5", "gemma3", "gpt_oss", "qwen3_moe", "bloom", "m2m_100", "lfm2"
Result = dict[str, Any]  # with `passed`, if there is something to pass


class LogitRecorder(Forced):
    def __init__(self, pairs: list[Pair]) -> None:
        super().__init__(dict(pairs))
        self.logits: list[Tensor] = []

    def prepare(self, logits: Tensor) -> Tensor:
        self.logits.append(logits.clone())
        return logits


def exactness(workload: Workload, args: argparse.Namespace) -> Result:
    """In float32: streaming against the stock model and the training pass."""
    device, _ = workload.hardware
    names = ARCHITECTURES[1:2] if args.toy else ARCHITECTURES
    outcomes = {name: architectures.examine(name, device) for name in names}
    return {"passed": all(one.tier in ("packed", "stock") for one in outcomes.values()), **outcomes}


def graphs(workload: Workload, args: argparse.Namespace) -> Result:
    """The largest difference between replayed and eager logits, in float32."""
    small = replace(workload, model_name="tiny", dtype="float32")
    (device, _), pairs, differences = small.hardware, small.pairs(4 if args.toy else 16), {}
    for weights, positions in [("stock", "group"), ("packed", "contiguous")]:
        setup = Setup.resolve(small.card, target_lang="fr", cache="keep", positions=positions)
        model = miniature(small.card.config, vocabulary=small.card.config.vocab_size).to(device)
        pack_weights(model, weights)
        logits = []
        for record in (None, CudaGraphs(device) if device.type == "cuda" else check_recordable):
            translator = Translator(
                model, setup, protect=False, search=(recording := LogitRecorder(pairs))
            )
            translator.engine.backend = LocalBackend(
                setup.family.runner(model, setup.layout, record), Capabilities(), 4
            )
            translator.translate(pair.source for pair in pairs)
            logits.append(torch.cat(recording.logits))
        differences[f"{weights} weights, {positions}"] = (logits[0] - logits[1]).abs().max().item()
    return {"passed": all(one < 1e-3 for one in differences.values()), **differences}


def training(workload: Workload, args: argparse.Namespace) -> Result:
    """Steps on one batch, with float32 weights under autocast. The loss must fall."""
    (device, dtype), setup = workload.hardware, workload.setup
    model = replace(workload, dtype="float32").model().train()
    examples = Examples(Pairs(workload.corpus, setup), SimulMask(), WaitKSchedule())
    batch = [examples.draw(index, "") for index in range(16)]
    masked, optimiser = MaskedPass(model, setup), torch.optim.AdamW(model.parameters(), 1e-4)
    losses = []
    for _ in range(4):
        started = perf_counter()
        with torch.autocast(device.type, dtype, enabled=dtype is not torch.float32):
            loss = masked.loss(batch) / sum(len(one.rows) for one in batch)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    return {"passed": losses[-1] < losses[0], "losses": losses, "seconds": perf_counter() - started}


def speed(workload: Workload, args: argparse.Namespace) -> Result:
    """Words per second at wait-3, and the best engine's against one `generate()` per word."""
    few, streams = (2, 8) if args.toy else (16, 512)

    def words_per_second(run: Callable[[list[Pair]], object], pairs: list[Pair]) -> float:
        run(pairs)  # warm-up, which also records the graphs
        started = perf_counter()
        run(pairs)
        seconds, decode = perf_counter() - started, workload.setup.vocabulary.decode
        return sum(len(decode(pair.target).split()) for pair in pairs) / seconds

    baseline = words_per_second(GeneratePerWord(workload, 3), workload.pairs(few))
    result: Result = {"generate": baseline}
    for count, pairs in {1: workload.pairs(few), streams: workload.pairs(2 * streams)}.items():
        own = result[f"{count} stream(s)"] = {}
        for replays in {False, workload.hardware[0].type == "cuda"}:
            engine = Ours(workload, 3, pairs, "packed", batch_size=count, cuda_graphs=replays)
            own["graphs" if replays else "eager"] = words_per_second(engine, pairs)
        own["times generate"] = max(own.values()) / baseline
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--toy", action="store_true", help="tiny sizes, on any device")
    args = parser.parse_args()
    if not (args.toy or torch.cuda.is_available()):
        raise SystemExit("there is no GPU here: --toy runs at a size that suits a CPU")
    if args.output.exists():
        raise SystemExit(f"{args.output} exists: choose another name")
    os.environ["SIMULMASK_NATIVE"] = "0"  # a CPU then takes a GPU's path
    transformers.logging.set_verbosity_error()
    sample = (str(SAMPLE_FOLDER / f"sample.{code}") for code in ("en", "fr"))
    workload = Workload("tiny" if args.toy else "llama-1.2b", *sample, "fr", "auto", "auto")
    device, dtype = workload.hardware
    results: dict[str, Result] = {
        "setting": {
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            "model": f"{workload.model_name}, {dtype}",
            **{library.__name__: library.__version__ for library in (torch, transformers)},
        }
    }
    for check in (exactness, graphs, training, speed):
        started = perf_counter()
        try:
            result = check(workload, args)
        except Exception:  # the others still run, for a GPU may not be at hand again soon
            result = {"passed": False, "error": traceback.format_exc()}
        results[check.__name__] = result | {"check_seconds": round(perf_counter() - started, 1)}
        args.output.write_text(json.dumps(results, indent=2), encoding="utf-8")
    print(args.output.read_text(encoding="utf-8"))
    raise SystemExit(not all(one.get("passed", True) for one in results.values()))


if __name__ == "__main__":
    main()
