"""Reading our own records, which may be damaged, or of a newer format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from simulmask.errors import InputError, first_line
from simulmask.files import read_text


def newer_format(path: Path) -> InputError:
    return InputError(f"{path} was written by a newer simulmask: upgrade to read it")


@contextmanager
def stored_json(path: Path, version: int | None, advice: str = "") -> Iterator[dict[str, Any]]:
    """A record's content, up to that format version. If using it fails, it counts as damaged."""
    try:
        stored = json.loads(read_text(path))
        if not (version and stored.pop("format_version") > version):
            yield stored
            return
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {advice or first_line(error)}") from error
    raise newer_format(path)


def job_record(path: Path) -> dict[str, Any] | None:
    """The JSON record of a job's settings, if that is there and ours."""
    with suppress(ValueError):
        record = json.loads(read_text(path))
        if isinstance(record, dict) and {"format_version", "settings"} <= record.keys():
            return record
    return None
