/* launches COUNT [FINISH_EVERY [ARGUMENTS [THREADS]]]
 *
 * Each thread launches COUNT kernels on a queue of its own, sets ARGUMENTS arguments before each,
 * and calls clFinish after every FINISH_EVERY (0: never) and at the end. Prints the nanoseconds
 * that this took. */
#include "common.h"
#include <pthread.h>
#include <time.h>

static long count, finish_every, arguments;

static void *work(void *unused) {
    cl_command_queue queue = new_queue(0);
    cl_mem buffers[] = {new_buffer(BYTES), new_buffer(BYTES), new_buffer(BYTES)};
    cl_kernel kernel = new_spin(buffers[0], 1);
    long until_finish = finish_every;
    for (int round = 0; round < count; round++) {
        for (int index = 0; index < arguments; index++) {
            /* Like a solver: buffers that swap roles, and a step number. */
            if (index == 1) OK(clSetKernelArg(kernel, 1, sizeof round, &round));
            else OK(clSetKernelArg(kernel, index, sizeof(cl_mem), &buffers[(index + round) % 3]));
        }
        launch(queue, kernel, NULL, NULL);
        if (--until_finish == 0) {
            OK(clFinish(queue));
            until_finish = finish_every;
        }
    }
    OK(clFinish(queue));
    return unused;
}

int main(int argc, char **argv) {
    count = atol(argv[1]);
    finish_every = argc > 2 ? atol(argv[2]) : 0;
    arguments = argc > 3 ? atol(argv[3]) : 0;
    int thread_count = argc > 4 ? atoi(argv[4]) : 1;
    set_up(1);
    pthread_t threads[thread_count];
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < thread_count; i++) pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld\n", (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
    return 0;
}
