"""A model behind a server: llama.cpp's real one, and a mock for failures and others' formats."""

import json
from contextlib import contextmanager
from copy import deepcopy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest
import torch

import simulmask as api
from simulmask import InputError, Talk, Translator
from simulmask.models import served
from simulmask.scoring.instances import read_instances
from tests.support.llama_server import llama_server, needs_llama_cpp, write_gguf
from tests.support.models import Tiny, tiny
from tests.support.server import chunks, serving
from tests.support.tokenizers import ENGLISH, FRENCH

KEY = "sk-not-to-be-seen"
OPTIONS = {"target_lang": "fr", "max_target_tokens": 24}


@pytest.fixture(scope="module")
def model():
    return Tiny(deepcopy(tiny("llama").stock), tiny("llama").tokenizer)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    return model.save(tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def weights(model, tmp_path_factory):
    return write_gguf(model.stock, model.tokenizer, tmp_path_factory.mktemp("gguf") / "tiny.gguf")


@pytest.fixture(scope="module")
def server(weights):
    with llama_server(weights) as running:
        yield running


@pytest.fixture(scope="module")
def local(folder):
    return Translator.from_pretrained(folder, dtype="float32", **OPTIONS)


@pytest.fixture(scope="module")
def remote(folder, server):
    return Translator.from_pretrained(folder, url=server.url, **OPTIONS)


@pytest.fixture
def _no_retries(monkeypatch):
    monkeypatch.setattr(served, "_RETRIES", 0)


def outcome(translator, sentences=ENGLISH[:3], **settings):
    return [(done.text, done.delays) for done in translator.translate(sentences, **settings)]


class Curious(api.WaitK):
    def questions(self, progress):
        return [api.Question(guess="today."), api.Question(words=1, chunks=0)]

    def select(self, progress, drafts):
        return progress.answers[0].draft[:1]


@needs_llama_cpp
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"protect": False},
        {"policy": api.LocalAgreement(), "tail": 1, "max_target_tokens": 6},
        {"policy": api.Confidence(threshold=0.01)},
        {"policy": Curious(2)},
        {"logits": api.Logits(no_repeat_ngram_size=1)},
        {"search": api.Beam(2), "max_target_tokens": 8},
    ],
    ids=str,
)
def test_a_served_model_writes_what_the_local_one_does(local, remote, settings):
    assert outcome(remote, **settings) == outcome(local, **settings)


@needs_llama_cpp
def test_a_talk_with_context_and_a_client_of_ours_work_too(local, remote, folder, server):
    def talk(translator):
        own = Talk(translator, api.Auto(context=2), earlier=[(ENGLISH[0], FRENCH[0])])
        return [event.text for event in own.follow([ENGLISH[1]]) if isinstance(event, api.Written)]

    assert talk(remote) == talk(local) != []
    named = [f"{key}={value}" for key, value in OPTIONS.items()]
    with serving(f"model.name={folder}", f"model.url={server.url}", *named) as site:
        with site.client() as client:
            client.send("start", url=server.url)
            assert client.error()["code"] == "bad_message"
        with site.client() as client:
            client.send("text", text=ENGLISH[0])
            assert "".join(text for text, _ in chunks(client.finish())).startswith(
                outcome(local)[0][0]
            )


@needs_llama_cpp
@pytest.mark.usefixtures("_no_retries")
def test_a_run_outlives_its_server_and_keeps_no_key(simulmask, monkeypatch, folder, weights, local):
    monkeypatch.setenv(served.KEY_VARIABLE, KEY)
    Path("a.en").write_text("\n".join(ENGLISH[:6]))
    run = "eval", f"model.name={folder}", "data.source=a.en", "output_dir=run", "batch_size=1"
    run += tuple(f"{key}={value}" for key, value in OPTIONS.items())
    with llama_server(weights, "--api-key", KEY) as first, monkeypatch.context() as patch:
        complete, log = served.ServedModel.complete, Path("run/instances.log")

        def dying(*arguments):
            if log.exists() and log.read_text().count("\n") >= 3:
                first.process.kill()
                first.process.wait()
            return complete(*arguments)

        patch.setattr(served.ServedModel, "complete", dying)
        broken = simulmask(*run, f"model.url={first.url}")
    assert (broken.status, broken.err.count("\n")) == (2, 1)
    assert "does not serve" in broken.err
    with llama_server(weights, "--alias", "another") as other:
        assert "served_name" in simulmask(*run, f"model.url={other.url}").err
    with llama_server(weights, "--api-key", KEY) as second:
        assert "3 of 6 sentences are left" in simulmask(*run, f"model.url={second.url}").err
        monkeypatch.delenv(served.KEY_VARIABLE)
        assert served.KEY_VARIABLE in simulmask(*run[:3], *run[4:], f"model.url={second.url}").err
    lines = [(line.prediction, line.delays) for line in read_instances(log)]
    assert lines == outcome(local, ENGLISH[:6])
    files = filter(Path.is_file, Path("run").rglob("*"))
    assert not any(KEY.encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("policy=align_att", "watches attention needs a local model"),
        ("cache=keep", "keeping the cache needs a local model"),
        ("search=sample", "the search Sample"),
        ("search=beam search.beam_size=9", "beam_size above 8"),
        ("logits.repetition_penalty=2", "logits.repetition_penalty"),
        ("logits.guidance_scale=2", "logits.guidance_scale"),
        ("model.weights=int8", "no effect with model.url"),
        ("max_cache_tokens=9", "no effect with model.url"),
        ("model.name=google-t5/t5-small", "decoder-only"),
        ("model.name=http://127.0.0.1:1/v1", "goes in model.url"),
        (f"model.url=http://me:{KEY}@127.0.0.1/v1", "no password"),
    ],
)
def test_what_a_server_cannot_give_is_refused_before_a_request(
    simulmask, folder, model, settings, cause
):
    with mock(model) as site:
        given = f"model.name={folder}", f"model.url={site.url}", "target_lang=fr"
        refusal = simulmask("translate", *given, *settings.split(), stdin=b"Hello\n")
    assert (refusal.status, refusal.err.count("\n"), site.requests) == (2, 1, [])
    assert cause in refusal.err
    assert KEY not in refusal.err


@contextmanager
def mock(model, form="vllm", troubles=()):
    """Answers as vLLM's or SGLang's source does. `troubles` has a status for some requests."""
    requests, troubles, decode = [], dict(troubles), model.tokenizer.decode

    def name(token):
        return f"token_id:{token}" if form == "vllm" else decode([token])

    @torch.no_grad()
    def completion(body):
        ids, rows = list(body["prompt"]), []
        for _ in range(body["max_tokens"]):
            scores = model.stock(torch.tensor([ids])).logits[0, -1].log_softmax(0)
            pushed = scores.clone()
            for token, push in body.get("logit_bias", {}).items():
                pushed[int(token)] += push
            ids.append(int(pushed.argmax()))
            best = scores.topk(body["logprobs"]).indices.tolist()
            rows.append((float(scores[ids[-1]]), {name(at): float(scores[at]) for at in best}))
        new = ids[len(body["prompt"]) :]
        chosen, others = zip(*rows, strict=True)
        scores = {"tokens": [*map(name, new)], "token_logprobs": chosen, "top_logprobs": others}
        text = "something else" if form == "foreign" else decode(new)
        choice = {"text": text, "token_ids": new, "logprobs": scores}
        return {"choices": [choice], "usage": {"completion_tokens": len(new)}}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, {"data": [{"id": "tiny"}]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append({key.title(): value for key, value in self.headers.items()})
            if status := troubles.get(len(requests)):
                self.reply(status, {"error": {"message": f"no: {self.headers['Authorization']}"}})
            else:
                self.reply(200, completion(body))

        def reply(self, status, content):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{site.server_port}/v1", requests=requests)
        finally:
            site.shutdown()


@pytest.mark.parametrize("form", ["vllm", "sglang"])
def test_other_forms_are_read_and_busy_servers_are_tried_again(model, folder, local, form):
    with mock(model, form, {3: 429, 4: 503, 7: 500}) as site:
        remote = Translator.from_pretrained(folder, url=site.url, **OPTIONS)
        assert outcome(remote, ENGLISH[:2]) == outcome(local, ENGLISH[:2])


def test_a_refused_sentence_fails_alone_and_no_other_key_is_sent(model, folder, monkeypatch):
    monkeypatch.setenv(served.KEY_VARIABLE, KEY)
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Secret: private")
    with mock(model, troubles={2: 400}) as site:
        remote = Translator.from_pretrained(folder, url=site.url, requests=1, **OPTIONS)
        first, second = remote.translations(ENGLISH[:2], keep_going=True)
    assert ("refused" in str(first.error), second.error) == (True, None)
    assert KEY not in str(first.error)
    assert {headers["Authorization"] for headers in site.requests} == {f"Bearer {KEY}"}
    assert "private" not in str(site.requests)


def test_another_tokenizer_is_noticed(model, folder, monkeypatch):
    monkeypatch.setattr(served, "PARTIAL_CHARACTER", "never")  # a random model writes many
    with mock(model, "foreign") as site, pytest.raises(InputError, match="another tokenizer"):
        Translator.from_pretrained(folder, url=site.url, **OPTIONS)
