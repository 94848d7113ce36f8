/* cuda_app MODE [COUNT]: a CUDA program for the stand-in driver. */
#include "cuda_stand_in.h"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OK(call) ((call) == 0 ? (void)0 : (fprintf(stderr, "line %d failed\n", __LINE__), _exit(99)))

enum { MIB = 1 << 20 };
static CUstream stream;
static CUfunction add;
static CUdeviceptr first, second;
static long count;
/* What the next launch is given. */
static unsigned grid = 4, shared, value;

static CUfunction named(const char *name) {
    CUfunction function;
    OK(cuModuleGetFunction(&function, NULL, name));
    return function;
}

static CUresult launch(CUfunction function, unsigned block, CUdeviceptr a, CUdeviceptr b) {
    return cuLaunchKernel(function, grid, 1, 1, block, 1, 1, shared, stream, (void *[]){&a, &b, &value}, NULL);
}

static void launch_many(long launches) {
    for (long i = 0; i < launches; i++) OK(launch(add, 64, first, second));
    OK(cuStreamSynchronize(stream));
}

static void known(void) {
    static char host[MIB];
    CUmodule module;
    CUdeviceptr refused;
    OK(cuModuleLoadData(&module, ""));
    OK(cuModuleLoadData(&module, ""));
    OK(cuMemcpyHtoD(first, host, MIB));
    OK(cuMemsetD8(second, 0, 2 * MIB));
    OK(cuMemcpyPeer(first, NULL, second, NULL, 4096));
    nvtxRangePushA("solve");
    launch_many(10);
    nvtxRangePop();
    OK(launch(add, 2048, first, second) != CUDA_ERROR_INVALID_VALUE);
    stand_in_refuse_in_runtime("_Z3addPfS_i");
    OK(launch(named("inside"), 64, first + 100, first));
    OK(launch(named("no_pointers"), 64, 0, 7));
    struct { CUdeviceptr a, b; int length; } packed = {second, 0, 0};
    size_t bytes = sizeof packed;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_END};
    OK(cuLaunchKernelEx(&(CUlaunchConfig){1, 1, 1, 32, 1, 1}, named("packed"), NULL, extra));
    OK(cuMemcpyDtoH(host, first, MIB / 2));
    OK(cuMemAlloc(&refused, (size_t)1 << 40) != CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemFree(first));
}

static void pools(void) {
    CUdeviceptr pooled, mapped = 0x9000000000;
    OK(cuMemAllocAsync(&pooled, 8 * MIB, stream));
    CUmemGenericAllocationHandle handle, a_peers = 12345;
    for (int i = 0; i < 3; i++) {
        OK(cuMemCreate(&handle, MIB, &(CUmemAllocationProp){.location.type = CU_MEM_LOCATION_TYPE_DEVICE}, 0));
        OK(cuMemMap(mapped + i * MIB, MIB, 0, handle, 0));
    }
    /* Neither adds to this process's memory. */
    OK(cuMemMap(mapped + 8 * MIB, MIB, 0, handle, 0));
    OK(cuMemMap(mapped + 9 * MIB, MIB, 0, a_peers, 0));
    OK(launch(add, 64, pooled, mapped));
    OK(cuMemUnmap(mapped, 2 * MIB));
    OK(cuDevicePrimaryCtxReset(0));
}

static void churn(void) {
    for (int i = 0; i < 20; i++) {
        OK(cuMemAlloc(&first, 64 * MIB));
        launch_many(1);
        OK(cuMemFree(first));
    }
}

static void replay(int kernels, long times) {
    const char *names[] = {"load", "_ZN2at6native29vectorized_elementwise_kernelILi4EfEEviT0_", "store"};
    CUfunction functions[] = {named(names[0]), named(names[1]), named(names[2])};
    CUgraph graph;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int i = 0; i < kernels; i++) OK(launch(functions[i % 3], 64, first, first));
    OK(cuStreamEndCapture(stream, &graph));
    nvtxRangePushA("step");
    for (long i = 0; i < times; i++) OK(cuGraphLaunch(NULL, stream));
    nvtxRangePop();
}

static void graph(void) { replay(3, 10); }
static void large_graph(void) { replay(1000, count / 1000); }
static void launches(void) { launch_many(count); }

static void conditional(void) {
    CUgraphConditionalHandle handle;
    OK(cuGraphConditionalHandleCreate(&handle, NULL, NULL, 0, 0));
    graph();
}

static void lagging(void) {
    stand_in.lag_ns = 5000000, stand_in.drift_ns = 300;
    launch_many(50);
}

static void invalid(void) {
    stand_in.without_times = 10, stand_in.ending_first = 1;
    launch_many(100);
}

static void dropped(void) {
    stand_in.dropped = 7;
    launch_many(100);
}

static void unknown_kinds(void) {
    stand_in.of_unknown_kind = 30;
    launch_many(100);
}

static void still_running(void) {
    launch_many(98);
    stand_in.never_ending = 2;
    launch_many(2);
}

static void killed(void) {
    launch_many(100);
    /* Until the probe has fetched the records by itself. */
    sleep(2);
    raise(SIGKILL);
}

static void forks(void) {
    int status;
    launch_many(10);
    if (fork() == 0) exit(0);
    OK(wait(&status) < 0 || status != 0);
    if (fork() == 0) execl("/proc/self/exe", "cuda_app", "launches", "5", NULL);
    OK(wait(&status) < 0 || status != 0);
    launch_many(10);
}

static void *work(void *unused) { return launch_many(10000), NULL; }

static void threads(void) {
    pthread_t all[8];
    for (int i = 0; i < 8; i++) pthread_create(&all[i], NULL, work, NULL);
    for (int i = 0; i < 8; i++) pthread_join(all[i], NULL);
}

static void faults(void) {
    launch_many(1);
    stand_in.fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    OK(cuStreamSynchronize(stream) != CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void calls_back(void) {
    launch_many(1);
    long before = stand_in.callbacks;
    OK(launch(add, 64, first, second));
    if (count) stand_in_refuse_in_runtime("add");
    printf("%ld\n", stand_in.callbacks - before);
}

static void exit_now(int signal) { exit(7); }

static void exits_in_handler(void) {
    signal(SIGALRM, exit_now);
    ualarm(20000 + 997 * count, 0);
    for (;;) {
        launch_many(10);
        OK(cuDevicePrimaryCtxReset(0));
    }
}

/* Only the first three copies wait. */
static void copies(void) {
    char pageable[64];
    void *pinned;
    OK(cuMemHostAlloc(&pinned, 64, 0));
    for (void **to = (void *[]){pageable, pinned, NULL}; *to; to++) {
        OK(cuMemcpyDtoHAsync(*to, first, 64, stream));
        OK(cuMemcpyAsync((CUdeviceptr)*to, first, 64, stream));
        OK(cuMemcpy2DAsync(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = first, .dstHost = *to,
                                            .dstMemoryType = CU_MEMORYTYPE_HOST, .WidthInBytes = 8, .Height = 8}, stream));
    }
    OK(cuMemcpyAsync(second, first, 64, stream));
    OK(cuMemFreeHost(pinned));
}

/* Every fifth launch takes long: because of its argument with COUNT 1, and for no reason with COUNT 0. */
static void uneven(void) {
    for (int i = 0; i < 100; i++) {
        stand_in.kernel_ns = i % 5 ? 10000 : 10000000, value = count * (i % 5);
        launch_many(1);
    }
}

static void slow_host(void) {
    struct timespec began, now;
    for (int i = 0; i < 20000; i++) {
        OK(launch(add, 64, first, second));
        clock_gettime(CLOCK_MONOTONIC, &began);
        do clock_gettime(CLOCK_MONOTONIC, &now);
        while ((now.tv_sec - began.tv_sec) * 1000000000 + now.tv_nsec - began.tv_nsec < 12000);
    }
}

/* Launches a kernel for each line "name grid block shared registers local", 100 times for 1 ms, and
 * prints how many of its blocks NVIDIA's calculator puts on a multiprocessor. COUNT is ten times the
 * compute capability. */
static void listed(void) {
    static char name[1 << 14];
    unsigned block;
    stand_in.kernel_ns = 1000000, stand_in.static_shared_bytes = 0;
    while (scanf("%16000s %u %u %u %d %d", name, &grid, &block, &shared, &stand_in.registers, &stand_in.local_bytes) == 6) {
        CUfunction function = named(name);
        int blocks;
        for (int i = 0; i < 100; i++) OK(launch(function, block, first, second));
        OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, block, shared));
        printf("%d\n", blocks);
    }
}

static struct { uint64_t address; char *text; } names[64];

static const char *name_at(uintptr_t address) {
    for (int i = 0; names[i].text; i++) if (names[i].address == address) return names[i].text;
    abort();
}

/* Delivers the records that a real CUPTI gave, from a dump on standard input, and prints the
 * nanoseconds of their kernels as NVIDIA's structures have them. */
static void replays(void) {
    uint64_t entry[2], kernel_ns = 0;
    for (int known = 0; fread(entry, sizeof entry, 1, stdin) == 1;) {
        uint8_t *bytes = malloc(entry[1] + 1);
        OK(fread(bytes, 1, entry[1], stdin) != entry[1]);
        if (entry[0]) names[known].address = entry[0], names[known++].text = (char *)bytes;
        else kernel_ns += stand_in_deliver(bytes, entry[1], name_at);
    }
    printf("%lu\n", kernel_ns);
}

static void on_call(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *about) {}
static void on_complete(CUcontext context, uint32_t id, uint8_t *buffer, size_t bytes, size_t valid) {}

static void on_request(uint8_t **buffer, size_t *bytes, size_t *most) {
    *buffer = malloc(*bytes = MIB), *most = 0;
}

static void subscribes(void) {
    CUpti_SubscriberHandle handle;
    printf("%d\n", cuptiSubscribe(&handle, on_call, NULL));
}

static void subscribes_late(void) {
    subscribes();
    launch_many(10);
}

static void takes_records(void) {
    launch_many(10);
    OK(cuptiActivityFlushAll(1));
    OK(cuptiActivityRegisterCallbacks(on_request, on_complete));
    launch_many(20);
}

static void finalizes(void) {
    launch_many(10);
    OK(cuptiActivityFlushAll(1));
    OK(cuptiFinalize());
    launch_many(20);
}

int main(int words, char **arguments) {
    count = words > 2 ? atol(arguments[2]) : 0;
    if (strcmp(arguments[1], "subscribes_first") == 0) subscribes();
    if (strcmp(arguments[1], "listed") == 0) stand_in.major = count / 10, stand_in.minor = count % 10;
    OK(cuInit(0));
    OK(cuStreamCreate(&stream, 0));
    OK(cuMemAlloc(&first, MIB));
    OK(cuMemAlloc(&second, 2 * MIB));
    add = named("_Z3addPfS_i");
#define MODE(name) if (strcmp(arguments[1], #name) == 0) name()
    MODE(known); MODE(pools); MODE(churn); MODE(graph); MODE(large_graph); MODE(launches); MODE(conditional);
    MODE(lagging); MODE(invalid); MODE(dropped); MODE(unknown_kinds); MODE(still_running); MODE(killed);
    MODE(forks); MODE(threads); MODE(faults); MODE(subscribes_late); MODE(takes_records); MODE(finalizes);
    MODE(calls_back); MODE(exits_in_handler); MODE(copies); MODE(uneven); MODE(slow_host); MODE(listed);
    MODE(replays);
    return 0;
}
