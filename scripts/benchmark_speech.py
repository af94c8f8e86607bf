"""Streaming Whisper on a real recording: word errors, BLEU, lag and the real-time factor.

    .venv/bin/python scripts/benchmark_speech.py talk.flac talk.en talk.fr segments.yaml runs/speech

Each way to commit words is one run of `simulmask eval`, and a finished one is only read again.
One offline pass of the same Whisper gives the error rate to compare with.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

import jiwer
import numpy as np
import transformers

from simulmask import load_run
from simulmask.cli.overrides import quoted
from simulmask.config.speech import Commit, SpeechOptions
from simulmask.media.audio import RATE, audio_blocks


def heard_offline(name: str, processor: transformers.WhisperProcessor, audio: str) -> str:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    sound = np.concatenate(list(audio_blocks(audio, 60)))
    whole = {"truncation": False, "padding": "longest", "return_attention_mask": True}
    features = processor(sound, sampling_rate=RATE, return_tensors="pt", **whole)
    ids = model.generate(**features, language="en", return_timestamps=True)
    return processor.decode(ids[0], skip_special_tokens=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("audio", "transcript", "reference", "segments", "output"):
        parser.add_argument(name)
    parser.add_argument("--model", default=SpeechOptions.model)
    parser.add_argument("--commit", nargs="*", default=list(Commit))
    parser.add_argument("--eval-with", type=shlex.split, default=[], help="more settings")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    processor = transformers.AutoProcessor.from_pretrained(args.model)

    def errors(heard: str) -> str:
        texts = Path(args.transcript).read_text("utf-8"), heard
        rate = 100 * jiwer.wer(*map(processor.tokenizer.normalize, texts))
        return f"word error rate {rate:.1f}"

    for commit in args.commit:
        given = {f"data.{name}": getattr(args, name) for name in ("audio", "reference", "segments")}
        given |= {"speech.model": args.model, "output_dir": str(Path(args.output, commit))}
        settings = [f"{key}={quoted(value)}" for key, value in given.items()]
        settings += [f"speech.commit={commit}", "resegment=soft", *args.eval_with]
        command = [sys.executable, "-m", "simulmask", "eval", *settings]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        run = load_run(given["output_dir"])
        (talk,) = run.logged
        scores = (f"{name} {run.scores[name]:.1f}" for name in ("BLEU", "LongYAAL", "LongYAAL_CA"))
        factor = f"real-time factor {1000 * talk.seconds / talk.source_length:.2f}"
        print(f"{commit}: {errors(talk.transcript)}", *scores, factor, sep=", ", flush=True)
    print("offline:", errors(heard_offline(args.model, processor, args.audio)))


if __name__ == "__main__":
    main()
