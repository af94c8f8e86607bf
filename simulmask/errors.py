"""The error for anything a user can mend."""

import os
import re
import site
import sysconfig
from importlib.util import find_spec
from traceback import TracebackException

# The files through which a user's code is called.
_CALLERS = re.compile(
    rf"{re.escape(os.path.dirname(__file__) + os.sep)}|<frozen |.*[/\\](hydra|importlib)[/\\]"
)


class InputError(ValueError):
    """Bad data or settings. The message is one line that names the cause."""


class NoTargetLanguage(InputError):
    """Neither the settings nor the model name one, though a corpus still may."""


def require_extra(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise InputError(f"this needs the {extra} extra: pip install '.[{extra}]'")


def first_line(error: BaseException) -> str:
    """The gist of another library's error, which may run to a page."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def summary(error: BaseException) -> str:
    """One line, with the error's type unless it is an `InputError`."""
    kind, line = type(error).__name__, first_line(error)
    return line if isinstance(error, InputError) or line == kind else f"{kind}: {line}"


def raised_in_users_code(error: BaseException) -> str | None:
    """Its traceback from where it entered a file that is neither ours nor installed, if it did."""
    trace = TracebackException.from_exception(error)
    installed = *site.getsitepackages(), sysconfig.get_path("stdlib"), "<"
    while trace.stack and (
        _CALLERS.match(name := trace.stack[0].filename) or name.startswith(installed)
    ):
        del trace.stack[0]
    return "".join(trace.format(chain=False)) if trace.stack else None


def users_traceback(error: BaseException) -> str | None:
    """From where the error's way left this package. None if it never did, or is an `InputError`."""
    trace = TracebackException.from_exception(error)
    while trace.stack and _CALLERS.match(trace.stack[0].filename):
        del trace.stack[0]
    if isinstance(error, InputError) or not (trace.stack or isinstance(error, SyntaxError)):
        return None
    return "".join(trace.format(chain=False))
