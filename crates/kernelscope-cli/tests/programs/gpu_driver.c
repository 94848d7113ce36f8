/* The null driver, made to treat unfinished events as the sources of three GPU drivers do.
 *
 * GPU_DRIVER  the platform's name. AMD's driver and Intel's flush when asked for the status of an
 *             unfinished event or given a callback for it; rusticl blocks on any query of a running one.
 *
 * A flush starts what is queued and ends what the flush before it started. Each clFinish prints how
 * often the driver would have flushed or blocked unasked. It serves one thread.
 */
#include "null_driver.c"

enum { MOST = 1 << 16 };
static struct command { object *event; void (*callback)(object *, cl_int, void *); void *data; } commands[MOST];
static int enqueued, started, ended, flushes, stalls;

static int is_rusticl(void) { return strcmp(getenv("GPU_DRIVER"), "rusticl") == 0; }

static void query(object *event, int flushes_if_unfinished) {
    if (is_rusticl()) stalls += event->status == CL_RUNNING;
    else flushes += flushes_if_unfinished && event->status > CL_COMPLETE;
}

static cl_int gpu_platform_info(object *self, QUERY) {
    return name == CL_PLATFORM_NAME ? TEXT(getenv("GPU_DRIVER")) : platform_info(self, name, room, value, size);
}

static cl_int gpu_enqueue(object *queue, object *kernel, cl_uint dimensions, void *offset, void *global,
                          void *local, cl_uint waits, void *wait_list, object **event_out) {
    if (enqueued == MOST) abort();
    object **event = &commands[enqueued].event;
    enqueue_kernel(queue, kernel, dimensions, offset, global, local, waits, wait_list, event);
    (*event)->status = CL_QUEUED, (*event)->flags_or_size = enqueued++;
    if (event_out) retain(*event_out = *event);
    return CL_SUCCESS;
}

static void end_before(int limit) {
    while (ended < limit) {
        struct command *command = &commands[ended++];
        command->event->status = CL_COMPLETE;
        if (command->callback) command->callback(command->event, CL_COMPLETE, command->data);
        release_event(command->event);
    }
}

static cl_int gpu_flush(object *queue) {
    end_before(started);
    while (started < enqueued) commands[started++].event->status = CL_RUNNING;
    return CL_SUCCESS;
}

static cl_int gpu_wait(cl_uint count, object **events) {
    if (events[0]->flags_or_size >= (cl_ulong)started) gpu_flush(NULL);
    end_before(events[0]->flags_or_size + 1);
    return CL_SUCCESS;
}

static cl_int gpu_finish(object *queue) {
    gpu_flush(queue), gpu_flush(queue);
    printf("%d flushes, %d stalls\n", flushes, stalls);
    return fflush(stdout);
}

static cl_int gpu_event_info(object *self, QUERY) {
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS) query(self, 1);
    return event_info(self, name, room, value, size);
}

static cl_int gpu_profiling_info(object *self, QUERY) {
    query(self, 0);
    return self->status == CL_COMPLETE ? profiling_info(self, name, room, value, size) : CL_PROFILING_INFO_NOT_AVAILABLE;
}

static cl_int gpu_set_callback(object *self, cl_int when, void (*callback)(object *, cl_int, void *), void *data) {
    query(self, 1);
    if (self->status == CL_COMPLETE) callback(self, CL_COMPLETE, data);
    else commands[self->flags_or_size] = (struct command){self, callback, data};
    return CL_SUCCESS;
}

/* It runs after the null driver's, which is defined first. */
__attribute__((constructor)) static void load_gpu(void) {
    SET(clGetPlatformInfo, gpu_platform_info), SET(clEnqueueNDRangeKernel, gpu_enqueue);
    SET(clFlush, gpu_flush), SET(clFinish, gpu_finish), SET(clWaitForEvents, gpu_wait);
    SET(clGetEventInfo, gpu_event_info), SET(clGetEventProfilingInfo, gpu_profiling_info);
    SET(clSetEventCallback, gpu_set_callback);
}
