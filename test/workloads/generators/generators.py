"""A server whose generators are all in use before it listens. GET /draws gives the next value of each."""

import concurrent.futures
import copy
import gc
import http.server
import json
import multiprocessing
import os
import pickle
import random
import socket
import ssl
import tempfile
import time

import numpy
from numpy.random import MT19937, PCG64, PCG64DXSM, SFC64, Generator, Philox, RandomState, SeedSequence, default_rng

unseeded, seeded = {}, {}


def used(generator, draw):
    draw(generator)
    return generator


def both(name, make, draw):
    """make takes a seed, or None."""
    for draws, seed in (unseeded, None), (seeded, 42):
        generator = make(seed)
        draws[name] = lambda generator=generator: draw(generator)


class Dice(random.Random):
    def __init__(self, seed):
        self.sides = 6
        super().__init__(seed)


def with_dictionary(generator):
    vars(generator)[0] = "a key that is not a string"
    return generator


def gauss(generator):
    return generator.gauss(0, 1)


def half_word(generator):
    return generator.integers(1 << 32, dtype=numpy.uint32)


def with_state(generator, state):
    generator.bit_generator.state = state
    return generator


random.random()
unseeded["random"] = random.random
both("Random, never used", random.Random, random.Random.random)
both("Random, much used", lambda seed: used(random.Random(seed), lambda r: r.getrandbits(1 << 24)), random.Random.random)
both("Random, copied", lambda seed: copy.copy(used(random.Random(seed), gauss)), gauss)
both("gauss", lambda seed: used(random.Random(seed), gauss), gauss)
both("gauss of a subclass", lambda seed: used(Dice(seed), gauss), gauss)
both("gauss beside other keys", lambda seed: with_dictionary(used(Dice(seed), gauss)), gauss)
both("_random.Random", lambda seed: used(random.Random.__base__(), lambda r: r.seed(seed)), lambda r: r.random())
for seed in "a sentence " * 40, b"bytes", 1234567890, 1 << 200, 0.5:
    seeded[f"Random({seed!r:.12})"] = used(random.Random(seed), gauss).random
for clock in time.time, time.time_ns, lambda: int(time.time()):
    unseeded[f"Random({clock.__name__})"] = used(random.Random(clock()), gauss).random
unseeded["RandomState of the time"] = used(RandomState(int(time.time())), RandomState.rand).rand
system = used(random.SystemRandom(), gauss)
unseeded["gauss of SystemRandom"] = lambda: gauss(system)
tempfile.mktemp()
unseeded["tempfile"] = tempfile.mktemp

numpy.random.random(1000)
unseeded["numpy.random"] = numpy.random.random
both("RandomState", lambda seed: used(RandomState(seed), RandomState.randn), RandomState.randn)
both("RandomState, much used", lambda seed: used(RandomState(seed), lambda r: r.rand(1 << 20)), RandomState.rand)
both("RandomState.seed", lambda seed: used(RandomState(1), lambda r: (r.seed(seed), r.rand())), RandomState.rand)
both("RandomState, pickled", lambda seed: pickle.loads(pickle.dumps(used(RandomState(seed), RandomState.rand))), RandomState.rand)
both("RandomState on PCG64", lambda seed: used(RandomState(PCG64(seed)), RandomState.randn), RandomState.randn)
seeded["RandomState of an array"] = used(RandomState([1, 2, 3]), RandomState.rand).rand
for kind in MT19937, PCG64, PCG64DXSM, Philox, SFC64:
    both(kind.__name__, lambda seed: used(Generator(kind(seed)), half_word), half_word)
    both(kind.__name__ + ", assigned", lambda seed: with_state(Generator(kind()), kind(seed).state), half_word)
both("default_rng, copied", lambda seed: copy.deepcopy(default_rng(seed)), Generator.random)
both("PCG64, jumped", lambda seed: Generator(PCG64(seed).jumped()), Generator.random)
both("spawned before", lambda seed: default_rng(SeedSequence(seed).spawn(2)[1]), Generator.random)
both("spawned later", SeedSequence, lambda sequence: default_rng(sequence.spawn(1)[0]).random())
seeded["Philox with a key"] = Generator(Philox(key=7)).random

original = used(random.Random(), gauss)
twin = copy.copy(original)
seeded["a copy stays one"] = lambda: original.random() == twin.random()

# Data that is much like a generator, where generators have been freed.
states = [random.Random().getstate()[1] for _ in range(50)]
gc.collect()
data = [numpy.array([1, 0, id(random.Random) & 0xFFFFFFFF, id(random.Random) >> 32, 7, *s[:624]], numpy.uint32) for s in states]
seeded["data"] = lambda: hash(tuple(array.tobytes() for array in data))

thread = concurrent.futures.ThreadPoolExecutor(1)
unseeded["OpenSSL"] = lambda: ssl.RAND_bytes(16).hex()
unseeded["OpenSSL in a thread"] = lambda: thread.submit(unseeded["OpenSSL"]).result()


def in_child():
    return {"OpenSSL": unseeded["OpenSSL"](), "random": random.random(), "numpy.random": numpy.random.random()}


def serve_parent(pipe):
    while pipe.recv():
        pipe.send(in_child())


def ask_child():
    to_child.send(True)
    return {name + " in a child": value for name, value in to_child.recv().items()}


to_child, to_parent = multiprocessing.Pipe()
if os.fork() == 0:
    serve_parent(to_parent)
ask_child()
unseeded["OpenSSL"]()
unseeded["OpenSSL in a thread"]()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        answer = {}
        if self.path == "/draws":
            answer["unseeded"] = {name: repr(draw()) for name, draw in unseeded.items()}
            answer["unseeded"].update({name: repr(value) for name, value in ask_child().items()})
            answer["seeded"] = {name: repr(draw()) for name, draw in seeded.items()}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


class Server(http.server.HTTPServer):
    def server_bind(self):
        # The base class looks its own name up, and there is no DNS here.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)


Server(("", 8080), Handler).serve_forever()
