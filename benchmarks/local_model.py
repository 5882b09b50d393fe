"""Run a command with a small language model served on the CPU.

    python benchmarks/local_model.py -- COMMAND...

The first run installs conda-forge's llama.cpp, downloads the model and converts it to 8-bit GGUF, all under
.model/. It needs only pip. The command finds the server in MECHTRACE_MODEL_URL and the model's name in
MECHTRACE_MODEL. If MECHTRACE_MODEL_URL is already set, the command runs and nothing is installed or started.

The model's chat template ignores `tools`: it never sees them, and answers in text.
"""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn
from urllib.request import ProxyHandler, build_opener

from filelock import FileLock

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SERVER = "llama.cpp ==8646 cpu*"  # build 9222 no longer ships the converter
REQUIREMENTS = [
    "torch==2.13.0",
    "transformers==5.27.1",
    "gguf==0.19.0",
    "sentencepiece",
    "py-rattler==0.28.0",
]
FOLDER = Path(__file__).resolve().parent.parent / ".model"
VENV, LLAMA, SOURCE, WEIGHTS = (FOLDER / name for name in ("venv", "llama", "source", "model.gguf"))
HOST = "127.0.0.1"
START_SECONDS = 120
PRIVATE = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}

# Runs in the virtual environment. Rattler installs a conda package where there is no conda.
INSTALL = """
import asyncio, sys, rattler
spec, prefix, cache = sys.argv[1:]
machine, gateway = rattler.VirtualPackage.detect(), rattler.Gateway(cache_dir=cache)
records = asyncio.run(rattler.solve(["conda-forge"], [spec], gateway=gateway, virtual_packages=machine))
asyncio.run(rattler.install(records, prefix, cache_dir=cache, show_progress=False))
"""


def set_up() -> None:
    """Install the server and convert the model, unless an earlier run finished doing so."""
    python, stamp, log = VENV / "bin/python", FOLDER / "ready", FOLDER / "setup.log"
    wanted = "\n".join([MODEL, SERVER, *REQUIREMENTS])
    files = ["--include", "*.json", "--include", "*.safetensors", "--exclude", "*/*"]
    converter = LLAMA / "bin/convert_hf_to_gguf.py"
    steps = {
        "Creating a virtual environment": [sys.executable, "-m", "venv", VENV],
        "Installing the converter's libraries": [python, "-m", "pip", "install", *REQUIREMENTS],
        "Installing llama.cpp": [python, "-c", INSTALL, SERVER, LLAMA, FOLDER / "packages"],
        f"Downloading {MODEL}": [VENV / "bin/hf", "download", MODEL, *files, "--local-dir", SOURCE],
        "Converting the model": [python, converter, SOURCE, "--outtype", "q8_0", "--outfile", WEIGHTS],
    }
    FOLDER.mkdir(exist_ok=True)
    with FileLock(FOLDER / "lock"):
        if WEIGHTS.exists() and stamp.exists() and stamp.read_text() == wanted:
            return
        stamp.unlink(missing_ok=True)
        for title, step in steps.items():
            print(f"{title}...", file=sys.stderr)
            with log.open("w") as output:
                status = subprocess.call(step, env=os.environ | PRIVATE, stdout=output, stderr=output)
            if status:
                fail(f"{title} failed", log)
        stamp.write_text(wanted)


def fail(problem: str, log: Path) -> NoReturn:
    sys.exit(f"{problem}. The end of {log}:\n{log.read_text(errors='replace')[-2000:]}")


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def wait_for(server: subprocess.Popen, url: str, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            with build_opener(ProxyHandler({})).open(url, timeout=5):
                return
        except OSError:
            time.sleep(0.25)
    problem = f"did not answer in {START_SECONDS} s" if server.poll() is None else "stopped"
    fail(f"The model server {problem}", log)


@contextmanager
def running(command: list, **options) -> Iterator[subprocess.Popen]:
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def serving() -> Iterator[str]:
    """The base URL of a server that answers until the block ends."""
    port, log = free_port(), FOLDER / "server.log"
    command = [LLAMA / "bin/llama-server", "--model", WEIGHTS, "--alias", MODEL, "--host", HOST]
    command += ["--port", str(port), "--device", "none", "--parallel", "1", "--offline", "--no-webui"]
    with log.open("w") as output, running(command, stdout=output, stderr=output) as server:
        wait_for(server, f"http://{HOST}:{port}/health", log)
        yield f"http://{HOST}:{port}/v1"


def run(command: list[str], **variables: str) -> int:
    with running(command, env=os.environ | variables) as process:
        status = process.wait()
    return status if status >= 0 else 128 - status  # ended by a signal: the status that a shell gives


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "command", nargs="+", metavar="COMMAND", help="the command and its arguments, after --"
    )
    command = parser.parse_args().command
    if shutil.which(command[0]) is None:
        parser.error(f"command not found: {command[0]}")
    for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))  # unwinds, so the server stops
    if os.environ.get("MECHTRACE_MODEL_URL"):
        return run(command)
    set_up()
    with serving() as url:
        direct = ",".join(filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), HOST]))
        # This model can repeat itself without end, which takes minutes on a CPU.
        os.environ.setdefault("MECHTRACE_MODEL_MAX_TOKENS", "256")
        return run(command, MECHTRACE_MODEL_URL=url, MECHTRACE_MODEL=MODEL, no_proxy=direct)


if __name__ == "__main__":
    sys.exit(main())
