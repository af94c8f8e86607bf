"""A served model against the same one in this process: equal outputs, and our share of the time.

    .venv/bin/python scripts/benchmark_remote.py http://127.0.0.1:8080/v1 test.en test.fr

Requests go one at a time. Our time is this process's CPU time, and the server's the rest of the
wall time, so run it on an idle machine; or name the server's process, for its CPU time.
"""

import argparse
from pathlib import Path
from time import perf_counter, process_time

import psutil
from sacrebleu import corpus_bleu

from simulmask import Confidence, LocalAgreement, Translator, WaitK

POLICIES = {"wait_k": WaitK(), "local_agreement": LocalAgreement(), "confidence": Confidence()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("url", "source", "reference"):
        parser.add_argument(name)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--target-lang", default="fr")
    parser.add_argument("--limit", type=int, default=30)
    parser.add_argument("--server-pid", type=int)
    args = parser.parse_args()
    files = args.source, args.reference
    sources, references = (Path(at).read_text("utf-8").splitlines()[: args.limit] for at in files)
    local = Translator.from_pretrained(args.model, target_lang=args.target_lang, dtype="float32")
    remote = Translator.from_pretrained(
        args.model, target_lang=args.target_lang, url=args.url, requests=1
    )

    def servers_clock() -> float:
        if args.server_pid:
            return sum(psutil.Process(args.server_pid).cpu_times()[:2])
        return perf_counter() - process_time()

    for name, policy in POLICIES.items():
        here = local.translate(sources, policy=policy)
        ours, theirs = process_time(), servers_clock()
        there = remote.translate(sources, policy=policy)
        share = (process_time() - ours) / (servers_clock() - theirs)
        pairs = zip(here, there, strict=True)
        same = sum(mine.chunks == served.chunks for mine, served in pairs)
        bleu = [corpus_bleu([it.text for it in side], [references]).score for side in (here, there)]
        print(
            f"{name}: {same} of {len(sources)} equal in text and delays; BLEU {bleu[0]:.1f} local, "
            f"{bleu[1]:.1f} served; our time is {share:.1%} of the server's",
            flush=True,
        )


if __name__ == "__main__":
    main()
