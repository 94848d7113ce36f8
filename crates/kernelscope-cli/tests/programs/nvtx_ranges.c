/* Opens NVTX ranges in every way, with NVIDIA's own header and no OpenCL. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static nvtxEventAttributes_t named(int type, nvtxMessageValue_t message) {
    return (nvtxEventAttributes_t){.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = type, .message = message};
}

static void *end_range(void *id) {
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    return NULL;
}

int main(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateW(L"io");
    nvtxEventAttributes_t registered = named(
        // cppcheck-suppress legacyUninitvar ; it is a field, and no variable
        NVTX_MESSAGE_TYPE_REGISTERED, (nvtxMessageValue_t){.registered = nvtxDomainRegisterStringA(domain, "read")});
    nvtxEventAttributes_t wide = named(NVTX_MESSAGE_TYPE_UNICODE, (nvtxMessageValue_t){.unicode = L"größe"});

    nvtxRangePop();
    nvtxRangeEnd(12345);
    nvtxMarkA("a mark");
    /* The passes of XLA's compiler are left out. */
    nvtxDomainHandle_t xla = nvtxDomainCreateA("TSL");
    nvtxEventAttributes_t pass = named(NVTX_MESSAGE_TYPE_ASCII, (nvtxMessageValue_t){.ascii = "XlaPass:#name=dce#"});
    nvtxDomainRangePushEx(xla, &pass);
    nvtxDomainRangePop(xla);
    printf("%d", nvtxRangePushA("outer"));
    for (int i = 0; i < 3; i++) {
        printf("%d", nvtxRangePushEx(&wide));
        /* Each domain has its own stack, so these two overlap. */
        printf("%d", nvtxDomainRangePushEx(domain, &registered));
        printf("%d", nvtxRangePop());
        nvtxDomainRangePop(domain);
    }
    nvtxRangePop();

    nvtxRangeId_t handed_over = nvtxRangeStartA("handed over");
    usleep(20000);
    pthread_t other;
    pthread_create(&other, NULL, end_range, &handed_over);
    pthread_join(other, NULL);
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &wide));
    nvtxRangePushW(L"never popped");
    return 0;
}
