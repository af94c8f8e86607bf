"""The C kernels, against torch in float64. The exactness tests run through them too."""

import os
import shutil
import subprocess
import sys
from copy import deepcopy

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from simulmask import Translator, WaitK, pack_weights
from simulmask.native import compiler
from simulmask.native.attention import Attention
from simulmask.native.linear import Linear
from simulmask.native.norm import rms_norm
from tests.support.models import ALL, tiny
from tests.support.streaming import next_logits
from tests.support.tokenizers import ENGLISH

pytestmark = pytest.mark.skipif(
    not (compiler.is_wanted() and shutil.which("gcc")), reason="needs gcc on x86 Linux"
)
HAS = torch.cpu.get_capabilities()
with_product = pytest.mark.skipif(not HAS.get("avx2"), reason="needs AVX2")
FORMATS = [  # of the inputs, and of the stored weights
    (torch.float32, torch.float32),
    (torch.float32, torch.bfloat16),
    (torch.float32, torch.int8),
    *[(torch.bfloat16, torch.bfloat16)] * (not HAS.get("amx_bf16")),
]
ROUNDING = {torch.float32: 2e-5, torch.bfloat16: 2**-8}


@pytest.fixture
def rebuilt(monkeypatch):
    """Kernels are built afresh, and forgotten afterwards."""
    for name in ("_build", "_warn_once"):
        monkeypatch.setattr(compiler, name, compiler.cache(getattr(compiler, name).__wrapped__))


def assert_rounded(found, exact):
    torch.testing.assert_close(found.double(), exact, rtol=ROUNDING[found.dtype], atol=2e-5)


def attend(query, counts, key, value, mask, scale=0.3):
    """Shuffles query [streams, queries, heads, dim]. Returns the output, and the shuffled query."""
    streams, width = query.shape[:2]
    rows = torch.randperm(streams * width).view(streams, width)
    spaced = query.flatten(0, 1).repeat_interleave(2, 1)[:, ::2]
    blocks = torch.randperm(streams * key.shape[2]).view(streams, -1)  # keys lie anywhere
    stored = [one.transpose(1, 2).flatten(0, 1)[blocks.flatten().argsort()] for one in (key, value)]
    with torch.no_grad():
        native = Attention.of(
            spaced, *(one.repeat_interleave(2, 1)[:, ::2] for one in stored), width
        )
    native.output.fill_(7)
    native.fill(rows, counts, blocks, mask, scale)
    return native.output[rows], native.query[rows]


@pytest.mark.usefixtures("rebuilt")
@pytest.mark.parametrize(
    ("dim", "dtype", "flags"),
    [
        (64, torch.float32, []),
        (20, torch.bfloat16, []),
        (20, torch.float32, ["-mno-avx512f"]),
        (8, torch.bfloat16, ["-mno-avx2"]),
    ],
)
def test_attention_equals_torchs(monkeypatch, dim, dtype, flags):
    monkeypatch.setattr(compiler, "_FLAGS", [*compiler._FLAGS, *flags])
    for seed, length in enumerate([1, 2, 7, 8, 9, 15, 16, 17, 33, 700] * 3):
        torch.manual_seed(seed)
        streams, width, kv_heads, sharing = torch.randint(1, 5, [4]).tolist()
        heads, counts = kv_heads * sharing, torch.randint(width + 1, [streams])
        key, value = torch.randn(2, streams, length + 3, kv_heads, dim).to(dtype).transpose(2, 3)
        key, value = key[:, :, :length], value[:, :, :length]
        shape = streams, heads if seed % 2 else 1, width, length
        mask = (torch.randn(shape) * 30 ** (seed % 3 - 1)).where(
            torch.rand(shape) < 0.6, -torch.inf
        )
        query = torch.randn(streams, width, heads, dim).to(dtype)

        found, query = attend(query, counts, key, value, mask)
        exact = scaled_dot_product_attention(
            *(one.double() for one in (query.transpose(1, 2), key, value, mask)),
            scale=0.3,
            enable_gqa=True,
        ).transpose(1, 2)
        is_real = torch.arange(width) < counts[:, None]
        assert_rounded(found[is_real], exact[is_real])
        assert (found[~is_real] == 7).all()


def test_a_stream_that_overflows_shows_it_and_spoils_no_other():
    torch.manual_seed(0)
    key, value = torch.randn(2, 3, 1, 5, 8)
    key[1, 0, 2, 0] = torch.nan
    counts, mask = torch.ones(3, dtype=torch.long), torch.zeros(3, 1, 1, 5)
    found, _ = attend(torch.randn(3, 1, 1, 8), counts, key, value, mask)
    assert found.isnan().flatten(1).sum(1).tolist() == [0, 8, 0]


@pytest.mark.parametrize("dtype", ROUNDING)
@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 37), (70, 576)])
def test_the_norm_equals_the_stock_layer(dtype, shape):
    torch.manual_seed(0)
    stock = LlamaRMSNorm(shape[-1], eps=0.1).to(dtype).requires_grad_(False)
    stock.weight.normal_()
    inputs = torch.randn(*shape, 2).to(dtype)[..., 0]
    found, expected = rms_norm(stock.weight, 0.1)(inputs), stock(inputs)
    torch.testing.assert_close(found, expected)
    if dtype is torch.bfloat16:
        assert (found == expected).float().mean() > 0.999


def as_int8(values, steps, group):
    """Rounded to so many steps of the largest value in each group of a row."""
    parts = values.split(group, 1)
    scales = [part.abs().amax(1, keepdim=True) / steps for part in parts]
    return torch.cat([(a / b).round() * b for a, b in zip(parts, scales, strict=True)], 1)


def check_products(dtype, stored_as):
    for seed, (width, depth) in enumerate([(1, 2), (64, 96), (70, 34), (191, 576)]):
        torch.manual_seed(seed)
        weight, inputs = (torch.randn(depth, size).T for size in (width, 500))
        if stored_as is torch.int8:  # so that the kernel has nothing left to round
            weight, inputs = as_int8(weight / 16, 127, depth), as_int8(inputs, 63, 64)
        else:
            weight, inputs = (weight / 16).to(stored_as).to(dtype), inputs.to(dtype)
        bias = torch.randn(width).to(dtype) * (seed % 2)
        layer = Linear.of(weight, bias if seed % 2 else None, stored_as)
        found = layer(inputs)
        assert_rounded(found, inputs.double() @ weight.double().T + bias)
        for rows in (*range(14), 239, 240, 241):
            assert torch.equal(layer(inputs[None, 3 : 3 + rows]), found[None, 3 : 3 + rows])


@with_product
@pytest.mark.parametrize(("dtype", "stored_as"), FORMATS)
def test_the_product_is_rounded_once_and_the_same_in_any_batch(dtype, stored_as):
    check_products(dtype, stored_as)


@with_product
@pytest.mark.usefixtures("rebuilt")
@pytest.mark.parametrize(("dtype", "stored_as"), FORMATS)
def test_the_product_with_avx2_alone(monkeypatch, dtype, stored_as):
    monkeypatch.setattr(compiler, "_FLAGS", [*compiler._FLAGS, "-march=haswell"])
    check_products(dtype, stored_as)


@with_product
def test_in_int8_an_outlier_blunts_its_neighbours_only_and_a_nan_shows():
    torch.manual_seed(0)
    inputs = torch.randn(3, 128)
    inputs[0, 0], inputs[1, 70], inputs[2] = 1e4, torch.nan, 0
    found = Linear.of(torch.eye(128), None, torch.int8)(inputs)
    torch.testing.assert_close(found[0, 64:], inputs[0, 64:], atol=0.03, rtol=0)
    assert found[1].isnan().all()
    assert not found[2].any()


@with_product
def test_an_odd_depth_is_left_to_torch():
    assert Linear.of(torch.ones(4, 3).bfloat16(), None, torch.bfloat16) is None


@pytest.mark.slow
def test_the_kernels_under_the_sanitizers():
    def run(code):
        flags = "compiler._FLAGS += ['-fsanitize=address,undefined', '-fno-sanitize-recover=all']"
        command = [sys.executable, "-c", f"from simulmask.native import compiler; {flags}; {code}"]
        return subprocess.run(command, env=os.environ | checked, capture_output=True, text=True)

    libraries = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    ]
    if not all(map(os.path.isabs, libraries)):
        pytest.skip("needs gcc's AddressSanitizer")
    checked = {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}
    checked["OMP_NUM_THREADS"] = "2"
    overrun = run(
        "import torch; one = torch.ones(64); at = one.data_ptr();"
        "compiler.kernel('norm', 'xnnnnn', one)(0.1, 2, 64, at, at, at)"
    )
    assert "heap-buffer-overflow" in overrun.stderr
    files = [__file__, __file__.replace("test_native", "test_whole_step")]
    chosen = [*files, "-s", "-k", "not sanitizers and not torchs_kernels"]
    done = run(f"import pytest; raise SystemExit(pytest.main({chosen}))")
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


@pytest.mark.parametrize("inputs", [torch.ones(2, 3), torch.ones(2, 4).bfloat16()])
def test_a_tensor_of_another_kind_never_reaches_c(inputs):
    with pytest.raises(AssertionError, match="a kernel for 4 x"):
        rms_norm(torch.ones(4), 0.1)(inputs)


@pytest.mark.parametrize("name", ALL)
def test_bfloat16_is_no_less_exact_than_with_torchs_kernels(monkeypatch, name):
    model = tiny(name)

    def logits(dtype):
        pack_weights(copy := deepcopy(model.stock).to(dtype))
        setup = model.setup()
        tape = setup.layout.new_tape()
        tape.read(" The museum is open")
        return next_logits(Translator(copy, setup), tape).float()

    native = logits(torch.bfloat16)
    monkeypatch.setenv("SIMULMASK_NATIVE", "0")
    exact = logits(torch.float32)
    assert (native - exact).norm() < 2 * (logits(torch.bfloat16) - exact).norm()


def translations():
    return tiny("llama").wordy.translator(policy=WaitK(2)).translate(ENGLISH[:3])


@pytest.mark.parametrize(("switch", "warnings"), [("", 1), ("0", 0)])
def test_without_a_compiler_the_result_is_the_same(request, monkeypatch, recwarn, switch, warnings):
    expected = translations()
    request.getfixturevalue("rebuilt")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("SIMULMASK_NATIVE", switch)
    assert translations() == expected
    assert sum("Install gcc" in str(one.message) for one in recwarn) == warnings
