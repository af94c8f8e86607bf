"""SimulMask against other kinds of fine-tuning, at an equal budget. Run it again to resume.

    .venv/bin/python scripts/compare_methods.py --train train --val val --test test runs/methods

A corpus is named without its language: `train` is train.en and train.fr. To share the work, give
each of several processes its own --methods or --seeds, then run it once without, for the report.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

from simulmask.cli.overrides import quoted
from simulmask.runs.checkpoint import RUN_FILE, read_training

SEEDS = {"simulmask": 2, "offline": 2, "prefix": 1, "conversational": 1}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path)
    for corpus in ("train", "val", "test"):
        parser.add_argument(f"--{corpus}", required=True, metavar="STEM")
    parser.add_argument("--source", default="en")
    parser.add_argument("--target", default="fr")
    parser.add_argument("--methods", type=lambda text: text.split(","), default=list(SEEDS))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(max(SEEDS.values())))
    parser.add_argument("--rates", default="2e-4,4e-4,8e-4", help="to choose from; or just one")
    parser.add_argument("--trial-steps", type=int, default=40, help="that each rate is given")
    parser.add_argument("--k", default="1,3,5,7", help="to evaluate at")
    for command in ("train", "eval"):
        parser.add_argument(
            f"--{command}-with", type=shlex.split, default=[], help=f"more settings for {command}"
        )
    args = parser.parse_args()
    if unknown := set(args.methods) - set(SEEDS):
        parser.error(f"unknown method {min(unknown)!r}: use {', '.join(SEEDS)}")
    return args


def simulmask(*settings: str) -> None:
    print("simulmask", shlex.join(settings), flush=True)
    if status := subprocess.run([sys.executable, "-m", "simulmask", *settings]).returncode:
        sys.exit(status)


def path(key: str, value: Path | str) -> str:
    return f"{key}={quoted(str(value))}"


def files(args: argparse.Namespace, stem: str, section: str = "data.") -> list[str]:
    sides = {"source": args.source, "reference": args.target}
    return [path(section + side, f"{stem}.{language}") for side, language in sides.items()]


def train(args: argparse.Namespace, method: str, folder: Path, *settings: str) -> None:
    simulmask(
        *("train", "experiment=cpu_quick", f"method={method}"),
        *(f"source_lang={args.source}", f"target_lang={args.target}", *files(args, args.train)),
        *["positions=null"] * (method != "simulmask"),  # the others have a scheme of their own
        *(*args.train_with, path("output_dir", folder), *settings),
    )


def best_rate(args: argparse.Namespace, method: str) -> float:
    """By the validation loss after a short run, which is steadier than its BLEU."""
    if len(rates := set(map(float, args.rates.split(",")))) == 1:
        return rates.pop()
    folder, validation = args.output / "rates" / method, files(args, args.val, "data.validation_")
    trials = f"train.learning_rate={args.rates}", f"train.max_steps={args.trial_steps}"
    train(args, method, folder, "-m", *trials, *validation, "train.validate_streaming=false")
    losses = {}
    for record in folder.glob(f"*/{RUN_FILE}"):
        run = read_training(record.parent) or {"history": []}
        for entry in run["history"]:
            if "validation_loss" in entry and entry["step"] == args.trial_steps:
                losses[run["settings"]["train.learning_rate"]] = entry["validation_loss"]
    print(f"{method}:", ", ".join(f"loss {losses[one]:.4f} at {one:g}" for one in sorted(losses)))
    best = min(rates, key=losses.__getitem__)
    if best in (min(rates), max(rates)):
        print(f"{best:g} is at the end of the rates tried: a better one may lie beyond")
    return best


def evaluate(args: argparse.Namespace, method: str, checkpoint: Path) -> None:
    command = "eval", "-m", path("model.name", checkpoint), *files(args, args.test), *args.eval_with
    caches = ["cache=recompute,keep"] * (method == "offline")
    results = args.output / "results"
    for k in args.k.split(","):
        folder = results / f"wait-{k}" / checkpoint.name
        simulmask(*command, f"policy.k={k}", *caches, path("output_dir", folder))
    simulmask(*command, "policy=offline", path("output_dir", results / "offline" / checkpoint.name))


def report(args: argparse.Namespace) -> None:
    """One for all, and one per latency, in which each method is tested against SimulMask."""
    results = args.output / "results"
    simulmask("report", path("runs", results), path("output_dir", args.output))
    for latency in sorted(results.iterdir()):
        for log in latency.glob(f"simulmask-{min(args.seeds)}/*/instances.log"):
            simulmask("report", path("runs", latency), path("baseline", log.parent))


def main() -> None:
    args = arguments()
    for method in args.methods:
        if not (seeds := [seed for seed in range(SEEDS[method]) if seed in args.seeds]):
            continue
        rate = best_rate(args, method)
        for seed in seeds:
            checkpoint = args.output / "checkpoints" / f"{method}-{seed}"
            train(args, method, checkpoint, f"train.learning_rate={rate}", f"train.seed={seed}")
            evaluate(args, method, checkpoint)
    if set(args.methods) == set(SEEDS):
        report(args)


if __name__ == "__main__":
    main()
