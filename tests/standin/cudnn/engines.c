// The catalogue of engines, and the heuristics.
#include "tests/standin/cudnn/double.h"

// Global indices, with gaps as in the real library.
enum { PLAIN = 0, SPLIT = 1, RACY = 25, NARROW = 35, TF32 = 46, UNPLANNABLE = 71 };

static const vendor_kind kinds[DNN_ENGINE_COUNT] = {
    [PLAIN] = VENDOR_PLAIN,   [SPLIT] = VENDOR_SPLIT, [RACY] = VENDOR_RACY,
    [NARROW] = VENDOR_NARROW, [TF32] = VENDOR_TF32,   [UNPLANNABLE] = VENDOR_PLAIN};

// Those of SPLIT, the only engine that has any. The first changes no bit; it is there because real values can be
// negative.
static const struct {
    cudnnBackendKnobType_t type;
    int64_t least, most, suggested;
} knobs[] = {
    {CUDNN_KNOB_TYPE_SPLIT_K_BUF, -1, 8, -1},
    {CUDNN_KNOB_TYPE_SPLIT_K_SLC, 1, 8, 4},
    {CUDNN_KNOB_TYPE_IDX_MODE, 0, 1, 1},
};

static void require_handle(cudnnHandle_t handle) {
    REQUIRE(handle, "cuDNN: heuristics, engines and plans need a handle");
    if (handle)
        vendor_live(handle, dnn_handle_tag);
}

static bool is_available(const dnn_operation *operation, int64_t index) {
    if (index < 0 || index >= DNN_ENGINE_COUNT || !kinds[index])
        return false;
    if (index == TF32) {
        for (int i = 0; i < DNN_TENSORS; i++)
            if (operation->tensors[i].alignment % 16)
                return false;
        return vendor_has_tf32();
    }
    return index != RACY || operation->output != DNN_Y;
}

static void add_note(dnn_engine *engine, cudnnBackendNumericalNote_t note) {
    engine->notes.at[engine->notes.count++] = note;
}

cudnnStatus_t dnn_finalize_engine(dnn_engine *engine) {
    require_handle(engine->graph.handle);
    if (engine->index == TF32 && standin_capability() < 80)
        return dnn_refuse(CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH, "the engine needs capability 8.0");
    if (!is_available(&engine->graph.operation, engine->index))
        return dnn_refuse(CUDNN_STATUS_NOT_SUPPORTED, "no engine with this index supports the graph");
    switch (engine->index) {
    case PLAIN: add_note(engine, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP); break;
    case RACY: add_note(engine, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC); break;
    case NARROW: add_note(engine, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS); break;
    case TF32: add_note(engine, CUDNN_NUMERICAL_NOTE_TENSOR_CORE); break;
    default: break;
    }
    return CUDNN_STATUS_SUCCESS;
}

static bool accepts(const dnn_engine *engine, dnn_knob knob) {
    for (int i = 0; i < COUNT(knobs); i++)
        if (knobs[i].type == knob.type)
            return engine->index == SPLIT && knob.value >= knobs[i].least && knob.value <= knobs[i].most;
    return false;
}

// A knob left out takes its default in silence, which changes the bits.
cudnnStatus_t dnn_finalize_config(dnn_config *config) {
    const dnn_engine *engine = &config->engine;
    config->method = (vendor_method){kinds[engine->index], engine->index == SPLIT ? 2 : 1};
    for (int64_t i = 0; i < config->knobs.count; i++) {
        dnn_knob knob = config->knobs.at[i];
        for (int64_t j = 0; j < i; j++)
            REQUIRE(config->knobs.at[j].type != knob.type, "cuDNN: knob %d is chosen twice", knob.type);
        if (!accepts(engine, knob))
            return dnn_refuse(CUDNN_STATUS_NOT_SUPPORTED, "the engine has no such knob, or no such value for it");
        if (knob.type == CUDNN_KNOB_TYPE_SPLIT_K_SLC)
            config->method.slices = knob.value;
        if (knob.type == CUDNN_KNOB_TYPE_IDX_MODE)
            config->method.backwards = knob.value;
    }
    if (engine->index == SPLIT) {
        const dnn_operation *operation = &engine->graph.operation;
        int64_t sums = config->method.slices * dnn_elements(&operation->tensors[operation->output]);
        config->workspace_bytes = sums / dnn_groups(operation) * (int64_t)sizeof(float) + 3; // real sizes can be odd
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t dnn_finalize_heuristics(dnn_heuristics *heuristics) {
    require_handle(heuristics->graph.handle);
    REQUIRE(heuristics->mode < CUDNN_HEUR_MODES_COUNT, "cuDNN: no heuristics mode %d", heuristics->mode);
    if (standin_setting("NO_ENGINES", 0))
        return CUDNN_STATUS_SUCCESS;
    bool split_first = vendor_prefers_split(), is_fallback = heuristics->mode == CUDNN_HEUR_MODE_FALLBACK;
    const int64_t ranking[] = {
        TF32, NARROW, UNPLANNABLE, RACY, split_first ? SPLIT : PLAIN, split_first ? PLAIN : SPLIT};
    // Like the real fallback list, this one has only the last three engines, and chooses no knobs.
    for (int i = is_fallback ? 3 : 0; i < COUNT(ranking); i++) {
        if (!is_available(&heuristics->graph.operation, ranking[i]))
            continue;
        dnn_config *config = &heuristics->results.at[heuristics->results.count++];
        config->engine = (dnn_engine){heuristics->graph, ranking[i]};
        if (ranking[i] == SPLIT && !is_fallback)
            for (int j = 0; j < COUNT(knobs); j++)
                config->knobs.at[config->knobs.count++] = (dnn_knob){knobs[j].type, knobs[j].suggested};
        dnn_finalize_engine(&config->engine);
        dnn_finalize_config(config);
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t dnn_finalize_plan(const dnn_plan *plan) {
    require_handle(plan->handle);
    if (plan->config.engine.index == UNPLANNABLE)
        return dnn_refuse(CUDNN_STATUS_NOT_SUPPORTED, "the engine has no kernel for the graph");
    return CUDNN_STATUS_SUCCESS;
}
