// The place at which two runs part, and questions about it. Private to compare/pytorch/.
#pragma once

#include "compare/pytorch/flow.h"

typedef struct {
    sb_flow flow[2];
    const sb_flow_op *node[2];     // both NULL if there is no root on record; one NULL if only one run has the op
    const sb_flow_value *value[2]; // the first output that differs; either may be NULL
    bool is_match;                 // the same op, on the same tensors
} sb_parting;

static inline const sb_flow_op *sb_parting_node(const sb_parting *at) {
    return at->node[0] ? at->node[0] : at->node[1];
}

const sb_flow_op *sb_either(const sb_parting *at, const char *op); // the node that is this op, or NULL
bool sb_either_says(const sb_parting *at, const char *word);       // in its arguments
bool sb_is_same_call(const sb_pair *pair, const sb_parting *at);   // a match, with the same arguments
// The node to name: one that brings contents in, or else one that has a place.
const sb_flow_op *sb_most_telling(const sb_parting *at);
const char *sb_arguments_of(const sb_flow_op *node); // "" for NULL

// Each cites what it is given if that differs, and says whether it does.
bool sb_cite_op_word(const sb_pair *pair, const sb_parting *at, const char *key, sb_finding *finding);
bool sb_cite_shapes(const sb_pair *pair, const sb_parting *at, const char *key, sb_finding *finding);

// Of the ranks' roots in one step, the lowest comes first. What a rank receives is a root only if no rank has one of
// its own.
int64_t sb_lateness_in_step(const sb_flow_op *node);

// A finding that has everything but a cause.
sb_finding sb_locate(const sb_pair *pair, const sb_parting *at);
