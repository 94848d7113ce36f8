/* cached FILE OPTIONS [HABIT]
 *
 * Builds the kernel `k` in FILE, runs it, and prints its result and all that could show whether the
 * build came from a cache. HABIT is "leak" (release nothing), "thread" (the same, on a thread that
 * then exits the process), "contexts" (twice, each in a new context), "devices" (on two devices)
 * or "rebuild" (build the one program again with -DN=9). */
#include "common.h"
#include <pthread.h>
#include <stdatomic.h>

static char source[1 << 22], text[1 << 22];
static const char *options, *habit = "";
static atomic_int has_called_back;

#define SHOW(query, ...)                                                            \
    do {                                                                            \
        size_t size = 0;                                                            \
        cl_int status = query(__VA_ARGS__, sizeof text, text, &size);               \
        printf("%s: %d,", #__VA_ARGS__, status);                                    \
        for (size_t i = 0; !status && i < size; i++) printf(" %02x", text[i] & 255); \
        puts("");                                                                   \
    } while (0)

static void called_back(cl_program built, void *data) {
    printf("called back with %s: %d\n", (const char *)data, built == program);
    has_called_back = 1;
}

static cl_int build(const char *with) {
    has_called_back = 0;
    cl_int status = clBuildProgram(program, 0, NULL, with, called_back, "data");
    while (!status && !has_called_back) usleep(1000);
    /* The log names a temporary file, so only its message can be the same. */
    OK(clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL));
    printf("log mentions marker: %d\n", strstr(text, "marker") != NULL);
    SHOW(clGetProgramBuildInfo, program, devices[0], CL_PROGRAM_BUILD_OPTIONS);
    SHOW(clGetProgramBuildInfo, program, devices[0], CL_PROGRAM_BUILD_STATUS);
    cl_build_status outcome;
    memcpy(&outcome, text, sizeof outcome);
    return outcome;
}

static void describe(cl_kernel kernel) {
    cl_program owner;
    OK(clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof owner, &owner, NULL));
    printf("its program is ours: %d\n", owner == program);
    SHOW(clGetProgramBuildInfo, program, devices[0], CL_PROGRAM_BINARY_TYPE);
    SHOW(clGetProgramInfo, program, CL_PROGRAM_SOURCE);
    SHOW(clGetProgramInfo, program, CL_PROGRAM_KERNEL_NAMES);
    SHOW(clGetProgramInfo, program, CL_PROGRAM_REFERENCE_COUNT);
    SHOW(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT);
    SHOW(clGetKernelInfo, kernel, CL_KERNEL_ATTRIBUTES);
    SHOW(clGetKernelWorkGroupInfo, kernel, devices[0], CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
    for (cl_uint index = 0; index < 3; index++)
        for (cl_uint name = CL_KERNEL_ARG_ADDRESS_QUALIFIER; name <= CL_KERNEL_ARG_NAME + 1; name++)
            SHOW(clGetKernelArgInfo, kernel, index, name);
    printf("wrong size: %d\n", clSetKernelArg(kernel, 0, 3, text));
    printf("rebuild with a kernel: %d\n", clBuildProgram(program, 0, NULL, options, NULL, NULL));
}

static int run(cl_kernel kernel, cl_device_id device) {
    cl_command_queue queue = MADE(clCreateCommandQueue(context, device, 0, &status));
    cl_mem data = new_buffer(BYTES);
    int result;
    OK(clSetKernelArg(kernel, 0, sizeof data, &data));
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){ITEMS}, &(size_t){4}, 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, sizeof result, &result, 0, NULL, NULL));
    OK(clReleaseMemObject(data));
    OK(clReleaseCommandQueue(queue));
    return result;
}

static void *work(void *unused) {
    open_context(is(habit, "devices") ? 2 : 1);
    program = from_source(source);
    if (build(options) != CL_BUILD_SUCCESS) exit(3);
    cl_kernel kernel = MADE(clCreateKernel(program, "k", &status));
    if (!*habit) describe(kernel);
    printf("result %d\n", run(kernel, devices[is(habit, "devices")]));
    if (is(habit, "leak") || is(habit, "thread")) exit(7);
    if (is(habit, "rebuild")) {
        OK(clReleaseKernel(kernel));
        OK(build("-DN=9"));
        OK(clCreateKernelsInProgram(program, 1, &kernel, NULL));
    }
    /* The kernel keeps its program alive. */
    OK(clReleaseProgram(program));
    printf("result %d\n", run(kernel, devices[0]));
    OK(clReleaseKernel(kernel));
    OK(clReleaseContext(context));
    return unused;
}

int main(int argc, char **argv) {
    FILE *file = fopen(argv[1], "r");
    if (!file || !fread(source, 1, sizeof source - 1, file)) return 98;
    options = argv[2];
    if (argc > 3) habit = argv[3];
    pthread_t thread;
    if (is(habit, "thread") && !pthread_create(&thread, NULL, work, NULL)) pthread_join(thread, NULL);
    if (is(habit, "contexts")) work(NULL);
    work(NULL);
    return 0;
}
