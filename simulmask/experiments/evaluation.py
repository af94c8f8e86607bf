"""An evaluation run: started, resumed or found finished, by one process or several."""

import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from tqdm import tqdm

from simulmask import __version__
from simulmask.data.corpus import Corpus
from simulmask.experiments.corpus_decoding import translate_corpus
from simulmask.experiments.ranks import Ranks
from simulmask.scoring.instances import Instance
from simulmask.scoring.run_writer import RunWriter
from simulmask.translator import Translator

Translate = Callable[[Translator, Corpus, list[int], int], Iterator[Instance]]


@dataclass(frozen=True)
class Evaluation:
    corpus: Corpus
    writer: RunWriter
    settings: Mapping[str, Any]  # those that a resumed run must share
    notes: Mapping[str, Any]  # further entries for run.yaml
    ranks: Ranks = Ranks()  # noqa: RUF009
    translate: Translate = translate_corpus

    def run(self, load: Callable[[], Translator], *, overwrite: bool = False) -> int:
        """Complete the log. Returns how many sentences that took; with none, no model loads."""
        writer, ranks, total = self.writer, self.ranks, len(self.corpus.sources)
        writer.check(self.settings, overwrite=overwrite)
        # A new folder is made only once the model has loaded.
        translator = None if ranks.from_leader(writer.folder.path.exists()) else load()
        with writer.locked() if ranks.leads else nullcontext():
            todo = list(range(total))
            if ranks.leads and not overwrite:
                writer.check(self.settings, overwrite=False)  # again, now that it cannot change
                todo = writer.missing(total)
            if todo := ranks.from_leader(todo):
                self._translate(translator or load(), todo, overwrite)
            if ranks.leads:
                writer.gather()
        return len(todo)

    def _translate(self, translator: Translator, todo: list[int], overwrite: bool) -> None:
        ranks, total = self.ranks, len(self.corpus.sources)
        if ranks.leads:
            self.writer.start(self._record(translator), overwrite=overwrite)
            if len(todo) < total:
                print(f"Resuming: {len(todo)} of {total} sentences are left", file=sys.stderr)
        ranks.wait_for_all()
        own = todo[ranks.rank :: ranks.count]
        instances = self.translate(translator, self.corpus, own, ranks.count)
        is_hidden = not (ranks.leads and sys.stderr.isatty())
        bar = tqdm(instances, total=len(own), unit=" lines", leave=False, disable=is_hidden)
        self.writer.append(bar, ranks.rank)
        ranks.wait_for_all()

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
            "settings": dict(self.settings),
            **self.notes,
        }
