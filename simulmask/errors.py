"""The error for anything a user can mend."""


class InputError(ValueError):
    """Bad data or settings. The message is one line that names the cause."""


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")


def first_line(error: BaseException) -> str:
    """The gist of another library's error, which may run to a page."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
