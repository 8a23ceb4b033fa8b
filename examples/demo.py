"""Starts a server, analyses the simulated example through it, and stops the server."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ARRAYWISE = [sys.executable, "-m", "arraywise"]

output = sys.argv[1] if len(sys.argv) > 1 else "demo"
serve = [*ARRAYWISE, "serve", "--listen", "127.0.0.1:0", "--workers", "1"]
with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
    try:
        address = server.stdout.readline().split()[-1]
        print(f"Analysing the simulated example through the server at {address}.", flush=True)
        status = subprocess.call(
            [
                *(*ARRAYWISE, "analyze", HERE / "simulated.tsv", "-o", output),
                *("--groups", HERE / "simulated.samples.tsv"),
                *("--annotations", HERE / "simulated.terms.tsv"),
                *("--server", address),
            ]
        )
    finally:
        server.terminate()
sys.exit(status)
