"""Setup for the puppet: it draws from C libraries before it listens, and answers GET /draws with their next values."""

import concurrent.futures
import ctypes
import glob
import mmap
import shutil
import subprocess
import time


def load(pattern):
    # BoringSSL has OpenSSL's names, and must call its own functions.
    return ctypes.CDLL(glob.glob("/usr/lib/*/" + pattern)[0], os.RTLD_DEEPBIND)


def filled(fill):
    out = ctypes.create_string_buffer(16)
    fill(out, ctypes.c_size_t(len(out)))
    return out.raw.hex()


libc = load("libc.so.6")
gnutls = load("libgnutls.so.30")
gcrypt = load("libgcrypt.so.20")
sodium = load("libsodium.so.23")
mbedtls = load("libmbedcrypto.so.16")
gcrypt.gcry_check_version(None)
sodium.sodium_init()

# Programs unpack a library, load it and delete it.
boringssl = ctypes.CDLL(shutil.copy(glob.glob("/usr/lib/*/android/libcrypto.so.0")[0], "/tmp/unpacked.so"), os.RTLD_DEEPBIND)
os.remove("/tmp/unpacked.so")

libbsd = load("libbsd.so.0")
fills = {
    "BoringSSL": boringssl.RAND_bytes,
    "GnuTLS's keys": lambda out, size: gnutls.gnutls_rnd(2, out, size),
    "GnuTLS's nonces": lambda out, size: gnutls.gnutls_rnd(0, out, size),
    "glibc's arc4random": libc.arc4random_buf,
    "libbsd's arc4random": libbsd.arc4random_buf,
    "libsodium": sodium.randombytes_buf,
}
thread = concurrent.futures.ThreadPoolExecutor(1)
unseeded, seeded = {}, {}
for name, fill in fills.items():
    unseeded[name] = lambda fill=fill: filled(fill)
    unseeded[name + " in a thread"] = lambda fill=fill: thread.submit(filled, fill).result()


def draw_all():
    return {kind: {name: repr(draw()) for name, draw in globals()[kind].items()} for kind in ("unseeded", "seeded")}


def child(*command):
    """Starts a program, and waits for its first line."""
    global started
    started = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    started.stdout.readline()


def use_sodium_internal():
    sodium.randombytes_set_implementation(sodium.randombytes_internal_implementation)
    sodium.randombytes_random()


def mbedtls_drbg():
    entropy, drbg = ctypes.create_string_buffer(1 << 16), ctypes.create_string_buffer(1 << 12)
    mbedtls.mbedtls_entropy_init(entropy)
    mbedtls.mbedtls_ctr_drbg_init(drbg)
    assert mbedtls.mbedtls_ctr_drbg_seed(drbg, mbedtls.mbedtls_entropy_func, entropy, None, ctypes.c_size_t(0)) == 0
    return entropy, drbg


def wiped_on_fork(content):
    madv_wipeonfork = 18
    page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
    page.madvise(madv_wipeonfork)
    page[: len(content)] = content
    return page


# libbsd reseeds for each draw in the process with the PID 1, which would prove nothing.
if os.fork():
    os.wait()
    sys.exit(1)
draw_all()
Handler.do_GET = lambda self: self.answer(200, draw_all() if self.path == "/draws" else None)
