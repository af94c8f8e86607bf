"""A talk's standing text, such as its abstract or its terms."""

from pathlib import Path

from simulmask.errors import InputError
from simulmask.files import read_text
from simulmask.models.setup import Setup
from simulmask.text.source import MAX_CHARACTERS
from simulmask.text.units import clean

_ROOM_FOR_A_SENTENCE = 128  # source tokens


def read_about(path: Path, setup: Setup, typed: str | None) -> str:
    """A file's text, after what was typed as `about`. It has to suit the model."""
    about = clean(f"{typed or ''} {read_text(path)}")
    check_about(about, setup, str(path))
    return about


def check_about(about: str, setup: Setup, name: str = "about") -> None:
    """Raises InputError if the model takes none, or if it would crowd out the sentences."""
    if not about:
        return
    least = min(_ROOM_FOR_A_SENTENCE, setup.layout.max_source_tokens // 2)
    setup.amended(about=about[0])  # so that only its length is left to object to
    if len(about) > MAX_CHARACTERS:
        raise InputError(f"{name} has more than {MAX_CHARACTERS} characters: shorten it")
    try:
        room = setup.amended(about=about).layout.max_source_tokens
    except InputError:
        room = 0
    if room < least:
        raise InputError(
            f"{name} is too long for this model: its {len(setup.vocabulary.encode(about))} tokens "
            f"leave fewer than {least} for a sentence; shorten it"
            + (", or raise position_offset" if setup.task.positions == "group" else "")
        )
