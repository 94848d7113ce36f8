/* Stands in for CUDA's driver and for CUPTI, with NVIDIA's own structures. Its data is synthetic.
 * Every kernel takes two pointers and an int, and ends at once, except that `spin` runs for that many
 * nanoseconds and `stray` faults. The real CUPTI that REAL_CUPTI names lists the callbacks and walks
 * the buffers. It aborts if CUDA is called inside a callback, which NVIDIA does not support.
 */
#define _GNU_SOURCE
#include "cuda_stand_in.h"

#include <cuda_occupancy.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 kernel_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
#endif

struct stand_in stand_in = {.kernel_ns = 2000, .registers = 24, .static_shared_bytes = 512, .major = 9};

enum { IDS = 2048, MAX_NODES = 4096, QUEUE_ROOM = 1024 };
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static CUpti_CallbackFunc subscriber;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static char callbacks[CUPTI_CB_DOMAIN_SIZE][IDS], kinds[128], has_incomplete;
static __thread CUptiResult last_error;
static _Atomic uint32_t correlations;
static uint8_t *buffer;
static size_t room, used, dropped, pool_bytes;
static __thread int is_in_callback;
/* The second is by the real clock, which only `spin` waits for. */
static uint64_t idle_from, spinning_until;
static char pinned[1 << 20];
static pid_t owner;
static const CUcontext CONTEXT = (CUcontext)8;
static struct node { const char *name; unsigned grid, block, shared, value; } nodes[MAX_NODES];
static int node_count, is_capturing;

static void *real(const char *name) {
    return dlsym(dlopen(getenv("REAL_CUPTI"), RTLD_NOW | RTLD_DEEPBIND), name);
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t valid, CUpti_Activity **record) {
    static __typeof__(cuptiActivityGetNextRecord) *next;
    if (!next) next = real("cuptiActivityGetNextRecord");
    return next(records, valid, record);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    static __typeof__(cuptiGetCallbackName) *name_of;
    if (!name_of) name_of = real("cuptiGetCallbackName");
    return name_of(domain, id, name);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
    if (subscriber) return last_error = CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    memset(callbacks, 0, sizeof callbacks);
    subscriber = NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetLastError(void) {
    CUptiResult error = last_error;
    last_error = CUPTI_SUCCESS;
    return error;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain, uint32_t id) {
    callbacks[domain][id] = on;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackState(uint32_t *on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain, uint32_t id) {
    *on = callbacks[domain][id];
    return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void) {
    memset(callbacks, 0, sizeof callbacks);
    memset(kinds, 0, sizeof kinds);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc ask, CUpti_BuffersCallbackCompleteFunc give) {
    pthread_mutex_lock(&lock);
    request = ask, complete = give;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return kinds[kind] = 1, CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return kinds[kind] = 0, CUPTI_SUCCESS; }
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device) { return *device = 0, CUPTI_SUCCESS; }

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    *count = dropped;
    dropped = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t is_forced) {
    /* The real one has been known to hang in a forked child. */
    if (getpid() != owner) abort();
    pthread_mutex_lock(&lock);
    if (buffer && (is_forced || !has_incomplete)) {
        complete(NULL, 0, buffer, room, used);
        buffer = NULL;
    }
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

static void emit(const void *record, size_t bytes) {
    size_t most;
    pthread_mutex_lock(&lock);
    if (request && kinds[((const CUpti_Activity *)record)->kind]) {
        if (buffer && used + bytes > room) cuptiActivityFlushAll(1);
        if (!buffer) request(&buffer, &room, &most), used = 0;
        memcpy(buffer + used, record, bytes);
        used += bytes;
    }
    pthread_mutex_unlock(&lock);
}
#define EMIT(type, ...) emit(&(type){__VA_ARGS__}, sizeof(type))

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

CUptiResult cuptiGetTimestamp(uint64_t *time) { return *time = now(), CUPTI_SUCCESS; }

/* Returns the start of a command of this length that is ready at `ready_ns`. */
static uint64_t occupy(uint64_t ready_ns, uint64_t ns) {
    uint64_t start = ready_ns > idle_from ? ready_ns : idle_from;
    idle_from = start + ns;
    return start - stand_in.lag_ns;
}

static int takes(int *count) { return *count > 0 && (*count)--; }

static void sleep_until(uint64_t ns) {
    if (ns > now()) clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &(struct timespec){ns / 1000000000, ns % 1000000000}, NULL);
}

static void run(struct node node, uint64_t ready_ns, uint32_t correlation, uint32_t graph) {
    int spins = !graph && strcmp(node.name, "spin") == 0;
    uint64_t ns = spins ? node.value : stand_in.kernel_ns, start = occupy(ready_ns + 1000, ns), end = start + ns;
    if (spins) spinning_until = end;
    /* No test waits for a kernel of a second. */
    if (spins && ns >= 1000000000) stand_in.never_ending = 1;
    if (!graph && strcmp(node.name, "stray") == 0) stand_in.fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    stand_in.lag_ns += stand_in.drift_ns;
    if (takes(&stand_in.dropped)) return (void)dropped++;
    if (takes(&stand_in.without_times)) start = end = 0;
    else if (takes(&stand_in.ending_first)) end = start - 1;
    else if (takes(&stand_in.never_ending)) start = end = 0, has_incomplete = 1;
    if (takes(&stand_in.of_unknown_kind)) {
        kinds[CUPTI_ACTIVITY_KIND_DRIVER] = 1;
        EMIT(CUpti_ActivityAPI, .kind = CUPTI_ACTIVITY_KIND_DRIVER, .start = start, .end = end);
    }
    EMIT(kernel_record, .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = node.name, .start = start, .end = end,
         .gridX = node.grid, .gridY = 1, .gridZ = 1, .blockX = node.block, .blockY = 1, .blockZ = 1,
         .registersPerThread = stand_in.registers, .staticSharedMemory = stand_in.static_shared_bytes,
         .dynamicSharedMemory = node.shared,
         .correlationId = correlation, .graphId = graph);
}

static void call_back(CUpti_CallbackDomain domain, uint32_t id, const void *about) {
    is_in_callback++;
    if (callbacks[domain][id]) {
        stand_in.callbacks++;
        subscriber(NULL, domain, id, about);
    }
    is_in_callback--;
}

static void tell(CUpti_CallbackDomain domain, uint32_t id, CUpti_CallbackData *about, CUpti_ApiCallbackSite site) {
    about->callbackSite = site;
    call_back(domain, id, about);
}

/* Runs `body`, which may set `result`, between the two callbacks. */
#define CALL(name, symbol, body, ...)                                                                      \
    if (is_in_callback) abort();                                                                           \
    name##_params parameters = {__VA_ARGS__};                                                              \
    CUresult result = CUDA_SUCCESS;                                                                        \
    CUpti_CallbackData about = {.functionName = #name, .functionParams = &parameters, .symbolName = symbol, \
                                .functionReturnValue = &result, .context = CONTEXT, .contextUid = 1,       \
                                .correlationId = ++correlations};                                          \
    tell(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, &about, CUPTI_API_ENTER);             \
    pthread_mutex_lock(&lock);                                                                             \
    body;                                                                                                  \
    pthread_mutex_unlock(&lock);                                                                           \
    tell(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, &about, CUPTI_API_EXIT);              \
    return result

void stand_in_refuse_in_runtime(const char *name) {
    cudaError_t result = cudaErrorInvalidConfiguration;
    CUpti_CallbackData about = {.symbolName = name, .functionReturnValue = &result, .context = CONTEXT, .contextUid = 1};
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, &about, CUPTI_API_ENTER);
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, &about, CUPTI_API_EXIT);
}

CUresult cuInit(unsigned flags) {
    const char *tool = getenv("CUDA_INJECTION64_PATH");
    owner = getpid();
    int (*inject)(void) = tool ? dlsym(dlopen(tool, RTLD_NOW), "InitializeInjection") : NULL;
    return !tool || (inject() == 1 && inject() == 1) ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

#define ANSWER(statement) { if (is_in_callback) abort(); statement; return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) ANSWER(*version = CUDA_VERSION)
CUresult cuDeviceGetCount(int *count) ANSWER(*count = 2)
CUresult cuDeviceGet(CUdevice *device, int ordinal) ANSWER(*device = ordinal)
CUresult cuDeviceGetName(char *name, int length, CUdevice device) ANSWER(snprintf(name, length, "Stand-in GPU"))
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) ANSWER(memset(uuid, device + 1, sizeof *uuid))
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) ANSWER(*bytes = 1 << 30)
CUresult cuMemGetInfo_v2(size_t *spare, size_t *all) ANSWER(*spare = *all = 1 << 30)
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) ANSWER(*context = CONTEXT)
CUresult cuCtxSetCurrent(CUcontext context) ANSWER()
CUresult cuStreamCreate(CUstream *stream, unsigned flags) ANSWER(*stream = (CUstream)16)
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) ANSWER(*function = (CUfunction)strdup(name))
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) ANSWER(*value = stand_in.local_bytes)
CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) ANSWER(is_capturing = 1; node_count = 0)
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) ANSWER()
CUresult cuEventCreate(CUevent *event, unsigned flags) ANSWER(*event = calloc(1, 8))
CUresult cuEventRecord(CUevent event, CUstream stream) ANSWER(*(uint64_t *)event = occupy(now(), 0))
CUresult cuEventElapsedTime_v2(float *ms, CUevent start, CUevent end) ANSWER(*ms = (*(uint64_t *)end - *(uint64_t *)start) / 1e6)
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) ANSWER(is_capturing = 0)
CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph, unsigned long long flags) ANSWER()

/* A P100, a V100, a T4, an A100, an RTX 3090 or an H100, by the compute capability that is set. */
static cudaOccDeviceProp limits(void) {
    int generation = 10 * stand_in.major + stand_in.minor;
    size_t shared = (generation == 60 || generation == 75 ? 64 : generation == 70 ? 96 : generation == 80 ? 164 : generation == 86 ? 100 : 228) << 10;
    size_t reserved = generation < 80 ? 0 : 1024;
    return (cudaOccDeviceProp){
        .computeMajor = stand_in.major, .computeMinor = stand_in.minor, .maxThreadsPerBlock = 1024, .warpSize = 32,
        .maxThreadsPerMultiprocessor = generation == 75 ? 1024 : generation == 86 ? 1536 : 2048, .numSms = 132,
        .regsPerBlock = 65536, .regsPerMultiprocessor = 65536, .sharedMemPerBlock = 48 << 10,
        .sharedMemPerMultiprocessor = shared, .sharedMemPerBlockOptin = shared - reserved, .reservedSharedMemPerBlock = reserved};
}

static int attribute_of(CUdevice_attribute attribute) {
    cudaOccDeviceProp device = limits();
    int blocks = 0;
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return device.numSms;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return device.maxThreadsPerMultiprocessor;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return device.computeMajor;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return device.computeMinor;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return device.sharedMemPerMultiprocessor;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return device.regsPerMultiprocessor;
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK: return device.reservedSharedMemPerBlock;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return cudaOccMaxBlocksPerMultiprocessor(&blocks, &device), blocks;
    default: abort();
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) ANSWER(*value = attribute_of(attribute))

/* By NVIDIA's own calculator. */
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int block, size_t shared) {
    cudaOccDeviceProp device = limits();
    cudaOccFuncAttributes kernel = {.maxThreadsPerBlock = 1024, .numRegs = stand_in.registers, .sharedSizeBytes = stand_in.static_shared_bytes,
                                    .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, .maxDynamicSharedSizeBytes = 1 << 20};
    cudaOccResult result = {0};
    cudaOccDeviceState state = {.carveoutConfig = SHAREDMEM_CARVEOUT_DEFAULT};
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, block, shared)) abort();
    ANSWER(*blocks = result.activeBlocksPerMultiprocessor)
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    if (is_in_callback) abort();
    *offset = 8 * index, *size = index < 2 ? 8 : 4;
    return index < 3 && strcmp((const char *)function, "nothing") != 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static void compile(void) {
    static int is_cached;
    const char *cache = getenv("CUDA_CACHE_PATH");
    if (cache && close(open(cache, O_CREAT | O_EXCL, 0600)) != 0) is_cached = 1;
    uint64_t start = now();
    usleep(is_cached ? 100 : 5000);
    EMIT(CUpti_ActivityJit2, .kind = CUPTI_ACTIVITY_KIND_JIT, .start = start, .end = now(),
         .jitOperationType = is_cached ? CUPTI_ACTIVITY_JIT_OPERATION_CACHE_LOAD : CUPTI_ACTIVITY_JIT_OPERATION_COMPILE);
    if (!is_cached++) EMIT(CUpti_ActivityJit2, .kind = CUPTI_ACTIVITY_KIND_JIT, .jitOperationType = CUPTI_ACTIVITY_JIT_OPERATION_CACHE_STORE);
}

static CUresult allocate(CUdeviceptr *address, size_t bytes) {
    static CUdeviceptr next = 0x7000000000;
    if (bytes > 1 << 30) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = next;
    next += bytes + 512;
    return CUDA_SUCCESS;
}

static void take_from_pool(size_t bytes) {
    pool_bytes += bytes;
    EMIT(CUpti_ActivityMemory4, .kind = CUPTI_ACTIVITY_KIND_MEMORY2,
         .memoryPoolConfig = {.memoryPoolType = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL, .pool.size = 32 << 20, .utilizedSize = pool_bytes});
}

static CUresult launch(struct node node, uint32_t correlation) {
    if (node.block > 1024) return CUDA_ERROR_INVALID_VALUE;
    if (is_capturing) {
        nodes[node_count++] = node;
        call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, &(CUpti_ResourceData){.context = CONTEXT});
        return CUDA_SUCCESS;
    }
    uint64_t called = now(), has_room = spinning_until - QUEUE_ROOM * (uint64_t)node.value;
    if (spinning_until > called && has_room > called) {
        sleep_until(has_room);
        EMIT(CUpti_ActivityOverhead3, .kind = CUPTI_ACTIVITY_KIND_OVERHEAD, .start = called, .end = now(),
             .overheadKind = CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL);
    }
    run(node, called, correlation, 0);
    return CUDA_SUCCESS;
}

static void replay(uint32_t correlation) {
    uint64_t ready_ns = now();
    if (kinds[CUPTI_ACTIVITY_KIND_GRAPH_TRACE]) {
        uint64_t ns = node_count * stand_in.kernel_ns, start = occupy(ready_ns, ns);
        EMIT(CUpti_ActivityGraphTrace2, .kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE, .start = start, .end = start + ns,
             .correlationId = correlation, .graphId = 2);
        return;
    }
    for (int i = 0; i < node_count; i++) run(nodes[i], ready_ns, correlation, 1);
}

static void end_context(void) {
    CUpti_ResourceData about = {.context = CONTEXT};
    call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, &about);
}

/* It moves a byte in each nanosecond. */
#define MOVE(type, ...) \
    uint64_t start = occupy(now(), bytes); \
    EMIT(type, .bytes = bytes, .start = start, .end = start + bytes, .correlationId = about.correlationId, __VA_ARGS__)
#define COPY(way) MOVE(CUpti_ActivityMemcpy6, .kind = CUPTI_ACTIVITY_KIND_MEMCPY, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_##way)

CUresult cuModuleLoadData(CUmodule *module, const void *image) { CALL(cuModuleLoadData, NULL, compile(), module, image); }
CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) { CALL(cuMemAlloc_v2, NULL, result = allocate(address, bytes), address, bytes); }
CUresult cuMemFree_v2(CUdeviceptr address) { CALL(cuMemFree_v2, NULL, sleep_until(spinning_until), address); }
CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) { CALL(cuMemUnmap, NULL, , address, bytes); }
CUresult cuStreamSynchronize(CUstream stream) { CALL(cuStreamSynchronize, NULL, sleep_until(spinning_until); result = stand_in.fault, stream); }
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) { CALL(cuGraphLaunch, NULL, replay(about.correlationId), graph, stream); }
CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) { CALL(cuDevicePrimaryCtxReset_v2, NULL, end_context(), device); }

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) {
    CALL(cuMemAllocAsync, NULL, result = allocate(address, bytes); take_from_pool(bytes), address, bytes, stream);
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags) {
    CALL(cuMemMap, NULL, , address, bytes, offset, handle);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *where, unsigned long long flags) {
    CALL(cuMemCreate, NULL, *handle = about.correlationId, handle, bytes, where);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) { CALL(cuMemcpyHtoD_v2, NULL, COPY(HTOD), to, from, bytes); }
CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) { CALL(cuMemcpyDtoH_v2, NULL, COPY(DTOH), to, from, bytes); }

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) { CALL(cuMemHostAlloc, NULL, *address = pinned, address, bytes); }
CUresult cuMemFreeHost(void *address) { CALL(cuMemFreeHost, NULL, , address); }

#define DOWNLOAD(to) COPY(DTOH); if ((char *)(to) != pinned) sleep_until(spinning_until)

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    CALL(cuMemcpyDtoHAsync_v2, NULL, DOWNLOAD(to), to, from, bytes, stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    CALL(cuMemcpyAsync, NULL, DOWNLOAD(to), to, from, bytes, stream);
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream) {
    size_t bytes = copy->WidthInBytes * copy->Height;
    CALL(cuMemcpy2DAsync_v2, NULL, DOWNLOAD(copy->dstHost), copy, stream);
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes) {
    CALL(cuMemcpyPeer, NULL, MOVE(CUpti_ActivityMemcpyPtoP4, .kind = CUPTI_ACTIVITY_KIND_MEMCPY2), to);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t bytes) {
    CALL(cuMemsetD8_v2, NULL, MOVE(CUpti_ActivityMemset4, .kind = CUPTI_ACTIVITY_KIND_MEMSET), to, value, bytes);
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *handle, CUgraph graph, CUcontext context, unsigned value, unsigned flags) {
    CALL(cuGraphConditionalHandleCreate, NULL, , handle);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid, unsigned grid_y, unsigned grid_z, unsigned block, unsigned block_y,
                        unsigned block_z, unsigned shared, CUstream stream, void **arguments, void **extra) {
    struct node node = {(const char *)function, grid, block, shared, strcmp((const char *)function, "nothing") ? *(const unsigned *)arguments[2] : 0};
    CALL(cuLaunchKernel, node.name, result = launch(node, about.correlationId), function, grid, grid_y, grid_z, block,
         block_y, block_z, shared, stream, arguments, extra);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *size, CUfunction function, void **arguments, void **extra) {
    struct node node = {(const char *)function, size->gridDimX, size->blockDimX};
    CALL(cuLaunchKernelEx, node.name, result = launch(node, about.correlationId), size, function, arguments, extra);
}

uint64_t stand_in_deliver(uint8_t *records, size_t bytes, const char *(*name_at)(uintptr_t)) {
    uint64_t kernel_ns = 0;
    for (CUpti_Activity *record = NULL; cuptiActivityGetNextRecord(records, bytes, &record) == CUPTI_SUCCESS;) {
        kernel_record *kernel = (kernel_record *)record;
        if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
        kernel->name = name_at((uintptr_t)kernel->name);
        kernel_ns += kernel->end - kernel->start;
    }
    uint8_t *given;
    size_t given_room, most;
    request(&given, &given_room, &most);
    if (bytes > given_room) abort();
    complete(NULL, 0, memcpy(given, records, bytes), given_room, bytes);
    return kernel_ns;
}
