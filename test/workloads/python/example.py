"""Shows Rekindle's file hooks. Its settings are in example.yaml."""

import json
import os
import random
import secrets
import signal
import socket
import socketserver
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

CONTROL_DIR = Path(os.environ.get("CONTROL_DIR", "/snapshot-control"))
WARM = CONTROL_DIR / "warm"
RESUMED = CONTROL_DIR / "resumed"
RESTORED = CONTROL_DIR / "restored"


def connect(address):
    host, _, port = address.rpartition(":")
    return socket.create_connection((host.strip("[]"), int(port)), timeout=5)


class App:
    def __init__(self):
        self.model = secrets.token_hex(8)  # Stands for the slow warm-up.
        self.pod = os.environ["POD_NAME"]
        self.seed = None
        self.random = random.Random()
        self.upstream = connect(os.environ["UPSTREAM"])

    def renew_if_restored(self):
        """Replace what a clone must not share with its source."""
        if not RESTORED.exists():
            return
        identity = json.loads((CONTROL_DIR / "identity.json").read_bytes())
        if identity["seed"] == self.seed:  # Seeding again would replay the same numbers.
            return
        self.upstream.close()
        self.upstream = connect(identity["env"]["UPSTREAM"])
        self.pod, self.seed = identity["podName"], identity["seed"]
        self.random.seed(int(self.seed, 16))

    def ask_upstream(self):
        try:
            self.upstream.sendall(f"{self.pod}\n".encode())
            with self.upstream.makefile(encoding="utf-8") as lines:
                line = lines.readline()
            if not line:
                raise ConnectionError("upstream closed the connection")
            return line.rstrip("\n")
        except OSError:
            self.upstream.close()  # A late answer must not reach the next request.
            raise

    def answer(self):
        # A snapshot taken on request, later on, has clones that never pass the wait in main.
        self.renew_if_restored()
        line = self.ask_upstream()
        return {"pod": self.pod, "model": self.model, "random": str(self.random.getrandbits(64)), "upstream": line}


class Handler(BaseHTTPRequestHandler):
    lock = threading.Lock()

    def do_GET(self):
        if self.path != "/":
            return self.send_error(404)
        try:
            with self.lock:
                body = json.dumps(self.server.app.answer()).encode()
        except OSError as error:
            return self.send_error(502, explain=str(error))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # PID 1 ignores it otherwise.
    app = App()

    # The snapshot is taken during this wait. The source gets one file, and a clone the other.
    WARM.touch()
    while not (RESUMED.exists() or RESTORED.exists()):
        time.sleep(0.01)
    app.renew_if_restored()

    with Server(("", int(os.environ.get("PORT", 8080))), Handler) as server:
        server.app = app
        server.serve_forever()


if __name__ == "__main__":
    main()
