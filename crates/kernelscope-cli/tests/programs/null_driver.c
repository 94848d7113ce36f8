/* An OpenCL driver whose commands finish at once, for benchmarks and for inputs that no real
 * driver gives on demand. It has two identical devices.
 *
 * NULL_DRIVER_SCRIPT  a file with a line "start end status" for each launch, in order
 * NULL_DRIVER_LACKS   if set, it has no clGetEventProfilingInfo
 * NULL_DRIVER_EMPTY   if set, it has no device
 * NULL_DRIVER_AUDIT   if set, it prints at exit the number of live events or, if it is "queries", how
 *                     often an event was asked about
 *
 * A command that waits for a user event never finishes.
 */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* One type serves for every kind of object. */
typedef struct object {
    const cl_icd_dispatch *table;
    atomic_uint references;
    cl_int status;
    struct object *owner, *next_free;
    cl_ulong flags_or_size, start, end;
    char name[];
} object;

static cl_icd_dispatch table;
static object the_platform = {.table = &table};
static object first_device = {.table = &table}, second_device = {.table = &table};
static FILE *script;
static int audits;
static atomic_long live_events, queries;
static object *_Atomic spare_queue;
static pthread_key_t ending;
static __thread __attribute__((tls_model("initial-exec"))) object *free_events;

static cl_int answer(const void *data, size_t size, size_t room, void *value, size_t *size_out) {
    if (value && room < size) return CL_INVALID_VALUE;
    if (value) memcpy(value, data, size);
    if (size_out) *size_out = size;
    return CL_SUCCESS;
}

#define QUERY cl_uint name, size_t room, void *value, size_t *size
#define VALUE(type, x) answer(&(type){x}, sizeof(type), room, value, size)
#define TEXT(x) answer(x, strlen(x) + 1, room, value, size)

static void *make(void *owner, cl_ulong flags_or_size, const char *name, cl_int *status) {
    object *made = calloc(1, sizeof *made + strlen(name) + 1);
    if (!made) abort();
    *made = (object){.table = &table, .references = 1, .owner = owner, .flags_or_size = flags_or_size};
    strcpy(made->name, name);
    if (status) *status = CL_SUCCESS;
    return made;
}

static cl_int retain(object *self) {
    self->references++;
    return CL_SUCCESS;
}

static cl_int release(object *self) {
    if (--self->references == 0) free(self);
    return CL_SUCCESS;
}

static cl_int succeed(void) { return CL_SUCCESS; }

static cl_int platform_info(object *self, QUERY) {
    switch (name) {
    case CL_PLATFORM_VERSION: return TEXT("OpenCL 3.0 null");
    case CL_PLATFORM_EXTENSIONS: return TEXT("cl_khr_icd");
    case CL_PLATFORM_ICD_SUFFIX_KHR: return TEXT("NULL");
    default: return TEXT("Null platform");
    }
}

static cl_int device_ids(object *self, cl_device_type type, cl_uint room, object **ids, cl_uint *count) {
    if (getenv("NULL_DRIVER_EMPTY")) return CL_DEVICE_NOT_FOUND;
    if (ids && room > 0) ids[0] = &first_device;
    if (ids && room > 1) ids[1] = &second_device;
    if (count) *count = 2;
    return CL_SUCCESS;
}

static cl_int device_info(object *self, QUERY) {
    switch (name) {
    case CL_DEVICE_NAME: return TEXT("Null device");
    case CL_DEVICE_VERSION: return TEXT("OpenCL 3.0 null");
    case CL_DEVICE_VENDOR:
    case CL_DEVICE_OPENCL_C_VERSION:
    case CL_DRIVER_VERSION: return TEXT("1");
    case CL_DEVICE_EXTENSIONS: return TEXT("cl_khr_device_uuid");
    case CL_DEVICE_UUID_KHR: return TEXT("same for both  ");
    case CL_DEVICE_PLATFORM: return VALUE(void *, &the_platform);
    case CL_DEVICE_PARENT_DEVICE: return VALUE(void *, NULL);
    case CL_DEVICE_TYPE: return VALUE(cl_device_type, CL_DEVICE_TYPE_ACCELERATOR);
    case CL_DEVICE_GLOBAL_MEM_SIZE: return VALUE(cl_ulong, 1ul << 30);
    case CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS: return VALUE(cl_uint, 3);
    default: return VALUE(cl_uint, 1);
    }
}

static void *create_context(void *list, cl_uint count, void *ids, void *callback, void *data, cl_int *status) {
    return make(NULL, 0, "", status);
}

static cl_int context_info(object *self, QUERY) {
    return name == CL_CONTEXT_DEVICES ? VALUE(void *, &first_device) : VALUE(cl_uint, 1);
}

static void *create_queue(object *context, object *device, cl_ulong flags, cl_int *status) {
    object *queue = atomic_exchange(&spare_queue, NULL);
    if (!queue) queue = make(NULL, 0, "", NULL);
    queue->references = 1;
    queue->owner = device, queue->flags_or_size = flags, queue->next_free = context;
    if (status) *status = CL_SUCCESS;
    return queue;
}

/* It is never freed, because its events point to it and count no references. */
static cl_int release_queue(object *self) {
    if (--self->references == 0) spare_queue = self;
    return CL_SUCCESS;
}

static void *create_queue_from_list(object *context, object *device, const cl_ulong *list, cl_int *status) {
    return create_queue(context, device, list && list[0] == CL_QUEUE_PROPERTIES ? list[1] : 0, status);
}

static cl_int queue_info(object *self, QUERY) {
    switch (name) {
    case CL_QUEUE_CONTEXT: return VALUE(void *, self->next_free);
    case CL_QUEUE_DEVICE: return VALUE(void *, self->owner);
    case CL_QUEUE_PROPERTIES: return VALUE(cl_ulong, self->flags_or_size);
    case CL_QUEUE_REFERENCE_COUNT: return VALUE(cl_uint, self->references);
    default: return CL_INVALID_VALUE;
    }
}

static void *create_buffer(object *context, cl_ulong flags, size_t bytes, void *host, cl_int *status) {
    return make(context, bytes, "", status);
}

static cl_int buffer_info(object *self, QUERY) {
    if (name == CL_MEM_REFERENCE_COUNT) return VALUE(cl_uint, self->references);
    return VALUE(size_t, name == CL_MEM_SIZE ? self->flags_or_size : 0);
}

static void *create_program(object *context, cl_uint count, void *pieces, void *sizes, cl_int *status) {
    return make(context, 0, "", status);
}

static void *create_kernel(object *program, const char *name, cl_int *status) {
    return make(program, 0, name, status);
}

static cl_int kernel_info(object *self, QUERY) {
    switch (name) {
    case CL_KERNEL_FUNCTION_NAME: return TEXT(self->name);
    case CL_KERNEL_PROGRAM: return VALUE(void *, self->owner);
    case CL_KERNEL_NUM_ARGS: return VALUE(cl_uint, 4);
    case CL_KERNEL_REFERENCE_COUNT: return VALUE(cl_uint, self->references);
    default: return CL_INVALID_VALUE;
    }
}

static cl_int no_such_info(void) { return CL_INVALID_VALUE; }

/* The processor's counter is cheap, and all threads see it advance as they would a device's. */
static cl_ulong device_clock(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc() / 4;
#else
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ul + now.tv_nsec;
#endif
}

static cl_int enqueue_kernel(object *queue, object *kernel, cl_uint dimensions, void *offset, void *global,
                             void *local, cl_uint waits, void *wait_list, object **event_out) {
    cl_ulong start = device_clock(), end = start + 2 + start % 4;
    cl_int status = waits && !(*(object **)wait_list)->owner ? CL_QUEUED : CL_COMPLETE;
    if (script && fscanf(script, "%lu %lu %d", &start, &end, &status) != 3) abort();
    if (!event_out) return CL_SUCCESS;
    if (!free_events) pthread_setspecific(ending, &ending);
    object *event = free_events ? free_events : make(NULL, 0, "", NULL);
    free_events = event->next_free;
    atomic_store_explicit(&event->references, 1, memory_order_relaxed);
    event->owner = queue, event->start = start, event->end = end, event->status = status;
    if (audits) live_events++;
    *event_out = event;
    return CL_SUCCESS;
}

static cl_int enqueue_transfer(object *queue, object *buffer, cl_bool blocks, size_t offset, size_t bytes, void *host,
                               cl_uint waits, void *wait_list, object **event_out) {
    return enqueue_kernel(queue, NULL, 0, NULL, NULL, NULL, waits, wait_list, event_out);
}

static cl_int release_event(object *self) {
    if (self->references == 1 || --self->references == 0) {
        self->next_free = free_events;
        free_events = self;
        if (audits) live_events--;
    }
    return CL_SUCCESS;
}

static void *create_user_event(object *context, cl_int *status) { return make(NULL, 0, "", status); }

static cl_int event_info(object *self, QUERY) {
    if (audits) queries++;
    switch (name) {
    case CL_EVENT_COMMAND_EXECUTION_STATUS: return VALUE(cl_int, self->status);
    case CL_EVENT_COMMAND_QUEUE: return VALUE(void *, self->owner);
    case CL_EVENT_REFERENCE_COUNT: return VALUE(cl_uint, self->references);
    default: return CL_INVALID_VALUE;
    }
}

static cl_int profiling_info(object *self, QUERY) {
    if (!(self->owner->flags_or_size & CL_QUEUE_PROFILING_ENABLE)) return CL_PROFILING_INFO_NOT_AVAILABLE;
    cl_ulong queued = self->start ? self->start - 1 : 0;
    return VALUE(cl_ulong, name >= CL_PROFILING_COMMAND_END ? self->end
                           : name == CL_PROFILING_COMMAND_START ? self->start : queued);
}

static cl_int platform_ids(cl_uint room, object **ids, cl_uint *count) {
    if (ids) ids[0] = &the_platform;
    if (count) *count = 1;
    return CL_SUCCESS;
}

static void *no_extension(void) { return NULL; }

void *clGetExtensionFunctionAddress(const char *name) {
    if (strcmp(name, "clIcdGetPlatformIDsKHR") == 0) return platform_ids;
    return strcmp(name, "clGetPlatformInfo") == 0 ? platform_info : NULL;
}

#define SET(entry, function) table.entry = (void *)function

static void end_thread(void *unused) {
    for (object *event; (event = free_events); free(event)) free_events = event->next_free;
}

__attribute__((constructor)) static void load(void) {
    pthread_key_create(&ending, end_thread);
    SET(clGetPlatformInfo, platform_info), SET(clGetDeviceIDs, device_ids);
    SET(clGetDeviceInfo, device_info), SET(clCreateContext, create_context);
    SET(clGetContextInfo, context_info), SET(clGetExtensionFunctionAddressForPlatform, no_extension);
    SET(clCreateCommandQueue, create_queue), SET(clCreateCommandQueueWithProperties, create_queue_from_list);
    SET(clGetCommandQueueInfo, queue_info), SET(clCreateBuffer, create_buffer);
    SET(clGetMemObjectInfo, buffer_info), SET(clCreateProgramWithSource, create_program);
    SET(clGetProgramInfo, no_such_info), SET(clGetProgramBuildInfo, no_such_info);
    SET(clCreateKernel, create_kernel), SET(clGetKernelInfo, kernel_info);
    SET(clGetKernelWorkGroupInfo, no_such_info), SET(clEnqueueNDRangeKernel, enqueue_kernel);
    SET(clEnqueueWriteBuffer, enqueue_transfer), SET(clEnqueueReadBuffer, enqueue_transfer);
    SET(clGetEventInfo, event_info), SET(clRetainEvent, retain), SET(clReleaseEvent, release_event);
    SET(clBuildProgram, succeed), SET(clSetKernelArg, succeed), SET(clFlush, succeed);
    SET(clCreateUserEvent, create_user_event), SET(clSetEventCallback, no_such_info);
    SET(clSetMemObjectDestructorCallback, succeed);
    SET(clFinish, succeed), SET(clWaitForEvents, succeed);
    SET(clGetDeviceAndHostTimer, no_such_info), SET(clGetHostTimer, no_such_info);
    SET(clRetainContext, retain), SET(clRetainCommandQueue, retain), SET(clRetainMemObject, retain);
    SET(clRetainProgram, retain), SET(clRetainKernel, retain);
    SET(clReleaseContext, release), SET(clReleaseCommandQueue, release_queue), SET(clReleaseMemObject, release);
    SET(clReleaseProgram, release), SET(clReleaseKernel, release);
    if (!getenv("NULL_DRIVER_LACKS")) SET(clGetEventProfilingInfo, profiling_info);
    const char *path = getenv("NULL_DRIVER_SCRIPT");
    script = path ? fopen(path, "r") : NULL;
    audits = getenv("NULL_DRIVER_AUDIT") != NULL;
}

__attribute__((destructor)) static void unload(void) {
    if (audits && strcmp(getenv("NULL_DRIVER_AUDIT"), "queries") == 0) printf("%ld\n", queries);
    else if (audits) printf("live events: %ld\n", live_events);
}
