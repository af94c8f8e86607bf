"""What decides an evaluation's output, whether it was asked for in settings or in objects."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from simulmask.config.commands import EvalConfig
from simulmask.config.speech import Commit
from simulmask.config.task import ModelConfig
from simulmask.corpora.corpus import Corpus
from simulmask.corpora.glossary import read_glossary
from simulmask.hashing import digest, file_hash
from simulmask.models.family import History
from simulmask.models.fingerprints import (
    fingerprint,
    loaded_state,
    memory_fingerprint,
    part_fingerprints,
)
from simulmask.models.hardware import choose_device, choose_dtype
from simulmask.models.served import ServedModel
from simulmask.models.setup import Setup
from simulmask.models.weights import BITS_AND_BYTES, Weights
from simulmask.nested import flatten
from simulmask.runs import older
from simulmask.runs.checkpoint import read_training
from simulmask.runs.code import code_digests
from simulmask.runs.identity import CODE, RECORDINGS, Identity
from simulmask.speech.pretrained import chosen_weights
from simulmask.text.prompt import Wording
from simulmask.text.segmenter import Segmenter
from simulmask.translator import Translator

# These count by what they resolve to, not by how they were typed.
_RESOLVED = (
    *("data", "model", "prompt", "source_lang", "target_lang", "cache", "positions"),
    *("segment", "speech", "recogniser", "tail"),
)
_SERVER = "name", "url", "served_name", "timeout"
_WEIGHTS = "the weights"  # of a model that no files stand for
_HEARING = "*.safetensors", "*model*.bin", "*config.json", "tokenizer.json", "vocab.*"


def memory_digests(translator: Translator) -> dict[str, str]:
    """Of a model that was loaded by other means, or that has been changed since."""
    model, card, loaded = translator.model, translator.setup.card, translator.loaded_state
    if translator.config.model.url or (
        loaded and loaded == loaded_state(model, card.name, card.base)
    ):
        return {}
    tokens = sorted(card.tokenizer.get_vocab().items())
    digests = {_WEIGHTS: memory_fingerprint(model), "the tokenizer": digest(map(str, tokens))}
    # Its packed layers are known only by the files that they came from.
    return digests | ({"the model's files": loaded} if loaded else {})


def run_identity(
    config: Mapping[str, Any],
    setup: Setup,
    corpus: Corpus,
    segmenter: Segmenter,
    more_digests: Mapping[str, str],
) -> Identity:
    """All in `eval`'s settings that decides the output, with `auto` and `null` resolved."""
    task, model, glossary = setup.task, config["model"], config["logits"]["glossary"]
    name = os.path.expanduser(model["name"])
    dtype = choose_dtype(model["dtype"], choose_device(config["device"]))
    terms = read_glossary(glossary, task.source, task.target) if glossary else None
    digests = code_digests(
        {key: value for key, value in config.items() if key != "metrics"}
    ) | dict(more_digests)
    if not (weights := digests.pop(_WEIGHTS, None)):
        weights, digests = fingerprint(name), part_fingerprints(name, setup.card) | digests
    if code_digests(config["segment"]):  # it need not keep its arguments as fields
        digests["the segmenter's settings"] = digest(
            [json.dumps(config["segment"], sort_keys=True)]
        )
    if segmenter.keeps_lines and segmenter.context:
        digests["the documents"] = digest(corpus.docids or ())
    if guesser := flatten(config).get("policy.language_model.name"):
        digests["the language model"] = fingerprint(guesser)
    if corpus.is_speech:
        recordings = {path: file_hash(path) for path in dict.fromkeys(corpus.sources)}
        digests[RECORDINGS] = digest(recordings.values())
        corpus = replace(corpus, sources=list(map(recordings.__getitem__, corpus.sources)))
        if own := _own_recogniser(config):
            digests["the speech model"] = fingerprint(os.path.expanduser(own["model"]), _HEARING)
        elif whisper := config["speech"]["model"]:
            digests["the speech model"] = fingerprint(whisper)
    if (edition := task.edition) > 1:
        digests["the prompt"] = digest([str(edition), str(setup.layout.prompt_text)])
    if names := task.wording.field_names:
        digests["the prompt's fields"] = corpus.fields_digest(names)
    if corpus.fields and any(key.startswith(CODE) for key in digests):  # which may read any
        digests["the corpus's other columns"] = digest(map(str, corpus.fields))
    rounding = model["weights"].lower()
    free = *EvalConfig.free_settings(), "policy.language_model.device"
    settings = {
        "segment._target_": type(segmenter).__name__,
        **flatten({"segment": asdict(segmenter)}),
        **(_hearing(config) if corpus.is_speech else {}),
        **({} if config["tail"] is None else {"tail": config["tail"]}),
        "data": corpus.digest(),
        "model": weights,
        "model.dtype": str(dtype).removeprefix("torch."),
        "model.weights": rounding if rounding in (Weights.INT8, *BITS_AND_BYTES) else "exact",
        "model.ignore_checkpoint": model["ignore_checkpoint"],
        "source_lang": task.source.code,
        "target_lang": task.target.code,
        "cache": str(task.cache),
        "positions": task.positions,
        **flatten({"prompt": json.loads(json.dumps(asdict(task.wording)))}),
        **flatten(config, without=(*free, *_RESOLVED)),
        "logits.glossary": terms and digest(map(str, terms)),
        "about_file": config["about_file"] and digest(corpus.abouts or ()),
    }
    if model["url"]:  # which may change, as when a server comes back on another port
        served = ServedModel(ModelConfig(**{key: model[key] for key in _SERVER}), setup.card)
        settings |= {"model.served_name": served.name, "model.dtype": "served"}
    return Identity(settings, digests, flatten(EvalConfig.defaults() | {"prompt": vars(Wording())}))


def _hearing(config: Mapping[str, Any]) -> dict[str, Any]:
    """Settings that are not in use are left out."""
    speech = {key: value for key, value in config["speech"].items() if value is not None}
    if speech["commit"] == Commit.AGREEMENT:
        del speech["commit"], speech["margin"]
    weights = chosen_weights(speech.pop("weights"), config["device"])
    if "model" in speech and not config["recogniser"] and weights == Weights.INT8:
        speech["weights"] = weights
    settings = flatten({"speech": speech, "recogniser": config["recogniser"] or {}})
    settings["data.catch_up"] = config["data"]["catch_up"]
    for key in settings.keys() & {"speech.prompt_file", "recogniser.file"}:
        path = Path(settings[key]).expanduser()
        files = sorted(path.glob("*.txt")) if path.is_dir() else [path]
        settings[key] = digest(map(file_hash, files))
    if own := _own_recogniser(config):
        settings["recogniser.weights"] = chosen_weights(
            own.get("weights", "auto"), config["device"]
        )
    return settings


def _own_recogniser(config: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Its settings, if it is one of ours with weights. In a user's, `model` may mean anything."""
    named = config["recogniser"] or {}
    return named if "model" in named and named["_target_"].startswith("simulmask.") else None


def training_of(name: str) -> dict[str, Any] | None:
    """What a checkpoint was trained with, by which a report knows the seeds of one recipe."""
    run = read_training(Path(name).expanduser())
    return run and {**run["settings"], **run.get("digests", {})}


def prompted_as_stored(setup: Setup, record: Mapping[str, Any] | None) -> Setup:
    """A run that began under an earlier edition of the default prompts goes on under it."""
    if setup.card.record or not (edition := older.prompt_edition(record or {})):
        return setup
    setup = setup.amended(edition=edition, prompt=None, history=History.JOINED)
    is_chat = setup.vocabulary.tokenizer.chat_template and setup.task.wording.chat is not False
    text = older.chat_prompt(record or {}, setup.layout.prompt.describe(setup.vocabulary))
    return setup.amended(prompt=text) if is_chat and text else setup
