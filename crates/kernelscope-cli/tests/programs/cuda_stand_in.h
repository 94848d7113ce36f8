/* What a test program can make the stand-in for CUDA's driver and CUPTI do. */
#include <cupti.h>

struct stand_in {
    uint64_t kernel_ns;
    /* The device's clock is this far behind, and falls behind by `drift_ns` more at each kernel. */
    uint64_t lag_ns, drift_ns;
    /* Each is counted down by the next kernels' records. */
    int without_times, ending_first, dropped, of_unknown_kind, never_ending;
    CUresult fault;
};
extern struct stand_in stand_in;

/* A launch that the runtime refuses without asking the driver. */
void stand_in_refuse_in_runtime(const char *name);
