/* Stands in front of the driver named by COUNTED_DRIVER, and counts the launches that reach it:
 * each adds one byte to the file named by LAUNCH_COUNT_FILE. It says on stderr when it is given a
 * binary, refuses those if REFUSES_BINARIES_AT is "load" or "build", and gives PRETENDED_VERSION as
 * its version. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static cl_icd_dispatch real;
static int count_file;

static cl_int counted_launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                             const size_t *offset, const size_t *global, const size_t *local,
                             cl_uint waits, const cl_event *wait_list, cl_event *event) {
    if (write(count_file, ".", 1) != 1) abort();
    return real.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits,
                                       wait_list, event);
}

static int refuses_at(const char *stage) {
    const char *chosen = getenv("REFUSES_BINARIES_AT");
    return chosen && strcmp(chosen, stage) == 0;
}

static cl_program last_loaded;

static cl_program load(cl_context context, cl_uint count, const cl_device_id *devices, const size_t *sizes,
                       const unsigned char **binaries, cl_int *statuses, cl_int *status) {
    fputs("the driver was given a binary\n", stderr);
    if (refuses_at("load")) return NULL;
    return last_loaded = real.clCreateProgramWithBinary(context, count, devices, sizes, binaries, statuses, status);
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                    void (*callback)(cl_program, void *), void *data) {
    if (program == last_loaded && refuses_at("build")) return CL_INVALID_BINARY;
    return real.clBuildProgram(program, count, devices, options, callback, data);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *value, size_t *size) {
    const char *version = getenv("PRETENDED_VERSION");
    if (name != CL_DRIVER_VERSION || !version) return real.clGetDeviceInfo(device, name, room, value, size);
    if (value) snprintf(value, room, "%s", version);
    if (size) *size = strlen(version) + 1;
    return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *name) {
    static void *(*look_up)(const char *);
    if (!look_up) {
        look_up = dlsym(dlopen(getenv("COUNTED_DRIVER"), RTLD_NOW), "clGetExtensionFunctionAddress");
        cl_int (*list)(cl_uint, cl_platform_id *, cl_uint *) = look_up("clIcdGetPlatformIDsKHR");
        cl_platform_id platform;
        if (list(1, &platform, NULL) != CL_SUCCESS) abort();
        cl_icd_dispatch *table = *(cl_icd_dispatch **)platform;
        uintptr_t page = (uintptr_t)table & -(uintptr_t)getpagesize();
        mprotect((void *)page, (uintptr_t)(table + 1) - page, PROT_READ | PROT_WRITE);
        real = *table;
        table->clEnqueueNDRangeKernel = counted_launch;
        table->clCreateProgramWithBinary = load;
        table->clBuildProgram = build;
        table->clGetDeviceInfo = device_info;
        count_file = open(getenv("LAUNCH_COUNT_FILE"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    }
    return strcmp(name, "clGetPlatformInfo") == 0 ? (void *)real.clGetPlatformInfo : look_up(name);
}
