"""simulmask trace"""

import sys
from typing import Any

from simulmask.cli import build
from simulmask.config.commands import TraceConfig
from simulmask.errors import InputError, summary, users_traceback
from simulmask.files import split_lines
from simulmask.media.live import decoded_blocks, fragments
from simulmask.runs.folder import LOG, RunFolder
from simulmask.scoring.instances import Instance, read_instances


def run(config: TraceConfig) -> None:
    build.check_settings(config)
    about_path = build.about_path(config.about_file)
    logged = None if config.sentence is None else _logged(config.run, config.sentence)
    sentence = logged.source if logged else _typed()

    from simulmask.talks.about import read_about
    from simulmask.tracing import Tracer

    names = ("source_lang", "target_lang", "fields") if logged else ()
    own: dict[str, Any] = {name: getattr(logged, name) for name in names}
    setup = build.setup_as_in(config.run, config)
    if about_path:
        own["about"] = read_about(about_path, setup, config.about)
    trace = Tracer(build.translator(config, setup), sentence, **own)
    for line in trace:
        print(line, flush=True)
    if error := trace.stream.error:
        print(users_traceback(error) or "", end="", file=sys.stderr)
        raise InputError(f"the sentence failed: {summary(error)}")
    if logged and logged.prediction != trace.stream.result().text:
        print(f"The run itself wrote {logged.prediction!r}")


def _logged(run: str | None, index: int) -> Instance:
    if not run:
        raise InputError("sentence=N needs run=FOLDER; other text comes on standard input")
    lines = {line.index: line for line in read_instances(RunFolder.at(run).path / LOG)}
    if index not in lines:
        raise InputError(f"{run} has no sentence {index}: they count from 0 to {max(lines)}")
    if lines[index].segments or not isinstance(lines[index].source, str):
        raise InputError(f"{run} holds talks: give one of their sentences on standard input")
    return lines[index]


def _typed() -> str:
    if sys.stdin.isatty():
        print("Type a sentence, then Enter and Ctrl-D.", file=sys.stderr)
    text = "".join(fragments(decoded_blocks(sys.stdin.fileno()), "the input"))
    if len(lines := [line for line in split_lines(text) if line.strip()]) != 1:
        raise InputError(f"trace takes one sentence on standard input, not {len(lines)} lines")
    return lines[0]
