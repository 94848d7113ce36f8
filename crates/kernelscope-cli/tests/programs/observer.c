/* Prints everything by which a program could tell that it is being profiled. With an argument,
 * it also passes the null pointers that crash PoCL 3.1 by itself. */
#include "common.h"
#include <dirent.h>
#include <signal.h>
#include <stdatomic.h>

#define SHOW(call) printf("%s: %ld\n", #call, (long)(call))
#define SHOW_STATUS(call) do { cl_int status = 1; call; printf("%s: %d\n", #call, status); } while (0)
#define SHOW_COUNT(query, object, name)                       \
    do {                                                      \
        cl_uint count = 0;                                    \
        OK(query(object, name, sizeof count, &count, NULL));  \
        printf("%s: %u\n", #name, count);                     \
    } while (0)

/* A driver's own threads let go of things a moment after it has said that they are done. */
static void settle(void) { usleep(200000); }

static void show_queue(cl_command_queue queue) {
    cl_ulong words[8] = {0};
    size_t size = 99;
    SHOW(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof words, words, &size));
    printf("flags %lu in %zu bytes\n", words[0], size);
    SHOW(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, 1, words, NULL));
    memset(words, 0, sizeof words);
    SHOW(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof words, words, &size));
    printf("list %lu %lu %lu in %zu bytes\n", words[0], words[1], words[2], size);

    cl_event event;
    cl_ulong time = 0;
    launch(queue, new_spin(new_buffer(BYTES), 1), NULL, &event);
    OK(clWaitForEvents(1, &event));
    OK(clReleaseCommandQueue(queue));
    SHOW(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    SHOW(time != 0);
    OK(clReleaseEvent(event));
}

static void queues(void) {
    cl_queue_properties empty[] = {0}, plain[] = {CL_QUEUE_PROPERTIES, 0, 0}, wrong[] = {7, 7, 0};
    cl_queue_properties timed[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    const cl_queue_properties *lists[] = {NULL, empty, plain, timed};
    for (int i = 0; i < 4; i++)
        show_queue(MADE(clCreateCommandQueueWithProperties(context, devices[0], lists[i], &status)));
    show_queue(new_queue(0));
    show_queue(new_queue(CL_QUEUE_PROFILING_ENABLE));
    SHOW_STATUS(clCreateCommandQueueWithProperties(context, devices[0], wrong, &status));
    SHOW_STATUS(clCreateCommandQueue(context, devices[0], 1 << 20, &status));
    SHOW_STATUS(clCreateCommandQueue(context, NULL, 0, &status));
}

static void errors(int with_nulls) {
    cl_command_queue queue = new_queue(0);
    cl_mem data = new_buffer(BYTES);
    cl_kernel kernel = new_spin(data, 1);
    const char *no_text = NULL;
    size_t items = ITEMS, too_large = 1 << 20, none = 0;
    cl_event untouched = (cl_event)8;
    SHOW_STATUS(clCreateProgramWithSource(context, 1, &no_text, NULL, &status));
    SHOW_STATUS(clCreateSubBuffer(data, 0, CL_BUFFER_CREATE_TYPE_REGION, NULL, &status));
    SHOW_STATUS(clCreateBuffer(context, 0, 0, NULL, &status));
    SHOW_STATUS(clCreateKernel(program, "absent", &status));
    SHOW(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &too_large, 0, NULL, &untouched));
    SHOW(untouched);
    SHOW(clEnqueueNDRangeKernel(queue, kernel, 99, NULL, &items, NULL, 0, NULL, NULL));
    SHOW(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &none, NULL, 0, NULL, NULL));
    SHOW(clEnqueueNDRangeKernel(NULL, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
    SHOW(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES + 1, &items, 0, NULL, NULL));
    SHOW(clEnqueueMarker(queue, NULL));
    SHOW(clSetKernelArg(kernel, 9, sizeof data, &data));
    SHOW(clSetKernelArg(kernel, 0, sizeof data, NULL));
    SHOW(clWaitForEvents(0, NULL));
    SHOW(clFinish(NULL));
    SHOW(clReleaseMemObject(NULL));
    SHOW(clGetEventProfilingInfo(NULL, CL_PROFILING_COMMAND_END, 0, NULL, NULL));
    SHOW(clGetExtensionFunctionAddressForPlatform(platform, "clAbsentKHR"));
    if (with_nulls) {
        SHOW_STATUS(clCreateProgramWithSource(context, 1, NULL, NULL, &status));
        SHOW(clEnqueueNDRangeKernel(queue, NULL, 1, NULL, &items, NULL, 0, NULL, NULL));
    }
    OK(clFinish(queue));
}

static void reference_counts(void) {
    cl_command_queue queue = new_queue(0);
    cl_mem data = new_buffer(BYTES);
    cl_kernel kernel = new_spin(data, 1);
    cl_event gate = MADE(clCreateUserEvent(context, &status)), event;
    launch(queue, kernel, gate, &event);
    launch(queue, kernel, NULL, NULL);
    for (int has_run = 0; has_run < 2; has_run++) {
        OK(clFlush(queue));
        settle();
        SHOW_COUNT(clGetCommandQueueInfo, queue, CL_QUEUE_REFERENCE_COUNT);
        SHOW_COUNT(clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT);
        SHOW_COUNT(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT);
        SHOW_COUNT(clGetMemObjectInfo, data, CL_MEM_REFERENCE_COUNT);
        SHOW_COUNT(clGetKernelInfo, kernel, CL_KERNEL_REFERENCE_COUNT);
        SHOW_COUNT(clGetProgramInfo, program, CL_PROGRAM_REFERENCE_COUNT);
        if (!has_run) OK(clSetUserEventStatus(gate, CL_COMPLETE));
    }
}

static void destroyed(cl_mem buffer, void *flag) {
    (void)buffer;
    *(atomic_int *)flag = 1;
}

/* A buffer is freed once its commands are done, with no further call by the program. */
static void destruction(void) {
    static atomic_int is_destroyed;
    cl_command_queue queue = new_queue(0);
    cl_mem data = new_buffer(BYTES);
    cl_kernel kernel = new_spin(data, 100000);
    OK(clSetMemObjectDestructorCallback(data, destroyed, &is_destroyed));
    launch(queue, kernel, NULL, NULL);
    OK(clFlush(queue));
    OK(clReleaseKernel(kernel));
    OK(clReleaseMemObject(data));
    for (int tries = 0; tries < 15 && !is_destroyed; tries++) settle();
    SHOW(is_destroyed);
}

static void process_state(void) {
    cl_uint platform_count = 0;
    OK(clGetPlatformIDs(0, NULL, &platform_count));
    SHOW(platform_count);
    int descriptors = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder)) descriptors++;
    SHOW(descriptors);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    SHOW(sigisemptyset(&blocked));
}

int main(int argc, char **argv) {
    (void)argv;
    set_up(1);
    process_state();
    reference_counts();
    queues();
    errors(argc > 1);
    destruction();
    return 0;
}
