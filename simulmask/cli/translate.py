"""simulmask translate"""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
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
from simulmask.media.audio import (
    Samples,
    as_arrived,
    audio_blocks,
    check_recording,
    require_speech_extra,
)
from simulmask.media.live import Inbox, decoded_blocks, fragments
from simulmask.media.sound_track import STANDARD_INPUT
from simulmask.media.subtitles.cue import Cue
from simulmask.media.subtitles.passages import passages_of, pieces_of
from simulmask.media.subtitles.reading import is_subtitle_file, parse_cues, starts_like_subtitles
from simulmask.media.subtitles.writing import CueFormatter
from simulmask.runs.outputs import check_output_file, output_file
from simulmask.speech.recogniser import Recording
from simulmask.text.identification import another_language
from simulmask.text.timed import TimedText

if TYPE_CHECKING:
    from simulmask.models.setup import Setup


def run(config: TranslateConfig) -> None:
    build.check_settings(config)
    about_path = build.about_path(config.about_file)
    _check_files(config)
    audio, name = config.data.audio, config.data.source
    text = _source_text(Path(name).expanduser()) if name else None

    from simulmask.talks.about import check_about, read_about
    from simulmask.talks.marks import Marker
    from simulmask.talks.talk import Talk

    blocks = decoded_blocks(sys.stdin.fileno()) if text is None else _lines(text)
    cues: list[Cue] = []
    path = str(Path(audio or "").expanduser())
    if audio and _is_file(path):
        config = build.with_spoken_language(config, path, [path])
    elif not audio and (name or not sys.stdin.isatty()):
        config, blocks, cues = _looked_at(config, blocks, text)
    setup = build.setup(config, config.cache, has_sound=bool(audio))
    check_about(config.about or "", setup)
    if about_path:
        about = read_about(about_path, setup, config.about)
        config = replace(config, about=about)
    source = setup.task.source
    if is_subtitle_file(config.output or "") and not (audio or cues):
        raise InputError("subtitles need a source with times: a subtitle file, or data.audio")
    segmenter = build.segmenter(config, is_timed=bool(audio or cues))
    listener = build.recogniser(config, setup).listener(Recording(source, path)) if audio else None
    talk = Talk(build.translator(config, setup), segmenter)

    broken: list[InputError] = []
    with ExitStack() as stack:
        display = _display(config, setup, stack)
        if listener:
            sound = _until_broken(path, config.speech.step, broken)
            if config.data.catch_up and not _is_file(path):
                sound = as_arrived(sound, config.speech.step)
            events = talk.follow(listener.follow(sound))
        else:
            if isinstance(display, TerminalDisplay) and not name and sys.stdin.isatty():
                blocks = stack.enter_context(keyboard(blocks, source.unit, display))
                display.warn(f"type {source.name}; Enter ends a sentence and Ctrl-D quits")
                if not segmenter.keeps_lines:
                    blocks = (block.replace("\n", "\n\n") for block in blocks)
            pieces: Iterable[TimedText] = map(TimedText, fragments(blocks, name or "the input"))
            if cues:
                passages = passages_of(cues, source.unit, by_cue=segmenter.keeps_lines)
                pieces = pieces_of(passages, by_line=segmenter.keeps_lines)
            events = talk.follow_inbox(Inbox(pieces))
            if cues:
                units = source.unit, setup.task.target.unit
                events = Marker(passages, *units, by_line=segmenter.keeps_lines).follow(events)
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
    if not (audio or config.data.catch_up):
        raise InputError("data.catch_up needs a data.audio")
    if (path := Path(audio or "").expanduser()).is_fifo():  # a look would use up its start
        require_speech_extra()
    elif audio:
        check_recording(str(path))
    if config.output:
        if suffix_of(config.output) in (".ass", ".ssa"):
            raise InputError("subtitles are written as .srt or .vtt")
        inputs = *build.named_files(replace(config, output=None)), sys.stdin.fileno()
        check_output_file(Path(config.output).expanduser(), inputs, overwrite=config.overwrite)


def _is_file(name: str) -> bool:
    """Unlike a pipe, it is all there, and can be read twice."""
    return stat.S_ISREG(os.stat(sys.stdin.fileno() if name == STANDARD_INPUT else name).st_mode)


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


def _looked_at(
    config: TranslateConfig, blocks: Iterator[str], text: str | None
) -> tuple[TranslateConfig, Iterator[str], list[Cue]]:
    """The settings with the input's language, the input again, and its cues if it has any."""
    name = config.data.source or "the input"
    is_pipe = text is None and not _is_file(STANDARD_INPUT)
    if is_pipe:
        build.setup(config, config.cache)  # what is wrong should not wait for the first line
    start = _first_lines(blocks)
    blocks = chain([start], blocks)
    if not (is_subtitle_file(name) or starts_like_subtitles(text or start)):
        if not is_pipe:  # how much has come through one so far is a matter of chance
            config = _in_language_of(split_lines(text or start), config)
        return config, blocks, []
    whole = "".join(fragments(blocks, name))
    cues = parse_cues(whole, name, build.languages(config)[0])
    found = _in_language_of([" ".join(cue.lines) for cue in cues], config)
    if found is not config:
        cues = parse_cues(whole, name, build.languages(found)[0])
    return found, blocks, cues


def _first_lines(blocks: Iterator[str]) -> str:
    """Enough to tell subtitles by: it waits for what follows a number."""
    start = next(blocks, "")
    while len(start) < 100 and (start.strip().isdigit() or start.isspace()):
        start += (more := next(blocks, ""))
        if not more:
            break
    return start


def _in_language_of(lines: list[str], config: TranslateConfig) -> TranslateConfig:
    name = config.data.source or "the input"
    return build.with_source_found(config, name, lambda pair: another_language(lines, pair[0]))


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
