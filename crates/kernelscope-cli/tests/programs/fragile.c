/* fragile MODE: launches kernels beside code that a signal would harm, and exits with 0 if none has. */
#include "common.h"
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <ucontext.h>

enum { DATA_BYTES = 16384, STACK_BYTES = 1024, FILLING = 0x55 };
static cl_command_queue queue;
static cl_kernel kernel;
static atomic_int is_done;

static void work(int launches) {
    for (int i = 0; i < launches; i++) {
        launch(queue, kernel, NULL, NULL);
        OK(clFinish(queue));
    }
}

/* The program's data lies right below a stack that has no room for a signal. */
static struct { unsigned char data[DATA_BYTES], stack[STACK_BYTES]; } memory;

static void spin(void) {
    for (volatile long i = 0; i < 100000000; i++) {}
}

static void *in_coroutine(void *unused) {
    static ucontext_t outside, inside;
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = memory.stack, .ss_size = STACK_BYTES};
    inside.uc_link = &outside;
    makecontext(&inside, spin, 0);
    swapcontext(&outside, &inside);
    is_done = 1;
    return unused;
}

static void ended(cl_event event, cl_int status, void *data) {
    (void)event, (void)status;
    in_coroutine(data);
}

static void set_small_signal_stack(void) {
    OK(sigaltstack(&(stack_t){.ss_sp = memory.data + DATA_BYTES / 2, .ss_size = 2048}, NULL));
}

static void *with_small_signal_stack(void *unused) {
    set_small_signal_stack();
    spin();
    is_done = 1;
    return unused;
}

int main(int count, char **arguments) {
    const char *mode = arguments[count - 1];
    memset(memory.data, FILLING, DATA_BYTES);
    set_up(1);
    queue = new_queue(0), kernel = new_spin(new_buffer(BYTES), 20000);
    work(20);
    if (is(mode, "coroutine") || is(mode, "signal-stack")) {
        pthread_t thread;
        OK(pthread_create(&thread, NULL, is(mode, "coroutine") ? in_coroutine : with_small_signal_stack, NULL));
        while (!is_done) work(1);
        OK(pthread_join(thread, NULL));
    } else if (is(mode, "callback")) {
        cl_event gate = MADE(clCreateUserEvent(context, &status)), event;
        launch(queue, kernel, gate, &event);
        OK(clSetEventCallback(event, CL_COMPLETE, ended, NULL));
        OK(clSetUserEventStatus(gate, CL_COMPLETE));
        OK(clFlush(queue));
        while (!is_done) usleep(1000);
    } else if (is(mode, "launchers-signal-stack")) {
        stack_t after;
        set_small_signal_stack();
        work(100);
        OK(sigaltstack(NULL, &after) || after.ss_size != 2048);
    } else {
        sigset_t all;
        sigfillset(&all);
        OK(pthread_sigmask(SIG_BLOCK, &all, NULL));
        for (int i = 0; i < 100; i++) {
            for (volatile int j = 0; j < 500000; j++) {}
            work(1);
            OK(sigtimedwait(&all, NULL, &(struct timespec){0}) > 0);
        }
    }
    for (int i = 0; i < DATA_BYTES; i++) OK(memory.data[i] != FILLING);
    return 0;
}
