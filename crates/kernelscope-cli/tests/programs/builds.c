/* Builds programs in every way: 5 compiles (one fails, one repeats a released program), 1 link
 * and 1 load of a binary. With an argument, also 1 compile from SPIR-V. Prints what it sees. */
#include "common.h"
#include <stdatomic.h>

static cl_command_queue queue;
static atomic_int callbacks;

static void run(cl_program built) {
    program = built;
    cl_kernel kernel = new_spin(new_buffer(BYTES), 1);
    launch(queue, kernel, NULL, NULL);
    OK(clFinish(queue));
    OK(clReleaseKernel(kernel));
}

static void called_back(cl_program built, void *data) {
    cl_build_status status;
    OK(clGetProgramBuildInfo(built, devices[0], CL_PROGRAM_BUILD_STATUS, sizeof status, &status, NULL));
    printf("%s: %d\n", (const char *)data, status);
    callbacks++;
}

static void await_callbacks(int count) {
    while (callbacks < count) usleep(1000);
}

/* A module with one kernel, "k", that returns at once. */
static const cl_uint SPIRV[] = {
    0x07230203, 0x00010000, 0, 5, 0,  /* header */
    0x00020011, 4, 0x00020011, 6,     /* capabilities: addresses, kernel */
    0x0003000e, 2, 2,                 /* memory model: 64 bits, OpenCL */
    0x0004000f, 6, 3, 'k',            /* entry point */
    0x00020013, 1, 0x00030021, 2, 1,  /* types: void, function */
    0x00050036, 1, 3, 0, 2, 0x000200f8, 4, 0x000100fd, 0x00010038,
};

int main(int argc, char **argv) {
    (void)argv;
    set_up(1);
    queue = new_queue(0);
    size_t size;
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    const unsigned char *binary = malloc(size);
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    OK(clReleaseProgram(program));

    /* The same text again, in two pieces. */
    const char *pieces[] = {SOURCE, SOURCE + 10};
    cl_program again = MADE(clCreateProgramWithSource(context, 2, pieces, (size_t[]){10, 0}, &status));
    OK(clBuildProgram(again, 0, NULL, "", called_back, "built"));
    await_callbacks(1);
    run(again);

    cl_program loaded = MADE(clCreateProgramWithBinary(context, 1, devices, &size, &binary, NULL, &status));
    OK(clBuildProgram(loaded, 0, NULL, NULL, NULL, NULL));
    run(loaded);

    cl_program object = from_source(SOURCE);
    OK(clCompileProgram(object, 0, NULL, "-DSEPARATE", 0, NULL, NULL, called_back, "compiled"));
    await_callbacks(2);
    cl_program linked = MADE(clLinkProgram(context, 0, NULL, NULL, 1, &object, called_back, "linked", &status));
    await_callbacks(3);
    run(linked);

    OK(clBuildProgram(from_source(SOURCE), 0, NULL, "-DOTHER", NULL, NULL));
    printf("broken: %d\n", clBuildProgram(from_source("kernel void"), 0, NULL, NULL, NULL, NULL));
    printf("refused: %d\n", clBuildProgram(from_source(SOURCE), 1, NULL, NULL, NULL, NULL));
    if (argc > 1)
        OK(clBuildProgram(MADE(clCreateProgramWithIL(context, SPIRV, sizeof SPIRV, &status)), 0, NULL, NULL, NULL, NULL));
    return 0;
}
