/* backlog ORDER: keeps two queues far ahead of the device, waits for old events, and ends by a kill.
 * ORDER is in-order or out-of-order. */
#include "common.h"
#include <signal.h>

int main(int argc, char **argv) {
    (void)argc;
    set_up(1);
    cl_command_queue_properties flags = is(argv[1], "out-of-order") ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0;
    cl_command_queue queues[] = {new_queue(flags), new_queue(flags)};
    cl_kernel kernel = new_spin(new_buffer(BYTES), 1);
    static cl_event events[10000];
    for (int i = 0; i < 10000; i++) {
        launch(queues[i % 2], kernel, i > 0 ? events[i - 1] : NULL, &events[i]);
        if (i % 1000 == 999) OK(clFlush(queues[0]));
        if (i % 1000 == 999) OK(clWaitForEvents(1, &events[i - 700]));
    }
    OK(clFinish(queues[1]));
    raise(SIGKILL);
}
