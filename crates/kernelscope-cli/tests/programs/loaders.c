/* loaders LIBRARY...: opens each OpenCL loader in turn, launches 10 kernels through it without
 * waiting, and closes it again. */
#include "common.h"
#include <dlfcn.h>

#define THROUGH(name) ((__typeof__(name) *)dlsym(loader, #name))

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *loader = dlopen(argv[i], RTLD_NOW | RTLD_DEEPBIND);
        check(loader ? CL_SUCCESS : CL_INVALID_VALUE, argv[i], __LINE__);
        size_t items = ITEMS;
        OK(THROUGH(clGetPlatformIDs)(1, &platform, NULL));
        OK(THROUGH(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, devices, NULL));
        context = MADE(THROUGH(clCreateContext)(NULL, 1, devices, NULL, NULL, &status));
        program = MADE(THROUGH(clCreateProgramWithSource)(context, 1, &SOURCE, NULL, &status));
        cl_kernel kernel = MADE(THROUGH(clCreateKernel)(program, "spin", &status));
        cl_command_queue queue = MADE(THROUGH(clCreateCommandQueue)(context, devices[0], 0, &status));
        for (int launches = 0; launches < 10; launches++)
            OK(THROUGH(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
        dlclose(loader);
    }
    return 0;
}
