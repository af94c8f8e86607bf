"""A model behind an OpenAI-compatible completions server, such as vLLM, SGLang or llama.cpp."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from simulmask.config.task import ModelConfig
from simulmask.errors import InputError, first_line, require_extra
from simulmask.models.architecture import text_config
from simulmask.models.capabilities import Capabilities, Capability
from simulmask.models.loading import ModelCard
from simulmask.text.vocabulary import PARTIAL_CHARACTER

KEY_VARIABLE = "SIMULMASK_API_KEY"  # not OPENAI_API_KEY, which is meant for another host
ALTERNATIVES = 20  # for each token; the most that vLLM gives by default
SERVED = Capabilities(frozenset({Capability.PROBABILITIES}), "a local model, not model.url")
_RETRIES = 4  # the client backs off between them, or waits as the server asks
_FORCE = 100  # the largest logit_bias
_ID_MARK = "token_id:"
_NOT_UTF8 = "Failed to parse input"  # llama.cpp's error 500, for a text with part of a character
_OWN_HEADERS = "accept", "authorization", "content-type", "user-agent"
_PROBE = "One, two, three, four,"


class ServerDown(InputError):
    """No sentence can be served, for now."""


class Position(NamedTuple):
    """One place in a completion."""

    token: int  # the server's choice
    likeliest: dict[int, float]  # log-probabilities, with no likelier token left out


class ServedModel:
    """Its tokenizer is local. It takes token ids, so the server applies no template of its own."""

    def __init__(self, config: ModelConfig, card: ModelCard) -> None:
        if card.config.is_encoder_decoder:
            raise InputError(
                f"model.url takes a decoder-only model, not {config.name}: set model.name to "
                "the one that the server has"
            )
        require_extra("remote", "openai")
        import openai

        self.config, self._vocabulary = config, card.vocabulary
        self.vocabulary_size: int = text_config(card.config).vocab_size
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} must be one line of ASCII")
        self._client = openai.OpenAI(
            base_url=config.url,
            api_key="unused",
            max_retries=_RETRIES,
            timeout=config.timeout,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [_mark_as_final]}),
        )
        # The client would add what OPENAI_* variables hold.
        others = (name for name in self._client.default_headers if name.lower() not in _OWN_HEADERS)
        self._headers: dict[str, Any] = dict.fromkeys(others, openai.omit)
        self._headers["Authorization"] = f"Bearer {self._key or 'none'}"

    @cached_property
    def name(self) -> str:
        """That by which the server knows it."""
        with self._explained():
            names = [model.id for model in self._client.models.list(extra_headers=self._headers)]
        wanted = self.config.served_name or self.config.name
        if wanted in names or (len(names) == 1 and not self.config.served_name):
            return wanted if wanted in names else names[0]
        served = ", ".join(names) or "nothing"
        raise InputError(f"{self.config.url} serves {served}: choose with model.served_name")

    def check_tokenizer(self) -> None:
        """Under another one, our ids would be nonsense to the server."""
        choice = self._request(self._vocabulary.encode(_PROBE), 6, {})
        ours = self._vocabulary.decode(position.token for position in self._positions(choice))
        if PARTIAL_CHARACTER not in ours and not "".join(choice["text"].split()).startswith(
            "".join(ours.split())
        ):
            raise InputError(
                f"the server's {self.name} has another tokenizer than {self.config.name}: "
                "set model.name to the model that it serves"
            )

    def complete(self, ids: Sequence[int], most: int, banned: Collection[int]) -> list[Position]:
        """From one place up to `most`, greedily."""
        choice = self._request(ids, most, dict.fromkeys(banned, -_FORCE))
        if positions := self._positions(choice):
            return positions
        # llama.cpp tells nothing where it chooses part of a character, so it must choose another.
        if banned:
            ruled_out = dict.fromkeys([*banned, *self._parts_of_characters], -_FORCE)
            return self._positions(self._request(ids, 1, ruled_out))
        plain = self._vocabulary.encode("a")[0]
        (forced, *_) = self._positions(self._request(ids, 1, {plain: _FORCE}), forced=plain)
        return [forced._replace(token=max(forced.likeliest, key=forced.likeliest.__getitem__))]

    def _request(self, ids: Sequence[int], most: int, bias: Mapping[int, int]) -> dict[str, Any]:
        body = {
            "model": self.name,
            "prompt": list(ids),
            "max_tokens": most,
            "temperature": 0,
            "logprobs": ALTERNATIVES,
            "repetition_penalty": 1,  # or vLLM would take the model's default
            "return_token_ids": True,  # vLLM and SGLang
            "return_tokens_as_token_ids": True,  # vLLM
        } | ({"logit_bias": {str(token): push for token, push in bias.items()}} if bias else {})
        with self._explained():  # `completions.create` would check each id and score, slowly
            try:
                reply: Any = self._client.post(
                    "/completions", cast_to=object, body=body, options={"headers": self._headers}
                )
            except Exception as error:
                if _NOT_UTF8 in str(error):
                    return {"text": "", "logprobs": None, "count": 0}
                raise
            return {**reply["choices"][0], "count": reply["usage"]["completion_tokens"]}

    def _positions(self, choice: Mapping[str, Any], forced: int | None = None) -> list[Position]:
        with self._explained():
            given = choice["logprobs"] or {"content": []}
            if "content" in given:
                places = list(map(_by_ids, given["content"]))
            else:
                columns = given["tokens"], given["token_logprobs"], given["top_logprobs"]
                tokens = choice.get("token_ids") or map(self._id_of, columns[0])
                places = [
                    _by_texts(token, score, others, self._id_of)
                    for token, score, others in zip(tokens, *columns[1:], strict=True)
                ]
            if len(places) < choice["count"]:  # the rest is past a place that was left out
                parts = self._parts_of_characters
                places = list(takewhile(lambda place: place.token not in parts, places))
            if forced is not None and len(places[0].likeliest) > ALTERNATIVES:
                del places[0].likeliest[forced]
            return places

    @cached_property
    def _parts_of_characters(self) -> set[int]:
        tokens, decode = range(self.vocabulary_size), self._vocabulary.decode
        return {token for token in tokens if PARTIAL_CHARACTER in decode([token])}

    def _id_of(self, text: str) -> int | None:
        is_marked = text.startswith(_ID_MARK)
        return int(text.removeprefix(_ID_MARK)) if is_marked else self._ids_by_text.get(text)

    @cached_property
    def _ids_by_text(self) -> dict[str, int]:
        """Where a text means just one. SGLang shows part of a character as Latin-1."""
        tokenizer = self._vocabulary.tokenizer
        texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
        counts = Counter(texts)
        return {
            text: token
            for token, text in enumerate(texts)
            if counts[text] == 1 and not (len(text) == 1 and "\x80" <= text <= "\xff")
        }

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import openai

        url = self.config.url
        try:
            yield
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            raise InputError(f"{url} refused: {self._told(error)}") from None
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            raise ServerDown(f"{url} wants another key: set {KEY_VARIABLE}") from None
        except openai.APIError as error:
            again = "once it is back, the same command resumes a run"
            raise ServerDown(f"{url} does not serve ({self._told(error)}); {again}") from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise ServerDown(f"{url} gives no completions with log-probabilities") from None

    def _told(self, error: Exception) -> str:
        """A server may repeat the key."""
        told = first_line(error)
        return (told.replace(self._key, "...") if self._key else told)[:300]


def _mark_as_final(response: Any) -> None:
    """Asking again would give the same text."""
    if response.is_server_error and _NOT_UTF8.encode() in response.read():
        response.headers["x-should-retry"] = "false"


def _by_ids(entry: Mapping[str, Any]) -> Position:
    """llama.cpp's form."""
    listed = (*entry["top_logprobs"], entry)
    return Position(entry["id"], {own["id"]: float(own["logprob"]) for own in listed})


def _by_texts(
    token: Any, score: float, others: Mapping[str, float], id_of: Callable[[str], int | None]
) -> Position:
    """OpenAI's form. The alternatives count as far as their tokens can be told."""
    likeliest = {}
    for text, other in sorted(others.items(), key=lambda pair: -pair[1]):
        if (known := token if other == score else id_of(text)) is None:
            break
        likeliest[known] = float(other)
    return Position(int(token), likeliest | {token: float(score)})
