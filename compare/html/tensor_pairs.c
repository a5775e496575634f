#include "compare/html/tensor_pairs.h"

#include <math.h>

#include "base/hash_index.h"
#include "compare/layers.h"
#include "compare/pytorch/flow.h"

typedef struct {
    const sb_op_record *op;
    const sb_output_record *output;
    const char *layer;
    uint64_t site, slot; // hashes of the place, phase and shard; and of those, the op and the count
} tensor;

typedef struct {
    tensor *items;
    int64_t count;
    sb_hash_index by_site, by_slot, by_value;
} tensors;

// These name or repeat a value that another op made.
static bool makes_nothing(const sb_op_record *op, const sb_output_record *output) {
    return sb_equal(op->op, SB_OP_CARRIED) || sb_equal(op->op, SB_OP_PARAMETER) ||
           sb_equal(output->shape, SB_SHAPE_ARRIVAL);
}

// In some phases a place is a parameter.
static const char *layer_of(sb_arena *arena, const sb_op_record *op) {
    bool of_parameter = op->stage == SB_STAGE_SETUP || op->stage == SB_STAGE_UPDATE || op->phase == SB_PHASE_OPTIMIZER;
    const char *dot = of_parameter ? strrchr(op->place, '.') : NULL;
    return dot ? sb_arena_format(arena, "%.*s", (int)(dot - op->place), op->place) : op->place;
}

static uint64_t append_text(uint64_t hash, const char *text) {
    return sb_hash_text(hash, text, strlen(text));
}

static uint64_t value_key(const tensor *item) {
    return sb_hash_append(item->site, item->output->fingerprint.hash);
}

static sb_status list_tensors(const sb_verdict *verdict, int side, int64_t step, sb_arena *arena, tensors *list) {
    sb_trace trace;
    sb_hash_index counts;
    SB_TRY(sb_run_read_trace(verdict->run[side], step - verdict->offset[side], arena, &trace));
    *list = (tensors){sb_arena_allocate(arena, trace.output_count, sizeof(tensor))};
    SB_TRY(sb_hash_index_make(arena, trace.output_count, &list->by_site));
    SB_TRY(sb_hash_index_make(arena, trace.output_count, &list->by_slot));
    SB_TRY(sb_hash_index_make(arena, trace.output_count, &list->by_value));
    SB_TRY(sb_hash_index_make(arena, trace.output_count, &counts));
    bool is_pytorch = sb_is_pytorch(&verdict->run[side]->header);
    for (int64_t i = 0; list->items && i < trace.op_count; i++) {
        const sb_op_record *op = &trace.ops[i];
        const char *place =
            is_pytorch ? sb_inner_place(op->place) : sb_paired_place(arena, verdict->layers, side, op->place);
        const char *layer = sb_paired_place(arena, verdict->layers, side, layer_of(arena, op));
        uint64_t site = append_text(sb_hash_append(op->phase, (uint64_t)op->shard), place);
        for (int64_t j = 0; j < op->output_count; j++) {
            tensor item = {op, &trace.outputs[op->first_output + j], layer, site};
            if (makes_nothing(op, item.output))
                continue;
            uint64_t kind = sb_hash_append(append_text(site, op->op), (uint64_t)j);
            int64_t count = sb_hash_index_get(&counts, kind) + 1;
            sb_hash_index_put(&counts, kind, count);
            item.slot = sb_hash_append(kind, (uint64_t)count);
            sb_hash_index_put(&list->by_site, site, list->count);
            sb_hash_index_put(&list->by_slot, item.slot, list->count);
            sb_hash_index_put(&list->by_value, value_key(&item), list->count);
            list->items[list->count++] = item;
        }
    }
    return sb_arena_status(arena);
}

static bool is_foreign(const tensor *item, const tensors *others) {
    return item && sb_hash_index_get(&others->by_value, value_key(item)) < 0;
}

// The dtype aside: bfloat16 against float32 has a size.
static bool have_one_shape(const sb_output_record *a, const sb_output_record *b) {
    return sb_equal(a->shape + strcspn(a->shape, "["), b->shape + strcspn(b->shape, "["));
}

// One of the two may be NULL.
static sb_tensor_pair measure(const tensors list[2], const tensor *a, const tensor *b) {
    const tensor *either = a ? a : b;
    int64_t namesake = a ? -1 : sb_hash_index_get(&list[0].by_site, b->site);
    sb_tensor_pair pair = {
        either->op, namesake >= 0 ? list[0].items[namesake].layer : either->layer, {a, b}, SB_SIZE_UNKNOWN};
    if (!is_foreign(a, &list[1]) && !is_foreign(b, &list[0])) {
        pair.gap = SB_SAME_BITS;
    } else if (a && b && a->op->sketched && b->op->sketched && have_one_shape(a->output, b->output)) {
        const sb_fingerprint *left = &a->output->fingerprint, *right = &b->output->fingerprint;
        pair.size = sb_sketch_distance(&left->sketch, &right->sketch);
        pair.norm = left->sketch.norm;
        pair.gap = left->non_finite != right->non_finite  ? SB_NOT_FINITE_APART
                   : isfinite(pair.size) && pair.size > 0 ? SB_MEASURED
                                                          : SB_SIZE_UNKNOWN;
    }
    return pair;
}

// Adds the second run's tensors from *next to `end` - 1 that have no partner.
static void add_lone(const tensors list[2], int64_t *next, int64_t end, sb_tensor_pairs *pairs) {
    for (; *next < end; ++*next)
        if (sb_hash_index_get(&list[0].by_slot, list[1].items[*next].slot) < 0)
            pairs->items[pairs->count++] = measure(list, NULL, &list[1].items[*next]);
}

sb_status sb_pair_tensors(const sb_verdict *verdict, int64_t step, sb_arena *arena, sb_tensor_pairs *pairs) {
    tensors list[2];
    for (int side = 0; side < 2; side++)
        SB_TRY(list_tensors(verdict, side, step, arena, &list[side]));
    *pairs = (sb_tensor_pairs){sb_arena_allocate(arena, list[0].count + list[1].count, sizeof(sb_tensor_pair))};
    if (!pairs->items)
        return SB_NO_MEMORY;
    int64_t next = 0;
    for (const tensor *a = list[0].items; a < list[0].items + list[0].count; a++) {
        int64_t partner = sb_hash_index_get(&list[1].by_slot, a->slot);
        add_lone(list, &next, partner, pairs);
        pairs->items[pairs->count++] = measure(list, a, partner >= 0 ? &list[1].items[partner] : NULL);
    }
    add_lone(list, &next, list[1].count, pairs);
    return SB_OK;
}
