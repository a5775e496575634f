// The layout of the run file, shared by its writer and its reader. Private to capture/.
#pragma once

#include "base/numbers.h"
#include "capture/database.h"
#include "capture/record.h"

enum {
    SB_APPLICATION_ID = 0x53424954, // "SBIT"
    SB_FORMAT_VERSION = 1,
    SB_HASH_BYTES = 8,                          // big-endian, so that hex() in SQL spells the number
    SB_SKETCH_BYTES = 8 * (SB_SKETCH_SUMS + 2), // the sums, the norm and the count of non-finite values
    SB_KEY_BYTES = 4,                           // of a row of `texts`
    SB_SAMPLE_BYTES = 4,
    SB_LINK_BYTES = 8, // of the chain at each step: enough to find damage, and the reader computes the rest
    SB_LEAST_PARTS = SB_PART_OUTPUTS, // of a step's hashes; the rest are stored only if one of them is not 0
};

typedef struct {
    const char *name, *definition;
    const char *index; // or NULL
} sb_table;

extern const sb_table sb_run_tables[]; // they end with a zeroed one

sb_status sb_create_tables(sb_database *database) SB_MUST_USE;
// Refuses every table, index and trigger that is not ours: each can hold a program, or steer our queries. Views are
// never read, and may be anyone's. A table that is missing fails the first query of it.
sb_status sb_check_tables(sb_database *database) SB_MUST_USE;

// Sets the error for a file whose content breaks the format's rules.
#define SB_FAIL_DAMAGED(database, format, ...)                                                                         \
    SB_FAIL(SB_INVALID, "%s is damaged: " format, (database)->name, __VA_ARGS__)

void sb_pack_hash(uint8_t *bytes, uint64_t hash);
void sb_pack_sketch(uint8_t *bytes, const sb_fingerprint *fingerprint);
void sb_unpack_sketch(const uint8_t *bytes, sb_fingerprint *fingerprint);

SB_INLINE uint64_t sb_unpack_hash(const uint8_t *bytes) {
    return __builtin_bswap64(sb_load_le(bytes, SB_HASH_BYTES));
}
