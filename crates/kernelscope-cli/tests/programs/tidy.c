/* Releases all that it makes, for the sanitizers: a build with a callback, and launches on 4 threads. */
#include "common.h"
#include <pthread.h>

static void built(cl_program unused, void *data) { (void)unused, (void)data; }

static void *work(void *kernel) {
    cl_command_queue queue = new_queue(0);
    for (int i = 1; i <= 300; i++) {
        launch(queue, kernel, NULL, NULL);
        if (i % 50 == 0) OK(clFinish(queue));
    }
    OK(clReleaseCommandQueue(queue));
    return NULL;
}

int main(void) {
    open_context(1);
    program = from_source(SOURCE);
    OK(clBuildProgram(program, 0, NULL, NULL, built, NULL));
    cl_mem data = new_buffer(BYTES);
    cl_kernel kernel = new_spin(data, 1);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) OK(pthread_create(threads + i, NULL, work, kernel));
    for (int i = 0; i < 4; i++) OK(pthread_join(threads[i], NULL));
    OK(clReleaseKernel(kernel));
    OK(clReleaseMemObject(data));
    OK(clReleaseProgram(program));
    OK(clReleaseContext(context));
    return 0;
}
