/* first_launch small|gemm [GROUP [ROUNDS]]
 *
 * Prints the nanoseconds from the start of a build to the end of its first launch, and those of the
 * quickest of 20 more launches. GROUP is the small kernel's work-group size, and ROUNDS its work. */
#include "common.h"
#include <clblast_c.h>
#include <time.h>

enum { SIDE = 256 };

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv) {
    open_context(1);
    cl_command_queue queue = new_queue(0);
    cl_mem a = new_buffer(SIDE * SIDE * sizeof(float)), product = new_buffer(SIDE * SIDE * sizeof(float));
    size_t items = SIDE * SIDE, group = argc > 2 ? atoi(argv[2]) : 64;
    cl_kernel kernel = NULL;
    long first = 0, quickest = 0;
    for (int round = 0; round <= 20; round++) {
        long start = now();
        if (is(argv[1], "gemm")) {
            OK(CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, SIDE, SIDE, SIDE, 1,
                            a, 0, SIDE, a, 0, SIDE, 0, product, 0, SIDE, &queue, NULL));
        } else {
            if (!kernel) {
                program = from_source(SOURCE);
                OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
                kernel = new_spin(a, argc > 3 ? atoi(argv[3]) : 1);
            }
            OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL));
        }
        OK(clFinish(queue));
        long took = now() - start;
        if (round == 0) first = took;
        else if (round == 1 || took < quickest) quickest = took;
    }
    printf("%ld %ld\n", first, quickest);
    return 0;
}
