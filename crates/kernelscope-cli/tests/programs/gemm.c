/* Multiplies two matrices ten times with CLBlast, and prints a checksum of the result. */
#include "common.h"
#include <clblast_c.h>

enum { SIDE = 256, SIZE = SIDE * SIDE * sizeof(float) };

int main(void) {
    static float matrix[SIDE * SIDE];
    open_context(1);
    cl_command_queue queue = new_queue(0);
    cl_mem a = new_buffer(SIZE), product = new_buffer(SIZE);
    for (int i = 0; i < SIDE * SIDE; i++) matrix[i] = i % 7;
    OK(clEnqueueWriteBuffer(queue, a, CL_TRUE, 0, SIZE, matrix, 0, NULL, NULL));
    for (int i = 0; i < 10; i++)
        OK(CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeYes, SIDE, SIDE, SIDE,
                        1, a, 0, SIDE, a, 0, SIDE, 1, product, 0, SIDE, &queue, NULL));
    OK(clEnqueueReadBuffer(queue, product, CL_TRUE, 0, SIZE, matrix, 0, NULL, NULL));
    double sum = 0;
    for (int i = 0; i < SIDE * SIDE; i++) sum += matrix[i] * (i % 13);
    printf("%.0f\n", sum);
    return 0;
}
