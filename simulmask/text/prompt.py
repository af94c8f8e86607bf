"""The tokens around the source and the target."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

from simulmask.errors import InputError
from simulmask.text.chat import Chat
from simulmask.text.languages import Language
from simulmask.text.units import Unit, clean
from simulmask.text.vocabulary import Vocabulary

SOURCE = "{source}"
ABOUT = "_about"
PLAIN_TEMPLATE = (
    "Translate from {source_lang} to {target_lang}.\n{source_lang}: {source}\n{target_lang}:"
)
CHAT_TEMPLATE = "Translate from {source_lang} to {target_lang}: {source}"
CHAT_SYSTEM = "You are a translator. Reply with the {target_lang} translation only."
# An untuned model gets lines with labels, and the start of its answer: it then translates at once.
STEERING_TEMPLATE = "Translate from {source_lang} to {target_lang}.\n{source_lang}: {source}"
STEERING_ANSWER = "{target_lang}:"
# Of the defaults. What was stored under an earlier one goes on being prompted as it was then.
# 2: the forced answer and the stop. 3: marks, system turns and offsets as each model was trained,
# and earlier sentences as turns.
EDITION = 3
# Nothing in their files says that they were trained without a system turn, or with an empty one.
_NO_SYSTEM, _EMPTY_SYSTEM = "towerinstruct", "eurollm"
_LANGUAGE_CODES = {"source_lang_code": "{source_code}", "target_lang_code": "{target_code}"}
_BUILT_IN = ("source", "source_lang", "target_lang", "source_code", "target_code")
_PLACEHOLDER = re.compile(r"(?<!\$)\{([^\W\d]\w*)\}")  # `{5}` and `${x}` are text


@dataclass(frozen=True)
class PromptText:
    """A prompt as the model sees it, control tokens included. Users' text is not yet filled in."""

    opening: str  # with `{source}` in it
    next_turn: str = ""  # conversational models only: between target text and more source
    stop: Sequence[str] = ()
    # From a finished sentence to the next one's source. It follows from the rest.
    between: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True)
class Prompt:
    """A sentence is prefix, source, separator, target."""

    prefix: tuple[int, ...]
    separator: tuple[int, ...]
    # Encoder-decoder models only: what closes the encoder's input. The separator then starts
    # the decoder's.
    source_end: tuple[int, ...] = ()
    next_turn: tuple[int, ...] = ()
    between: tuple[int, ...] = ()
    closing: tuple[int, ...] = ()  # the end marker, which follows a source once it is over

    @classmethod
    def from_text(
        cls, text: PromptText, vocabulary: Vocabulary, values: Mapping[str, str]
    ) -> "Prompt":
        """`values` go in at their placeholders, and stay text whatever they look like."""

        def encode(markup: str, *, opens_text: bool = False) -> tuple[int, ...]:
            # Words bring their own leading space; a second one would be a token of its own.
            markup, ids, start = markup.rstrip(" "), list[int](), 0
            for match in (found for found in _PLACEHOLDER.finditer(markup) if found[1] in values):
                before = markup[start : match.start()]
                bare = before.rstrip(" ")
                ids += vocabulary.encode_markup(bare, opens_text=opens_text and not start)
                if value := clean(values[match[1]]):
                    ids += vocabulary.encode(before[len(bare) :] + value)
                start = match.end()
            rest = vocabulary.encode_markup(markup[start:], opens_text=opens_text and not start)
            return *ids, *rest

        before, after = text.opening.split(SOURCE)
        later = {"next_turn": encode(text.next_turn), "between": encode(text.between)}
        return cls(encode(before, opens_text=True), encode(after), **later)

    def encode_target(self, text: str, vocabulary: Vocabulary, unit: Unit) -> tuple[int, ...]:
        """A whole target as the model should write it after the separator, end token included."""
        is_spaced = unit is Unit.WORD and not vocabulary.decode(self.separator)[-1:].isspace()
        ids = vocabulary.target_side.encode(f" {text}" if is_spaced else text)
        return *ids, self.end_id(vocabulary)

    def end_id(self, vocabulary: Vocabulary) -> int:
        # A chat model ends its turn with the token that ended the user's.
        ends = (*self.separator, vocabulary.tokenizer.eos_token_id, *sorted(vocabulary.end_ids))
        end = next((token for token in ends if token in vocabulary.end_ids), None)
        if end is None:
            raise InputError("this model has no end token, so it cannot learn to stop")
        return end

    def describe(self, vocabulary: Vocabulary) -> dict[str, str]:
        """Each part as text, for the record."""
        parts = asdict(replace(self, between=())).items()
        return {
            name: cast(str, vocabulary.tokenizer.decode(list(ids))) for name, ids in parts if ids
        }


@dataclass(frozen=True)
class Wording:
    """How to ask for a translation. What is left None suits the model.

    Any of its texts may hold `{source_lang}`, `{target_lang}`, `{source_code}` and
    `{target_code}`. Another name in braces is a field, which each sentence has to bring.

    Args:
        template: holds `{source}` once. In a chat it is the user's turn, else the whole prompt.
        system: goes before it.
        chat: whether to use the tokenizer's chat template.
        add_bos: whether the prompt opens with the BOS token.
        answer: the start of the model's answer, which is forced, and is no part of the output.
        examples: (source, target) pairs, shown as if the model had translated them.
        stop: texts that end the sentence, and are not written.
        chat_args: variables for the chat template.
        part_args: for a chat template that wants the user's text as a part with more keys.

    Example:
        >>> prompt = Wording("translate English to {tongue}: {source}")
        >>> translator.translate(["Thanks"], prompt=prompt, fields={"tongue": "French"})[0].text
        'Merci'
    """

    template: str | None = None
    system: str | None = None
    chat: bool | None = None
    add_bos: bool | None = None
    answer: str | None = None
    examples: Sequence[Sequence[str]] | None = None
    stop: Sequence[str] | None = None
    chat_args: Mapping[str, Any] | None = field(default=None, hash=False)
    part_args: Mapping[str, Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if self.template is not None and self.template.count(SOURCE) != 1:
            raise InputError(f"prompt.template must hold {SOURCE} exactly once")
        if SOURCE in f"{self.system} {self.answer}":
            raise InputError(f"{SOURCE} belongs in prompt.template, not in .system or .answer")
        if self.stop is not None:
            stop = _texts([self.stop] if isinstance(self.stop, str) else self.stop)
            if stop is None:
                raise InputError("prompt.stop must be a list of texts, none of them empty")
            object.__setattr__(self, "stop", stop)
        if self.examples is not None:
            pairs = tuple(map(_texts, self.examples))
            if not all(pair and len(pair) == 2 for pair in pairs):
                raise InputError("prompt.examples must be a list of [source, target] pairs")
            object.__setattr__(self, "examples", pairs)

    @property
    def field_names(self) -> list[str]:
        names = _PLACEHOLDER.findall(f"{self.system} {self.template} {self.answer}")
        return [name for name in dict.fromkeys(names) if name not in _BUILT_IN]

    def values(self, fields: Mapping[str, str]) -> dict[str, str]:
        """The users' text for each placeholder that `render` leaves."""
        shown = enumerate(chain.from_iterable(self.examples or ()))
        named = {name: fields.get(name, "") for name in self.field_names}
        return named | {f"_example{number}": text for number, text in shown}

    def render(
        self,
        vocabulary: Vocabulary,
        source: Language,
        target: Language,
        *,
        turns: bool = False,
        edition: int = EDITION,
        is_tuned: bool = False,
        has_about: bool = False,
    ) -> PromptText:
        """The prompt of a decoder-only model. It may hold the placeholder `ABOUT`."""
        tokenizer, own = vocabulary.tokenizer, self
        if self.chat and not tokenizer.chat_template:
            raise InputError("this model has no chat template: set prompt.chat=false")
        if "source_lang_code" in str(tokenizer.chat_template) and self.chat is not False:
            # TranslateGemma's writes the instruction itself.
            own = own.or_else(template=SOURCE, system="", part_args=_LANGUAGE_CODES)
        is_steered = own.template is None and edition > 1 and not (is_tuned or turns)
        own = own.or_else(stop=["\n"] if is_steered or own.examples else [])
        name = Path(tokenizer.name_or_path).name.lower() if edition > 2 and not is_tuned else ""
        arguments = _filled(own.chat_args, source, target)
        parts = _filled(own.part_args, source, target)
        chat = Chat(vocabulary, arguments, parts, shows_empty_system=_EMPTY_SYSTEM in name)
        is_chat = tokenizer.chat_template and (
            self.chat or edition == 1 or chat.ends_turns or (edition > 2 and chat.ends_last_turn)
        )
        if is_chat and self.chat is not False:
            if _NO_SYSTEM in name or _EMPTY_SYSTEM in name:
                own = own.or_else(system="")
            if is_steered:
                own = own.or_else(template=STEERING_TEMPLATE, answer=STEERING_ANSWER)
            own = own.or_else(template=CHAT_TEMPLATE, system=CHAT_SYSTEM)._about(has_about)
            text = own._chat(chat, source, target, skips_thinking=edition > 1)
            next_turn, between = chat.between_turns() if turns else "", "\n"
            with suppress(InputError, IndexError):  # some templates take only one turn
                between = chat.between_turns()
            between += _label(fill(own.template or "", source, target))
        else:
            start = "".join(tokenizer.convert_ids_to_tokens(list(vocabulary.frame()[0])))
            text = start + own.or_else(template=PLAIN_TEMPLATE)._about(has_about).plain(
                source, target
            )
            between = f"\n{_label(text[len(start) :])}"
            next_turn = between if turns else ""
        if self.add_bos is not None:
            if not (bos := tokenizer.bos_token or "") and self.add_bos:
                raise InputError("this model has no BOS token: leave prompt.add_bos out")
            text = bos * self.add_bos + text.removeprefix(bos)
        return PromptText(text, next_turn, own.stop or (), between)

    def plain(self, source: Language, target: Language) -> str:
        """Without a chat template."""
        if self.chat_args or self.part_args:
            raise InputError("prompt.chat_args and .part_args have no effect without a chat")
        asking = " ".join(filter(None, [(self.template or "").rstrip(" "), self.answer]))
        shots = [f"{_asked(asking, text)} {reply}\n" for text, reply in self._shots()]
        return fill("\n".join(filter(None, [self.system, *shots, asking])), source, target)

    def or_else(self, **defaults: Any) -> "Wording":
        """With these in the place of what is None."""
        lacking = {key: value for key, value in defaults.items() if vars(self)[key] is None}
        return replace(self, **lacking)

    def _about(self, has_about: bool) -> "Wording":
        line = f"{self.system or ''}\nAbout this talk: {{{ABOUT}}}".lstrip()
        return replace(self, system=line) if has_about else self

    def _chat(self, chat: Chat, source: Language, target: Language, skips_thinking: bool) -> str:
        system, asking, answer = (
            fill(text or "", source, target) for text in (self.system, self.template, self.answer)
        )
        turns = []
        for text, reply in self._shots():
            turns += [("user", _asked(asking, text)), ("assistant", f"{answer} {reply}".lstrip())]
        opening = chat.opening(system, [*turns, ("user", asking)])
        if opening.count(SOURCE) != 1:
            raise InputError("the model's chat template drops the source: set prompt.chat=false")
        thinks = (self.chat_args or {}).get("enable_thinking")
        return opening + (chat.past_thinking() if skips_thinking and not thinks else "") + answer

    def _shots(self) -> list[tuple[str, str]]:
        numbers = range(0, 2 * len(self.examples or ()), 2)
        return [(f"{{_example{number}}}", f"{{_example{number + 1}}}") for number in numbers]


def fill(template: str, source: Language, target: Language) -> str:
    for side, language in {"source": source, "target": target}.items():
        template = template.replace(f"{{{side}_lang}}", language.name)
        template = template.replace(f"{{{side}_code}}", language.code)
    return template


def _filled(arguments: Mapping[str, Any] | None, *languages: Language) -> dict[str, Any]:
    given = (arguments or {}).items()
    return {key: fill(arg, *languages) if isinstance(arg, str) else arg for key, arg in given}


def _label(template: str) -> str:
    """What stands before the source on its line. Each further turn repeats it."""
    return template.split(SOURCE)[0].rpartition("\n")[2]


def _asked(template: str, placeholder: str) -> str:
    return template.replace(SOURCE, placeholder)


def _texts(given: object) -> tuple[str, ...] | None:
    if isinstance(given, list | tuple) and all(isinstance(text, str) and text for text in given):
        return tuple(given)
    return None
