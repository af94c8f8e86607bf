"""What a tokenizer's chat template makes of a conversation."""

import inspect
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any, cast

from jinja2 import TemplateError

from simulmask.errors import InputError, first_line
from simulmask.text.vocabulary import Vocabulary

Turn = tuple[str, str]  # role, text
_TODAY = date(2025, 1, 1)  # for templates that write the date: a prompt must not change overnight
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_ASKED, _REPLY, _ASKED_AGAIN = "{asked}", "{reply}", "{again}"
_OPEN_THOUGHT = re.compile(r"<(think|thinking|reasoning)>(\s*)$")


@dataclass(frozen=True)
class Chat:
    vocabulary: Vocabulary
    arguments: Mapping[str, Any]  # variables of the template
    part_arguments: Mapping[str, Any]  # if any, a user's text goes in as a part that has them
    shows_empty_system: bool = False

    def __post_init__(self) -> None:
        own = inspect.signature(self.vocabulary.tokenizer.apply_chat_template).parameters
        template = str(self.vocabulary.tokenizer.chat_template)
        for name in self.arguments:
            if name in (*own, "messages") or name not in template:
                raise InputError(f"prompt.chat_args: this chat template has no variable {name!r}")

    @property
    def ends_turns(self) -> bool:
        """False for a base model that only carries its sibling's template: it ends no turn."""
        with suppress(InputError, IndexError):
            ids = self.vocabulary.encode_markup(self.between_turns())
            marks = set(filter(self.vocabulary.is_silent, ids))
            return not marks or bool(marks & self.vocabulary.end_ids)
        return True

    @property
    def ends_last_turn(self) -> bool:
        """True if an end token closes the last answer. gpt-oss has another for earlier ones."""
        with suppress(InputError):
            ids = self.vocabulary.encode_markup(self._answered().partition(_REPLY)[2])
            return next(filter(self.vocabulary.is_silent, ids), None) in self.vocabulary.end_ids
        return False

    def opening(self, system: str, turns: Sequence[Turn]) -> str:
        """Up to where the model answers the last turn."""
        # Some templates reject the system role, and some leave it out without a word.
        with suppress(InputError):
            if system.strip() in (text := self._render([("system", system), *turns])):
                return text
        (role, first), *rest = turns
        return self._render([(role, f"{system}\n\n{first}".lstrip()), *rest])

    def past_thinking(self) -> str:
        """What follows an opening, for a reasoning model to go straight to its answer."""
        asking = self._render([("user", _ASKED)]).partition(_ASKED)[2]
        if match := _OPEN_THOUGHT.search(asking):
            return f"{match[2]}</{match[1]}>\n\n"
        with suppress(InputError):  # an answer may have a channel of its own
            lead = self._answered().partition(_ASKED)[2].partition(_REPLY)[0]
            return lead[len(asking) :] if lead.startswith(asking) else ""
        return ""

    def between_turns(self) -> str:
        """From the end of an answer to the user's next words."""
        text = self._render([("user", _ASKED), ("assistant", _REPLY), ("user", _ASKED_AGAIN)])
        return text.split(_REPLY)[1].split(_ASKED_AGAIN)[0]

    def _answered(self) -> str:
        return self._render([("user", _ASKED), ("assistant", _REPLY)], is_open=False)

    def _render(self, turns: Sequence[Turn], *, is_open: bool = True) -> str:
        messages: Any = [
            {"role": role, "content": self._content(role, text)}
            for role, text in turns
            if text or self.shows_empty_system
        ]
        tokenizer = self.vocabulary.tokenizer
        variables = {"enable_thinking": False, "add_generation_prompt": is_open, **self.arguments}
        try:
            # transformers turns a function among the variables into text, so the call is replaced.
            template = _CLOCK.sub(
                lambda call: repr(_TODAY.strftime(call[2])), tokenizer.get_chat_template()
            )
            text = tokenizer.apply_chat_template(
                messages, chat_template=template, tokenize=False, **variables
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise InputError(
                f"the model's chat template failed ({first_line(error)}): set prompt.chat=false"
            ) from error
        return cast(str, text)

    def _content(self, role: str, text: str) -> Any:
        is_part = self.part_arguments and role == "user"
        return [{"type": "text", **self.part_arguments, "text": text}] if is_part else text
