/* commands SCENARIO: uses one family of OpenCL's commands, with sizes that the tests know. */
#include "common.h"

#define NO_EVENTS 0, NULL, NULL

static cl_command_queue queue;
static char host[1 << 16];
static const size_t origin[3] = {0, 0, 0};
static const float one[4] = {1, 1, 1, 1};

static void buffers(void) {
    cl_mem a = new_buffer(4096), b = new_buffer(4096);
    OK(clEnqueueWriteBuffer(queue, a, CL_FALSE, 0, 100, host, NO_EVENTS));
    OK(clEnqueueReadBuffer(queue, a, CL_TRUE, 0, 200, host + 4096, NO_EVENTS));
    OK(clEnqueueCopyBuffer(queue, a, b, 0, 0, 300, NO_EVENTS));
    OK(clEnqueueFillBuffer(queue, b, one, 4, 0, 400, NO_EVENTS));
    void *mapped = MADE(clEnqueueMapBuffer(queue, b, CL_TRUE, CL_MAP_WRITE, 0, 500, NO_EVENTS, &status));
    OK(clEnqueueUnmapMemObject(queue, b, mapped, NO_EVENTS));
}

static void rectangles(void) {
    cl_mem a = new_buffer(4096), b = new_buffer(4096);
    const size_t region[3] = {16, 4, 2};
    OK(clEnqueueWriteBufferRect(queue, a, CL_TRUE, origin, origin, region, 0, 0, 0, 0, host, NO_EVENTS));
    OK(clEnqueueReadBufferRect(queue, a, CL_TRUE, origin, origin, region, 0, 0, 0, 0, host, NO_EVENTS));
    OK(clEnqueueCopyBufferRect(queue, a, b, origin, origin, region, 0, 0, 0, 0, NO_EVENTS));
    OK(clEnqueueMigrateMemObjects(queue, 1, &a, CL_MIGRATE_MEM_OBJECT_HOST, NO_EVENTS));
}

/* Every command covers 8 × 4 pixels of 16 bytes. */
static void images(void) {
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc layout = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 16};
    cl_mem a = MADE(clCreateImage(context, 0, &format, &layout, NULL, &status));
    cl_mem b = MADE(clCreateImage2D(context, 0, &format, 16, 16, 0, NULL, &status));
    cl_mem buffer = new_buffer(4096);
    const size_t region[3] = {8, 4, 1};
    size_t pitch;
    OK(clEnqueueWriteImage(queue, a, CL_TRUE, origin, region, 0, 0, host, NO_EVENTS));
    OK(clEnqueueReadImage(queue, a, CL_TRUE, origin, region, 0, 0, host, NO_EVENTS));
    OK(clEnqueueCopyImage(queue, a, b, origin, origin, region, NO_EVENTS));
    OK(clEnqueueCopyImageToBuffer(queue, a, buffer, origin, region, 0, NO_EVENTS));
    OK(clEnqueueCopyBufferToImage(queue, buffer, b, 0, origin, region, NO_EVENTS));
    OK(clEnqueueFillImage(queue, b, one, origin, region, NO_EVENTS));
    void *mapped = MADE(clEnqueueMapImage(queue, b, CL_TRUE, CL_MAP_READ, origin, region, &pitch, NULL,
                                          NO_EVENTS, &status));
    OK(clEnqueueUnmapMemObject(queue, b, mapped, NO_EVENTS));
}

static cl_mem part_of(cl_mem whole, size_t start, size_t size) {
    cl_buffer_region region = {start, size};
    return MADE(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status));
}

static void add(cl_kernel kernel, cl_mem a, cl_mem b) {
    OK(clSetKernelArg(kernel, 0, sizeof a, &a));
    OK(clSetKernelArg(kernel, 1, sizeof b, &b));
    launch(queue, kernel, NULL, NULL);
}

/* `add` is given 16, 3, 1 and 17 KiB; `spin`, through a clone, 2 KiB. */
static void arguments(void) {
    cl_kernel kernels[2];
    char name[8];
    OK(clCreateKernelsInProgram(program, 2, kernels, NULL));
    OK(clGetKernelInfo(kernels[0], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
    cl_kernel kernel = kernels[!is(name, "add")];
    cl_mem whole = new_buffer(16384), small = new_buffer(1024);
    cl_mem low = part_of(whole, 0, 2048), high = part_of(whole, 1024, 2048);
    add(kernel, whole, low);
    add(kernel, low, high);
    add(kernel, small, small);
    add(kernel, whole, small);
    OK(clFinish(queue));
    OK(clRetainMemObject(small));
    OK(clReleaseMemObject(small));
    OK(clReleaseMemObject(small));
    /* Its parts keep it alive. */
    OK(clReleaseMemObject(whole));

    cl_kernel original = new_spin(high, 1), copy = MADE(clCloneKernel(original, &status));
    OK(clReleaseKernel(original));
    OK(clEnqueueTask(queue, copy, NO_EVENTS));
}

/* `add` is given both allocations, 12 KiB. */
static void svm(void) {
    char *a = clSVMAlloc(context, CL_MEM_READ_WRITE, 4096, 0), *b = clSVMAlloc(context, CL_MEM_READ_WRITE, 8192, 0);
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, a, host, 100, NO_EVENTS));
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, host, a + 8, 200, NO_EVENTS));
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, b, a, 300, NO_EVENTS));
    OK(clEnqueueSVMMemFill(queue, b, one, 4, 400, NO_EVENTS));
    OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, a, 500, NO_EVENTS));
    OK(clEnqueueSVMUnmap(queue, a, NO_EVENTS));
    cl_kernel kernel = MADE(clCreateKernel(program, "add", &status));
    OK(clSetKernelArgSVMPointer(kernel, 0, a));
    OK(clSetKernelArgSVMPointer(kernel, 1, b + 1024));
    launch(queue, kernel, NULL, NULL);
    OK(clEnqueueSVMFree(queue, 1, (void *[]){a}, NULL, NULL, NO_EVENTS));
    OK(clFinish(queue));
    clSVMFree(context, b);
}

#define EXTENSION(result, name, ...) result (*name)(__VA_ARGS__) = extension(#name)
#define EVENTS cl_uint, const cl_event *, cl_event *

/* `add` is given both allocations, 12 KiB. */
static void usm(void) {
    EXTENSION(char *, clDeviceMemAllocINTEL, cl_context, cl_device_id, void *, size_t, cl_uint, cl_int *);
    EXTENSION(char *, clHostMemAllocINTEL, cl_context, void *, size_t, cl_uint, cl_int *);
    EXTENSION(cl_int, clEnqueueMemcpyINTEL, cl_command_queue, cl_bool, void *, void *, size_t, EVENTS);
    EXTENSION(cl_int, clEnqueueMemFillINTEL, cl_command_queue, void *, const void *, size_t, size_t, EVENTS);
    EXTENSION(cl_int, clSetKernelArgMemPointerINTEL, cl_kernel, cl_uint, void *);
    EXTENSION(cl_int, clMemBlockingFreeINTEL, cl_context, void *);
    char *on_device = MADE(clDeviceMemAllocINTEL(context, devices[0], NULL, 4096, 0, &status));
    char *on_host = MADE(clHostMemAllocINTEL(context, NULL, 8192, 0, &status));
    OK(clEnqueueMemcpyINTEL(queue, CL_TRUE, on_device, on_host, 100, NO_EVENTS));
    OK(clEnqueueMemcpyINTEL(queue, CL_TRUE, host, on_device, 200, NO_EVENTS));
    OK(clEnqueueMemFillINTEL(queue, on_device, one, 4, 400, NO_EVENTS));
    cl_kernel kernel = MADE(clCreateKernel(program, "add", &status));
    OK(clSetKernelArgMemPointerINTEL(kernel, 0, on_device));
    OK(clSetKernelArgMemPointerINTEL(kernel, 1, on_host));
    launch(queue, kernel, NULL, NULL);
    OK(clFinish(queue));
    OK(clMemBlockingFreeINTEL(context, on_device));
    OK(clMemBlockingFreeINTEL(context, on_host));
}

/* Runs a recorded kernel of some milliseconds five times. */
static void command_buffer(void) {
    EXTENSION(void *, clCreateCommandBufferKHR, cl_uint, cl_command_queue *, void *, cl_int *);
    EXTENSION(cl_int, clCommandNDRangeKernelKHR, void *, void *, void *, cl_kernel, cl_uint, void *, size_t *,
              void *, cl_uint, void *, void *, void *);
    EXTENSION(cl_int, clFinalizeCommandBufferKHR, void *);
    EXTENSION(cl_int, clEnqueueCommandBufferKHR, cl_uint, void *, void *, EVENTS);
    size_t items = ITEMS;
    void *recording = MADE(clCreateCommandBufferKHR(1, &queue, NULL, &status));
    cl_kernel kernel = new_spin(new_buffer(BYTES), 1000000);
    OK(clCommandNDRangeKernelKHR(recording, NULL, NULL, kernel, 1, NULL, &items, NULL, 0, NULL, NULL, NULL));
    OK(clFinalizeCommandBufferKHR(recording));
    for (int i = 0; i < 5; i++) {
        OK(clEnqueueCommandBufferKHR(0, NULL, recording, NO_EVENTS));
        OK(clFinish(queue));
        /* The buffer may still count as pending for a moment. */
        usleep(20000);
    }
}

/* The driver refuses a buffer that was never finalised, and the queue must go on. */
static void refused_buffer(void) {
    EXTENSION(void *, clCreateCommandBufferKHR, cl_uint, cl_command_queue *, void *, cl_int *);
    EXTENSION(cl_int, clEnqueueCommandBufferKHR, cl_uint, void *, void *, EVENTS);
    cl_event never = MADE(clCreateUserEvent(context, &status));
    void *recording = MADE(clCreateCommandBufferKHR(1, &queue, NULL, &status));
    OK(!clEnqueueCommandBufferKHR(0, NULL, recording, 1, &never, NULL));
    OK(!clEnqueueReadBuffer(queue, new_buffer(4), CL_TRUE, 0, 8, host, NO_EVENTS));
}

static void local_sizes(void) {
    program = from_source("kernel void tile(local int *l, global int *g) { l[*g] = 1; *g = l[0] - 1; }");
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    cl_kernel kernel = MADE(clCreateKernel(program, "tile", &status));
    cl_mem data = new_buffer(BYTES);
    OK(clSetKernelArg(kernel, 1, sizeof data, &data));
    for (size_t bytes = 1024; bytes <= 2048; bytes *= 2) {
        OK(clSetKernelArg(kernel, 0, bytes, NULL));
        OK(clEnqueueTask(queue, kernel, NO_EVENTS));
    }
}

static void nap(void *unused) {
    (void)unused;
    usleep(2000);
}

static void native(void) { OK(clEnqueueNativeKernel(queue, nap, NULL, 0, 0, NULL, NULL, NO_EVENTS)); }

static void illegal_size(void) {
    size_t items = ITEMS, group = 7;
    cl_kernel kernel = new_spin(new_buffer(BYTES), 1);
    printf("%d\n", clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, NO_EVENTS));
}

/* Launches 3 kernels on the first device and 5 on the second. */
static void two_devices(void) {
    cl_command_queue second = MADE(clCreateCommandQueue(context, devices[1], 0, &status));
    cl_kernel kernel = new_spin(new_buffer(BYTES), 1);
    for (int i = 0; i < 8; i++) {
        launch(i < 3 ? queue : second, kernel, NULL, NULL);
        OK(clFinish(i < 3 ? queue : second));
    }
}

/* Launches at 200 sizes, twice each. */
static void many_sizes(void) {
    cl_kernel kernel = new_spin(new_buffer(BYTES), 1);
    for (size_t i = 0, group = 1; i < 400; i++)
        OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1 + i % 200}, &group, NO_EVENTS));
}

static void odd_name(void) {
    launch(queue, MADE(clCreateKernel(program, "a\"\\\n\x1b[2J\xff<b>", &status)), NULL, NULL);
}

static void nothing(void) {}

int main(int argc, char **argv) {
    (void)argc;
#define SCENARIO(name) {#name, name}
    struct { const char *name; void (*run)(void); } scenarios[] = {
        SCENARIO(buffers), SCENARIO(rectangles), SCENARIO(images), SCENARIO(arguments), SCENARIO(svm),
        SCENARIO(usm), SCENARIO(command_buffer), SCENARIO(native), SCENARIO(illegal_size),
        SCENARIO(two_devices), SCENARIO(many_sizes), SCENARIO(odd_name), SCENARIO(nothing),
        SCENARIO(refused_buffer), SCENARIO(local_sizes),
    };
    set_up(is(argv[1], "two_devices") ? 2 : 1);
    queue = new_queue(0);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (!is(argv[1], scenarios[i].name)) continue;
        scenarios[i].run();
        OK(clFinish(queue));
        return 0;
    }
    return 98;
}
