// A stand-in for NVIDIA's libcuda and NVML, written from the driver API's documented states:
//
//	running -lock-> locked -checkpoint-> checkpointed -restore-> locked -unlock-> running
//
// As with the real driver, a process that uses CUDA holds its devices open, and has a thread that carries out the
// calls which another process makes about it. Each such call is a line in /stand-in/log. /stand-in/fault may hold
// "CALL HOW", where HOW is one of:
//
//	fails   an error, and no change        breaks  an error, and the state failed
//	lies    an error after the change      waits   no answer until the fault is gone
//
// It may also hold "gpu is virtual", "gpu is partitioned", "gpu is full" or "nvml fails".
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/capability.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, NOT_INITIALIZED = 3, NO_DEVICE = 100, ILLEGAL_STATE = 401, NOT_READY = 600, UNKNOWN = 999 };
enum { RUNNING, LOCKED, CHECKPOINTED, FAILED, CHECKPOINTING, RESTORING };
enum { MAX_GPUS = 4, MEMORY = 16 << 20 };

typedef struct { unsigned char old[16], new[16]; } pair;
typedef struct { char call[16], version[16]; unsigned uid, capabilities, timeout, count; pair pairs[MAX_GPUS]; } request;
typedef struct { int result, state; } reply;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int initialized, state, count, numbers[MAX_GPUS], fds[MAX_GPUS + 1];
// device is the GPU's memory, at an address that lasts. saved holds it while the process is checkpointed.
static char *device, *saved;
static size_t allocated;

static int fault(const char *subject, const char *how) {
	char found[64] = "", wanted[64];
	int fd = open("/stand-in/fault", O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, found, sizeof found - 1) < 0) found[0] = 0;
	close(fd);
	snprintf(wanted, sizeof wanted, "%s %s", subject, how);
	return !strcmp(found, wanted);
}

static int open_gpu(int number) {
	char path[32];
	snprintf(path, sizeof path, "/dev/nvidia%d", number);
	return open(path, O_RDWR | O_CLOEXEC);
}

// visible lists the GPUs that this container may open. Each byte of a GPU's UUID is its number plus one.
static int visible(int *found) {
	int total = 0;
	for (int number = 0; number < MAX_GPUS; number++) {
		int fd = open_gpu(number);
		if (fd >= 0) found[total++] = number;
		close(fd);
	}
	return total;
}

static int open_devices(void) {
	int result = (fds[count] = open("/dev/nvidiactl", O_RDWR | O_CLOEXEC)) < 0 ? NO_DEVICE : 0;
	for (int i = 0; i < count; i++)
		if ((fds[i] = open_gpu(numbers[i])) < 0) result = NO_DEVICE;
	return result;
}

static int checkpoint(void) {
	saved = malloc(MEMORY);
	memcpy(saved, device, MEMORY);
	mmap(device, MEMORY, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	for (int i = 0; i <= count; i++) close(fds[i]);
	return 0;
}

static int restore(const request *r) {
	if (r->count > 0 && (atoi(VERSION) < 580 || r->count != (unsigned)count)) return INVALID_VALUE;
	for (unsigned i = 0; i < r->count; i++) {
		if (r->pairs[i].old[15] != numbers[i] + 1) return INVALID_VALUE;
		numbers[i] = r->pairs[i].new[15] - 1;
	}
	if (open_devices()) return NO_DEVICE;
	mprotect(device, MEMORY, PROT_READ | PROT_WRITE);
	memcpy(device, saved, MEMORY);
	free(saved);
	return 0;
}

static void set_state(int next) {
	pthread_mutex_lock(&mutex);
	state = next;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&mutex);
}

static int carry_out(const request *r) {
	static const struct { const char *call; int from, to; } steps[] = {
		{"lock", RUNNING, LOCKED}, {"checkpoint", LOCKED, CHECKPOINTED}, {"restore", CHECKPOINTED, LOCKED}, {"unlock", LOCKED, RUNNING},
	};
	int step = 0;
	while (step < 4 && strcmp(steps[step].call, r->call)) step++;
	if (step == 4) return fault(r->call, "fails") ? UNKNOWN : 0;
	int log = open("/stand-in/log", O_WRONLY | O_APPEND | O_CLOEXEC);
	dprintf(log, "%s %d by %u/%x\n", r->call, getpid(), r->uid, r->capabilities);
	close(log);
	if (state != steps[step].from) return ILLEGAL_STATE;
	for (unsigned waited = 0; fault(r->call, "waits"); waited += 10) {
		if (r->timeout && waited >= r->timeout) return NOT_READY;
		usleep(10000);
	}
	if (fault(r->call, "breaks")) set_state(FAILED);
	if (fault(r->call, "fails") || state == FAILED) return UNKNOWN;
	int result = step == 1 ? checkpoint() : step == 2 ? restore(r) : 0;
	set_state(result ? FAILED : steps[step].to);
	return fault(r->call, "lies") ? UNKNOWN : result;
}

static struct sockaddr_un address_of(int pid) {
	struct sockaddr_un address = {AF_UNIX};
	snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "stand-in-%d", pid);
	return address;
}

static void *serve(void *listener) {
	for (;;) {
		request r;
		int peer = accept4((intptr_t)listener, NULL, NULL, SOCK_CLOEXEC);
		if (peer < 0) continue;
		// A caller with another library gets no answer.
		if (recv(peer, &r, sizeof r, MSG_WAITALL) == sizeof r && strcmp(r.version, VERSION)) continue;
		reply answer = {carry_out(&r)};
		answer.state = state;
		send(peer, &answer, sizeof answer, MSG_NOSIGNAL);
		close(peer);
	}
	return NULL;
}

static int ask(int pid, const char *call, request r, int *found) {
	struct sockaddr_un address = address_of(pid);
	reply answer = {NOT_INITIALIZED};
	int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	strcpy(r.call, call);
	strcpy(r.version, VERSION);
	struct __user_cap_data_struct own[2];
	syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3}, own);
	r.capabilities = own[0].effective;
	r.uid = getuid();
	if (!connect(peer, (void *)&address, sizeof address) && send(peer, &r, sizeof r, MSG_NOSIGNAL) == sizeof r)
		recv(peer, &answer, sizeof answer, MSG_WAITALL);
	close(peer);
	if (found) *found = answer.state;
	return answer.result;
}

static int reserved_is_set(const void *arguments, size_t from) {
	for (size_t i = from; arguments && i < 64; i++)
		if (((const char *)arguments)[i]) return 1;
	return 0;
}

int cuCheckpointProcessGetRestoreThreadId(int pid, int *thread) { return *thread = pid, ask(pid, "thread", (request){0}, NULL); }
int cuCheckpointProcessGetState(int pid, int *found) { return ask(pid, "state", (request){0}, found); }

int cuCheckpointProcessLock(int pid, unsigned *arguments) {
	return reserved_is_set(arguments, 4) ? INVALID_VALUE : ask(pid, "lock", (request){.timeout = *arguments}, NULL);
}

int cuCheckpointProcessCheckpoint(int pid, void *arguments) {
	return reserved_is_set(arguments, 0) ? INVALID_VALUE : ask(pid, "checkpoint", (request){0}, NULL);
}

typedef struct { pair *pairs; unsigned count; } restore_arguments;

int cuCheckpointProcessRestore(int pid, restore_arguments *arguments) {
	request r = {.count = arguments->count};
	if (!initialized) return NOT_INITIALIZED;
	if (reserved_is_set(arguments, 12) || r.count > MAX_GPUS) return INVALID_VALUE;
	for (unsigned i = 0; i < r.count; i++) r.pairs[i] = arguments->pairs[i];
	return ask(pid, "restore", r, NULL);
}

int cuCheckpointProcessUnlock(int pid, void *arguments) {
	return reserved_is_set(arguments, 0) ? INVALID_VALUE : ask(pid, "unlock", (request){0}, NULL);
}

int cuGetErrorName(int error, const char **name) {
	*name = error == NOT_READY ? "CUDA_ERROR_NOT_READY" : "CUDA_ERROR_UNKNOWN";
	return error == NOT_READY || error == UNKNOWN ? 0 : INVALID_VALUE;
}

int cuInit(unsigned flags) {
	if (initialized) return 0;
	if (!(count = visible(numbers)) || open_devices()) return NO_DEVICE;
	device = mmap(NULL, MEMORY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct sockaddr_un address = address_of(getpid());
	intptr_t listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	pthread_t thread;
	if (bind(listener, (void *)&address, sizeof address) || listen(listener, 8)) return UNKNOWN;
	initialized = 1;
	return pthread_create(&thread, NULL, serve, (void *)listener);
}

// The calls that use the GPU wait while the process is not running.
static void enter(void) {
	pthread_mutex_lock(&mutex);
	while (state != RUNNING) pthread_cond_wait(&changed, &mutex);
}

static int leave(void) { return pthread_mutex_unlock(&mutex); }

int cuDevicePrimaryCtxRetain(void **context, int gpu) { return *context = &device, 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuModuleLoadData(void **module, const char *code) { return 0; }
int cuModuleGetFunction(void **function, void *module, const char *name) { return 0; }
int cuDeviceGetUuid_v2(char *uuid, int gpu) { return enter(), memset(uuid, numbers[gpu] + 1, 16), leave(); }
int cuMemAlloc_v2(char **pointer, size_t size) { return enter(), *pointer = device + allocated, allocated += size, leave(); }
int cuMemcpyHtoD_v2(void *to, void *from, size_t size) { return enter(), memcpy(to, from, size), leave(); }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { return enter(), memcpy(to, from, size), leave(); }

// cuLaunchKernel knows the one kernel of gpu_array.py.
int cuLaunchKernel(void *function, unsigned blocks, unsigned y, unsigned z, unsigned threads, unsigned thread_y, unsigned thread_z,
		unsigned shared, void *stream, uint32_t ***parameters, void **extra) {
	enter();
	uint32_t *words = *parameters[0];
	for (uint32_t i = 0; i < blocks * threads; i++) words[i] = words[i] * 3 + i;
	return leave();
}

enum { NVML_NOT_SUPPORTED = 3, NVML_DRIVER_NOT_LOADED = 9, NVML_VERSION_MISMATCH = 25 };
typedef struct { unsigned version; uint64_t total, reserved, free, used; } memory_info;

int nvmlInit_v2(void) { return fault("nvml", "fails") ? NVML_DRIVER_NOT_LOADED : 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, VERSION), 0; }
int nvmlDeviceGetCount_v2(unsigned *total) { return *total = visible((int[MAX_GPUS]){0}), 0; }
int nvmlDeviceGetVirtualizationMode(intptr_t gpu, int *mode) { return *mode = fault("gpu", "is virtual") ? 2 : 1, 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t *gpu) {
	int found[MAX_GPUS];
	visible(found);
	return *gpu = found[index] + 1, 0;
}

int nvmlDeviceGetUUID(intptr_t gpu, char *text, unsigned size) {
	unsigned long word = gpu * 0x0101;
	return snprintf(text, size, "GPU-%1$04lx%1$04lx-%1$04lx-%1$04lx-%1$04lx-%1$04lx%1$04lx%1$04lx", word), 0;
}

int nvmlDeviceGetMigMode(intptr_t gpu, unsigned *current, unsigned *pending) {
	return fault("gpu", "is partitioned") ? *current = *pending = 1, 0 : NVML_NOT_SUPPORTED;
}

int nvmlDeviceGetMemoryInfo_v2(intptr_t gpu, memory_info *memory) {
	if (memory->version != (sizeof *memory | 2 << 24)) return NVML_VERSION_MISMATCH;
	return memory->used = fault("gpu", "is full") ? 4ull << 40 : MEMORY, 0;
}
