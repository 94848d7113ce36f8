/* Stands in front of the driver named by COUNTED_DRIVER, and counts the launches that reach it:
 * each adds one byte to the file named by LAUNCH_COUNT_FILE. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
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

void *clGetExtensionFunctionAddress(const char *name) {
    static void *(*look_up)(const char *);
    if (!look_up) {
        look_up = dlsym(dlopen(getenv("COUNTED_DRIVER"), RTLD_NOW), "clGetExtensionFunctionAddress");
        cl_int (*list)(cl_uint, cl_platform_id *, cl_uint *) = look_up("clIcdGetPlatformIDsKHR");
        cl_platform_id platform;
        if (list(1, &platform, NULL) != CL_SUCCESS) abort();
        cl_icd_dispatch *table = *(cl_icd_dispatch **)platform;
        uintptr_t page = (uintptr_t)&table->clEnqueueNDRangeKernel & -(uintptr_t)getpagesize();
        mprotect((void *)page, 1, PROT_READ | PROT_WRITE);
        real = *table;
        table->clEnqueueNDRangeKernel = counted_launch;
        count_file = open(getenv("LAUNCH_COUNT_FILE"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    }
    return strcmp(name, "clGetPlatformInfo") == 0 ? (void *)real.clGetPlatformInfo : look_up(name);
}
