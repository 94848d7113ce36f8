/* What a test program can make the stand-in for CUDA's driver and CUPTI do. */
#include <cupti.h>

struct stand_in {
    uint64_t kernel_ns;
    /* The device's clock is this far behind, and falls behind by `drift_ns` more at each kernel. */
    uint64_t lag_ns, drift_ns;
    /* Each is counted down by the next kernels' records. */
    int without_times, ending_first, dropped, of_unknown_kind, never_ending;
    CUresult fault;
    /* What each kernel uses, and the device's compute capability. */
    int registers, static_shared_bytes, local_bytes, major, minor;
    /* How often the subscriber has been called. */
    _Atomic long callbacks;
};
extern struct stand_in stand_in;

/* A launch that the runtime refuses without asking the driver. */
void stand_in_refuse_in_runtime(const char *name);

/* Hands the subscriber records that a real CUPTI wrote. `name_at` gives the name that one points to. */
uint64_t stand_in_deliver(uint8_t *records, size_t bytes, const char *(*name_at)(uintptr_t));
