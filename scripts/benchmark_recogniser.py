"""A recogniser alone, on real recordings: word errors, when a word is final, and CPU time.

    .venv/bin/python scripts/benchmark_recogniser.py talk.flac talk.en --with offline "" step=0.5

Each item after `--with` is a row: some of the recogniser's settings, or `offline` for one stock
pass over each whole recording.
"""

import argparse
from pathlib import Path
from time import process_time
from typing import Any

import jiwer
import numpy as np
import torch
import transformers
from transformers.models.whisper.english_normalizer import (
    BasicTextNormalizer,
    EnglishTextNormalizer,
)

from simulmask import CtcWindow, Nemotron, Parakeet, Recording
from simulmask.config.speech import SpeechOptions
from simulmask.media.audio import RATE, Samples, audio_blocks
from simulmask.models.hardware import keep_freed_memory
from simulmask.speech.streaming_whisper import StreamingWhisper
from simulmask.text.languages import Language


def whisper(**settings: Any) -> StreamingWhisper:
    return StreamingWhisper.of(SpeechOptions(**settings))


RECOGNISERS = {"whisper": whisper, "parakeet": Parakeet, "nemotron": Nemotron, "ctc": CtcWindow}


def offline(recogniser: Any, sounds: list[Samples]) -> tuple[list[str], str]:
    if isinstance(recogniser, StreamingWhisper):
        hear = transformers.pipeline("automatic-speech-recognition", recogniser.model)
        started = process_time()
        return [hear(sound, return_timestamps=True)["text"] for sound in sounds], cost(
            started, sounds
        )
    stock = getattr(transformers, recogniser.config.architectures[0])
    model = stock.from_pretrained(recogniser.model)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(recogniser.model)
    texts, started, is_ctc = [], process_time(), stock.__name__.endswith("CTC")
    for sound in sounds:
        inputs = extractor(sound, sampling_rate=RATE, return_tensors="pt")
        with torch.inference_mode():
            ids = (
                model(**inputs).logits.argmax(-1) if is_ctc else model.generate(**inputs).sequences
            )
        how = {} if is_ctc else {"group_tokens": False, "skip_special_tokens": True}
        texts.append(recogniser.tokenizer.decode(ids[0], **how))
    return texts, cost(started, sounds)


def live(recogniser: Any, sounds: list[Samples], language: Language) -> tuple[list[str], str]:
    recogniser.load(language)
    texts, lags, started, size = [], [], process_time(), round(recogniser.step * RATE)
    for sound in sounds:
        listener, text = recogniser.listener(Recording(language)), ""
        for start in [*range(0, len(sound), size), len(sound)]:
            block = sound[start : start + size]
            for word in listener.feed(block) if len(block) else listener.close():
                text += word.text
                lags.append((start + len(block)) / RATE - word.moment.end)
        texts.append(text)
    final = f"final after {np.mean(lags):.2f} s (95% by {np.percentile(lags, 95):.2f})"
    return texts, f"{final}, {cost(started, sounds)}"


def cost(started: float, sounds: list[Samples]) -> str:
    return f"{(process_time() - started) * RATE / sum(map(len, sounds)):.2f} CPU s per s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", help="a recording and its transcript, and so on")
    parser.add_argument("--recogniser", choices=RECOGNISERS, default="parakeet")
    parser.add_argument("--language", type=Language.from_code, default="en")
    parser.add_argument("--with", dest="rows", nargs="+", default=["offline", ""])
    parser.add_argument("--show", action="store_true", help="print what was heard")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    keep_freed_memory()
    normal = EnglishTextNormalizer({}) if args.language.code == "en" else BasicTextNormalizer()
    sounds = [np.concatenate(list(audio_blocks(path, 60))) for path in args.files[::2]]
    spoken = normal(" ".join(Path(path).read_text("utf-8") for path in args.files[1::2])).split()
    for row in args.rows:
        settings = dict(setting.split("=") for setting in row.split() if setting != "offline")
        recogniser = RECOGNISERS[args.recogniser](**settings)
        if "offline" in row.split():
            texts, figures = offline(recogniser, sounds)
        else:
            texts, figures = live(recogniser, sounds, args.language)
        errors = 100 * jiwer.wer(" ".join(spoken), normal(" ".join(texts)))
        summary = f"{row or 'default'}: {errors:.1f}% errors in {len(spoken)} words, {figures}"
        print(summary, *texts * args.show, sep="\n", flush=True)


if __name__ == "__main__":
    main()
