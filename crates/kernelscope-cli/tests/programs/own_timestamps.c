/* Launches kernels of varying length on an in-order and an out-of-order queue, and prints each
 * one's "queued start end" as its own event gives them. */
#include "common.h"

enum { LAUNCHES = 600 };

int main(void) {
    set_up(1);
    cl_command_queue queues[] = {
        new_queue(CL_QUEUE_PROFILING_ENABLE),
        new_queue(CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
    };
    static cl_event events[LAUNCHES];
    srand(1);
    for (int i = 0; i < LAUNCHES; i++) {
        cl_mem data = new_buffer(BYTES);
        cl_kernel kernel = new_spin(data, 1 + rand() % 3000);
        launch(queues[i % 2], kernel, NULL, &events[i]);
        OK(clReleaseKernel(kernel));
        OK(clReleaseMemObject(data));
    }
    OK(clWaitForEvents(LAUNCHES, events));
    for (int i = 0; i < LAUNCHES; i++) {
        printf("%lu %lu %lu\n", event_time(events[i], CL_PROFILING_COMMAND_QUEUED),
               event_time(events[i], CL_PROFILING_COMMAND_START),
               event_time(events[i], CL_PROFILING_COMMAND_END));
    }
    return 0;
}
