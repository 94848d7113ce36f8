/* faults KIND [mended]: a program with one fault, or the same work without it. Prints its time in ms. */
#include "common.h"
#include <time.h>

static const char *KERNELS =
    "kernel void first(global float *a) { a[get_global_id(0)] += 1; }"
    "kernel void pair(global const float *in, global float *out) { out[get_global_id(0)] = in[get_global_id(0)]; }"
    "kernel void count(global uint *a, int rounds) {"
    "    uint x = a[0];"
    "    for (int i = 0; i < rounds; i++) x = x * x + i;"
    "    a[0] = x;"
    "}"
    "kernel void serial(global float *a, int rounds) {"
    "    float x = a[0];"
    "    for (int i = 0; i < rounds; i++) x = x * 0.5f + a[i & 63];"
    "    a[0] = x;"
    "}"
    "kernel void packed(global float4 *a, int rounds) {"
    "    float4 x = a[0];"
    "    for (int i = 0; i < rounds / 4; i++) x = x * 0.5f + a[i & 15];"
    "    a[0] = x;"
    "}";

enum { MIB = 1 << 20, LARGE = 64 * MIB };

static cl_command_queue queue;
static char *host;
static int mended;

static cl_mem empty(cl_mem_flags flags, size_t bytes) { return MADE(clCreateBuffer(context, flags, bytes, NULL, &status)); }

static void upload(cl_mem buffer, size_t bytes) {
    OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, bytes, host, 0, NULL, NULL));
}

static void download(cl_mem buffer, size_t bytes) {
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, host, 0, NULL, NULL));
}

static cl_kernel named(const char *name) { return MADE(clCreateKernel(program, name, &status)); }

static void run(cl_kernel kernel, cl_mem buffer, size_t items) {
    const size_t one = 1;
    OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, items == 1 ? &one : NULL, 0, NULL, NULL));
    OK(clFinish(queue));
}

static void repeated_build(void) {
    cl_mem data = new_buffer(BYTES);
    for (int i = 0; i < 12; i++) {
        if (!mended && i > 0) {
            program = from_source(KERNELS);
            OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
        }
        run(named("first"), data, ITEMS);
    }
}

static void buffer_churn(void) {
    cl_kernel kernel = named("first");
    cl_mem data = NULL;
    for (int i = 0; i < 20; i++) {
        if (!data) data = empty(0, LARGE);
        OK(clEnqueueFillBuffer(queue, data, "", 1, 0, LARGE, 0, NULL, NULL));
        run(kernel, data, ITEMS);
        if (mended) continue;
        OK(clReleaseMemObject(data));
        data = NULL;
    }
}

static void over_allocation(void) {
    cl_mem in = empty(CL_MEM_READ_ONLY, mended ? MIB : LARGE), out = empty(CL_MEM_WRITE_ONLY, 2 * BYTES);
    cl_kernel kernel = named("pair");
    upload(in, MIB / 2);
    upload(in, MIB);
    OK(clSetKernelArg(kernel, 1, sizeof out, &out));
    for (int i = 0; i < 3; i++) run(kernel, in, ITEMS);
    download(out, BYTES);
}

static void unused_buffer(void) {
    if (!mended) upload(empty(0, LARGE), LARGE);
    run(named("first"), new_buffer(MIB), ITEMS);
}

static void memory_growth(void) {
    cl_kernel kernel = named("first");
    for (int i = 0; i < 40; i++) {
        /* Larger and larger work is no leak, even if its last buffer is left to the exit. */
        cl_mem data = empty(0, mended ? (i + 1) * MIB : MIB);
        run(kernel, data, ITEMS);
        if (mended && i < 39) OK(clReleaseMemObject(data));
    }
}

static void memory_pressure(void) {
    cl_mem data = mended ? NULL : clCreateBuffer(context, 0, (size_t)1 << 50, NULL, NULL);
    run(named("first"), data ? data : new_buffer(BYTES), ITEMS);
}

static void transfers(int comes_back) {
    cl_kernel kernel = named("first");
    cl_mem data = new_buffer(LARGE);
    for (int i = 0; i < 40; i++) {
        if (!mended || i == 0) upload(data, LARGE);
        run(kernel, data, ITEMS);
        if ((comes_back && !mended) || i == 39) download(data, LARGE);
    }
}

static void round_trip(void) { transfers(1); }

static void transfer_bound(void) { transfers(0); }

static void launch_bound(void) {
    enum { LAUNCHES = 30000 };
    cl_kernel kernel = named("first");
    cl_mem data = new_buffer(LAUNCHES * BYTES);
    for (int i = 0; i < (mended ? 1 : LAUNCHES); i++) run(kernel, data, mended ? LAUNCHES * ITEMS : ITEMS);
}

static void run_rounds(cl_kernel kernel, cl_mem data, int rounds) {
    OK(clSetKernelArg(kernel, 1, sizeof rounds, &rounds));
    run(kernel, data, 1);
}

static void unstable_timing(void) {
    cl_kernel kernel = named("count");
    cl_mem data = new_buffer(BYTES);
    for (int i = 0; i < 50; i++) run_rounds(kernel, data, !mended && i % 5 == 4 ? 30000000 : 100000);
}

static void failed_launches(void) {
    cl_kernel kernel = named("first");
    const size_t items = ITEMS;
    /* Its argument has not been set. */
    if (!mended) clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
    run(kernel, new_buffer(BYTES), ITEMS);
}

static void scalar_kernel(void) {
    cl_kernel kernel = named(mended ? "packed" : "serial");
    cl_mem data = new_buffer(BYTES);
    for (int i = 0; i < 20; i++) run_rounds(kernel, data, 30000000);
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(int count, char **arguments) {
    open_context(1);
    program = from_source(KERNELS);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    queue = new_queue(0);
    host = calloc(1, LARGE);
    mended = count > 2;
    double began = now_ms();
#define KIND(name) if (is(arguments[1], #name)) name()
    KIND(repeated_build);
    KIND(buffer_churn);
    KIND(over_allocation);
    KIND(unused_buffer);
    KIND(memory_growth);
    KIND(memory_pressure);
    KIND(round_trip);
    KIND(transfer_bound);
    KIND(launch_bound);
    KIND(unstable_timing);
    KIND(failed_launches);
    KIND(scalar_kernel);
    printf("%f\n", now_ms() - began);
    return 0;
}
