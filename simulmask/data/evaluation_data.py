"""What `eval` reads: sentences, whole talks, subtitles or recordings."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

from simulmask.data.audio import list_recordings
from simulmask.data.corpus import Corpus, Misaligned, read_lines
from simulmask.data.documents import join_lines, read_subtitle_source, with_loose_references
from simulmask.data.options import ONE_OR_MORE, DataOptions, Languages, listed
from simulmask.data.subtitles import is_subtitle_file
from simulmask.errors import InputError, require_count


@dataclass
class EvaluationData(DataOptions):
    timestamps: str | None = None
    docids: str | None = None
    audio: Any = field(default=None, metadata=ONE_OR_MORE)

    def __post_init__(self) -> None:
        if self.audio and (self.is_given or self.timestamps):
            raise InputError("data.audio takes the place of data.source, and needs no timestamps")
        require_count("data.start", self.start, least=0)
        if not self.audio:
            super().__post_init__()

    @property
    def is_timed(self) -> bool:
        """Such a source is not cut into sentences."""
        return bool(self.audio) or (self.format == "auto" and is_subtitle_file(self.source or ""))

    def sentences(self, languages: Languages) -> Corpus:
        if self.is_timed or self.docids:
            raise InputError("subtitles, recordings and data.docids need segment=auto")
        return self.read(languages, timestamps=self.timestamps)

    def documents(self, languages: Languages) -> Corpus:
        source, target = languages()
        references = listed(self.reference)
        if self.audio:
            paths = list_recordings(listed(self.audio))
            corpus = Corpus(", ".join(listed(self.audio)), paths, is_speech=True)
            if len(paths) > 1 and references and not self.docids:
                return corpus.with_references(references).head(self.limit, self.start)
        elif self.is_timed:
            corpus = read_subtitle_source(self.source or "", source)
        else:
            try:
                lines = self.read(languages, timestamps=self.timestamps, docids=self.docids)
                return join_lines(lines, source, target)
            except Misaligned as error:
                corpus = self._unaligned_text(languages, error)
        if references:
            corpus = with_loose_references(corpus, references, self.docids, target)
        return corpus.head(self.limit, self.start)

    def _unaligned_text(self, languages: Languages, error: Misaligned) -> Corpus:
        """All one document, or with ids, a document per line."""
        if self.timestamps or not self.reference:
            raise error
        corpus = replace(self, reference=None, limit=None, start=0).read(languages)
        if len(corpus.sources) == len(read_lines(listed(self.reference)[0])):
            raise error  # it is some other file that does not match
        if self.docids:
            return corpus.subset([line for line, text in enumerate(corpus.sources) if text])
        warnings.warn(
            "source and reference differ in their number of lines, so lag is measured over the "
            "whole text",
            stacklevel=1,
        )
        return join_lines(corpus, *languages())
