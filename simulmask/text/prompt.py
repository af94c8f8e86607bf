"""The tokens around the source and the target."""

import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, cast

from jinja2 import TemplateError

from simulmask.errors import InputError, first_line
from simulmask.text.languages import Language
from simulmask.text.units import Unit
from simulmask.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

SOURCE = "{source}"
_REPLY = "{target}"
PLAIN_TEMPLATE = (
    "Translate from {source_lang} to {target_lang}.\n{source_lang}: {source}\n{target_lang}:"
)
CHAT_TEMPLATE = "Translate from {source_lang} to {target_lang}: {source}"
CHAT_SYSTEM = "You are a translator. Reply with the {target_lang} translation only."
_PLACEHOLDER = re.compile(r"(?<!\$)\{([^\W\d]\w*)\}")  # `{5}` and `${x}` are text


@dataclass(frozen=True)
class PromptText:
    """A prompt as the model sees it, control tokens included."""

    opening: str  # with `{source}` in it
    next_turn: str = ""  # conversational models only: between target text and more source


@dataclass(frozen=True)
class Prompt:
    """A sentence is prefix, source, separator, target."""

    prefix: tuple[int, ...]
    separator: tuple[int, ...]
    # Encoder-decoder models only: what closes the encoder's input. The separator then starts
    # the decoder's.
    source_end: tuple[int, ...] = ()
    next_turn: tuple[int, ...] = ()

    @classmethod
    def from_text(cls, text: PromptText, vocabulary: Vocabulary) -> "Prompt":
        before, after = text.opening.split(SOURCE)
        # Words bring their own leading space; a second one would be a token of its own.
        return cls(
            prefix=vocabulary.encode_markup(before.rstrip(" "), opens_text=True),
            separator=vocabulary.encode_markup(after.rstrip(" ")),
            next_turn=vocabulary.encode_markup(text.next_turn.rstrip(" ")),
        )

    def encode_target(self, text: str, vocabulary: Vocabulary, unit: Unit) -> tuple[int, ...]:
        """A whole target as the model should write it after the separator, end token included."""
        is_spaced = unit is Unit.WORD and not vocabulary.decode(self.separator)[-1:].isspace()
        # A chat model ends its turn with the token that ended the user's.
        ends = (*self.separator, vocabulary.tokenizer.eos_token_id, *sorted(vocabulary.end_ids))
        end = next((token for token in ends if token in vocabulary.end_ids), None)
        if end is None:
            raise InputError("this model has no end token, so it cannot learn to stop")
        return *vocabulary.encode(f" {text}" if is_spaced else text), end

    def describe(self, vocabulary: Vocabulary) -> dict[str, str]:
        """Each part as text, for the record."""
        parts = asdict(self).items()
        return {
            name: cast(str, vocabulary.tokenizer.decode(list(ids))) for name, ids in parts if ids
        }


@dataclass(frozen=True)
class Wording:
    """How to ask for a translation. What is left None suits the model.

    Args:
        template: holds `{source}` once, and may hold `{source_lang}` and `{target_lang}`. In a
            chat it is the user's turn; otherwise it is the whole prompt.
        system: goes before it.
        chat: whether to use the tokenizer's chat template.
        add_bos: whether the prompt opens with the BOS token.

    Example:
        >>> prompt = Wording("translate English to French: {source}")
        >>> translator.translate(["Thanks"], prompt=prompt)[0].text
        'Merci'
    """

    template: str | None = None
    system: str | None = None
    chat: bool | None = None
    add_bos: bool | None = None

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

    def render(
        self, vocabulary: Vocabulary, source: Language, target: Language, *, turns: bool = False
    ) -> PromptText:
        """The prompt of a decoder-only model."""
        text = self._render(vocabulary, source, target, turns)
        if self.add_bos is None:
            return text
        bos = vocabulary.tokenizer.bos_token or ""
        if self.add_bos and not bos:
            raise InputError("this model has no BOS token: leave prompt.add_bos out")
        opening = text.opening.removeprefix(bos)
        return PromptText(bos + opening if self.add_bos else opening, text.next_turn)

    def _render(
        self, vocabulary: Vocabulary, source: Language, target: Language, turns: bool
    ) -> PromptText:
        tokenizer = vocabulary.tokenizer
        if self.chat and not tokenizer.chat_template:
            raise InputError("this model has no chat template: set prompt.chat=false")
        if tokenizer.chat_template and self.chat is not False:
            system = fill(CHAT_SYSTEM if self.system is None else self.system, source, target)
            user = fill(self.template or CHAT_TEMPLATE, source, target)
            opening = _open_chat(tokenizer, system, user)
            if not turns:
                return PromptText(opening)
            chat = _apply(tokenizer, [("user", user), ("assistant", _REPLY), ("user", SOURCE)])
            return PromptText(opening, chat.split(_REPLY)[1].split(SOURCE)[0])
        start = "".join(tokenizer.convert_ids_to_tokens(list(vocabulary.frame()[0])))
        lines = filter(None, [self.system, self.template or PLAIN_TEMPLATE])
        text = fill("\n".join(lines), source, target)
        # Each further turn repeats the line on which the source stands.
        label = text.split(SOURCE)[0].rpartition("\n")[2]
        return PromptText(start + text, f"\n{label}" if turns else "")


def fill(template: str, source: Language, target: Language) -> str:
    return template.replace("{source_lang}", source.name).replace("{target_lang}", target.name)


def _open_chat(tokenizer: "PreTrainedTokenizerBase", system: str, user: str) -> str:
    # Some templates reject the system role, and some leave it out without a word.
    with suppress(InputError):
        if system.strip() in (text := _apply(tokenizer, [("system", system), ("user", user)])):
            return text
    return _apply(tokenizer, [("user", f"{system}\n\n{user}".lstrip())])


def _apply(tokenizer: "PreTrainedTokenizerBase", turns: list[tuple[str, str]]) -> str:
    messages = [{"role": role, "content": text} for role, text in turns if text]
    try:
        text = tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
    except TemplateError as error:
        raise InputError(
            f"the model's chat template failed ({first_line(error)}): set prompt.chat=false"
        ) from error
    return cast(str, text)
