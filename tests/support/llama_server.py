"""llama.cpp's server on loopback, for a Llama with a byte-level tokenizer."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import gguf
import pytest

from tests.support.runs import PATIENCE

PROGRAM = shutil.which("llama-server") or shutil.which(f"{sys.prefix}/llama/bin/llama-server")
needs_llama_cpp = pytest.mark.skipif(not PROGRAM, reason="needs llama.cpp's llama-server")


def write_gguf(model, tokenizer, path):
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    pieces = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    pieces += [f"[PAD{token}]" for token in range(len(pieces), config.vocab_size)]
    marks = {*tokenizer.added_tokens_decoder, *range(len(tokenizer), config.vocab_size)}
    kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(pieces)
    writer.add_token_types([kinds[token in marks] for token in range(len(pieces))])
    writer.add_token_merges(list(map(" ".join, merges)))
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_bos_token_id(tokenizer.eos_token_id)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.state_dict().items():
        if "q_proj" in name or "k_proj" in name:  # its RoPE turns neighbours, not halves
            halves = weight.unflatten(0, (-1, 2, config.head_dim // 2))
            weight = halves.transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, (".weight",)), weight.float().contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@contextmanager
def llama_server(path, *options):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    exact = "-ctk", "f32", "-ctv", "f32", "-fa", "off"
    command = [PROGRAM, "-m", path, "--host", "127.0.0.1", "--port", port, "-t", 1, *exact]
    with (
        Path(f"{path}.log").open("ab") as log,
        subprocess.Popen(list(map(str, [*command, *options])), stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + PATIENCE
            while not _is_up(port):
                assert process.poll() is None, Path(log.name).read_text()[-2000:]
                assert time.monotonic() < deadline
                time.sleep(0.1)
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}/v1", process=process)
        finally:
            process.kill()


def _is_up(port):
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False
