"""The tokens around the source and the target."""

import re
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, cast

from jinja2 import TemplateError

from simulmask.errors import InputError, first_line
from simulmask.text.languages import Language
from simulmask.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

SOURCE = "{source}"
PLAIN_TEMPLATE = (
    "Translate from {source_lang} to {target_lang}.\n{source_lang}: {source}\n{target_lang}:"
)
CHAT_TEMPLATE = "Translate from {source_lang} to {target_lang}: {source}"
CHAT_SYSTEM = "You are a translator. Reply with the {target_lang} translation only."
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Prompt:
    """A sentence is prefix, source, separator, target."""

    prefix: tuple[int, ...]
    separator: tuple[int, ...]
    # Encoder-decoder models only: what closes the encoder's input. The separator then starts
    # the decoder's.
    source_end: tuple[int, ...] = ()

    @classmethod
    def from_text(cls, text: str, vocabulary: Vocabulary) -> "Prompt":
        """From the whole prompt as the model sees it, with `{source}` in it."""
        before, after = text.split(SOURCE)
        # Words bring their own leading space; a second one would be a token of its own.
        return cls(
            vocabulary.encode_markup(before.rstrip(" "), opens_text=True),
            vocabulary.encode_markup(after.rstrip(" ")),
        )

    def describe(self, vocabulary: Vocabulary) -> dict[str, str]:
        """Each part as text, for the record."""
        parts = asdict(self).items()
        return {
            name: cast(str, vocabulary.tokenizer.decode(list(ids))) for name, ids in parts if ids
        }


@dataclass(frozen=True)
class Wording:
    """How to ask for a translation. What is left None suits the model.

    `template` holds `{source}` once, and may hold `{source_lang}` and `{target_lang}`. In a chat
    it is the user's turn, after the `system` message; otherwise it is the whole prompt.
    """

    template: str | None = None
    system: str | None = None
    chat: bool | None = None

    def __post_init__(self) -> None:
        if self.template is not None and self.template.count(SOURCE) != 1:
            raise InputError(f"prompt.template must hold {SOURCE} exactly once")
        if SOURCE in (self.system or ""):
            raise InputError(f"{SOURCE} belongs in prompt.template, not in prompt.system")
        for name in _PLACEHOLDER.findall(f"{self.template} {self.system}"):
            if name not in ("source", "source_lang", "target_lang"):
                raise InputError(
                    f"the prompt holds {{{name}}}; "
                    "it may hold {source}, {source_lang} and {target_lang}"
                )

    def render(self, vocabulary: Vocabulary, source: Language, target: Language) -> str:
        """The prompt of a decoder-only model, control tokens included, around `{source}`."""
        tokenizer = vocabulary.tokenizer
        if self.chat and not tokenizer.chat_template:
            raise InputError("this model has no chat template: set prompt.chat=false")
        if tokenizer.chat_template and self.chat is not False:
            system = CHAT_SYSTEM if self.system is None else self.system
            user = self.template or CHAT_TEMPLATE
            return _chat(tokenizer, fill(system, source, target), fill(user, source, target))
        start = "".join(tokenizer.convert_ids_to_tokens(list(vocabulary.frame()[0])))
        lines = filter(None, [self.system, self.template or PLAIN_TEMPLATE])
        return start + fill("\n".join(lines), source, target)


def fill(template: str, source: Language, target: Language) -> str:
    return template.replace("{source_lang}", source.name).replace("{target_lang}", target.name)


def _chat(tokenizer: "PreTrainedTokenizerBase", system: str, user: str) -> str:
    def apply(**turns: str) -> str:
        messages = [{"role": role, "content": text} for role, text in turns.items() if text]
        text = tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return cast(str, text)

    # Some templates reject the system role, and some leave it out without a word.
    try:
        if system.strip() in (text := apply(system=system, user=user)):
            return text
    except TemplateError:
        pass
    try:
        return apply(user=f"{system}\n\n{user}".lstrip())
    except TemplateError as error:
        raise InputError(
            f"the model's chat template failed ({first_line(error)}): set prompt.chat=false"
        ) from error
