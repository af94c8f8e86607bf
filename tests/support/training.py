"""A quick `simulmask train`, and what it leaves."""

import json
from pathlib import Path

from safetensors.torch import load_file

from simulmask.corpora.corpus import SAMPLE_FOLDER

DATA = [f"data.source={SAMPLE_FOLDER}/sample.en", f"data.reference={SAMPLE_FOLDER}/sample.de"]
VALIDATION = [one.replace("data.", "data.validation_") for one in DATA]


def arguments(model, *more, data=("target_lang=de", *DATA)):
    return [
        *("train", f"model.name={model}", "model.dtype=float32", "device=cpu", *data),
        *("batch_size=6", "train.max_steps=6", "train.log_every=1", "schedule.k=[1,3]"),
        *("train.learning_rate=1e-2", *more),
    ]


def history(folder, key="loss"):
    entries = json.loads(Path(folder, "training.json").read_text())["history"]
    return [entry[key] for entry in entries if key in entry]


def weights(folder):
    return load_file(next(Path(folder).glob("*.safetensors")))
