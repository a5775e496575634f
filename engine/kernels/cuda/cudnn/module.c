// The module that gives convolutions to cuDNN's graph API. A kernel is an engine with values for its knobs. Each is
// built from just what goes on record, whether that came from the heuristics or from a run file, so a pin can lack
// nothing.
#include <stdio.h>

#include "base/integers.h"
#include "base/modules.h"
#include "base/numbers.h"
#include "base/text.h"
#include "capture/record.h"
#include "engine/kernels/cuda/cudnn/graph.h"
#include "engine/kernels/vendor/candidates.h"

// The limit is the same on every machine, so that the choice does not go by what memory happens to be free. Float32
// engines come last in the heuristics' list, so all of it is read.
enum { MOST_WORKSPACE_BYTES = 512 << 20, MOST_RESULTS = 256, MOST_KNOBS = 64, MOST_NOTES = 32 };

#define NOTE(name) (1 << CUDNN_NUMERICAL_NOTE_##name)

static const sb_named_number notes[] = {
    {NOTE(TENSOR_CORE), "tensor_core"},
    {NOTE(DOWN_CONVERT_INPUTS), "down_convert_inputs"},
    {NOTE(REDUCED_PRECISION_REDUCTION), "reduced_precision_reduction"},
    {NOTE(FFT), "fft"},
    {NOTE(NONDETERMINISTIC), SB_RACY_NOTE},
    {NOTE(WINOGRAD), "winograd"},
    {NOTE(WINOGRAD_TILE_4x4), "winograd_4x4"},
    {NOTE(WINOGRAD_TILE_6x6), "winograd_6x6"},
    {NOTE(WINOGRAD_TILE_13x13), "winograd_13x13"},
    {NOTE(STRICT_NAN_PROP), "strict_nan"},
    {0},
};
static const sb_named_number knob_names[] = {
#include "cudnn_knobs.inc"
};

typedef struct {
    int64_t engine, knob_count;
    struct {
        cudnnBackendKnobType_t type;
        int64_t value;
    } knobs[MOST_KNOBS];
} recipe;

typedef struct {
    sb_descriptors owner;
    sb_descriptor plan;
} plan;

static void discard(void *opaque) {
    plan *self = opaque;
    sb_descriptors_release(&self->owner);
    sb_free(self);
}

// No note names TF32. For float32 tensors, it is what tensor cores compute in.
static sb_status check_notes(uint64_t bits, sb_allowance allowed) {
    if (bits & (NOTE(DOWN_CONVERT_INPUTS) | NOTE(REDUCED_PRECISION_REDUCTION)))
        return SB_FAIL(SB_UNSUPPORTED, "here that engine computes in half precision");
    if (bits & NOTE(TENSOR_CORE) && !allowed.tf32)
        return SB_FAIL(SB_UNSUPPORTED, "here that engine uses TF32");
    if (bits & NOTE(NONDETERMINISTIC) && !allowed.races)
        return SB_FAIL(SB_UNSUPPORTED, "here that engine is not deterministic");
    return SB_OK;
}

static uint64_t read_notes(sb_descriptors *owner, sb_descriptor engine) {
    cudnnBackendNumericalNote_t found[MOST_NOTES];
    uint64_t bits = 0;
    for (int64_t i = sb_descriptor_get(owner, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                       MOST_NOTES, found);
         i-- > 0;)
        bits |= 1ULL << found[i] % 63;
    return bits;
}

static void describe(const recipe *how, uint64_t note_bits, sb_candidate *candidate) {
    snprintf(candidate->name, sizeof candidate->name, "cuDNN engine %lld", (long long)how->engine);
    sb_settings_append(candidate, "engine=%lld knobs=%s", (long long)how->engine, how->knob_count ? "" : "none");
    for (int64_t i = 0; i < how->knob_count; i++)
        sb_settings_append(candidate, "%s%s:%lld", i ? "," : "", sb_word_for(knob_names, how->knobs[i].type).text,
                           (long long)how->knobs[i].value);
    sb_settings_append_notes(candidate, notes, note_bits);
    sb_settings_append(candidate, " %s", note_bits & NOTE(TENSOR_CORE) ? SB_TF32_SETTING : SB_FP32_SETTING);
}

static sb_descriptor configure(sb_descriptors *owner, sb_descriptor engine, const recipe *how) {
    sb_descriptor knobs[MOST_KNOBS], config = sb_descriptor_new(owner, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    for (int64_t i = 0; i < how->knob_count; i++) {
        knobs[i] = sb_descriptor_new(owner, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
        sb_descriptor_set(owner, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1,
                          &how->knobs[i].type);
        sb_descriptor_set(owner, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, 1,
                          &how->knobs[i].value);
        sb_descriptor_finalize(owner, knobs[i]);
    }
    sb_descriptor_link(owner, config, CUDNN_ATTR_ENGINECFG_ENGINE, engine);
    if (how->knob_count > 0)
        sb_descriptor_set(owner, config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                          how->knob_count, knobs);
    return sb_descriptor_finalize(owner, config);
}

static sb_status fill_plan(plan *self, cudnnHandle_t handle, const sb_launch *launch, sb_allowance allowed,
                           const recipe *how, sb_candidate *candidate) {
    sb_descriptors *owner = &self->owner;
    sb_descriptor engine = sb_descriptor_new(owner, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    sb_descriptor_link(owner, engine, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, sb_convolution_graph(owner, handle, launch));
    sb_descriptor_set(owner, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &how->engine);
    uint64_t note_bits = read_notes(owner, sb_descriptor_finalize(owner, engine));
    SB_TRY(owner->status);
    SB_TRY(check_notes(note_bits, allowed));

    self->plan = sb_descriptor_new(owner, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    sb_descriptor_set(owner, self->plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle);
    sb_descriptor_link(owner, self->plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configure(owner, engine, how));
    sb_descriptor_get(owner, sb_descriptor_finalize(owner, self->plan), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                      CUDNN_TYPE_INT64, 1, &candidate->workspace_bytes);
    SB_TRY(owner->status);
    if (candidate->workspace_bytes > MOST_WORKSPACE_BYTES)
        return SB_FAIL(SB_UNSUPPORTED, "here it needs %.0f MB of workspace", (double)candidate->workspace_bytes / 1e6);
    describe(how, note_bits, candidate);
    return SB_OK;
}

// An engine may fail in any way for a problem that it was not made for, and the next may still do.
static sb_status build(cudnnHandle_t handle, const sb_launch *launch, sb_allowance allowed, const recipe *how,
                       sb_candidate *candidate) {
    *candidate = (sb_candidate){0};
    plan *self = sb_allocate(1, sizeof *self);
    if (!self)
        return SB_NO_MEMORY;
    sb_status status = fill_plan(self, handle, launch, allowed, how, candidate);
    if (status == SB_OK)
        candidate->plan = self;
    else
        discard(self);
    return status == SB_SYSTEM ? SB_UNSUPPORTED : status;
}

// Knobs are put in order, so that one kernel has one text.
static sb_status read_recipe(sb_descriptor config, recipe *how) {
    sb_descriptors owner = {0};
    sb_descriptor engine, knobs[MOST_KNOBS];
    sb_descriptor_get_children(&owner, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1,
                               &engine);
    sb_descriptor_get(&owner, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &how->engine);
    how->knob_count = sb_descriptor_get_children(&owner, config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                                 CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, MOST_KNOBS, knobs);
    for (int64_t i = 0; i < how->knob_count; i++) {
        cudnnBackendKnobType_t type = 0;
        sb_descriptor_get(&owner, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type);
        int64_t at = i;
        for (; at > 0 && how->knobs[at - 1].type > type; at--)
            how->knobs[at] = how->knobs[at - 1];
        how->knobs[at].type = type;
        sb_descriptor_get(&owner, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, 1,
                          &how->knobs[at].value);
    }
    return sb_descriptors_release(&owner);
}

static sb_status list_by(cudnnBackendHeurMode_t mode, cudnnHandle_t handle, const sb_launch *launch,
                         sb_allowance allowed, sb_candidate *candidates, int room, int *count) {
    sb_descriptors owner = {0};
    sb_descriptor configs[MOST_RESULTS], heuristics = sb_descriptor_new(&owner, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    sb_descriptor_link(&owner, heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH,
                       sb_convolution_graph(&owner, handle, launch));
    sb_descriptor_set(&owner, heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
    int64_t found =
        sb_descriptor_get_children(&owner, sb_descriptor_finalize(&owner, heuristics), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, MOST_RESULTS, configs);
    sb_status status = owner.status;
    for (int64_t i = 0; i < found && *count < room && (status == SB_OK || status == SB_UNSUPPORTED); i++) {
        recipe how = {0};
        status = read_recipe(configs[i], &how);
        status = status == SB_OK ? build(handle, launch, allowed, &how, &candidates[*count]) : status;
        *count += status == SB_OK;
    }
    sb_descriptors_release(&owner);
    return sb_end_listing(status, discard, candidates, count, "cuDNN has no engine for it that this mode allows");
}

static sb_status list(void *handle, const sb_launch *launch, sb_allowance allowed, sb_candidate *candidates, int room,
                      int *count) {
    *count = 0;
    sb_status status = list_by(CUDNN_HEUR_MODE_A, handle, launch, allowed, candidates, room, count);
    return status == SB_UNSUPPORTED
               ? list_by(CUDNN_HEUR_MODE_FALLBACK, handle, launch, allowed, candidates, room, count)
               : status;
}

static bool parse_knobs(const char *text, recipe *how) {
    if (sb_starts_with(text, "none"))
        return true;
    for (; *text && *text != ' '; how->knob_count++) {
        int64_t type;
        if (how->knob_count == MOST_KNOBS || !sb_number_for(knob_names, sb_take_word(&text, ":").text, &type) ||
            type < 0 || type >= MOST_KNOBS ||
            !sb_parse_integer(sb_take_word(&text, ",").text, &how->knobs[how->knob_count].value))
            return false;
        how->knobs[how->knob_count].type = (cudnnBackendKnobType_t)type;
    }
    return true;
}

static sb_status rebuild(void *handle, const sb_launch *launch, sb_allowance allowed, const char *settings,
                         sb_candidate *candidate) {
    recipe how = {0};
    SB_TRY(sb_settings_number(settings, "engine", NULL, &how.engine));
    const char *knobs = sb_settings_find(settings, "knobs");
    if (!knobs || !parse_knobs(knobs, &how))
        return SB_FAIL(SB_UNSUPPORTED, "its knobs are not ones that this build knows");
    return build(handle, launch, allowed, &how, candidate);
}

static sb_status run(void *handle, const sb_launch *launch, sb_call call) {
    SB_TRY(sb_cudnn_check(cudnnSetStream(handle, call.stream)));
    sb_descriptors owner = {0};
    sb_descriptor addresses = sb_convolution_addresses(&owner, launch, call.workspace);
    if (owner.status == SB_OK)
        owner.status = sb_cudnn_check(cudnnBackendExecute(handle, ((const plan *)call.prepared)->plan, addresses));
    return sb_descriptors_release(&owner);
}

static sb_status open_library(void **handle) {
    cudnnHandle_t made;
    sb_status status = sb_cudnn_check(cudnnCreate(&made));
    if (status != SB_OK)
        return SB_FAIL(
            status, "cuDNN did not start (%s). Its build must be for this GPU and this CUDA; --mode exact needs none",
            sb_last_error());
    *handle = made;
    return SB_OK;
}

static void close_library(void *handle) {
    cudnnDestroy(handle);
}

static const sb_vendor_module module = {"cuDNN", false, cudnnGetVersion, open_library, close_library, list,
                                        rebuild, run,   discard};
SB_MODULE(module);
