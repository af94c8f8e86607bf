"""simulmask serve"""

import socket
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote

import yaml
from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf

from simulmask.cli import build
from simulmask.cli.conf_folder import CONFIG_DIR, options
from simulmask.cli.schema import ServeConfig
from simulmask.errors import InputError, require_extra, require_number
from simulmask.policies import Policy
from simulmask.serving.access import Access, is_loopback

if TYPE_CHECKING:
    import uvicorn

    from simulmask.serving.protocol import PolicyChoice
    from simulmask.translator import Translator


def run(settings: DictConfig) -> None:
    config = cast(ServeConfig, OmegaConf.to_object(settings))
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
    from simulmask.serving.translating import Translating

    setup = build.setup(config, build.card(config.model), config.cache)
    translator = build.translator(config, setup)
    translator.translate(["Hello there, world."])  # or the first client would wait for set-up
    segmenter = build.segmenter(config, is_timed=True)
    translating = Translating(
        Hub(translator), config.limits, segmenter, _policies(config, translator)
    )
    listening = None
    with suppress(InputError):
        require_extra("speech", "soxr")
        if config.limits.listeners:
            listening = Listening(
                lambda: build.transcriber(config, setup.request.source).whisper,
                config.speech,
                config.limits,
            )
    app = create_app(
        translating, listening, Access(config.token, config.origins), config.model.name
    )
    return make_server(app, config.limits)


def _listener(config: ServeConfig) -> socket.socket:
    require_number("port", config.port, least=0, most=65535)
    if not (config.token or is_loopback(config.host)):
        raise InputError(f"host={config.host} is open to others: set SIMULMASK_TOKEN, or token=...")
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        return socket.create_server((config.host, config.port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"cannot listen on {config.host}, port {config.port}: {cause}") from error


def _policies(config: ServeConfig, translator: "Translator") -> dict[str, "PolicyChoice"]:
    """The server's own, then the shipped ones that its model and search can run."""
    from simulmask.serving.protocol import PolicyChoice

    shipped: dict[str, Any] = {
        name: yaml.safe_load((CONFIG_DIR / "policy" / f"{name}.yaml").read_bytes())
        for name in options("policy")
    }
    targets = {settings["_target_"]: name for name, settings in shipped.items()}
    own = targets.get(config.policy["_target_"], "custom")
    choices = {}
    others = {name: one for name, one in shipped.items() if name not in (own, "custom")}
    for name, settings in {own: config.policy, **others}.items():
        with suppress(InputError):
            translator.decoder.check_policy(build.component("policy", settings, Policy))
            defaults = {key: value for key, value in settings.items() if key != "_target_"}
            choices[name] = PolicyChoice(get_class(settings["_target_"]), defaults)
    return choices
