/* What every test program needs: one device, a context, and two small kernels. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline void check(cl_int status, const char *what, int line) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "line %d: %s gave %d\n", line, what, status);
        _exit(99);
    }
}

#define OK(call) check(call, #call, __LINE__)
/* For calls that make something and report through `&status`. */
#define MADE(call)                       \
    __extension__({                      \
        cl_int status = CL_SUCCESS;      \
        __auto_type made = call;         \
        check(status, #call, __LINE__);  \
        made;                            \
    })

static const char *SOURCE =
    "kernel void spin(global float *data, int rounds) {"
    "    float x = data[get_global_id(0)];"
    "    for (int i = 0; i < rounds; i++) x = x * 0.5f + 1;"
    "    data[get_global_id(0)] = x;"
    "}"
    "kernel void add(global float *a, global const float *b) {"
    "    a[get_global_id(0)] += b[get_global_id(0)];"
    "}";

enum { ITEMS = 64, BYTES = ITEMS * sizeof(float) };

static cl_platform_id platform;
static cl_device_id devices[2];
static cl_context context;
static cl_program program;

static inline cl_program from_source(const char *source) {
    return MADE(clCreateProgramWithSource(context, 1, &source, NULL, &status));
}

static inline void open_context(cl_uint device_count) {
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, device_count, devices, NULL));
    context = MADE(clCreateContext(NULL, device_count, devices, NULL, NULL, &status));
}

static inline void set_up(cl_uint device_count) {
    open_context(device_count);
    program = from_source(SOURCE);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
}

static inline cl_command_queue new_queue(cl_command_queue_properties flags) {
    return MADE(clCreateCommandQueue(context, devices[0], flags, &status));
}

static inline cl_mem new_buffer(size_t bytes) {
    void *zeroes = calloc(1, bytes);
    cl_mem buffer = MADE(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, zeroes, &status));
    free(zeroes);
    return buffer;
}

static inline cl_kernel new_spin(cl_mem data, int rounds) {
    cl_kernel kernel = MADE(clCreateKernel(program, "spin", &status));
    OK(clSetKernelArg(kernel, 0, sizeof data, &data));
    OK(clSetKernelArg(kernel, 1, sizeof rounds, &rounds));
    return kernel;
}

/* `after` and `event` may be null. */
static inline void launch(cl_command_queue queue, cl_kernel kernel, cl_event after, cl_event *event) {
    size_t items = ITEMS;
    const cl_event *waits = after ? &after : NULL;
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, !!after, waits, event));
}

static inline cl_ulong event_time(cl_event event, cl_profiling_info name) {
    cl_ulong time = 0;
    OK(clGetEventProfilingInfo(event, name, sizeof time, &time, NULL));
    return time;
}

static inline void *extension(const char *name) {
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    check(function ? CL_SUCCESS : CL_INVALID_OPERATION, name, __LINE__);
    return function;
}

static inline int is(const char *text, const char *word) { return strcmp(text, word) == 0; }
