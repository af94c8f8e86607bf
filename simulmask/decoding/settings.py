"""How a sentence is to be translated."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from simulmask.config.decoding import OutputOptions
from simulmask.config.logits import Logits
from simulmask.config.task import LanguageOptions
from simulmask.declaring import setting, takes
from simulmask.decoding.search import Greedy, Search
from simulmask.policies import Policy, WaitK
from simulmask.text.prompt import Wording


class Settings(OutputOptions, LanguageOptions):
    """How to translate a sentence. A translator has defaults, and any sentence may override them.

    The languages, `prompt` and `fields` say what to ask the model; None takes its `Setup`'s.
    The `policy` is wait-3 by default, and the `search` greedy. `seed` stands in for the search's
    own. The others are as for the commands.

    Example:
        >>> translator.settings.override(target_lang="fr", seed=1).target_lang
        'fr'
    """

    prompt: Wording | None = setting()
    fields: Mapping[str, Any] | None = setting()
    policy: Policy | None = setting()
    search: Search | None = setting()
    logits: Logits | None = setting()
    seed: int | None = setting(least=0)

    @property
    def tail_mask(self) -> int | None:
        """`tail`, or else what the policy asks for."""
        return self.policy.tail_mask() if self.tail is None and self.policy else self.tail

    def override(self, **changes: Any) -> "Settings":
        """These settings with others in their place. None changes nothing; `fields` add up."""
        if unknown := changes.keys() - self.__dataclass_fields__.keys():
            known = ", ".join(self.__dataclass_fields__)
            raise TypeError(f"{min(unknown)!r} is no setting of a sentence; these are: {known}")
        if self.fields and changes.get("fields"):
            changes["fields"] = {**self.fields, **changes["fields"]}
        return replace(self, **{key: value for key, value in changes.items() if value is not None})


DEFAULTS = Settings(policy=WaitK(), search=Greedy(), logits=Logits())


takes_settings = takes(Settings)
