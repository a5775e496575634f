// What a recorded process sends, and how its parts go into the file. Private to capture/pytorch/; the other end is
// python/samebits/_link.py. Both ends come from one build and share a host, so binary data is in native order.
//
// A message is two 32-bit lengths, a JSON object, and binary data. Its "kind" is one of:
//   hello    pid and parent. It is answered with the number of steps so far and the number to stop at, in 64 bits.
//   ask      nothing. It gets the same answer.
//   facts    entries for the lists of the header, and kernels
//   stretch  rank, ranks, step, metrics, and the step's record as it stands after an update. The data holds op_bytes
//            of the ops up to that, their outputs' fingerprints, the samples' hashes and the results, in that order.
//   end      failure, weights_sha256
//
// Ops are too many for JSON. Each is a run of words that end in NUL: its phase, op, place, source, inputs and
// arguments, a name and a shape for each output, and an empty word.
#pragma once

#include <jansson.h>

#include "capture/writer.h"

typedef struct {
    const uint8_t *frame; // the whole message as it came, which the caller owns
    int64_t length;
    json_t *head;
    const uint8_t *data;
    int64_t data_length;
} sb_message;

enum { SB_MESSAGE_PREFIX = 8 };

// The length of the whole message, from its first SB_MESSAGE_PREFIX bytes.
int64_t sb_message_length(const void *frame);
sb_status sb_message_parse(const void *frame, sb_message *message) SB_MUST_USE;
void sb_message_release(sb_message *message);

// "" and 0 for what is absent.
const char *sb_field_text(const json_t *object, const char *key);
int64_t sb_field_integer(const json_t *object, const char *key);

// Without the names of the user and the host. Trainers put the latter in the name of their log folder.
const char *sb_anonymous_text(sb_arena *arena, const char *text);

sb_status sb_write_facts(sb_writer *writer, const json_t *head) SB_MUST_USE;
// The ops, samples and results. *op_count is how many ops the shard has in this step, before and after.
sb_status sb_write_stretch(sb_writer *writer, const sb_message *message, int64_t step, int shard, int64_t *op_count)
    SB_MUST_USE;
// Makes one step of the `records` of its ranks, an array in their order, and extends *chain.
sb_status sb_write_step(sb_writer *writer, const json_t *records, int64_t step, sb_digest *chain) SB_MUST_USE;
