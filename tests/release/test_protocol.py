"""The routes, and the messages of protocol 1, from a server in a process of its own."""

import json
from urllib.request import urlopen

import pytest
from websockets.sync.client import connect

from tests.release.stored import expected

PATIENCE = 300
NUMBER, TEXT_OR_NULL = int | float, str | None
FIELDS = {
    "ready": {"protocol": int},
    "read": {"sentence": int, "text": str, "taken_back": TEXT_OR_NULL},
    "chunk": {"sentence": int, "text": str, "delay": int}
    | dict.fromkeys(("time_ms", "wait_ms", "compute_ms"), NUMBER),
    "sentence": {"sentence": int, "source": str, "text": str, "capped": bool}
    | {"unwritable_tokens": int, "error": TEXT_OR_NULL},
    "error": {"code": str, "message": str, "fatal": bool},
    "done": {},
}


def exchange(address, path, *messages):
    """All replies, and the code with which the server closed."""
    replies = []
    with connect(f"ws://{address}/{path}", proxy=None, open_timeout=PATIENCE) as link:
        for message in messages:
            link.send(json.dumps(message))
        while not replies or not (replies[-1]["type"] == "done" or replies[-1].get("fatal")):
            replies.append(reply := json.loads(link.recv(PATIENCE)))
            assert all(isinstance(reply[key], kind) for key, kind in FIELDS[reply["type"]].items())
        with pytest.raises(Exception, match="received"):
            link.recv(PATIENCE)
    return replies, link.close_code


def test_routes_and_messages(address):
    def get(path):
        with urlopen(f"http://{address}/{path}", timeout=PATIENCE) as response:
            return response.read().decode()

    assert "<html" in get("")
    health, about = json.loads(get("health")), json.loads(get("about?token=secret"))
    assert (health["status"], health["streams"], "version" in health) == ("ok", 0, True)
    assert about.keys() >= {"model", "speech", "source", "cache", "limits", "sample"}
    assert about["target"].items() >= {"code": "fr", "name": "French", "unit": "word"}.items()
    assert about["policies"]["wait_k"].items() >= {"k": 3, "stride": 1, "catch_up": 0}.items()

    replies, close = exchange(
        address,
        "translate?token=secret",
        {"type": "start", "policy": {"name": "wait_k", "k": 2}, "segment": "lines"},
        {"type": "text", "text": "The cat sle"},
        {"type": "shout"},
        {"type": "text", "text": "eps on the bed."},
        {"type": "break"},
        {"type": "text", "text": "We eat bread."},
        {"type": "end"},
    )
    of = {kind: [one for one in replies if one["type"] == kind] for kind in FIELDS}
    (first, delays), (second, later) = expected("finished")[:2]
    assert (replies[0]["protocol"], replies[-1]["type"], close) == (1, "done", 1000)
    assert [(one["code"], one["fatal"]) for one in of["error"]] == [("bad_message", False)]
    assert [(one["sentence"], one["text"]) for one in of["sentence"]] == [(0, first), (1, second)]
    assert "".join(one["text"] for one in of["chunk"]) == first + second
    assert [one["delay"] for one in of["chunk"]] == [*delays, *(6 + one for one in later)]
    assert "".join(one["text"] for one in of["read"]) == " The cat sleeps on the bed. We eat bread."

    for path, messages, code, expected_close in [
        ("translate", [], "refused", 1008),
        ("translate?token=secret", [{"type": "text", "text": "a" * 600}], "too_big", 1009),
        ("listen?token=secret&rate=5", [], "bad_message", 1008),
    ]:
        replies, close = exchange(address, path, *messages)
        assert (replies[-1]["code"], close) == (code, expected_close)
