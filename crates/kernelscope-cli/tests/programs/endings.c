/* endings WAY END
 *
 * Launches 100 kernels, learns in the given WAY that they are done, and then ends as END says:
 * exit, _exit, hang, or the number of a signal to raise. With WAY "never", they cannot start. */
#include "common.h"
#include <signal.h>

static const char *ending;
static cl_command_queue queue;

static void end(void) {
    if (is(ending, "exit")) exit(7);
    if (is(ending, "_exit")) _exit(7);
    if (is(ending, "hang")) {
        puts("ready");
        fflush(stdout);
        launch(queue, new_spin(new_buffer(BYTES), 1), MADE(clCreateUserEvent(context, &status)), NULL);
        clFinish(queue);
    }
    /* Drivers install handlers of their own. */
    signal(atoi(ending), SIG_DFL);
    raise(atoi(ending));
}

static void ended(cl_event event, cl_int status, void *data) {
    (void)event, (void)status, (void)data;
    end();
}

static void destroyed(cl_mem buffer, void *data) {
    (void)buffer, (void)data;
    end();
}

static void poll_status(cl_event event) {
    cl_int status = CL_QUEUED;
    while (status != CL_COMPLETE)
        OK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
}

int main(int argc, char **argv) {
    (void)argc;
    const char *way = argv[1];
    ending = argv[2];
    set_up(1);
    int is_unordered = is(way, "out-of-order");
    queue = new_queue(is_unordered ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
                      : is(way, "timestamps") ? CL_QUEUE_PROFILING_ENABLE : 0);
    cl_mem data = new_buffer(BYTES);
    cl_kernel kernel = new_spin(data, 100);
    cl_event gate = MADE(clCreateUserEvent(context, &status));
    cl_event last = is(way, "never") ? gate : NULL, marker;
    cl_ulong time;
    float host[ITEMS];
    /* More stuck commands in front than the probe looks past without cause. */
    for (int i = 0; is_unordered && i < 300; i++)
        OK(clEnqueueReadBuffer(queue, new_buffer(BYTES), CL_FALSE, 0, BYTES, host, 1, &gate, NULL));
    for (int i = 0; i < 100; i++) {
        cl_event before = last;
        launch(queue, kernel, is_unordered || before == gate ? before : NULL, &last);
    }
    OK(clFlush(queue));

    if (is(way, "finish")) OK(clFinish(queue));
    if (is(way, "wait") || is_unordered) OK(clWaitForEvents(1, &last));
    if (is(way, "read")) OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
    if (is(way, "map"))
        (void)MADE(clEnqueueMapBuffer(queue, data, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, NULL, NULL, &status));
    if (is(way, "status")) poll_status(last);
    if (is(way, "timestamps"))
        while (clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL)) {}
    if (is(way, "other-queue")) {
        OK(clEnqueueMarkerWithWaitList(new_queue(0), 1, &last, &marker));
        OK(clWaitForEvents(1, &marker));
    }
    if (is(way, "sleep")) sleep(3);
    if (is(way, "destructor")) {
        OK(clSetMemObjectDestructorCallback(data, destroyed, NULL));
        OK(clReleaseKernel(kernel));
        OK(clReleaseMemObject(data));
        for (;;) pause();
    }
    if (is(way, "callback")) {
        OK(clSetEventCallback(last, CL_COMPLETE, ended, NULL));
        for (;;) pause();
    }
    end();
    return 0;
}
