"""/subtitles: translated sentences and the times of their source in, a subtitle file out."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field, TypeAdapter

from simulmask.errors import InputError
from simulmask.media.subtitles.writing import CueFormatter
from simulmask.serving.protocol import Strict, validated
from simulmask.text.languages import Language
from simulmask.text.timed import Moment

MESSAGES_PER_REQUEST = 16  # a request holds a whole talk, so it may be as long as so many
_LONGEST_SENTENCE = 8192  # characters
_MEDIA_TYPES = {"srt": "application/x-subrip", "vtt": "text/vtt"}
_Milliseconds = Annotated[float, Field(ge=0, le=1e9)]


class _Sentence(Strict):
    text: str = Field(max_length=_LONGEST_SENTENCE)
    spoken_ms: list[tuple[_Milliseconds, _Milliseconds]] = Field(min_length=1)


class _Request(Strict):
    format: Literal["srt", "vtt"]
    target_lang: str = Field(max_length=100)
    sentences: list[_Sentence]


_REQUEST = TypeAdapter(_Request)


class SubtitleFile(NamedTuple):
    text: str
    media_type: str


def subtitle_file(body: bytes) -> SubtitleFile:
    request = validated(_REQUEST, body)
    unit = Language.from_code(request.target_lang).unit
    formatter = CueFormatter(unit, webvtt=request.format == "vtt")
    cues = [formatter.header]
    for sentence in request.sentences:
        spoken = sorted(Moment(start / 1000, end / 1000) for start, end in sentence.spoken_ms)
        if any(end < start for start, end in spoken):
            raise InputError("spoken_ms: a word ends before it starts")
        cues += formatter.cues(sentence.text, spoken)
    return SubtitleFile("".join(cues + formatter.rest()), _MEDIA_TYPES[request.format])
