"""What becomes of a source that is in another language than the one assumed."""

from collections.abc import Callable

from simulmask.errors import InputError
from simulmask.models.setup import Setup
from simulmask.text.languages import Language
from simulmask.warning import warn


def setup_for_found(
    found: Language,
    name: str,
    pair: tuple[Language, Language],
    resolve: Callable[[str], Setup],
    *,
    is_speech: bool = False,
) -> Setup:
    """`resolve`'s setup for the language found in `name`, if the model has that pair."""
    assumed, target = pair
    looks = f"{name} sounds {found.name}" if is_speech else f"the text of {name} looks {found.name}"
    way_out = f"if it is {assumed.name}, set source_lang={assumed.code}"
    if found.base_code == target.base_code:
        raise InputError(f"{looks}, which is the target_lang; {way_out}")
    try:
        setup = resolve(found.code)
    except InputError as error:
        raise InputError(f"{looks} ({way_out}), but {error}") from None
    warn(f"{looks}, so source_lang={found.code} is used")
    return setup
