"""`hwgate engines kernels`, against a loopback index."""

import socket

import pytest
import toy

FIND = "import flashinfer_cubin as a, flashinfer_jit_cache as b; print(a.__file__, b.__file__)"


@pytest.fixture
def kernel_index(toy_index, tmp_path, monkeypatch):
    toy_index.add("0.7.0", name="flashinfer_python")
    toy_index.add("13.0.96", name="nvidia_cuda_runtime")
    toy_index.add("0.1.0", requires=["flashinfer-python", "nvidia-cuda-runtime"])
    index = toy.Index(tmp_path / "kernels")
    for version in ("0.7.0", "0.8.0"):
        index.add(version, name="flashinfer_cubin", size=150_000_000)
    monkeypatch.setenv("HWGATE_KERNELS_URL", index.root)
    yield index
    index.close()


def test_the_size_comes_first_and_the_engine_then_has_its_own_version(hwgate, kernel_index):
    kernel_index.add("0.7.0+cu130", name="flashinfer_jit_cache", requires=["sm80_kernels"], size=2_000_000)
    kernel_index.add("1.0", name="sm80_kernels", size=30_000_000)
    sizes = (
        "flashinfer-cubin 0.7.0: 150 MB to download\nflashinfer-jit-cache 0.7.0+cu130: 32 MB to download\n"
    )
    assert hwgate("engines", "kernels", "0.1.0", "--dry-run").stdout == sizes
    assert hwgate("exec", "--engine", "0.1.0", "--", "python", "-c", FIND).returncode == 1

    done = hwgate("engines", "kernels", "0.1.0")
    assert done.stdout == f"{sizes}Added flashinfer-cubin and flashinfer-jit-cache to vLLM 0.1.0.\n"
    assert hwgate("exec", "--engine", "0.1.0", "--", "python", "-c", FIND).stdout.count("/kernels/") == 2
    assert hwgate("engines", "kernels", "0.1.0").stdout.count("already installed") == 2


def test_a_package_that_cannot_be_had_is_named_and_the_other_is_added(hwgate, kernel_index):
    done = hwgate("engines", "kernels", "0.1.0", "--json")
    cubins, modules = done.json["kernels"]
    assert done.returncode == 3
    assert cubins["installed"]
    assert not modules["installed"]
    assert "flashinfer-jit-cache" in modules["fault"]


def test_a_server_that_is_not_reached_is_named_with_the_cause(hwgate, kernel_index, monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        monkeypatch.setenv("HWGATE_KERNELS_URL", address)
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        modules = hwgate("engines", "kernels", "0.1.0", "--dry-run", "--json").json["kernels"][1]
    assert modules["fault"].startswith(f"a download from {address} failed (Connection refused")


def test_only_the_kits_own_engines_with_flashinfer_are_changed(hwgate, toy_index, tmp_path, monkeypatch):
    toy_index.add("0.1.0")
    assert "does not use FlashInfer" in hwgate("engines", "kernels", "0.1.0").error
    python = hwgate("engines", "path", "0.1.0").stdout.strip()
    monkeypatch.setenv("HWGATE_CACHE", str(tmp_path / "another"))
    assert "Run `vllm download-kernels` there" in hwgate("engines", "kernels", python).error
