"""Entry point: pick the command, let Hydra compose its settings, and report errors in a line."""

import argparse
import atexit
import gc
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module

import hydra
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simulmask import __version__
from simulmask.cli import build, completion, schema, sweeps
from simulmask.cli.conf_folder import CONFIG_DIR, describe_groups
from simulmask.cli.output import complain
from simulmask.cli.overrides import explain, quote_text_values, unread_settings
from simulmask.cli.stored_settings import primary_config
from simulmask.errors import InputError, first_line, raised_in_users_code
from simulmask.warning import collecting_warnings, warn


@dataclass(frozen=True)
class Command:
    """Its settings are conf/<name>.yaml, and its code `run` in simulmask.cli.<name>."""

    schema: type
    summary: str


COMMANDS = {
    "eval": Command(schema.EvalConfig, "translate a corpus and score quality and latency"),
    "translate": Command(
        schema.TranslateConfig, "translate text, subtitles or speech as it arrives"
    ),
    "serve": Command(schema.ServeConfig, "run the streaming server and its demo page"),
    "score": Command(schema.ScoreConfig, "score a run folder, or another system's log"),
    "report": Command(schema.ReportConfig, "make a page, figures and tables from finished runs"),
    "train": Command(schema.TrainConfig, "fine-tune a decoder-only model for streaming"),
    "export": Command(schema.ExportConfig, "merge an adapter into a whole model"),
    "align": Command(schema.AlignConfig, "align the words of a corpus, or of a run's output"),
    "trace": Command(schema.TraceConfig, "show each READ, WRITE and rollback of one sentence"),
    "verify": Command(schema.VerifyConfig, "check that training and streaming agree"),
}
for _name, _command in COMMANDS.items():
    ConfigStore.instance().store(f"{_name}_schema", _command.schema)
# Hydra would copy every schema in its store at each lookup, which takes seconds of a --help.
vars(ConfigStore.instance())["__deepcopy__"] = lambda _: ConfigStore.instance()
OmegaConf.register_new_resolver("groups", describe_groups)
OmegaConf.register_new_resolver("sweep_folder", sweeps.sweep_folder)
OmegaConf.register_new_resolver("gpus_per_job", sweeps.gpus_per_job)


def usage() -> str:
    commands = "\n".join(f"  {name:<11}{command.summary}" for name, command in COMMANDS.items())
    return (
        f"usage: simulmask COMMAND [KEY=VALUE ...]\n\n{commands}\n\n"
        "'simulmask COMMAND --help' lists a command's settings. For example:\n"
        "  simulmask eval policy.k=3 target_lang=fr data.source=test.en data.reference=test.fr"
    )


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("-h", "--help", "help", "--version"):
        print(__version__ if name == "--version" else usage())
        return

    # Importing torch makes a million objects that stay. Searching them for cycles, again and
    # again and once more at exit, takes seconds.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    with errors_in_a_line(name):
        if completion.FLAGS & {name, *arguments}:
            print(answer := completion.answer(arguments, COMMANDS), end="\n" * bool(answer))
            return
        if name not in COMMANDS:
            raise InputError(f"unknown command {name!r}: use {', '.join(COMMANDS)}")
        arguments, primary = quote_text_values(arguments, COMMANDS[name].schema), name
        if name in ("eval", "trace"):
            primary, arguments = primary_config(name, COMMANDS[name].schema, arguments)
        arguments, swept = sweeps.prepare(arguments)

        def task(config: DictConfig) -> None:
            _run(name, config, swept)

        # Hydra reads sys.argv, and prints errors its own way unless told to raise them.
        sys.argv = [f"simulmask {name}", *arguments]
        os.environ["HYDRA_FULL_ERROR"] = "1"
        warnings.formatwarning = lambda message, *_, **__: f"simulmask: {message}\n"
        # From Python 3.14, argparse refuses the lazy help text of one of Hydra 1.3's flags.
        argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
        try:
            hydra.main(str(CONFIG_DIR), primary, version_base="1.3")(task)()
        finally:
            build.forget_models()


@collecting_warnings()
def _run(name: str, config: DictConfig, swept: set[str]) -> None:
    """One setting. In a sweep, one that fails lets the others go on, and is raised at the end."""
    command = import_module(f"simulmask.cli.{name}")
    if OmegaConf.get_type(config) is not COMMANDS[name].schema:
        raise InputError(f"a config of your own must begin with 'defaults: [{name}, _self_]'")
    for warning in unread_settings(config, COMMANDS[name].schema):
        warn(warning)
    if not (sweeps.is_sweep() and "wandb" in config):
        with errors_in_a_line(name):  # here too, or Hydra would add a line of its own
            command.run(config)
        return
    sweeps.enter_setting(config, swept)
    try:
        command.run(config)
    except InputError as error:
        complain(f"{config.output_dir}: {error}")
        raise InputError(f"not every setting ran; the first to fail: {error}") from None


@contextmanager
def errors_in_a_line(command: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        # Python flushes stdout once more at exit; the reader has gone.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
    except (HydraException, OmegaConfBaseException) as error:
        complain(explain(error, command))
        sys.exit(2)
    except (InputError, OSError) as error:
        complain(first_line(error))
        sys.exit(2)
    except Exception as error:
        if not (trace := raised_in_users_code(error)):
            raise
        print(trace, end="", file=sys.stderr)
        sys.exit(2)
