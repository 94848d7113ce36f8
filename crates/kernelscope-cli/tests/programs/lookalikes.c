/* lookalikes MODE: work that looks like a fault and is none. */
#include "common.h"
#include <CL/cl_ext.h>

/* One text with another header each time, and then twice with the same. */
static void headers(void) {
    for (int i = 0; i < 6; i++) {
        FILE *header = fopen("tuning.h", "w");
        fprintf(header, "#define VALUE %d\n", i < 4 ? i : 4);
        fclose(header);
        cl_program built = from_source("#include \"tuning.h\"\nkernel void k(global int *a) { *a = VALUE; }");
        OK(clBuildProgram(built, 0, NULL, "-I.", NULL, NULL));
    }
}

static void host_memory(void) {
    clHostMemAllocINTEL_fn allocate = extension("clHostMemAllocINTEL");
    clSetKernelArgMemPointerINTEL_fn set = extension("clSetKernelArgMemPointerINTEL");
    clMemBlockingFreeINTEL_fn release = extension("clMemBlockingFreeINTEL");
    void *memory = MADE(allocate(context, NULL, 1 << 20, 0, &status));
    cl_command_queue queue = new_queue(0);
    cl_kernel kernel = new_spin(new_buffer(BYTES), 0);
    OK(set(kernel, 0, memory));
    launch(queue, kernel, NULL, NULL);
    OK(clFinish(queue));
    OK(release(context, memory));
}

/* The null driver's two devices, each with a buffer of its own. */
static void two_devices(void) {
    for (int i = 0; i < 2; i++) {
        cl_command_queue queue = MADE(clCreateCommandQueue(context, devices[i], 0, &status));
        launch(queue, new_spin(new_buffer(BYTES), 1), NULL, NULL);
        OK(clFinish(queue));
    }
}

/* Ten launch sizes, each with three launches. */
static void sizes(void) {
    cl_command_queue queue = new_queue(0);
    cl_kernel kernel = new_spin(new_buffer(BYTES), 1);
    for (size_t i = 0; i < 30; i++) OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){1 + i / 3}, NULL, 0, NULL, NULL));
    OK(clFinish(queue));
}

int main(int count, char **arguments) {
    const char *mode = arguments[count - 1];
    set_up(is(mode, "two_devices") ? 2 : 1);
#define MODE(name) if (is(mode, #name)) name()
    MODE(headers); MODE(host_memory); MODE(two_devices); MODE(sizes);
    return 0;
}
