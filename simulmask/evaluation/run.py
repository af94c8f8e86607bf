"""An evaluation run: started, resumed or found finished, by one process or several."""

import json
import platform
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

from tqdm import tqdm

from simulmask import __version__
from simulmask.data.audio import content_digest
from simulmask.data.corpus import Corpus
from simulmask.data.glossary import read_glossary
from simulmask.data.identity import Identity, code_digests, digest, flatten
from simulmask.errors import InputError
from simulmask.evaluation.corpus import translate_corpus
from simulmask.evaluation.ranks import Ranks
from simulmask.models.hardware import choose_device, choose_dtype
from simulmask.models.loading import fingerprint, part_fingerprints
from simulmask.models.setup import Setup
from simulmask.models.weights import BITS_AND_BYTES, Weights
from simulmask.scoring.instances import Instance, read_instances
from simulmask.scoring.run_folder import LOG
from simulmask.scoring.run_writer import RunWriter
from simulmask.text.prompt import EDITION, SOURCE, PromptText
from simulmask.text.segmenter import Segmenter
from simulmask.translator import Translator

Translate = Callable[[Translator, Corpus, list[int], int], Iterator[Instance]]
# A resumed run may change these.
_FREE_SETTINGS = (
    "output_dir",
    "overwrite",
    "device",
    "batch_size",
    "cuda_graphs",
    "max_cache_tokens",
    "wandb.",
    "comet.",
    "source_rate",
)
# These count by what they resolve to, not by how they were typed.
_RESOLVED_SETTINGS = (
    *("data.", "model.", "prompt.", "source_lang", "target_lang", "cache", "positions"),
    *("segment", "speech."),
)


@dataclass(frozen=True)
class Evaluation:
    corpus: Corpus
    writer: RunWriter
    identity: Identity
    notes: Mapping[str, Any]  # further entries for run.yaml
    ranks: Ranks = Ranks()  # noqa: RUF009
    translate: Translate = translate_corpus

    def run(self, load: Callable[[], Translator], *, overwrite: bool = False) -> int:
        """Complete the log. Returns how many sentences that took; with none, no model loads."""
        ranks, total, outputs = self.ranks, len(self.corpus.sources), self.writer.folder.outputs
        self.writer.check(self.identity, overwrite=overwrite)
        # A new folder is made only once the model has loaded.
        translator = None if ranks.from_leader(outputs.path.exists()) else load()
        with outputs.locked() if ranks.leads else nullcontext():
            writer, todo = self.writer, []
            if ranks.leads:
                writer.check(self.identity, overwrite=overwrite)  # now that it cannot change
                if overwrite and outputs.written():
                    writer = writer.successor(self.identity)
                todo = writer.missing(total)
            writer, todo = ranks.from_leader((writer, todo))
            if todo:
                self._translate(translator or load(), writer, todo)
            if ranks.leads:
                writer.finish()
                if writer.folder.path != outputs.path:
                    self._replace_by(writer)
        return len(todo)

    def _translate(self, translator: Translator, writer: RunWriter, todo: list[int]) -> None:
        ranks, total = self.ranks, len(self.corpus.sources)
        if ranks.leads:
            writer.start(self._record(translator))
            if len(todo) < total:
                print(f"Resuming: {len(todo)} of {total} sentences are left", file=sys.stderr)
        ranks.wait_for_all()
        own = todo[ranks.rank :: ranks.count]
        instances = self.translate(translator, self.corpus, own, ranks.count)
        is_hidden = not (ranks.leads and sys.stderr.isatty())
        bar = tqdm(instances, total=len(own), unit=" lines", leave=False, disable=is_hidden)
        writer.append(bar, ranks.rank)
        ranks.wait_for_all()

    def _replace_by(self, successor: RunWriter) -> None:
        logged = read_instances(successor.folder.path / LOG)
        if all(one.error for one in logged if one.source):
            raise InputError(
                f"every sentence failed, so the earlier run stays; {self.first_failure(logged)}"
            )
        self.writer.folder.outputs.succeed()

    def first_failure(self, logged: Sequence[Instance]) -> str:
        """Names it. If a user's code raised it, their traceback is printed."""
        first = next(one for one in logged if one.error)
        print(first.traceback or "", end="", file=sys.stderr)
        return f"{self.corpus.label(first.index)}: {first.error}"

    def _record(self, translator: Translator) -> dict[str, Any]:
        setup = translator.setup
        return {
            "source_lang": setup.request.source.code,
            "target_lang": setup.request.target.code,
            "cache": str(setup.request.cache),
            "positions": setup.request.positions,
            "device": str(translator.device),
            "dtype": str(translator.model.dtype).removeprefix("torch."),
            "prompt": setup.plan.prompt.describe(setup.vocabulary),
            "prompt_edition": setup.request.edition,
            "tier": setup.card.admission.tier,
            "source_type": "speech" if self.corpus.is_speech else "text",
            "corpus": self.corpus.name,
            "sentences": len(self.corpus.sources),
            "versions": {
                "simulmask": __version__,
                "python": platform.python_version(),
                **{name: version(name) for name in ("torch", "transformers", "sacrebleu")},
            },
            **self.identity.to_record(),
            **self.notes,
        }


def prompted_as_stored(setup: Setup, record: Mapping[str, Any] | None) -> Setup:
    """A run that began under an earlier edition of the default prompts goes on under it."""
    if not record or setup.card.record or (edition := record.get("prompt_edition", 1)) == EDITION:
        return setup
    setup, stored = setup.prompted(edition), record.get("prompt")
    is_chat = setup.vocabulary.tokenizer.chat_template and setup.request.wording.chat is not False
    if is_chat and stored and stored != setup.plan.prompt.describe(setup.vocabulary):
        text = PromptText(stored.get("prefix", "") + SOURCE + stored["separator"])
        return setup.prompted(edition, text)  # it holds the date of the day when the run began
    return setup


def run_identity(
    config: Mapping[str, Any], name: str, setup: Setup, corpus: Corpus, segmenter: Segmenter
) -> Identity:
    """All in `eval`'s settings that decides the output, with `auto` and `null` resolved."""
    request, model, glossary = setup.request, config["model"], config["logits"]["glossary"]
    dtype = choose_dtype(model["dtype"], choose_device(config["device"]))
    terms = read_glossary(glossary, request.source, request.target) if glossary else None
    digests = part_fingerprints(name, setup.card) | code_digests(config)
    if code_digests(config["segment"]):  # it need not keep its arguments as fields
        digests["the segmenter's settings"] = digest(
            [json.dumps(config["segment"], sort_keys=True)]
        )
    if corpus.is_speech:
        corpus = replace(corpus, sources=list(map(content_digest, corpus.sources)))
        digests["the speech model"] = fingerprint(config["speech"]["model"])
    if (edition := request.edition) > 1:
        digests["the prompt"] = digest([str(edition), str(setup.plan.prompt_text)])
    if names := request.wording.field_names:
        digests["the prompt's fields"] = corpus.fields_digest(names)
    weights = model["weights"].lower()
    settings = {
        "segment._target_": type(segmenter).__name__,
        **flatten({"segment": asdict(segmenter)}),
        **flatten({"speech": config["speech"]} if corpus.is_speech else {}),
        "data": corpus.digest(),
        "model": fingerprint(name),
        "model.dtype": str(dtype).removeprefix("torch."),
        "model.weights": weights if weights in (Weights.INT8, *BITS_AND_BYTES) else "exact",
        "model.ignore_checkpoint": model["ignore_checkpoint"],
        "source_lang": request.source.code,
        "target_lang": request.target.code,
        "cache": str(request.cache),
        "positions": request.positions,
        **flatten({"prompt": json.loads(json.dumps(asdict(request.wording)))}),
        **flatten(config, without=(*_FREE_SETTINGS, *_RESOLVED_SETTINGS)),
        "logits.glossary": terms and digest(map(str, terms)),
    }
    return Identity(settings, digests)
