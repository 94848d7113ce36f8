/* Launches 10 kernels and forks while 5 more are unreported and another thread is inside OpenCL.
 * The child launches 3 on the inherited queue, a child by exec launches 2, and an exit handler
 * launches 1. Prints "pid launches" for each process. With an argument, for real drivers, which
 * do not survive a fork, the forked child only exits. */
#include "common.h"
#include <pthread.h>
#include <sys/wait.h>

static cl_command_queue queue;
static cl_kernel kernel;
static pid_t parent;

static void launch_times(int count) {
    while (count--) launch(queue, kernel, NULL, NULL);
}

static void finish(int launches) {
    cl_command_queue_properties flags;
    OK(clFinish(queue));
    OK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    OK((cl_int)flags);
    dprintf(STDOUT_FILENO, "%d %d\n", getpid(), launches);
}

static void last_launch(void) {
    if (getpid() != parent) return;
    launch_times(1);
    finish(16);
}

static void *churn(void *unused) {
    for (int i = 0; i < 20000; i++) OK(clReleaseMemObject(new_buffer(BYTES)));
    return unused;
}

static void wait_for(pid_t child) {
    int status;
    waitpid(child, &status, 0);
    OK(status);
}

int main(int argc, char **argv) {
    int is_executed = argc > 1 && is(argv[1], "executed");
    set_up(1);
    if (!is_executed) parent = getpid();
    /* Registered before the probe's handler, so it runs after that. */
    if (argc == 1) atexit(last_launch);
    queue = new_queue(0);
    kernel = new_spin(new_buffer(BYTES), 1);
    if (is_executed) {
        launch_times(2);
        finish(2);
        return 0;
    }
    launch_times(10);
    OK(clFinish(queue));
    launch_times(5);
    pthread_t other;
    pthread_create(&other, NULL, churn, NULL);
    usleep(1000);
    pid_t child = fork();
    if (child == 0) {
        if (argc > 1) _exit(0);
        launch_times(3);
        finish(3);
        exit(0);
    }
    wait_for(child);
    if ((child = fork()) == 0) execl(argv[0], argv[0], "executed", NULL);
    wait_for(child);
    pthread_join(other, NULL);
    if (argc > 1) last_launch();
    return 0;
}
