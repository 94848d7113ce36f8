/* crowd KIND COUNT: 20,000 launches that are each waited for, beside COUNT objects of one KIND. */
#include "common.h"

enum { LAUNCHES = 20000 };

static void destroyed(cl_mem buffer, void *data) { (void)buffer, (void)data; }

int main(int argc, char **argv) {
    (void)argc;
    const char *kind = argv[1];
    const int count = atoi(argv[2]), queue_count = is(kind, "queues") ? count : 1;
    set_up(1);
    cl_command_queue *queues = calloc(queue_count, sizeof *queues);
    for (int i = 0; i < queue_count; i++)
        queues[i] = new_queue(is(kind, "stuck") ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
    cl_kernel kernel = new_spin(new_buffer(BYTES), 1), other = new_spin(new_buffer(BYTES), 1);
    cl_event gate = MADE(clCreateUserEvent(context, &status)), previous = NULL, event;
    for (int i = 0; i < count; i++) {
        if (is(kind, "stuck")) launch(queues[0], other, gate, NULL);
        if (is(kind, "stuck-queues")) launch(new_queue(0), other, gate, NULL);
    }
    for (int i = 0; i < LAUNCHES; i++) {
        launch(queues[i % queue_count], kernel, previous, &event);
        OK(clWaitForEvents(1, &event));
        if (previous) OK(clReleaseEvent(previous));
        previous = event;
        if (is(kind, "stuck-queues")) {
            cl_mem buffer = new_buffer(64);
            OK(clSetMemObjectDestructorCallback(buffer, destroyed, NULL));
            OK(clReleaseMemObject(buffer));
            OK(clReleaseCommandQueue(new_queue(0)));
        }
    }
    free(queues);
    return 0;
}
