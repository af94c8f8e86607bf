"""Translate a corpus and score it."""

import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from time import perf_counter
from typing import Any

from tqdm import tqdm

from simulmask import __version__
from simulmask.data.corpus import Corpus
from simulmask.models.setup import Setup
from simulmask.scoring.instances import Instance
from simulmask.scoring.quality import quality_metrics
from simulmask.scoring.run_folder import RunFolder
from simulmask.scoring.scores import Scores
from simulmask.translator import Translator


def check_corpus(corpus: Corpus, setup: Setup) -> None:
    """Raise now what would otherwise stop the run halfway."""
    for index, sentence in enumerate(corpus.sources):
        setup.whole_source(sentence, corpus.label(index))
    if corpus.references:
        quality_metrics(setup.request.target)


def translate_corpus(translator: Translator, corpus: Corpus) -> Iterator[Instance]:
    for index, result in enumerate(translator.translations(corpus.sources)):
        yield Instance(
            index=index,
            source=corpus.sources[index],
            source_length=result.source_length,
            reference=corpus.references[index] if corpus.references else None,
            prediction=result.text,
            delays=list(result.delays),
            capped=result.capped,
            unwritable_tokens=result.unwritable_tokens,
            computed_tokens=result.computed_tokens,
        )


def evaluate(
    translator: Translator, corpus: Corpus, folder: RunFolder, config: Mapping[str, Any]
) -> Scores:
    """`config` is recorded in run.yaml, beside what it resolved to."""
    request = translator.setup.request
    total = len(corpus.sources)
    folder.start(
        {
            "source_lang": request.source.code,
            "target_lang": request.target.code,
            "cache": str(request.cache),
            "positions": request.positions,
            "device": str(translator.model.device),
            "dtype": str(translator.model.dtype).removeprefix("torch."),
            "prompt": translator.setup.plan.prompt.describe(translator.setup.vocabulary),
            "sentences": total,
            "versions": {
                "simulmask": __version__,
                "python": platform.python_version(),
                **{name: version(name) for name in ("torch", "transformers", "sacrebleu")},
            },
            "config": dict(config),
        }
    )
    started = perf_counter()
    folder.log(tqdm(translate_corpus(translator, corpus), total=total, unit=" lines", leave=False))
    return folder.finish(perf_counter() - started)
