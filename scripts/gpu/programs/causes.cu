// causes NAME faulty|mended: a kernel that uses the GPU badly in one way, or follows the advice.
#include <string>

const int ITEMS = 1 << 26;

__global__ void scale(float *values) {
    for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < ITEMS; at += gridDim.x * blockDim.x)
        values[at] *= 0.5f;
}

// Each thread follows a chain of reads, so only more threads can hide their latency.
template <int KEPT> __global__ void chase(float *values, int rounds) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    float kept[KEPT], sum = 0;
#pragma unroll
    for (int i = 0; i < KEPT; i++) kept[i] = values[i];
    for (int round = 0; round < rounds; round++) {
        float value = values[(at + (unsigned)sum + round * 1048576u) % ITEMS];
        sum += value;
        if (value < 0) {
#pragma unroll
            for (int i = 0; i < KEPT; i++) kept[i] = kept[i] * value + kept[(i + 1) % KEPT];
        }
    }
#pragma unroll
    for (int i = 0; i < KEPT; i++) sum += kept[i];
    if (sum < 0) values[at] = sum;
}

template <bool IS_INDEXED> __global__ void window(float *values, int shift) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    float recent[32], sum = 0;
#pragma unroll
    for (int i = 0; i < 32; i++) recent[i] = values[at] + i;
#pragma unroll
    for (int i = 0; i < 32; i++) sum += recent[IS_INDEXED ? (i + shift) % 32 : i];
    values[at] = sum;
}

int main(int, char **words) {
    const std::string name = words[1];
    const bool is_faulty = std::string(words[2]) == "faulty";
    float *values;
    cudaMalloc(&values, ITEMS * sizeof *values);
    cudaMemset(values, 0, ITEMS * sizeof *values);
    for (int i = 0; i < 300; i++) {
        if (!is_faulty && name == "many_registers") chase<1><<<16384, 256>>>(values, 32);
        else if (name == "many_registers") chase<160><<<16384, 256>>>(values, 32);
        else if (!is_faulty && name == "spills") window<false><<<ITEMS / 256, 256>>>(values, i);
        else if (name == "spills") window<true><<<ITEMS / 256, 256>>>(values, i);
        else if (!is_faulty) scale<<<ITEMS / 256, 256>>>(values);
        else if (name == "small_blocks") scale<<<ITEMS / 32, 32>>>(values);
        else if (name == "much_shared") scale<<<ITEMS / 64, 64, 40 << 10>>>(values);
        else scale<<<32, 1024>>>(values);
    }
    return cudaDeviceSynchronize();
}
