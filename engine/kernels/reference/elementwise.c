// Map, reduce and random draws.
#include "base/integers.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/reference/reference.h"
#include "engine/math/functions.h"

static void apply(const sb_launch *launch, int64_t index, float out[SB_MAX_OUTPUTS]) {
    float in[SB_MAX_INPUTS] = {0};
    for (int i = 0; i < launch->input_count; i++)
        in[i] = *sb_float_at(&launch->in[i], index);
    switch (launch->formula) {
#define X(name, inputs, outputs)                                                                                       \
    case SB_FORMULA_##name: sb_formula_##name(in, launch->constant, out); break;
        SB_FORMULAS(X)
#undef X
    case SB_FORMULA_COUNT: break;
    }
}

void sb_reference_map(const sb_launch *launch) {
    for (int64_t index = 0; index < sb_shape_count(&launch->out[0].shape); index++) {
        float out[SB_MAX_OUTPUTS] = {0};
        apply(launch, index, out);
        for (int i = 0; i < launch->output_count; i++)
            *sb_float_at(&launch->out[i], index) = out[i];
    }
}

// The terms of one element of one output.
typedef struct {
    const sb_launch *launch;
    int output;
    int64_t element, element_count, term_count;
} series;

static float combine(const series *terms, float a, float b) {
    return terms->launch->combine == SB_SUM ? a + b : sb_larger(a, b);
}

// The result for the `span` terms from `first`. A span is one term, or a chunk of spans.
static float reduce_span(const series *terms, int64_t first, int64_t span) {
    if (span == 1) {
        float out[SB_MAX_OUTPUTS] = {0};
        apply(terms->launch, first * terms->element_count + terms->element, out);
        return out[terms->output];
    }
    float lanes[SB_REDUCE_LANES];
    for (int lane = 0; lane < SB_REDUCE_LANES; lane++)
        lanes[lane] = terms->launch->combine == SB_SUM ? 0.0F : -__builtin_inff();
    int64_t part = span / SB_REDUCE_CHUNK;
    for (int64_t i = 0; i < SB_REDUCE_CHUNK && first + i * part < terms->term_count; i++)
        lanes[i % SB_REDUCE_LANES] =
            combine(terms, lanes[i % SB_REDUCE_LANES], reduce_span(terms, first + i * part, part));
    for (int half = SB_REDUCE_LANES / 2; half > 0; half /= 2)
        for (int lane = 0; lane < half; lane++)
            lanes[lane] = combine(terms, lanes[lane], lanes[lane + half]);
    return lanes[0];
}

void sb_reference_reduce(const sb_launch *launch) {
    series terms = {.launch = launch, .element_count = sb_shape_count(&launch->out[0].shape)};
    terms.term_count = sb_shape_count(&launch->in[0].shape) / terms.element_count;
    int64_t span = SB_REDUCE_CHUNK;
    while (span < terms.term_count)
        span *= SB_REDUCE_CHUNK;
    for (terms.output = 0; terms.output < launch->output_count; terms.output++)
        for (terms.element = 0; terms.element < terms.element_count; terms.element++)
            *sb_float_at(&launch->out[terms.output], terms.element) = reduce_span(&terms, 0, span);
}

void sb_reference_random(const sb_launch *launch) {
    const sb_draws *draws = &launch->draws;
    for (int64_t index = 0; index < sb_shape_count(&launch->out[0].shape); index++)
        *sb_float_at(&launch->out[0], index) =
            sb_unit_from_word(sb_stream_word(draws->stream, draws->time, draws->first_index + (uint64_t)index));
}
