// For gpu-check: a CUDA C program whose counts and sizes are known.

__global__ void add(float *a, const float *b, int length) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < length) a[at] += b[at];
}

__global__ void node(float *a) { a[threadIdx.x] += 1; }

int main() {
    const size_t MIB = 1 << 20;
    static char host[MIB];
    float *first, *second;
    cudaMalloc(&first, MIB);
    cudaMalloc(&second, 2 * MIB);
    cudaMemcpy(first, host, MIB, cudaMemcpyHostToDevice);
    cudaMemset(second, 0, 2 * MIB);
    for (int i = 0; i < 100; i++) add<<<4, 256>>>(first, second, 1024);
    add<<<4, 2048>>>(first, second, 1024);
    if (cudaGetLastError() == cudaSuccess) return 1;

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int i = 0; i < 3; i++) node<<<1, 32, 0, stream>>>(first);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiateWithFlags(&ready, graph, 0);
    for (int i = 0; i < 10; i++) cudaGraphLaunch(ready, stream);
    add<<<4, 256, 0, stream>>>(first, second, 1024);
    return cudaMemcpy(host, first, MIB, cudaMemcpyDeviceToHost);
}
