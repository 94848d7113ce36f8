/* Times each kind of call on the null driver, and prints its nanoseconds. */
#include "common.h"

#include <time.h>

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

#define TIME(kind, ...)                                              \
    do {                                                             \
        enum { ROUNDS = 20000 };                                     \
        usleep(150000);                                              \
        double began = now_ns();                                     \
        for (int round = 0; round < ROUNDS; round++) { __VA_ARGS__; } \
        OK(clFinish(queue));                                         \
        printf("%f\t%s\n", (now_ns() - began) / ROUNDS, kind);       \
    } while (0)

int main(void) {
    set_up(1);
    cl_command_queue queue = new_queue(0);
    cl_mem data = new_buffer(BYTES);
    cl_kernel kernel = new_spin(data, 1);
    cl_event event;
    cl_uint answer;
    char host[BYTES] = {0};
    TIME("a query", clGetDeviceInfo(devices[0], CL_DEVICE_MAX_COMPUTE_UNITS, sizeof answer, &answer, NULL));
    TIME("clSetKernelArg", OK(clSetKernelArg(kernel, 0, sizeof data, &data)));
    TIME("clFinish", OK(clFinish(queue)));
    TIME("a launch with an event, waited for", launch(queue, kernel, NULL, &event); OK(clWaitForEvents(1, &event)); OK(clReleaseEvent(event)));
    TIME("a write", OK(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, BYTES, host, 0, NULL, NULL)));
    TIME("a blocking read", OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, host, 0, NULL, NULL)));
    TIME("making and releasing a buffer", OK(clReleaseMemObject(MADE(clCreateBuffer(context, 0, BYTES, NULL, &status)))));
    TIME("making and releasing a kernel", OK(clReleaseKernel(MADE(clCreateKernel(program, "spin", &status)))));
    TIME("making and releasing a queue", OK(clReleaseCommandQueue(new_queue(0))));
    TIME("building and releasing a program", cl_program built = from_source(SOURCE); OK(clBuildProgram(built, 0, NULL, NULL, NULL, NULL)); OK(clReleaseProgram(built)));
    return 0;
}
