#include "engine/train/nudge.h"

#include "engine/kernels/transfer.h"

static uint32_t nudged(uint32_t bits, int64_t way) {
    bool outward = way == 1 || (way > 2 && sb_hash_append((uint64_t)way, bits) & 1);
    return bits << 1 == 0 ? bits : outward ? bits + 1 : bits - 1;
}

sb_status sb_nudge_weights(const sb_trainer *trainer) {
    const sb_backend *backend = trainer->runner.backend;
    void *weights = trainer->runner.region[SB_REGION_WEIGHTS];
    int64_t count = trainer->config->graph.weight_floats;
    uint32_t *bits = sb_allocate(count, sizeof *bits);
    if (!bits)
        return SB_NO_MEMORY;
    sb_status status = sb_device_copy(backend, bits, weights, count * SB_ELEMENT_BYTES, SB_FROM_DEVICE);
    for (int64_t i = 0; i < count; i++)
        bits[i] = nudged(bits[i], trainer->nudge);
    if (status == SB_OK)
        status = sb_device_copy(backend, weights, bits, count * SB_ELEMENT_BYTES, SB_TO_DEVICE);
    sb_free(bits);
    return status;
}
