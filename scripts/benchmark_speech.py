"""Speech translation on a real recording: word errors, BLEU, lag and cost.

    .venv/bin/python scripts/benchmark_speech.py talk.flac talk.en talk.fr segments.yaml \\
        --with "" "speech.step=0.5 policy.k=2"

Each item after `--with` is a row, with settings of `translate`. The recording is played and scored
as `eval` does, once the models have loaded. "Joined" counts the steps that it had to catch up with.
"""

import argparse
import shlex
from pathlib import Path
from time import perf_counter, process_time
from typing import NamedTuple

import jiwer
from transformers.models.whisper.english_normalizer import (
    BasicTextNormalizer,
    EnglishTextNormalizer,
)

from simulmask import Recogniser, Translator
from simulmask.cli import build
from simulmask.cli.composing import embedded_config
from simulmask.corpora.evaluation_data import EvaluationData
from simulmask.evaluation.recordings import Recordings
from simulmask.scoring.scores import score
from simulmask.text.segmenter import Segmenter

COLUMNS = "word errors, %", "BLEU", "LongYAAL, ms", "computation-aware", "real-time factor"
COLUMNS += "CPU s per s", "joined"


class Cascade(NamedTuple):
    translator: Translator
    recogniser: Recogniser
    segmenter: Segmenter
    step: float

    @classmethod
    def load(cls, settings: list[str]) -> "Cascade":
        config = embedded_config(settings, "the benchmark")
        setup = build.setup(config, config.cache, has_sound=True)
        (recogniser := build.recogniser(config, setup)).load(setup.task.source)
        segmenter = build.segmenter(config, is_timed=True)
        return cls(build.translator(config, setup), recogniser, segmenter, config.speech.step)


class Stopwatch:
    def __init__(self) -> None:
        self._wall, self._cpu = perf_counter(), process_time()

    def cost(self, sound_ms: float) -> tuple[str, str]:
        """The real-time factor, and the CPU seconds of all threads per second of sound."""
        wall, cpu = perf_counter() - self._wall, process_time() - self._cpu
        return f"{1000 * wall / sound_ms:.2f}", f"{1000 * cpu / sound_ms:.2f}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def measure(cascade: Cascade, data: EvaluationData, said: str) -> tuple[object, ...]:
    translator, recogniser, segmenter, step = cascade
    source, target = translator.setup.task.source, translator.setup.task.target
    corpus = data.documents(lambda: (source, target))
    recordings = Recordings(recogniser, segmenter, step, data.catch_up)
    stopwatch = Stopwatch()
    (talk,) = recordings.translate(translator, corpus, [0], 1)
    cost = stopwatch.cost(talk.source_length)
    if talk.error:
        raise SystemExit(talk.error)
    scores = score([talk], target, source=source, is_speech=True, resegment="soft")
    normal = EnglishTextNormalizer({}) if source.code == "en" else BasicTextNormalizer()
    errors = 100 * jiwer.wer(*(" ".join(normal(text).split()) for text in (said, talk.transcript)))
    lags = (f"{scores[name]:,.0f}" for name in ("LongYAAL", "LongYAAL_CA"))
    return f"{errors:.1f}", f"{scores['BLEU']:.1f}", *lags, *cost, talk.joined_steps or 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("audio", "transcript", "reference", "segments"):
        parser.add_argument(name)
    parser.add_argument("--with", dest="rows", nargs="+", default=[""])
    parser.add_argument("--no-catch-up", dest="catch_up", action="store_false")
    args = parser.parse_args()
    names = "audio", "reference", "segments", "catch_up"
    data = EvaluationData(**{name: getattr(args, name) for name in names})
    said = Path(args.transcript).read_text("utf-8")
    print_row("settings", *COLUMNS)
    for row in args.rows:
        print_row(row or "default", *measure(Cascade.load(shlex.split(row)), data, said))


if __name__ == "__main__":
    main()
