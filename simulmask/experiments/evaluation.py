"""An evaluation run: started, resumed or found finished, by one process or several."""

import platform
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from tqdm import tqdm

from simulmask import __version__
from simulmask.data.corpus import Corpus
from simulmask.data.identity import Identity
from simulmask.errors import InputError
from simulmask.experiments.corpus_decoding import translate_corpus
from simulmask.experiments.ranks import Ranks
from simulmask.scoring.instances import Instance, read_instances
from simulmask.scoring.run_folder import LOG
from simulmask.scoring.run_writer import RunWriter
from simulmask.translator import Translator

Translate = Callable[[Translator, Corpus, list[int], int], Iterator[Instance]]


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
            "device": str(translator.model.device),
            "dtype": str(translator.model.dtype).removeprefix("torch."),
            "prompt": setup.plan.prompt.describe(setup.vocabulary),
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
