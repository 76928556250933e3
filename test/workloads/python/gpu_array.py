"""An array on the GPU, and a kernel that changes it. It uses CUDA's driver API, and so needs no toolkit."""

import ctypes
import hashlib

WORDS = 1 << 20
THREADS = 256

# words[i] = words[i] * 3 + i
KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry step(.param .u64 words) {
    .reg .u32 %r<6>;
    .reg .u64 %rd<4>;
    ld.param.u64 %rd1, [words];
    cvta.to.global.u64 %rd1, %rd1;
    mov.u32 %r1, %ctaid.x;
    mov.u32 %r2, %ntid.x;
    mov.u32 %r3, %tid.x;
    mad.lo.u32 %r4, %r1, %r2, %r3;
    mul.wide.u32 %rd2, %r4, 4;
    add.u64 %rd3, %rd1, %rd2;
    ld.global.u32 %r5, [%rd3];
    mad.lo.u32 %r5, %r5, 3, %r4;
    st.global.u32 [%rd3], %r5;
    ret;
}
"""


class Array:
    def __init__(self):
        self.cuda = ctypes.CDLL("libcuda.so.1")
        self.context, module, self.kernel, self.words = (ctypes.c_void_p() for _ in range(4))
        self.size = ctypes.c_size_t(WORDS * 4)
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), 0)
        self.call("cuCtxSetCurrent", self.context)
        self.call("cuModuleLoadData", ctypes.byref(module), KERNEL)
        self.call("cuModuleGetFunction", ctypes.byref(self.kernel), module, b"step")
        self.call("cuMemAlloc_v2", ctypes.byref(self.words), self.size)
        self.call("cuMemcpyHtoD_v2", self.words, b"seed" * WORDS, self.size)

    def call(self, name, *arguments):
        if error := getattr(self.cuda, name)(*arguments):
            raise RuntimeError(f"{name}: CUDA error {error}")

    def step(self):
        """Runs the kernel, and returns a digest of the array."""
        self.call("cuCtxSetCurrent", self.context)
        parameters = (ctypes.c_void_p * 1)(ctypes.addressof(self.words))
        self.call("cuLaunchKernel", self.kernel, WORDS // THREADS, 1, 1, THREADS, 1, 1, 0, None, parameters, None)
        copy = ctypes.create_string_buffer(self.size.value)
        self.call("cuMemcpyDtoH_v2", copy, self.words, self.size)
        return hashlib.sha256(copy).hexdigest()

    def gpu(self):
        uuid = ctypes.create_string_buffer(16)
        self.call("cuDeviceGetUuid_v2", uuid, 0)
        return uuid.raw.hex()
