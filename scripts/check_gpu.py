"""Every GPU check and benchmark, with no hub and no Hydra, into one JSON file.

.venv/bin/python scripts/check_gpu.py --output gpu.json
.venv/bin/python scripts/check_gpu.py --output toy.json --toy       # any CPU will do
.venv/bin/python scripts/check_gpu.py --output counts.json --only replays copies    # likewise
"""

import argparse
import json
import os
import traceback
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from math import ceil
from pathlib import Path
from statistics import mean
from time import perf_counter
from typing import Any
from unittest.mock import patch

import architectures
import torch
import transformers
from bench import counts
from bench.ours import Ours
from bench.peers import GeneratePerWord
from bench.workload import Pair, Workload
from torch import Tensor

from simulmask import Beam, Logits, Sample, Setup, Translator, WaitK, pack_weights
from simulmask.corpora.corpus import SAMPLE_FOLDER
from simulmask.decoding.search import Forced
from simulmask.models import graphs as recording
from simulmask.models.architecture import miniature
from simulmask.models.graphs import CudaGraphs, check_recordable
from simulmask.models.masked_pass import MaskedPass
from simulmask.training.examples import Examples
from simulmask.training.methods import SimulMask
from simulmask.training.objectives.supervised import Supervised
from simulmask.training.pairs import Pairs
from simulmask.training.schedules import WaitKSchedule

ARCHITECTURES = "llama", "t5", "gemma3", "gpt_oss", "qwen3_moe", "bloom", "m2m_100", "lfm2"
FULL_STEPS = 256  # `replays` writes as many tokens as so many steps of all streams would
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
    """The largest difference between replayed and eager logits, in float32.

    With room for one recording, each new one retires another.
    """
    small = replace(workload, model_name="tiny", dtype="float32")
    (device, _), pairs, differences = small.hardware, small.pairs(4 if args.toy else 16), {}
    for weights, cache, positions, room in [
        ("stock", "keep", "group", recording.MAX_RECORDINGS),
        ("packed", "keep", "contiguous", recording.MAX_RECORDINGS),
        ("stock", "recompute", None, 1),
    ]:
        setup = Setup.resolve(small.card, target_lang="fr", cache=cache, positions=positions)
        model = miniature(small.card.config, vocabulary=small.card.config.vocab_size).to(device)
        pack_weights(model, weights)
        logits = []
        for record in (None, CudaGraphs(device) if device.type == "cuda" else check_recordable):
            search = LogitRecorder(pairs)
            translator = Translator(model, setup, protect=False, search=search, batch_size=4)
            counts.record_with(translator, record)
            with patch.object(recording, "MAX_RECORDINGS", room):
                translator.translate(pair.source for pair in pairs)
            logits.append(torch.cat(search.logits))
        name = f"{weights} weights, {positions or cache}"
        differences[name] = (logits[0] - logits[1]).abs().max().item()
    return {"passed": all(one < 1e-3 for one in differences.values()), **differences}


def replays(workload: Workload, args: argparse.Namespace) -> Result:
    """The share of steps that only replay, and the padding: the tiny model, cold, at wait-3."""
    small = replace(workload, model_name="tiny")
    (device, _), model, result = small.hardware, small.model(), {}
    length = mean(len(pair.target) for pair in small.pairs(len(small.corpus.sources)))
    for streams, cache in product((1,) if args.toy else (1, 64, 512), ("keep", "recompute")):
        pairs = small.pairs(ceil(streams * FULL_STEPS / length))
        setup = Setup.resolve(small.card, target_lang="fr", cache=cache)
        options = {"policy": WaitK(3), "search": Forced(dict(pairs)), "batch_size": streams}
        translator = Translator(model, setup, protect=False, **options)
        record = CudaGraphs(device) if device.type == "cuda" else counts.record_nothing
        counts.record_with(translator, record)
        sources = [pair.source for pair in pairs]
        result[f"{streams} stream(s), {cache}"] = counts.count_replays(translator, sources)
    return {"passed": all(run["only replay"] >= 0.95 for run in result.values()), **result}


def copies(workload: Workload, args: argparse.Namespace) -> Result:
    """The most blocking copies in a step of one stream, and in one of 64, on the tiny model."""
    small = replace(workload, model_name="tiny")
    model, sources, result = small.model(), list(small.corpus.sources), {}
    penalty = Logits(repetition_penalty=1.3)
    many = Logits(bad_words=["de la"], no_repeat_ngram_size=1, min_length=4, top_k=20, top_p=0.9)
    for name, options in {
        "greedy": {},
        "sampling with a penalty": {"search": Sample(), "logits": penalty},
        "beams with five controls": {"search": Beam(2), "logits": many},
    }.items():
        own = {"protect": False, "max_target_tokens": 6, **options}
        result[name] = [
            counts.most_copies(Translator(model, small.setup, batch_size=streams, **own), sources)
            for streams in (1, 64)
        ]
    return {"passed": all(one == many for one, many in result.values()), **result}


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
            loss = Supervised(masked).loss(batch) / sum(len(one.rows) for one in batch)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    return {"passed": losses[-1] < losses[0], "losses": losses, "seconds": perf_counter() - started}


def speed(workload: Workload, args: argparse.Namespace) -> Result:
    """Words per second at wait-3, and the best engine's against one `generate()` per word."""
    few, streams = (2, 8) if args.toy else (16, 512)

    def words_per_second(run: Callable[[list[Pair]], object], pairs: list[Pair]) -> float:
        for _ in range(2):  # warm-up, which records the graphs and then tighter ones
            run(pairs)
        started = perf_counter()
        run(pairs)
        seconds, decode = perf_counter() - started, workload.setup.vocabulary.decode
        return sum(len(decode(pair.target).split()) for pair in pairs) / seconds

    baseline = words_per_second(GeneratePerWord(workload, 3), workload.pairs(few))
    result: Result = {"generate": baseline}
    for count, pairs in {1: workload.pairs(few), streams: workload.pairs(2 * streams)}.items():
        own = result[f"{count} stream(s)"] = {}
        for is_replayed in {False, workload.hardware[0].type == "cuda"}:
            engine = Ours(workload, 3, pairs, "packed", batch_size=count, cuda_graphs=is_replayed)
            own["graphs" if is_replayed else "eager"] = words_per_second(engine, pairs)
        own["times generate"] = max(own.values()) / baseline
    return result


CHECKS = {check.__name__: check for check in (exactness, graphs, replays, copies, training, speed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--toy", action="store_true", help="tiny sizes, on any device")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument("--source", default=SAMPLE_FOLDER / "sample.en", help="English text")
    parser.add_argument("--reference", default=SAMPLE_FOLDER / "sample.fr", help="in French")
    args = parser.parse_args()
    if not (args.toy or torch.cuda.is_available() or {*args.only} <= {"replays", "copies"}):
        raise SystemExit("there is no GPU here: --toy runs at a size that suits a CPU")
    if args.output.exists():
        raise SystemExit(f"{args.output} exists: choose another name")
    os.environ["SIMULMASK_NATIVE"] = "0"  # a CPU then takes a GPU's path
    transformers.logging.set_verbosity_error()
    texts = str(args.source), str(args.reference)
    workload = Workload("tiny" if args.toy else "llama-1.2b", *texts, "fr", "auto", "auto")
    device, dtype = workload.hardware
    results: dict[str, Result] = {
        "setting": {
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            "model": f"{workload.model_name}, {dtype}",
            **{library.__name__: library.__version__ for library in (torch, transformers)},
        }
    }
    for check in map(CHECKS.get, args.only):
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
