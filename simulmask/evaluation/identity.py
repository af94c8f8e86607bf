"""What decides an evaluation's output, whether it was asked for in settings or in objects."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from simulmask.corpora.corpus import Corpus
from simulmask.corpora.glossary import read_glossary
from simulmask.decoding.logits.options import Logits
from simulmask.decoding.settings import Settings
from simulmask.hashing import digest, file_hash
from simulmask.models.checkpoint import read_training
from simulmask.models.fingerprints import (
    fingerprint,
    loaded_state,
    memory_fingerprint,
    part_fingerprints,
)
from simulmask.models.hardware import choose_device, choose_dtype
from simulmask.models.setup import Setup
from simulmask.models.weights import BITS_AND_BYTES, Weights
from simulmask.nested import flatten
from simulmask.runs.description import describe
from simulmask.runs.identity import CODE, RECORDINGS, Identity, code_digests
from simulmask.speech.options import Commit
from simulmask.text.prompt import EDITION, SOURCE, PromptText
from simulmask.text.segmenter import Segmenter
from simulmask.translator import Translator

# A resumed run may change these.
_FREE_SETTINGS = (
    *("output_dir", "overwrite", "run", "device", "batch_size", "cuda_graphs", "max_cache_tokens"),
    *("wandb.", "comet.", "metrics", "source_rate", "resegment", "policy.language_model.device"),
)
# These count by what they resolve to, not by how they were typed.
_RESOLVED_SETTINGS = (
    *("data.", "model.", "prompt.", "source_lang", "target_lang", "cache", "positions"),
    *("segment", "speech.", "recogniser", "tail"),
)
_WEIGHTS = "the weights"  # of a model that was loaded by other means
_COMPONENTS = "policy", "search", "stop_tokens", "max_chunk_tokens", "max_target_tokens", "tail"


def config_of(
    translator: Translator, setup: Setup, settings: Settings, segmenter: Segmenter
) -> tuple[dict[str, Any], dict[str, str]]:
    """The settings of `simulmask eval` that would do the same, and digests of what they lack."""
    model, task, digests = translator.model, setup.task, dict[str, str]()
    unnamed = {
        "name": model.name_or_path or type(model).__name__,
        "weights": "auto",
        "ignore_checkpoint": False,
    }
    state = loaded_state(model, setup.card.name, setup.card.base) if translator.origin else None
    if not state or state != translator.origin["state"]:
        tokens = sorted(setup.vocabulary.tokenizer.get_vocab().items())
        digests[_WEIGHTS] = memory_fingerprint(model)
        digests["the tokenizer"] = digest(map(str, tokens))
        if state:  # its packed layers are known only by the files that they came from
            digests["the model's files"] = translator.origin["state"]
    logits = vars(settings.logits or Logits()).copy()
    logits["bias"] = [one if isinstance(one, Mapping) else vars(one) for one in logits["bias"]]
    config = {
        "model": translator.origin.get("model", unnamed)
        | {"dtype": str(model.dtype).removeprefix("torch.")},
        "device": str(translator.device),
        "source_lang": task.source.code,
        "target_lang": task.target.code,
        "prompt": {key: one for key, one in vars(task.wording).items() if one is not None},
        "fields": task.fields,
        "cache": task.cache,
        "positions": task.positions,
        "position_offset": translator.origin.get("position_offset", task.position_offset),
        "segment": segmenter,
        "logits": logits,
        **{name: getattr(settings, name) for name in _COMPONENTS},
    }
    config = describe(config, digests)
    if settings.seed is not None and "seed" in config["search"]:
        config["search"]["seed"] = settings.seed
    elif settings.seed is not None:
        digests["the seed"] = str(settings.seed)
    return config, digests


def run_identity(
    config: Mapping[str, Any],
    setup: Setup,
    corpus: Corpus,
    segmenter: Segmenter,
    more_digests: Mapping[str, str],
) -> Identity:
    """All in `eval`'s settings that decides the output, with `auto` and `null` resolved."""
    task, model, glossary = setup.task, config["model"], config["logits"]["glossary"]
    name = str(Path(model["name"]).expanduser()) if model["name"].startswith("~") else model["name"]
    dtype = choose_dtype(model["dtype"], choose_device(config["device"]))
    terms = read_glossary(glossary, task.source, task.target) if glossary else None
    digests = code_digests({key: one for key, one in config.items() if key != "metrics"}) | dict(
        more_digests
    )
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
        digests["the speech model"] = fingerprint(config["speech"]["model"])
    if (edition := task.edition) > 1:
        digests["the prompt"] = digest([str(edition), str(setup.layout.prompt_text)])
    if names := task.wording.field_names:
        digests["the prompt's fields"] = corpus.fields_digest(names)
    if corpus.fields and any(key.startswith(CODE) for key in digests):  # which may read any
        digests["the corpus's other columns"] = digest(map(str, corpus.fields))
    rounding = model["weights"].lower()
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
        **flatten(config, without=(*_FREE_SETTINGS, *_RESOLVED_SETTINGS)),
        "logits.glossary": terms and digest(map(str, terms)),
    }
    return Identity(settings, digests)


def _hearing(config: Mapping[str, Any]) -> dict[str, Any]:
    """Settings that are not in use are left out, as they are from runs of 0.1.0."""
    speech = {key: one for key, one in config["speech"].items() if one is not None}
    if speech["commit"] == Commit.AGREEMENT:
        del speech["commit"], speech["margin"]
    settings = flatten({"speech": speech, "recogniser": config["recogniser"] or {}})
    for key in settings.keys() & {"speech.prompt_file", "recogniser.file"}:
        path = Path(settings[key]).expanduser()
        files = sorted(path.glob("*.txt")) if path.is_dir() else [path]
        settings[key] = digest(map(file_hash, files))
    return settings


def training_of(name: str) -> dict[str, Any] | None:
    """What a checkpoint was trained with, by which a report knows the seeds of one recipe."""
    run = read_training(Path(name).expanduser())
    return run and {**run["settings"], **run.get("digests", {})}


def prompted_as_stored(setup: Setup, record: Mapping[str, Any] | None) -> Setup:
    """A run that began under an earlier edition of the default prompts goes on under it."""
    if not record or setup.card.record or (edition := record.get("prompt_edition", 1)) == EDITION:
        return setup
    setup, stored = setup.amended(edition=edition, prompt=None), record.get("prompt")
    is_chat = setup.vocabulary.tokenizer.chat_template and setup.task.wording.chat is not False
    if is_chat and stored and stored != setup.layout.prompt.describe(setup.vocabulary):
        text = PromptText(stored.get("prefix", "") + SOURCE + stored["separator"])
        return setup.amended(prompt=text)  # it holds the date of the day when the run began
    return setup
