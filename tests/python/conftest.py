import subprocess
import sys
import time

import pytest

import weir

PATIENCE = 60


@pytest.fixture(autouse=True)
def private_folder(tmp_path, monkeypatch):
    """Each test's pools are in a folder of its own, and must be gone when it ends."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEIR_RUNTIME_DIR", str(tmp_path / "run"))
    monkeypatch.setenv("WEIR_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    yield
    eventually(lambda: not list(tmp_path.glob("run/*")))


@pytest.fixture
def executor():
    with weir.Executor(2) as made:
        yield made


@pytest.fixture
def shared_pool():
    subprocess.run(["weir", "start", "--pool", "shared", "--resources", "cpu=4"], check=True)
    yield "shared"
    subprocess.run(["weir", "stop", "--pool", "shared"])


def eventually(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.002)


def start_script(text):
    with open("script.py", "w") as script:
        script.write(text)
    return subprocess.Popen(
        [sys.executable, "script.py"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def run_script(text):
    process = start_script(text)
    try:
        output = process.communicate(timeout=PATIENCE)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output
