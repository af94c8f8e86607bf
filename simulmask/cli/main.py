"""Entry point: pick the command, let Hydra compose its settings, and report errors in a line."""

import argparse
import atexit
import gc
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simulmask import __version__
from simulmask.cli import build, completion, sweeps
from simulmask.cli.composing import declare, describe_command, parse
from simulmask.cli.conf_folder import CONFIG_DIR
from simulmask.cli.output import complain
from simulmask.cli.overrides import explain, quote_text_values
from simulmask.cli.stored_settings import primary_config
from simulmask.config.commands import COMMANDS
from simulmask.errors import InputError, first_line, raised_in_users_code
from simulmask.warning import collecting_warnings

_HELP = {"-h", "--help"}
OmegaConf.register_new_resolver("sweep_folder", sweeps.sweep_folder)
OmegaConf.register_new_resolver("gpus_per_job", sweeps.gpus_per_job)


def usage() -> str:
    commands = "\n".join(f"  {name:<11}{kind.__doc__}" for name, kind in COMMANDS.items())
    return (
        f"usage: simulmask COMMAND [KEY=VALUE ...]\n\n{commands}\n\n"
        "'simulmask COMMAND --help' lists a command's settings. For example:\n"
        "  simulmask eval policy.k=3 target_lang=fr data.source=test.en data.reference=test.fr"
    )


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in (*_HELP, "help", "--version"):
        print(__version__ if name == "--version" else usage())
        return

    # Importing torch makes a million objects that stay. Searching them for cycles, again and
    # again and once more at exit, takes seconds.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    with errors_in_a_line(name):
        if completion.FLAGS & {name, *arguments}:
            print(answer := completion.answer(arguments), end="\n" * bool(answer))
            return
        if name not in COMMANDS:
            raise InputError(f"unknown command {name!r}: use {', '.join(COMMANDS)}")
        declare(name)
        if _HELP & {*arguments}:  # Hydra's own takes seconds, to list groups that are not ours
            print(describe_command(name))
            arguments = [*(typed for typed in arguments if typed not in _HELP), "--cfg=job"]
        arguments, primary = quote_text_values(arguments, COMMANDS[name]), name
        if name in ("eval", "tune", "trace"):
            primary, arguments = primary_config(name, arguments)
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
    if not (sweeps.is_sweep() and "wandb" in config):
        with errors_in_a_line(name):  # here too, or Hydra would add a line of its own
            command.run(parse(name, config))
        return
    sweeps.enter_setting(config, swept)
    try:
        command.run(parse(name, config))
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
