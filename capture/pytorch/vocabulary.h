// The words in a PyTorch run that are the recorder's own, as docs/run-file.md lists them.
#pragma once

// Ops by which a value enters a step.
#define SB_OP_CARRIED "carried"     // from an earlier step
#define SB_OP_EXTERNAL "external"   // from NumPy, a list or a file
#define SB_OP_LOADED "loaded"       // a weight
#define SB_OP_CHANGED "changed"     // outside torch, since an op last wrote it
#define SB_OP_UNWRITTEN "unwritten" // as torch.empty left it
#define SB_OP_UNSEEN "unseen"       // from ops that were not recorded
#define SB_OP_SAMPLER "sampler"     // the names of a batch's samples
#define SB_OP_BATCH "batch"
#define SB_OP_SCORE "score" // that a trainer reports of an evaluation
#define SB_OP_SEED "seed"
#define SB_OP_SET_STATE "set_state"
// Ops that pass one on.
#define SB_OP_VIEW "view"
#define SB_OP_PARAMETER "parameter" // gives it a name
#define SB_OP_DRAW "draw"           // one or more, by code that is no torch op
// Ops by which one leaves.
#define SB_OP_ITEM "item"
#define SB_OP_EXPORT "export"
#define SB_OP_INPUTS "inputs"
#define SB_OP_WEIGHT "weight"
#define SB_OPS_OF_DIGEST SB_OP_INPUTS, "outputs", "loss", SB_OP_WEIGHT, "buffer"

// Shapes of values that are no tensors.
#define SB_SHAPE_GENERATOR "generator " // and its name
#define SB_SHAPE_ARRIVAL "arrival"      // what a collective is to deliver; its hash means nothing
#define SB_SHAPE_ANY_ORDER "rows in any order"

#define SB_UNSEEDED "none"
#define SB_WORKER "worker " // in the name of a loader worker's generator

// Roles of entries, beside those of capture/record.h.
#define SB_ROLE_DATA_LIBRARY "data"
#define SB_ROLE_MODEL_LIBRARY "model"
#define SB_ROLE_ORDER "order" // decides the order of sets
#define SB_ROLE_RANKS "ranks"
