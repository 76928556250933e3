"""A slow starter: it fits a forest, and holds a large array as a stand-in for a model's weights.

Usage: model.py MIB [TREES]. Nothing is seeded, so only a restored process gives another's answers.
"""

import http.server
import json
import socket
import sys

import numpy

mebibytes, trees = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
random = numpy.random.default_rng()
weights = random.integers(0, 1 << 20, mebibytes << 17, dtype=numpy.int64)
forest = None
if trees:
    from sklearn.datasets import make_classification
    from sklearn.ensemble import RandomForestClassifier

    samples, labels = make_classification(n_samples=20_000, n_features=20)
    forest = RandomForestClassifier(trees).fit(samples, labels)


def answer():
    confidence = f"{forest.predict_proba(samples[:8])[:, 1].sum():.3f}" if forest else "-"
    return f"{confidence}/{weights[:: len(weights) // 4].sum()}"


def write():
    weights[::512] += 0  # one word of each page
    return answer()


def fit():
    return bool(RandomForestClassifier(2).fit(samples, labels).score(samples, labels) > 0.7)


routes = {"/": answer, "/fit": fit, "/scan": lambda: str(weights.sum()), "/write": write}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(routes[self.path]()).encode())

    def log_message(self, *_):
        pass


socket.getfqdn = lambda name: name  # the server looks its own name up, and there is no DNS here
http.server.HTTPServer.request_queue_size = 1024
http.server.HTTPServer(("", 8080), Handler).serve_forever()
