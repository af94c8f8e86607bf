"""simulmask serve"""

import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import yaml
from hydra.utils import get_object, instantiate

from simulmask.cli import build
from simulmask.cli.conf_folder import CONFIG_DIR, options
from simulmask.config.commands import ServeConfig
from simulmask.errors import InputError, require_extra
from simulmask.media.audio import require_speech_extra
from simulmask.serving.access import Access, is_loopback

if TYPE_CHECKING:
    import uvicorn

    from simulmask.serving.protocol import Offered


def run(config: ServeConfig) -> None:
    require_extra("serve", "fastapi", "uvicorn", "websockets")
    build.check_settings(config)
    if config.batch_size < config.limits.streams:
        raise InputError("every open talk joins every step: lower limits.streams, not batch_size")
    with _listener(config) as listener:
        from simulmask.serving.app import run_until_stopped

        server = make(config)
        host = f"[{config.host}]" if ":" in config.host else config.host
        secret = f"#token={quote(config.token)}" if config.token and sys.stdout.isatty() else ""
        print(f"Serving at http://{host}:{listener.getsockname()[1]}/{secret}", flush=True)
        run_until_stopped(server, listener)


def make(config: ServeConfig) -> "uvicorn.Server":
    from simulmask.serving.app import create_app, make_server
    from simulmask.serving.hub import Hub
    from simulmask.serving.listening import Listening
    from simulmask.serving.protocol import Offer
    from simulmask.serving.translating import Translating
    from simulmask.talks.about import check_about

    setup = build.setup(config, config.cache)
    check_about(config.about or "", setup)
    translator = build.translator(config, setup)
    translator.translate(["Hello there, world."])  # or the first client would wait for set-up
    segmenter = build.segmenter(config, is_timed=True)
    offer = Offer(
        translator,
        _choices("policy", config.policy),
        _choices("search", config.search),
        config.limits.beams,
    )
    translating = Translating(Hub(translator), config.limits, segmenter, offer)
    listening = None
    with suppress(InputError):
        require_speech_extra()
        if config.limits.listeners:
            recogniser = partial(build.recogniser, config, setup)
            listening = Listening(recogniser, setup.task.source, config.limits)
    app = create_app(
        translating, listening, Access(config.token, config.origins), config.model.name
    )
    return make_server(app, config.limits)


def _listener(config: ServeConfig) -> socket.socket:
    if not (config.token or is_loopback(config.host)):
        raise InputError(f"host={config.host} is open to others: set SIMULMASK_TOKEN, or token=...")
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        return socket.create_server((config.host, config.port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"cannot listen on {config.host}, port {config.port}: {cause}") from error


def _choices(group: str, own: Mapping[str, Any]) -> dict[str, "Offered"]:
    """The server's own policy or search, then the shipped ones."""
    from simulmask.serving.protocol import Offered

    def read(name: str) -> dict[str, Any]:
        settings = yaml.safe_load((CONFIG_DIR / group / f"{name}.yaml").read_bytes())
        base = settings.pop("defaults", [None])[0]
        return {**(read(base) if base else {}), **settings}

    shipped = {name: read(name) for name in options(group) if name != "custom"}
    name = next(
        (name for name, choice in shipped.items() if choice["_target_"] == own["_target_"]),
        "custom",
    )
    # One that holds an object, such as a second model, is offered only as the server's own.
    plain = {
        key: choice for key, choice in shipped.items() if dict not in map(type, choice.values())
    }
    every = {name: own} | plain | {name: own}
    return {name: Offered(*_kind_and_settings(choice)) for name, choice in every.items()}


def _kind_and_settings(config: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A client may change the plain settings. Objects are built once, and are out of its reach."""
    settings = {key: value for key, value in config.items() if key != "_target_"}
    nested = {key: settings.pop(key) for key, value in config.items() if isinstance(value, Mapping)}
    return partial(get_object(config["_target_"]), **instantiate(nested, _convert_="all")), settings
