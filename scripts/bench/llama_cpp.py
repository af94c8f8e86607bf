"""llama.cpp's server, with a request for each word."""

import json
import socket
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from queue import Empty, SimpleQueue

import torch
from huggingface_hub import snapshot_download

from bench.peers import Call, Sentence
from bench.workload import Pair, Workload

HOST = "127.0.0.1"
SLOT_TOKENS = 512
_START_SECONDS = 120


def convert(checkout: Path, model: str, file: Path) -> None:
    """To Q8_0, by llama.cpp's own converter."""
    wanted = ["*.json", "*.txt", "*.jinja", "*.safetensors"]
    folder = model if Path(model).is_dir() else snapshot_download(model, allow_patterns=wanted)
    converter = checkout / "convert_hf_to_gguf.py"
    command = [sys.executable, converter, folder, "--outtype", "q8_0", "--outfile", file]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise SystemExit(f"llama.cpp cannot convert {model}:\n{done.stderr[-1000:]}")


class LlamaCpp:
    """A sentence keeps its slot, whose cache holds the prompt up to the newest source word.

    As with CTranslate2, it generates as many tokens of its own as the reference has.
    """

    def __init__(self, workload: Workload, k: int, slots: int, checkout: Path, file: Path) -> None:
        self._workload, self._k, self._slots = workload, k, slots
        with socket.create_server((HOST, 0)) as free:
            self._port = free.getsockname()[1]
        options = {
            **{"model": file, "host": HOST, "port": self._port, "parallel": slots},
            **{"ctx-size": SLOT_TOKENS * slots, "threads": torch.get_num_threads()},
            "cache-ram": 0,  # the copies of idle slots, which nothing here would use
        }
        command = [checkout / "build/bin/llama-server", "--offline", "--log-disable"]
        command += (str(part) for name, value in options.items() for part in (f"--{name}", value))
        self.server = subprocess.Popen(command)
        self.close = weakref.finalize(self, _stop, self.server)
        self._wait_for_it()

    def __call__(self, pairs: list[Pair]) -> list[list[float]]:
        waiting, times = SimpleQueue[int](), dict[int, list[float]]()
        for number in range(len(pairs)):
            waiting.put(number)

        def work(slot: int) -> None:
            with suppress(Empty):
                while True:
                    number = waiting.get_nowait()
                    sentence = Sentence(self._workload, pairs[number], self._k)
                    for call in sentence.calls:
                        self._generate(slot, sentence, call)
                    times[number] = sentence.times

        with ThreadPoolExecutor(self._slots) as threads:
            list(threads.map(work, range(self._slots)))
        return [times[number] for number in range(len(pairs))]

    def _generate(self, slot: int, sentence: Sentence, call: Call) -> None:
        prompt = self._workload.setup.layout.prompt
        request = {
            "prompt": [*prompt.prefix, *call.source, *prompt.separator, *call.written],
            **{"id_slot": slot, "cache_prompt": True, "n_predict": len(call.wanted)},
            **{"samplers": ["top_k"], "top_k": 1, "ignore_eos": True},
            "response_fields": ["tokens_predicted"],
        }
        if self._ask("POST", "/completion", request).get("tokens_predicted", 0) < len(call.wanted):
            raise SystemExit("llama.cpp did not generate as many tokens as the reference has")
        for step in range(len(call.wanted)):
            sentence.note(call, step)

    def _ask(self, method: str, route: str, request: dict[str, object]) -> dict[str, int]:
        with closing(HTTPConnection(HOST, self._port)) as connection:
            connection.request(method, route, json.dumps(request) if request else None)
            return json.load(connection.getresponse())

    def _wait_for_it(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self.server.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError):
                if "error" not in self._ask("GET", "/health", {}):
                    return
            time.sleep(0.2)
        raise SystemExit("llama.cpp's server did not start")


def _stop(server: subprocess.Popen[bytes]) -> None:
    server.kill()
    server.wait()
