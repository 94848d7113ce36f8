/* threads shared|own
 *
 * Eight threads each launch 10,000 kernels: half with no event, half releasing it at once. */
#include "common.h"
#include <pthread.h>

static void *work(void *shared) {
    cl_command_queue queue = shared ? shared : new_queue(0);
    cl_kernel kernel = new_spin(new_buffer(BYTES), 1);
    for (int i = 0; i < 10000; i++) {
        cl_event event;
        launch(queue, kernel, NULL, i % 2 ? &event : NULL);
        if (i % 2) OK(clReleaseEvent(event));
        if (i % 500 == 499) OK(clFinish(queue));
    }
    return NULL;
}

int main(int argc, char **argv) {
    (void)argc;
    set_up(1);
    cl_command_queue shared = is(argv[1], "shared") ? new_queue(0) : NULL;
    pthread_t threads[8];
    for (int i = 0; i < 8; i++) pthread_create(&threads[i], NULL, work, shared);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    return 0;
}
