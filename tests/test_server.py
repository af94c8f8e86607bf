"""The server, through real sockets on loopback."""

import json
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from threading import Barrier
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
import torch
from websockets.exceptions import ConnectionClosed

from simulmask import Beam, HoldN, Logits, Sample, Translator, WaitK, Wording
from simulmask.decoding.context import Context
from simulmask.decoding.engine import Engine
from simulmask.models.causal import CausalRunner
from simulmask.serving.access import Access
from simulmask.serving.hub import Client
from tests.support.models import tiny
from tests.support.runs import COMMAND, PATIENCE
from tests.support.server import Site, chunks, serving
from tests.support.tokenizers import ENGLISH

RUBBISH = [
    ("", "JSON"),
    ("{", "JSON"),
    (b"\xff\x00", "JSON"),
    ("[" * 5000, "JSON"),
    ("[1]", "object"),
    ('{"type": "shout"}', "start, text, break or end"),
    ('{"text": "Hello"}', "start, text, break or end"),
    ('{"type": "text"}', "text: Field required"),
    ('{"type": "text", "text": 5}', "text: Input should be a valid string"),
    (r'{"type": "text", "text": "\ud800"}', "JSON"),
    ('{"type": "text", "text": "a", "pause_ms": -1}', "pause_ms: Input should be greater"),
    ('{"type": "end", "now": true}', "now: Extra inputs"),
    ('{"type": "start", "policy": {"name": "ralcp"}}', "compares beams"),
    ('{"type": "start", "policy": {"name": "mine"}}', "must be one of wait_k, "),
    ('{"type": "start", "search": {"name": "beam", "beam_size": 9}}', "at most 8"),
    ('{"type": "start", "logits": {"glossary": "terms.tsv"}}', "logits takes only"),
    ('{"type": "start", "logits": {"bad_words": 5}}', "bad_words: Input should be"),
    ('{"type": "start", "logits": {"temperature": 0}}', "must be above 0"),
    ('{"type": "start", "logits": {"bias": [{"ids": [[]], "logit": 1}]}}', "neither a token"),
    (json.dumps({"type": "start", "logits": {"bad_words": ["a"] * 3000}}), "8192"),
    (json.dumps({"type": "start", "about": "a" * 8193}), "about: String should have at most 8192"),
    (json.dumps({"type": "start", "about": "a " * 4096}), "about is too long for this model"),
    (json.dumps({"type": "start", "earlier": [["a", "b"]] * 257}), "at most 256 items"),
    (json.dumps({"type": "start", "earlier": [["a", "b" * 16384]]}), "16384 characters"),
    ('{"type": "start", "earlier": ["ab"]}', "earlier: "),
    ('{"type": "start", "earlier": [["a", "b"]]}', "need a segment.context"),
    ('{"type": "start", "target_lang": "xx"}', "unknown language"),
    ('{"type": "start", "prompt": {"template": "a"}}', "exactly once"),
    ('{"type": "start", "prompt": {"templat": "a"}}', "prompt: "),
    ('{"type": "start", "stop_tokens": [99999]}', "stop_tokens: "),
    ('{"type": "start", "seed": -1}', "seed must be"),
    ('{"type": "start", "policy": {"_target_": "my.Policy"}}', "wait_k takes only: k"),
    ('{"type": "start", "policy": {"k": 0}}', "k must be a whole number"),
    ('{"type": "start", "policy": {"k": null}}', "k must be a whole number"),
    ('{"type": "start", "policy": {"k": 1e30}}', "at most 1000"),
    ('{"type": "start", "policy": {"k": -2000}}', "k must be a whole number of at least 1, not -2"),
    ('{"type": "start", "policy": {"k": true}}', "k must be a number, not True"),
    ('{"type": "start", "policy": {"name": [1]}}', "must be one of wait_k, "),
    ('{"type": "start", "policy": {"name": "confidence", "threshold": 2e3}}', "most 1, not 2000"),
    ('{"type": "start", "search": {"name": "beam", "beam_size": 99}}', "must be at most 8 on"),
    ('{"type": "start", "policy": {"name": "align_att", "layer": 9}}', "layer"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny("llama").save(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def settings(folder):
    options = "target_lang=fr", "cache=keep", "model.dtype=float32", "max_target_tokens=24"
    return f"model.name={folder}", *options


@pytest.fixture(scope="module")
def site(settings):
    with serving(*settings) as running:
        yield running


def translate(site, text, *arguments, **options):
    with site.client(*arguments, **options) as client:
        client.send("text", text=text)
        return chunks(client.finish())


def test_chunks_come_while_the_sentence_is_open(site):
    with site.client() as client:
        client.send("start", policy={"k": 2})
        client.send("text", text="The museum i")
        ready, first, second, chunk = client.until("chunk")
        assert ready == {"type": "ready", "protocol": 1}
        assert (first["text"], second["text"], chunk["delay"]) == (" The", " museum", 2)
        assert 0 < chunk["compute_ms"] <= chunk["wait_ms"] <= chunk["time_ms"]
        client.send("text", text="s open")
        client.send("break")
        client.send("text", text="Thanks")
        replies = client.finish()
    done = [one for one in replies if one["type"] == "sentence"]
    assert " ".join(one["source"] for one in done) == "The museum is open Thanks"
    assert done[-1]["source"] == "Thanks"
    assert "".join(one["text"] for one in done) == "".join(t for t, _ in chunks([chunk, *replies]))


def test_32_clients_get_what_they_would_alone_while_others_misbehave(site, folder):
    alone = Translator.from_pretrained(
        folder, target_lang="fr", cache="keep", dtype="float32", max_target_tokens=24, batch_size=1
    )
    policies = [({"k": k}, WaitK(k)) for k in (1, 3, 5)] + [({"name": "hold_n", "n": 1}, HoldN(1))]
    together = Barrier(32 + 12, timeout=PATIENCE)

    def behave(number):
        with site.client() as client:
            client.send("start", policy=policies[number // 8][0], segment="lines")
            together.wait()
            for word in ENGLISH[number % 16].split():
                client.send("text", text=f"{word} ")
            return chunks(client.finish())

    def misbehave(number):
        with site.client() as client:
            together.wait()
            client.send("text", text=f"{ENGLISH[number]} And then some more ")
            for data, _ in RUBBISH * (number % 2):
                client.link.send(data)
            client.until("chunk")
            if number % 3:
                client.link.socket.shutdown(socket.SHUT_RDWR)  # without a goodbye

    with site.client() as idle, ThreadPoolExecutor(together.parties) as pool:
        idle.send("text", text="This one never ")
        others = pool.map(misbehave, range(12))
        got = list(pool.map(behave, range(32)))
        list(others)
    for number, own in enumerate(got):
        alone.settings = alone.settings.override(policy=policies[number // 8][1])
        (expected,) = alone.translate([ENGLISH[number % 16]])
        assert own == [(chunk.text, chunk.delay) for chunk in expected.chunks]
    site.wait_until_empty()


def test_a_malformed_message_is_answered_and_changes_nothing(site):
    with site.client() as client:
        for data, message in RUBBISH:
            client.link.send(data)
            error = client.error()
            assert (error["code"], error["fatal"]) == ("bad_message", False)
            assert message in error["message"], data
        client.send("text", text="Good ")
        client.send("start")
        assert "must be the first" in client.error()["message"]
        client.send("text", text="morning")
        assert chunks(client.finish()) == translate(site, "Good morning")


def test_every_policy_on_offer_runs(site):
    offered = site.get("about")["policies"]
    assert {"wait_k", "offline", "local_agreement", "align_att"} <= offered.keys()
    for name in offered:
        with site.client() as client:
            client.send("start", policy={"name": name})
            client.send("text", text="Thank you very much.")
            replies = client.finish()
        assert chunks(replies)
        assert not any(one["type"] == "error" or one.get("error") for one in replies)


def test_each_limit_is_named_and_frees_its_slot(settings):
    limits = "limits.streams=2", "limits.message_bytes=200", "limits.queued_words=20"
    with serving(*settings, *limits) as site:
        with ExitStack() as stack:
            for _ in range(2):
                stack.enter_context(site.client()).until("ready")
            assert site.get("health")["streams"] == 2
            assert stack.enter_context(site.client()).error()["code"] == "busy"
        with pytest.raises(HTTPError, match="413"):
            subtitles(site, {"text": "a" * 16 * 200, "spoken_ms": [[0, 1]]})
        for text, code, close in [("é" * 101, "too_big", 1009), ("a " * 21, "queue_full", 1008)]:
            site.wait_until_empty()
            with site.client() as client:
                client.link.send(f'{{"type": "text", "text": "{text}"}}')
                assert client.error()["code"] == code
                with pytest.raises(ConnectionClosed):
                    client.until("done")
                assert client.link.close_code == close


def test_a_full_queue_can_be_ended_but_not_flooded(settings, monkeypatch):
    with serving(*settings, "limits.queued_words=20") as site:
        monkeypatch.setattr(Client, "exchange", lambda _: [])  # nothing leaves the queue
        with site.client() as client:
            client.send("text", text="a " * 20)
            for kind in ("break", "end", "end"):
                client.send(kind)
            assert "has ended" in client.error()["message"]
        with site.client() as client:
            for _ in range(43):
                client.send("break")
            assert client.error()["code"] == "queue_full"


def test_an_idle_client_is_let_go(settings):
    with serving(*settings, "limits.idle_seconds=0.2") as site, site.client() as client:
        assert client.error()["code"] == "idle"
        site.wait_until_empty()


def test_the_server_outlives_a_failed_step(site, monkeypatch):
    expected = translate(site, "Good morning")
    with monkeypatch.context() as patch, site.client() as client:
        client.until("ready")
        patch.setattr(Engine, "step", lambda _: 1 / 0)
        client.send("text", text="Good morning ")
        assert client.error()["code"] == "failed"
    assert translate(site, "Good morning") == expected


def test_each_client_has_settings_of_its_own(site, folder):
    alone = Translator.from_pretrained(
        folder, target_lang="fr", cache="keep", dtype="float32", max_target_tokens=24
    )
    seen = set()
    for fields, settings in [
        ({}, {}),
        ({"target_lang": "zh"}, {"target_lang": "zh"}),
        ({"search": {"name": "speculative", "beam_size": 2}}, {"search": Beam(2, look_ahead=2)}),
        ({"search": {"name": "sample"}, "seed": 4}, {"search": Sample(4)}),
        ({"logits": {"repetition_penalty": 9}}, {"logits": Logits(repetition_penalty=9)}),
        ({"prompt": {"template": "{source} ="}}, {"prompt": Wording("{source} =")}),
    ]:
        with site.client() as client:
            client.send("start", segment="lines", **fields)
            client.send("text", text=ENGLISH[0])
            got = chunks(client.finish())
        (expected,) = alone.translate(ENGLISH[:1], **settings)
        assert got == [(chunk.text, chunk.delay) for chunk in expected.chunks]
        seen.add(expected.text)
    assert len(seen) == 6


def test_a_talk_is_taken_up_where_it_left_off(settings, monkeypatch):
    def said(text, **start):
        with site.client() as client:
            client.send("start", **start)
            client.send("text", text=text)
            return [[one["source"], one["text"]] for one in client.finish() if "source" in one]

    tapes, lend = [], Context.lend
    monkeypatch.setattr(Context, "lend", lambda own: tapes.append(lend(own)) or tapes[-1])
    own = "cache=recompute", "segment=auto", "segment.context=2", "protect=false"
    with serving(*settings, *own) as site:
        odd = "<|endoftext|> {source}"
        pairs = [["Gone.", "Parti."], ["Good day.", "Bonjour."], [odd, f"{odd}\n!"]]
        assert said("Thanks", earlier=pairs, about=odd) != said("Thanks", about=odd)
        tokenizer, ids = tiny("llama").tokenizer, tapes[0].ids[: tapes[0].opening]
        assert tokenizer.eos_token_id not in ids
        assert tokenizer.decode(ids) == (
            f"About this talk: {odd}\nTranslate from English to French.\n"
            f"English: Good day.\nFrench: Bonjour.\nEnglish: {odd}\nFrench: {odd} !\nEnglish:"
        )
        assert said("Thanks", earlier=[["a " * 8000, "b"]]) == said("Thanks")  # it has no room
        with site.client() as client:
            client.send("start", earlier=[["Good day.", " "]])
            assert "a source and a translation" in client.error()["message"]


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, RuntimeError])
def test_health_tells_if_the_model_works(site, monkeypatch, error):
    def broken(*_):
        raise error("broken")

    expected = translate(site, "Good morning")
    with site.client() as client:
        with monkeypatch.context() as patch:
            patch.setattr(CausalRunner, "step", broken)
            client.send("text", text="Good morning.\n\n")
            assert "broken" in client.until("sentence")[-1]["error"]
            with pytest.raises(HTTPError, match="503"):
                site.get("health")
        assert site.get("health")["status"] == "ok"
        client.send("text", text="Good morning")
        assert [text for text, _ in chunks(client.finish())] == [text for text, _ in expected]


def subtitles(site, *sentences, query="", **changes):
    request = {"format": "srt", "target_lang": "de", "sentences": sentences} | changes
    with urlopen(f"{site.url}subtitles{query}", json.dumps(request).encode(), PATIENCE) as response:
        return response.read().decode()


def test_subtitles_lie_over_the_time_of_their_source(site):
    first = {"text": "Gute Nacht.", "spoken_ms": [[500, 900], [900, 1500]]}
    second = {"text": "a < b", "spoken_ms": [[61_000, 62_250.0]]}
    assert subtitles(site, first, second) == (
        "1\n00:00:00,500 --> 00:00:01,500\nGute Nacht.\n\n"
        "2\n00:01:01,000 --> 00:01:02,250\na < b\n\n"
    )
    assert subtitles(site, second, format="vtt") == (
        "WEBVTT\n\n1\n00:01:01.000 --> 00:01:02.250\na &lt; b\n\n"
    )
    for sentence, changes, message in [
        (first, {"format": "ass"}, "format: Input should be 'srt' or 'vtt'"),
        (first, {"target_lang": "xx"}, "unknown language"),
        (first | {"spoken_ms": []}, {}, "at least 1 item"),
        (first | {"spoken_ms": [[2, 1]]}, {}, "ends before it starts"),
        (first | {"spoken_ms": [[0, 1e300]]}, {}, "less than or equal"),
        (first | {"text": "a" * 8193}, {}, "at most 8192"),
    ]:
        with pytest.raises(HTTPError, match="400") as refusal:
            subtitles(site, sentence, **changes)
        assert message in json.load(refusal.value)["detail"]


def test_origin_and_token(site, settings):
    assert translate(site, "Hello", origin=site.url.rstrip("/"))
    with site.client(origin="https://example.org") as client:
        assert "origin" in client.error()["message"]
    with serving(*settings, "token=s3cret") as guarded:
        for path in ("translate", "translate?token=wr%C3%B6ng", "listen"):
            with guarded.client(path) as client:
                assert "token" in client.error()["message"]
        with pytest.raises(HTTPError, match="403"):
            guarded.get("about")
        with pytest.raises(HTTPError, match="403"):
            subtitles(guarded)
        assert subtitles(guarded, query="?token=s3cret") == ""
        assert guarded.get("health")["status"] == "ok"
        assert translate(guarded, "Hello", "translate?token=s3cret")
        assert translate(guarded, "Hello", additional_headers={"Authorization": "Bearer s3cret"})


@pytest.mark.parametrize(
    ("host", "origin", "is_allowed"),
    [
        ("localhost:8000", "http://localhost:8000", True),
        ("[::1]:8000", "", True),
        ("localhost:8000", "https://listed.example", True),
        ("localhost:8000", "http://localhost:9000", False),
        ("localhost:8000", "null", False),
        ("other.example:8000", "http://other.example:8000", False),
        ("[broken", "", False),
    ],
)
def test_who_may_connect_without_a_token(host, origin, is_allowed):
    access = Access(origins=["https://Listed.example/"])
    assert (access.refusal({"host": host, "origin": origin}, {}) is None) == is_allowed


def test_a_port_in_use_gets_one_line(simulmask, site):
    outcome = simulmask("serve", f"port={site.port}")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert "already in use" in outcome.err


@pytest.mark.slow
def test_the_command_serves_and_shuts_down_cleanly(settings):
    command = [*COMMAND, "serve", "port=0", *settings]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            port = re.search(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())[1]
            with Site(port).client() as client:
                client.send("text", text="The museum is open ")
                client.until("chunk")
                process.send_signal(signal.SIGTERM)
                with pytest.raises(ConnectionClosed):
                    client.until("done")
                assert client.link.close_code == 1012  # service restart
            assert process.communicate(timeout=PATIENCE) == ("", "")
            assert process.returncode == 0
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("pauses", "sources"),
    [([None] * 3, ["so we", "went on", "home"]), ([0, 100, 700], ["so we went on", "home"])],
)
def test_a_speakers_pauses_outrank_the_gaps_between_messages(small, monkeypatch, pauses, sources):
    monkeypatch.setattr("simulmask.serving.hub.perf_counter", count().__next__)  # a second a look
    with serving(*small) as site, site.client() as client:
        for text, pause in zip(["so we ", "went on ", "home "], pauses, strict=True):
            client.send("text", text=text, pause_ms=pause)
        assert [one["source"] for one in client.finish() if one["type"] == "sentence"] == sources
