"""Streaming Whisper's real-time factor and word errors, on speech made by espeak-ng.

The bundled sentences are spoken twice: first with pauses, then run together, so that the window
has to be cut in running speech.

    .venv/bin/python scripts/benchmark_speech.py openai/whisper-tiny openai/whisper-base
"""

import argparse
import re
import subprocess
from collections import Counter
from difflib import SequenceMatcher
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import soundfile
import transformers

from simulmask.data.audio import audio_blocks
from simulmask.data.corpus import SAMPLE_FOLDER, read_lines
from simulmask.speech.options import SpeechOptions
from simulmask.speech.transcriber import Transcriber
from simulmask.speech.whisper import Whisper
from simulmask.text.languages import Language


def synthesise(sentences: list[str], pauses: list[float], path: Path) -> float:
    """Returns its length in seconds."""
    parts = []
    for sentence, pause in zip(sentences, pauses, strict=True):
        command = ["espeak-ng", "-v", "en-us", "-s", "150", "-w", path, "--stdin"]
        subprocess.run(command, input=sentence, text=True, check=True)
        sound, rate = soundfile.read(path)
        parts += [sound, np.zeros(round(pause * rate))]
    soundfile.write(path, whole := np.concatenate(parts), rate)
    return len(whole) / rate


def differences(spoken: str, heard: str) -> list[tuple[str, str, str]]:
    """(replace, delete or insert; what was spoken; what was heard)"""
    ours, theirs = (re.findall(r"\w+", text.lower()) for text in (spoken, heard))
    edits = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    return [
        (kind, " ".join(ours[first:after]), " ".join(theirs[start:end]))
        for kind, first, after, start, end in edits
        if kind != "equal"
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+")
    parser.add_argument("--step", type=float, default=SpeechOptions.step)
    parser.add_argument("--keep", type=Path, help="where to leave the recording")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    sample = read_lines(SAMPLE_FOLDER / "sample.en")
    script, pauses = sample * 2, [0.2, 1.0, 0.0, 2.0] * (len(sample) // 4) + [0.0] * len(sample)
    with TemporaryDirectory() as folder:
        path = args.keep or Path(folder, "talk.wav")
        length = synthesise(script, pauses, path)
        print(f"{length:.0f} s, {len(' '.join(script).split())} words, step {args.step} s")
        for name in args.models:
            (whisper := Whisper(name, Language.from_code("en"))).load()
            transcriber = Transcriber(whisper, SpeechOptions(name, args.step))
            started = perf_counter()
            words = list(transcriber.follow(audio_blocks(str(path), args.step)))
            factor = (perf_counter() - started) / length
            edits = differences(" ".join(script), "".join(word.text for word in words))
            counts = dict(Counter(kind for kind, *_ in edits))
            print(f"{name}: real-time factor {factor:.2f}, {counts}")
            for edit in edits:
                print("  {:8} {!r} -> {!r}".format(*edit), flush=True)


if __name__ == "__main__":
    main()
