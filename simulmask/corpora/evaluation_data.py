"""What `eval` reads: sentences, whole talks, subtitles or recordings."""

from dataclasses import replace

from simulmask.corpora.corpus import Corpus, Misaligned, read_lines
from simulmask.corpora.documents import join_lines, read_subtitle_source, with_loose_references
from simulmask.corpora.markup_corpus import Languages
from simulmask.corpora.options import DataOptions, listed
from simulmask.corpora.segment_times import SegmentTimes
from simulmask.corpora.spoken import (
    clips,
    list_recordings,
    spoken_lines,
    spoken_talks,
    whole_recordings,
)
from simulmask.declaring import OneOrMore, setting
from simulmask.errors import InputError
from simulmask.media.subtitles.reading import is_subtitle_file
from simulmask.text.languages import Language
from simulmask.warning import Doubt


class EvaluationData(DataOptions):
    timestamps: str | None = setting(None, "a line per sentence, with a time for each word")
    docids: str | None = setting(None, "a line per sentence, which names its document")
    segments: str | None = setting(None, "MuST-C's YAML: when each line was spoken, and where")
    audio: OneOrMore = setting(None, "recordings, a folder, or a list in a file")
    transcript: str | None = setting(None, "what is said in them, laid out as a reference is")
    catch_up: bool = setting(True, "a recogniser that is behind hears its backlog at once")

    def __post_init__(self) -> None:
        if self.audio and (self.is_given or self.timestamps):
            raise InputError("data.audio takes the place of data.source, and needs no timestamps")
        if self.segments and (self.timestamps or self.docids or self._is_subtitles):
            raise InputError("data.segments takes the place of timestamps, docids and subtitles")
        if self.transcript and not self.audio:
            raise InputError("data.transcript needs a data.audio")
        if not (self.catch_up or self.audio):
            raise InputError("data.catch_up needs a data.audio")
        super().__post_init__()

    @property
    def is_timed(self) -> bool:
        """Such a source is not cut into sentences."""
        return bool(self.audio) or self._is_subtitles

    @property
    def _is_subtitles(self) -> bool:
        return self.format == "auto" and is_subtitle_file(self.source or "")

    def sentences(self, languages: Languages) -> Corpus:
        if self.segments:
            times = SegmentTimes.read(self.segments, self.accept)
            if self.audio:
                corpus = clips(self._recordings(times), times, listed(self.reference))
            else:
                lines = replace(self, limit=None, start=0).read(languages)
                corpus = spoken_lines(lines, times, languages()[0])
            return corpus.head(self.limit, self.start)
        if self.is_timed:
            raise InputError("subtitles and recordings need segment=auto, or else data.segments")
        return self.read(languages, timestamps=self.timestamps, docids=self.docids)

    def documents(self, languages: Languages) -> Corpus:
        source, target = languages()
        references = listed(self.reference)
        if self.segments:
            if not self.audio:
                return spoken_talks(self.sentences(languages), source, target)
            times = SegmentTimes.read(self.segments, self.accept)
            corpus = whole_recordings(self._recordings(times), times, references)
            return corpus.head(self.limit, self.start)
        if self.audio:
            corpus = self._recordings(None)
            if len(corpus.sources) > 1 and references and not self.docids:
                corpus = corpus.with_references(map(corpus.aligned_lines, references))
                return corpus.head(self.limit, self.start)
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

    def transcripts(self, language: Language, *, by_line: bool) -> Corpus | None:
        """The same recordings, with what is said in them as their references."""
        if not self.transcript:
            return None
        said = replace(self, reference=self.transcript)
        corpus = (said.sentences if by_line else said.documents)(lambda: (language, language))
        if not any(corpus.references or ()):
            raise InputError(f"{self.transcript} holds no text")
        return corpus

    def _recordings(self, times: SegmentTimes | None) -> Corpus:
        names = listed(self.audio)
        return Corpus(", ".join(names), list_recordings(names, times), is_speech=True)

    def _unaligned_text(self, languages: Languages, error: Misaligned) -> Corpus:
        """All one document, or with ids, a document per line."""
        if self.timestamps or not self.reference:
            raise error
        corpus = replace(self, reference=None, limit=None, start=0).read(languages)
        reference = listed(self.reference)[0]
        if len(corpus.sources) == (lines := len(read_lines(reference))):
            raise error  # it is some other file that does not match
        if self.docids:
            return corpus.subset([line for line, text in enumerate(corpus.sources) if text])
        problem = f"{corpus.name} has {len(corpus.sources)} lines but {reference} has {lines}"
        Doubt.UNEQUAL_LINES.refuse_unless(self.accept, problem, "align them line by line")
        return join_lines(corpus, *languages())
