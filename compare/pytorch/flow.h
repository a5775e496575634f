// One step of one rank as a flow of values: each op with those that it read and wrote. Private to compare/.
#pragma once

#include "base/hash_index.h"
#include "compare/pytorch/pair.h"

typedef struct sb_flow_op sb_flow_op;

typedef struct {
    uint64_t hash;
    const char *shape;
    const sb_sketch *sketch; // NULL if not kept
    sb_flow_op *writer;
    bool is_generator;
    bool foreign, wanted; // see root.h
} sb_flow_value;

// What an op's outputs flow into.
enum {
    SB_FEEDS_DIGEST = 1,
    SB_FEEDS_MODEL = 2,     // as its input, and not by way of another model
    SB_FEEDS_PARAMETER = 4, // as its starting value
};

struct sb_flow_op {
    const sb_op_record *record;
    const char *op;
    const char *place; // for an op that makes a parameter, that parameter
    sb_flow_value **inputs, *outputs;
    int64_t input_count, output_count;
    unsigned feeds;
    bool is_sent; // it only gathers values for a collective
    bool live;
};

typedef struct {
    int side, shard;
    int64_t step;
    sb_flow_op *nodes;
    sb_flow_value *values;
    int64_t node_count, value_count;
    sb_hash_index first_with; // of values, by hash
} sb_flow;

// It is empty if the step's ops are not on record, and lives in `arena`.
sb_status sb_flow_read(const sb_pair *pair, int side, int64_t step, int shard, sb_arena *arena, sb_flow *flow)
    SB_MUST_USE;
sb_flow_value *sb_flow_find(const sb_flow *flow, uint64_t hash);            // the first; NULL if there is none
int64_t sb_flow_count(const sb_flow *flow, const char *op, unsigned feeds); // of such ops that feed all that
// The first step that holds the value, which is the one that made it unless that is not on record.
sb_status sb_flow_find_origin(const sb_pair *pair, const sb_flow *flow, uint64_t hash, int64_t *step) SB_MUST_USE;

static inline bool sb_is_op(const sb_flow_op *node, const char *op) {
    return node && sb_equal(node->op, op);
}

bool sb_is_digest_sink(const sb_flow_op *node);
bool sb_is_collective(const sb_flow_op *node);
bool sb_is_exchange(const sb_flow_op *node); // that, or the gathering for one
bool sb_is_torch_op(const sb_flow_op *node); // and not one of the recorder's
// A place without its model's name, which differs for a model that is built a second time.
const char *sb_inner_place(const char *place);
const char *sb_where(const sb_pair *pair, const sb_flow_op *node); // "Net.conv1 at train.py:27"
