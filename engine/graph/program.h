// A program is a list of launches, grouped into named ops. Ops write one with tensors that have no address yet;
// planning then chooses every kernel and lays out all memory, and running it allocates nothing.
//
// Writing cannot fail on the spot. The first failure is kept, and sb_program_plan returns it.
#pragma once

#include "capture/reader.h"
#include "engine/kernels/backend.h"

// Memory that outlives a run of a program. The runner says where each region is.
typedef enum {
    SB_REGION_IMAGES,
    SB_REGION_LABELS,
    SB_REGION_TARGETS, // a detector's, for one shard
    SB_REGION_WEIGHTS,
    SB_REGION_BUFFERS,
    SB_REGION_GRADIENTS,
    SB_REGION_OTHER_GRADIENTS,
    SB_REGION_OPTIMIZER,
    SB_REGION_COUNT,
} sb_region;

// A view into a region, or into one of the program's temporaries.
typedef struct {
    sb_tensor tensor; // its address is filled in when the program runs
    int64_t buffer;   // a region, or SB_REGION_COUNT + the temporary's number
    int64_t offset;   // in elements
    const char *name; // by which records know it; NULL inside an op
    bool off_record;  // only dumps know it by that name
} sb_value;

typedef struct {
    sb_value value;
    const char *shape; // as sb_output_record has it
    sb_part part;      // the step's hash that it belongs to
} sb_op_output;

typedef struct {
    int64_t buffer, offset;
} sb_address;

typedef struct {
    sb_launch launch;
    sb_address in[SB_MAX_INPUTS], out[SB_MAX_OUTPUTS];
    const float *live_constants; // if set, the constants are read from here at each run
    int64_t draws_per_sample;
    // Known once planned.
    sb_kernel kernel;
    const char *problem; // for a contraction; else ""
    sb_choice wish;      // the pinned run's choice; it has no name if there is none
} sb_instruction;

typedef struct {
    sb_phase phase;
    const char *op, *place, *arguments;
    const char *input_names;
    sb_value *inputs; // the named values that it reads
    sb_op_output *outputs;
    sb_instruction *instructions;
    int64_t input_count, output_count, instruction_count;
    int64_t input_capacity, output_capacity, instruction_capacity;
    bool is_repeat; // of launches that ran before, whose results were dropped to save memory
} sb_program_op;

#define SB_KEPT INT64_MAX // the last op of a temporary that is read after the program has run

typedef struct {
    int64_t bytes, offset;
    int64_t first_op, last_op; // it is alive from the one through the other
    int64_t overwrites;        // a buffer whose place it takes, if that one's last op is its first; or 0
} sb_temporary;

typedef struct sb_original sb_original;

// A zeroed program is empty.
typedef struct {
    sb_arena arena;
    sb_program_op *ops;
    sb_temporary *temporaries;
    int64_t op_count, op_capacity, temporary_count, temporary_capacity;
    int64_t temporary_bytes, workspace_bytes; // known once planned
    sb_original *original;                    // what recompute.h keeps of it
    double repeated_work;                     // an estimate, as a share of the work without repeats
    bool has_run;
} sb_program;

void sb_program_release(sb_program *program);

sb_value sb_in_region(sb_region region, int64_t offset, sb_dtype dtype, sb_shape shape, const char *name);
sb_value sb_new_value(sb_program *program, sb_dtype dtype, sb_shape shape);
sb_value sb_permuted(sb_value value, const int *order);
sb_value sb_transposed(sb_value matrix);
sb_value sb_reshaped(sb_value dense, sb_shape shape);

// Everything from here to the next call belongs to this op. The texts must outlive the program.
void sb_begin_op(sb_program *program, sb_phase phase, const char *op, const char *place, const char *arguments);
// Notes an input that no launch reads, as when an op passes it on unchanged.
void sb_note_input(sb_program *program, sb_value value);
// Puts a value on record as an output of the current op, and returns it under that name.
sb_value sb_name_output(sb_program *program, sb_value value, const char *name, sb_part part);
// Keeps a temporary readable after the program has run.
void sb_keep_result(sb_program *program, sb_value value);

// The operands of a launch: SB_LIST(x, weight). A list ends at the first value that is left zeroed.
typedef struct {
    sb_value item[SB_MAX_INPUTS];
} sb_values;
#define SB_LIST(...) (&(const sb_values){{__VA_ARGS__}})
#define SB_NO_VALUES (&(const sb_values){0})
#define SB_CONSTANTS(...) ((const float[SB_MAX_CONSTANTS]){__VA_ARGS__})

// `launch` gives the primitive and its settings. Returns NULL after a failure.
sb_instruction *sb_emit(sb_program *program, const sb_launch *launch, const sb_values *inputs,
                        const sb_values *outputs);
// Inputs are broadcast to the outputs' shape. `constants` may be NULL.
sb_instruction *sb_map_into(sb_program *program, sb_formula formula, const sb_values *inputs, const float *constants,
                            const sb_values *outputs);
// The same, into a new value of the first input's shape.
sb_value sb_map(sb_program *program, sb_formula formula, const sb_values *inputs, const float *constants);
// Over the leading axes of the first input that the outputs lack. The other inputs are broadcast to its shape.
void sb_reduce_into(sb_program *program, sb_combine combine, sb_formula formula, const sb_values *inputs,
                    const sb_values *outputs);
// The same, into a new value with the first input's last axis.
sb_value sb_reduce(sb_program *program, sb_combine combine, sb_formula formula, const sb_values *inputs);
// Draws from [0, 1). With `by_sample`, the first axis is samples, and a draw goes by its place in the whole batch.
sb_value sb_draw(sb_program *program, sb_stream stream, sb_shape shape, bool by_sample);

// Checks the launches, chooses their kernels, and gives each temporary a place that it shares with those dead by then,
// or with the spent input of its map. `pinned`, which may be NULL, is a run whose kernels are wished for; it must
// outlive the program.
sb_status sb_program_plan(sb_program *program, const sb_backend *backend, const sb_run *pinned) SB_MUST_USE;

int64_t sb_count_outputs(const sb_program *program);

static inline int64_t sb_program_bytes(const sb_program *program) {
    return program->temporary_bytes + program->workspace_bytes;
}
