/* many MODE COUNT [ARGUMENT...]: a great many of one thing. Most modes are for the null driver. */
#include "common.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/wait.h>
#include <time.h>

static long count;
static char **rest;
static cl_command_queue queue;
static cl_mem data;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void run_named(const char *name, long launches) {
    cl_kernel kernel = MADE(clCreateKernel(program, name, &status));
    OK(clSetKernelArg(kernel, 0, sizeof data, &data));
    for (long i = 0; i < launches; i++) launch(queue, kernel, NULL, NULL);
    OK(clReleaseKernel(kernel));
}

/* COUNT launches of each argument. */
static void named(void) {
    for (char **name = rest; *name; name++) run_named(*name, count);
}

/* COUNT names, launched ARGUMENT times each. */
static void kernels(void) {
    for (long i = 0; i < count; i++) {
        char name[64];
        snprintf(name, sizeof name, "stage_%ld_of_a_long_pipeline", i);
        run_named(name, atol(rest[0]));
        /* A real driver has to compile each, and makes far fewer than these 100,000 a second. */
        if (i % 100 == 0) usleep(1000);
    }
}

static void buffers(void) {
    cl_kernel kernel = new_spin(data, 1);
    for (long i = 0; i < count; i++) {
        cl_mem kept = MADE(clCreateBuffer(context, 0, BYTES + i % 256, NULL, &status));
        OK(clSetKernelArg(kernel, 0, sizeof kept, &kept));
        launch(queue, kernel, NULL, NULL);
        if (i % 1000 == 0) OK(clFinish(queue));
    }
}

static pthread_barrier_t together;

static void *work(void *barrier) {
    cl_command_queue own = new_queue(0);
    cl_mem buffer = new_buffer(BYTES);
    cl_kernel kernel = new_spin(buffer, 1);
    for (int i = 0; i < 1000; i++) launch(own, kernel, NULL, NULL);
    if (barrier) pthread_barrier_wait(barrier);
    OK(clFinish(own));
    OK(clReleaseKernel(kernel));
    OK(clReleaseMemObject(buffer));
    OK(clReleaseCommandQueue(own));
    return NULL;
}

static void threads(void) {
    pthread_t all[count];
    pthread_barrier_init(&together, NULL, count);
    for (long i = 0; i < count; i++) OK(pthread_create(&all[i], NULL, work, &together));
    for (long i = 0; i < count; i++) pthread_join(all[i], NULL);
}

/* All are alive at once. */
static void children(void) {
    int gate[2];
    OK(pipe(gate));
    for (long i = 0; i < count; i++) {
        if (fork() != 0) continue;
        char nothing;
        work(NULL);
        close(gate[1]);
        _exit(read(gate[0], &nothing, 1));
    }
    close(gate[1]);
    for (int status; wait(&status) > 0;) OK(status);
}

/* For COUNT seconds at full rate, with everything coming and going. Prints the launches. */
static void churn(void) {
    long launches = 0;
    for (double until = seconds() + count; seconds() < until; launches += 22000) {
        pthread_t thread;
        OK(pthread_create(&thread, NULL, work, NULL));
        pthread_join(thread, NULL);
        if (fork() == 0) _exit(work(NULL) != NULL);
        wait(NULL);
        for (int i = 0; i < 20; i++) {
            OK(clReleaseProgram(program));
            OK(clBuildProgram(program = from_source(SOURCE), 0, NULL, NULL, NULL, NULL));
            OK(clReleaseMemObject(data));
            data = MADE(clCreateBuffer(context, 0, 1000 * (i + 1), NULL, &status));
            run_named("spin", 1000);
        }
    }
    printf("%ld\n", launches);
}

/* Each argument is a kernel's name, to launch COUNT times, or "wait", which waits for a line. */
static void phases(void) {
    for (char **word = rest, line[8]; *word; word++) {
        if (!is(*word, "wait")) {
            run_named(*word, count);
            continue;
        }
        OK(clFinish(queue));
        puts("waiting");
        fflush(stdout);
        if (!fgets(line, sizeof line, stdin)) return;
    }
}

/* For a real driver: COUNT launches of spin with ARGUMENT rounds, and of add. */
static void steady(void) {
    cl_kernel spin = new_spin(data, atoi(rest[0])), add = MADE(clCreateKernel(program, "add", &status));
    OK(clSetKernelArg(add, 0, sizeof data, &data));
    OK(clSetKernelArg(add, 1, sizeof data, &data));
    for (long i = 0; i < count; i++) {
        launch(queue, spin, NULL, NULL);
        launch(queue, add, NULL, NULL);
        OK(clFinish(queue));
    }
}

/* Overwrites words of kernelscope's shared memory while it is in use. COUNT is the seed. */
static void scribble(void) {
    srandom(count);
    for (int round = 0; round < 300; round++) {
        char line[512];
        run_named("spin", 200);
        FILE *maps = fopen("/proc/self/maps", "r");
        while (fgets(line, sizeof line, maps)) {
            uint64_t *words = (uint64_t *)strtoul(line, NULL, 16), values[] = {0, 1, random() % 300, random(), -1, (uint64_t)random() << 33};
            int span = strstr(line, "/bell") ? 2 : strstr(line, "memfd:kernelscope") ? 1 << (4 + random() % 12) : 0;
            for (int i = 0; span && i < 5; i++) words[random() % span] = values[random() % 6];
        }
        fclose(maps);
        usleep(round % 50 ? 0 : 120000);
    }
}

int main(int words, char **arguments) {
    if (words < 3) return 2;
    count = atol(arguments[2]), rest = arguments + 3;
    set_up(1);
    queue = new_queue(0), data = new_buffer(BYTES);
#define MODE(name) if (is(arguments[1], #name)) name()
    MODE(named); MODE(kernels); MODE(buffers); MODE(threads); MODE(children); MODE(churn); MODE(phases);
    MODE(steady); MODE(scribble);
    OK(clFinish(queue));
    return 0;
}
