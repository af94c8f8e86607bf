"""simulmask translate"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from simulmask.cli import build
from simulmask.cli.displays import Display, PlainDisplay, SubtitleDisplay, show
from simulmask.cli.output import complain
from simulmask.cli.terminal import TerminalDisplay, keyboard
from simulmask.config.commands import TranslateConfig
from simulmask.corpora.corpus import read_lines
from simulmask.corpora.markup import is_markup
from simulmask.errors import InputError
from simulmask.files import read_text, split_lines, suffix_of
from simulmask.media.audio import Samples, audio_blocks, check_recording
from simulmask.media.cues import CueFormatter
from simulmask.media.live import Inbox, decoded_blocks, fragments
from simulmask.media.subtitles import (
    is_subtitle_file,
    parse_cues,
    stand_apart,
    starts_like_subtitles,
    timed_words,
)
from simulmask.runs.outputs import check_output_file, output_file
from simulmask.speech.recogniser import Recording
from simulmask.text.languages import Language
from simulmask.text.timed import TimedText

if TYPE_CHECKING:
    from simulmask.models.setup import Setup


def run(config: TranslateConfig) -> None:
    build.check_settings(config)
    _check_files(config)
    audio, name = config.data.audio, config.data.source
    text = _source_text(Path(name).expanduser()) if name else None

    from simulmask.talks.talk import Talk

    setup = build.setup(config, config.cache)
    source = setup.task.source
    blocks = decoded_blocks(sys.stdin.fileno()) if text is None else _lines(text)
    cues = None
    if not audio and (name or not sys.stdin.isatty()):
        blocks, cues = _find_cues(blocks, name or "the input", source)
    if is_subtitle_file(config.output or "") and not (audio or cues):
        raise InputError("subtitles need a source with times: a subtitle file, or data.audio")
    segmenter = build.segmenter(config, is_timed=bool(audio or cues))
    path = str(Path(audio or "").expanduser())
    listener = build.recogniser(config, setup).listener(Recording(source, path)) if audio else None
    talk = Talk(build.translator(config, setup), segmenter)

    broken: list[InputError] = []
    with ExitStack() as stack:
        display = _display(config, setup, stack)
        if listener:
            events = talk.follow(listener.follow(_until_broken(path, config.speech.step, broken)))
        else:
            if isinstance(display, TerminalDisplay) and not name and sys.stdin.isatty():
                blocks = stack.enter_context(keyboard(blocks, source.unit, display))
                display.warn(f"type {source.name}; Enter ends a sentence and Ctrl-D quits")
                if not segmenter.keeps_lines:
                    blocks = (block.replace("\n", "\n\n") for block in blocks)
            pieces: Iterable[TimedText] = map(TimedText, fragments(blocks, name or "the input"))
            if cues:
                pieces = _cue_words(cues, source, segmenter.keeps_lines)
            events = talk.follow_inbox(Inbox(pieces))
        noun = "line" if segmenter.keeps_lines else "sentence"
        failures = show(events, display, noun)
        if broken:
            raise broken[0]
        if failures:
            raise InputError(f"{failures} {noun}(s) could not be translated in full")


def _check_files(config: TranslateConfig) -> None:
    audio, source = config.data.audio, config.data.source
    if audio and source:
        raise InputError("set data.source or data.audio, not both")
    if audio:
        check_recording(str(Path(audio).expanduser()))
    if config.output:
        if suffix_of(config.output) in (".ass", ".ssa"):
            raise InputError("subtitles are written as .srt or .vtt")
        inputs = *build.named_files(replace(config, output=None)), sys.stdin.fileno()
        check_output_file(Path(config.output).expanduser(), inputs, overwrite=config.overwrite)


def _source_text(path: Path) -> str:
    return "\n".join(read_lines(path)) if is_markup(path) else read_text(path)


def _keep_part(draft: Path) -> None:
    if draft.stat().st_size:
        complain(f"the output is not whole, so it stays in {draft}")
    else:
        draft.unlink()


def _until_broken(path: str, step: float, errors: list[InputError]) -> Iterator[Samples]:
    """So that what came before the damage is still translated to its end."""
    try:
        yield from audio_blocks(path, step)
    except InputError as error:
        errors.append(error)


def _lines(text: str) -> Iterator[str]:
    return (f"{line}\n" for line in split_lines(text))


def _find_cues(
    blocks: Iterator[str], name: str, language: Language
) -> tuple[Iterator[str], list[TimedText] | None]:
    """Subtitles go by the file's name, or by their first lines. The rest is handed back."""
    start = next(blocks, "")
    while len(start) < 100 and (start.strip().isdigit() or start.isspace()):
        start += (more := next(blocks, ""))
        if not more:
            break
    blocks = chain([start], blocks)
    if is_subtitle_file(name) or starts_like_subtitles(start):
        return blocks, parse_cues("".join(fragments(blocks, name)), name, language)
    return blocks, None


def _cue_words(cues: list[TimedText], language: Language, by_line: bool) -> Iterator[TimedText]:
    for cue, following in pairwise([*cues, cues[-1]]):
        yield from timed_words(cue, language.unit)
        yield TimedText("\n" if by_line else "\n\n" * stand_apart(cue, following), cue.moment)


def _display(config: TranslateConfig, setup: "Setup", stack: ExitStack) -> Display:
    source, target = setup.task.source, setup.task.target
    if not config.output:
        if sys.stdout.isatty():
            return stack.enter_context(TerminalDisplay(source, target))
        return PlainDisplay(sys.stdout.buffer)
    path = Path(config.output).expanduser()
    file = stack.enter_context(output_file(path, _keep_part, overwrite=config.overwrite))
    if is_subtitle_file(path):
        formatter = CueFormatter(target.unit, webvtt=path.suffix.lower() == ".vtt")
        return stack.enter_context(closing(SubtitleDisplay(file, formatter)))
    return PlainDisplay(file)
