/* cuda_app MODE [COUNT]: a CUDA program for the stand-in driver. */
#include "cuda_stand_in.h"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) ((call) == 0 ? (void)0 : (fprintf(stderr, "line %d failed\n", __LINE__), _exit(99)))

enum { MIB = 1 << 20 };
static CUstream stream;
static CUfunction add;
static CUdeviceptr first, second;
static long count;

static CUfunction named(const char *name) {
    CUfunction function;
    OK(cuModuleGetFunction(&function, NULL, name));
    return function;
}

static CUresult launch(CUfunction function, unsigned block, CUdeviceptr a, CUdeviceptr b) {
    int length = 0;
    return cuLaunchKernel(function, 4, 1, 1, block, 1, 1, 0, stream, (void *[]){&a, &b, &length}, NULL);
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
    OK(cuInit(0));
    OK(cuStreamCreate(&stream, 0));
    OK(cuMemAlloc(&first, MIB));
    OK(cuMemAlloc(&second, 2 * MIB));
    add = named("_Z3addPfS_i");
#define MODE(name) if (strcmp(arguments[1], #name) == 0) name()
    MODE(known); MODE(pools); MODE(churn); MODE(graph); MODE(large_graph); MODE(launches); MODE(conditional);
    MODE(lagging); MODE(invalid); MODE(dropped); MODE(unknown_kinds); MODE(still_running); MODE(killed);
    MODE(forks); MODE(threads); MODE(faults); MODE(subscribes_late); MODE(takes_records); MODE(finalizes);
    return 0;
}
