"""From the `data` settings of `train` to a corpus, and one for validation."""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

from simulmask.cli import build
from simulmask.config.commands import TrainConfig
from simulmask.config.training import TrainingData
from simulmask.corpora.corpus import Corpus
from simulmask.declaring import check
from simulmask.errors import InputError
from simulmask.text.languages import Language

_LANGUAGES = "source_lang", "target_lang"
_SHARED = "mix", "limit", "validation_limit", "accept", "turns"  # they may stand beside a mix


def read_corpora(config: TrainConfig) -> tuple[Corpus, Corpus | None]:
    if (mix := config.data.mix) is None:
        return _read(config)
    if not (isinstance(mix, list) and mix and all(isinstance(part, Mapping) for part in mix)):
        raise InputError("data.mix takes a list, such as [{source:a.en,reference:a.fr,weight:2}]")
    for declared in fields(config.data):
        if declared.name not in _SHARED and getattr(config.data, declared.name) != declared.default:
            raise InputError(f"with data.mix, each of its corpora names its own {declared.name}")
    weights = [part["weight"] for part in mix if "weight" in part]
    if 0 < len(weights) < len(mix):
        raise InputError("either every corpus of data.mix has a weight, or none")
    for weight in weights:
        check("a weight in data.mix", weight, float, above=0)
    corpora, held_out = zip(*(_read_part(config, part) for part in mix), strict=True)
    validation = list(filter(None, held_out))
    return Corpus.mixed(corpora, weights), Corpus.mixed(validation) if validation else None


def _read_part(config: TrainConfig, part: Mapping[str, Any]) -> list[Corpus | None]:
    own = {key: value for key, value in part.items() if key not in (*_LANGUAGES, "weight")}
    if unknown := own.keys() - TrainingData.defaults().keys():
        raise InputError(f"data.mix: {min(unknown)!r} is no setting of a corpus")
    if "turns" in own:
        raise InputError("data.turns holds for all of a mix: give it beside data.mix")
    data = replace(replace(config.data, mix=None), **own)
    if data.mix is not None:
        raise InputError("a corpus of data.mix cannot be a mix itself")
    codes = (Language.from_code(str(part[key])).code if key in part else "" for key in _LANGUAGES)
    source, target = codes
    languages: dict[str, Any] = {"source_lang": source or config.source_lang}
    languages["target_lang"] = target or config.target_lang

    def labelled(corpus: Corpus) -> Corpus:
        rows = corpus.languages or [("", "")] * len(corpus.sources)
        return replace(
            corpus, languages=[(first or source, other or target) for first, other in rows]
        )

    own_config = replace(config, data=data, **languages)
    return [corpus and labelled(corpus) for corpus in _read(own_config)]


def _read(config: TrainConfig) -> tuple[Corpus, Corpus | None]:
    data, languages = config.data, partial(build.languages, config)
    corpus = None
    if data.is_given:
        corpus = data.read(languages, split="train", alignment=data.alignment, docids=data.docids)
    may_lack = config.teacher or config.reward or config.train.freeze == "translator"
    if not (corpus and (corpus.references or may_lack)):
        raise InputError("training needs data.source and data.reference, or a corpus with both")
    if data.docids and not config.train.context:
        raise InputError("data.docids has no effect without train.context")
    if data.validation_split and not data.dataset:
        raise InputError("data.validation_split needs a data.dataset")
    if data.validation_reference and not data.validation_source:
        raise InputError("data.validation_reference needs a data.validation_source")
    held_out = replace(
        data,
        source=data.validation_source,
        reference=data.validation_reference,
        test_set=data.validation_test_set,
        dataset=data.dataset if data.validation_split else None,
        subset=data.subset if data.validation_split else None,
        split=data.validation_split,
        limit=data.validation_limit,
        start=0,
    )
    if not held_out.is_given:
        return corpus, None
    if bool(data.alignment) != bool(data.validation_alignment):
        raise InputError("data.alignment and data.validation_alignment go together")
    validation = held_out.read(languages, alignment=data.validation_alignment)
    if not validation.references:
        raise InputError(f"{validation.name} has no references")
    return corpus, validation
