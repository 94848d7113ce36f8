/* sampled MODE: kernels of known widths, and what the program can see of the sampler's signal. */
#include "common.h"
#include <errno.h>
#include <poll.h>
#include <signal.h>

#define CHAIN(name, type)                                           \
    "kernel void " name "(global " type " *a, int rounds) {"        \
    "    " type " x = a[0];"                                        \
    "    for (int i = 0; i < rounds; i++) x = x * a[1] + a[i & 3];" \
    "    a[0] = x;"                                                 \
    "}"

static const char *NAMES[] = {"scalar", "four_floats", "four_doubles"};
static volatile sig_atomic_t signals;

static void count_signal(int signal) { signals += signal == SIGURG; }

int main(int count, char **arguments) {
    const char *mode = count > 1 ? arguments[1] : "";
    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    if (is(mode, "handles")) signal(SIGURG, count_signal);
    if (is(mode, "blocks")) sigprocmask(SIG_BLOCK, &urgent, NULL);
    open_context(1);
    program = from_source(CHAIN("scalar", "float") CHAIN("four_floats", "float4") CHAIN("four_doubles", "double4"));
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    cl_command_queue queues[] = {new_queue(0), new_queue(0)};
    cl_kernel kernels[3];
    for (int k = 0; k < 3; k++) {
        const int rounds = 2000000;
        cl_mem data = new_buffer(BYTES);
        kernels[k] = MADE(clCreateKernel(program, NAMES[k], &status));
        OK(clSetKernelArg(kernels[k], 0, sizeof data, &data));
        OK(clSetKernelArg(kernels[k], 1, sizeof rounds, &rounds));
    }
    int interruptions = 0;
    for (int i = 0; i < 240; i++) {
        const size_t one = 1;
        cl_command_queue queue = queues[is(mode, "overlaps") && i % 3 == 0];
        OK(clEnqueueNDRangeKernel(queue, kernels[i % 3], 1, NULL, &one, &one, 0, NULL, NULL));
        OK(clFlush(queue));
        interruptions += poll(NULL, 0, 1) < 0 && errno == EINTR;
    }
    OK(clFinish(queues[0]));
    OK(clFinish(queues[1]));
    sigset_t pending;
    sigpending(&pending);
    printf("%d %d %d\n", signals, interruptions, sigismember(&pending, SIGURG));
    fflush(stdout);
    execlp("true", "true", NULL);
    return 1;
}
