#include "engine/train/witness.h"

#include "base/files.h"
#include "base/safetensors.h"

const char *sb_safetensors_path(sb_arena *arena, const char *stem, bool replace) {
    const char *path = sb_arena_format(arena, "%s.safetensors", stem);
    for (int number = 2; !replace && sb_path_exists(path); number++)
        path = sb_arena_format(arena, "%s.%d.safetensors", stem, number);
    return path;
}

void sb_witness_begin_step(sb_witness *witness, int64_t step, sb_keep keep) {
    // The trace's arrays are kept, so that a step like the last allocates nothing.
    witness->trace.op_count = witness->trace.output_count = 0;
    witness->keep = witness->writer ? keep : SB_KEEP_STEP;
    witness->record = (sb_step_record){.step = step, .chain = witness->record.chain};
    witness->non_finite.op = NULL;
    witness->state_is_finite = true;
}

static sb_status record_kernels(const sb_witness *witness, const sb_program_op *op) {
    for (int64_t i = 0; i < op->instruction_count; i++) {
        const sb_instruction *instruction = &op->instructions[i];
        SB_TRY(sb_writer_add_kernel(witness->writer,
                                    &(sb_kernel_record){op->phase, op->op, op->place, op->outputs[0].shape,
                                                        sb_primitive_names[instruction->launch.primitive],
                                                        instruction->kernel.name}));
    }
    return SB_OK;
}

static bool is_overwritten(const sb_program_op *op, const sb_value *input) {
    for (int64_t i = 0; i < op->output_count; i++)
        if (sb_equal(op->outputs[i].value.name, input->name))
            return true;
    return false;
}

static sb_status dump(sb_witness *witness, const sb_program_op *op) {
    sb_arena *arena = &witness->arena;
    sb_named_tensor *tensors = sb_arena_allocate(arena, op->input_count + op->output_count, sizeof *tensors);
    if (!tensors)
        return SB_NO_MEMORY;
    int count = 0;
    for (int64_t i = 0; i < op->input_count; i++)
        if (!is_overwritten(op, &op->inputs[i]))
            tensors[count++] = (sb_named_tensor){op->inputs[i].name, op->inputs[i].tensor};
    for (int64_t i = 0; i < op->output_count; i++)
        tensors[count++] = (sb_named_tensor){op->outputs[i].value.name, op->outputs[i].value.tensor};

    const char *stem = sb_arena_format(arena, "%s.step%lld.%s.%s", witness->dump_stem, (long long)witness->record.step,
                                       op->place, sb_phase_names[op->phase]);
    if (witness->names_shards && witness->stage == SB_STAGE_SHARD)
        stem = sb_arena_format(arena, "%s.shard%d", stem, witness->shard);
    const char *path = sb_safetensors_path(arena, stem, witness->replaces_files);
    SB_TRY(sb_arena_status(arena));
    sb_digest unused;
    return sb_safetensors_write(path, tensors, count, &unused);
}

// A layer's gradient may be accumulated several times; its own backward op reads the result, and has it in its dump.
static bool is_dumped(const sb_witness *witness, const sb_program_op *op) {
    for (int i = 0; i < witness->dump_count; i++)
        if (witness->dumps[i].step == witness->record.step && sb_equal(witness->dumps[i].place, op->place))
            return !sb_equal(op->op, "accumulate");
    return false;
}

static void note_non_finite(sb_witness *witness, const sb_program_op *op, const sb_op_output *output, int64_t count) {
    if (output->part == SB_PART_GRADIENTS || output->part == SB_PART_WEIGHTS)
        witness->state_is_finite = false;
    if (witness->non_finite.op || output->part == SB_PART_BUFFERS) // running statistics reach no training loss
        return;
    witness->non_finite.op = op;
    witness->non_finite.output = output;
    witness->non_finite.count = count;
    witness->non_finite.shard = witness->shard;
}

static sb_status take_fingerprints(sb_witness *witness, const sb_program_op *op) {
    // The starting weights are always on record: they are few, and nothing else tells a seed from a model.
    sb_keep keep = op->phase == SB_PHASE_SETUP && witness->writer ? SB_KEEP_SKETCHES : witness->keep;
    bool traced = keep != SB_KEEP_STEP && !witness->searching;
    if (traced)
        SB_TRY(sb_trace_add_op(&witness->arena, &witness->trace,
                               (sb_op_record){.stage = witness->stage,
                                              .shard = witness->shard,
                                              .phase = op->phase,
                                              .op = op->op,
                                              .place = op->place,
                                              .arguments = op->arguments,
                                              .inputs = op->input_names,
                                              .sketched = keep == SB_KEEP_SKETCHES}));
    for (const sb_op_output *output = op->outputs; output < op->outputs + op->output_count; output++) {
        if (!traced && !witness->searching && output->part == SB_PART_NONE)
            continue;
        sb_fingerprint fingerprint =
            witness->backend->fingerprint(witness->backend, &output->value.tensor, keep == SB_KEEP_SKETCHES);
        if (fingerprint.non_finite > 0)
            note_non_finite(witness, op, output, fingerprint.non_finite);
        if (output->part != SB_PART_NONE && !witness->searching)
            witness->record.hash[output->part] = sb_hash_append(witness->record.hash[output->part], fingerprint.hash);
        if (traced)
            SB_TRY(sb_trace_add_output(&witness->arena, &witness->trace,
                                       (sb_output_record){output->value.name, output->shape, fingerprint}));
    }
    return SB_OK;
}

sb_status sb_witness_observe(void *context, const sb_program *program, const sb_program_op *op) {
    sb_witness *witness = context;
    if (witness->writer && !program->has_run)
        SB_TRY(record_kernels(witness, op));
    if (op->phase == SB_PHASE_EVALUATION)
        return SB_OK;
    if (!witness->searching && is_dumped(witness, op))
        SB_TRY(dump(witness, op));
    return take_fingerprints(witness, op);
}

sb_status sb_witness_end_step(sb_witness *witness) {
    sb_step_record *record = &witness->record;
    for (int64_t i = 0; i < record->sample_count; i++)
        record->hash[SB_PART_SAMPLES] = sb_hash_append(record->hash[SB_PART_SAMPLES], (uint64_t)record->samples[i]);
    if (witness->keep == SB_KEEP_STEP)
        record->samples = NULL;
    SB_TRY(sb_chain_extend(&record->chain, record));
    return witness->writer ? sb_writer_add_step(witness->writer, record, &witness->trace) : SB_OK;
}

void sb_witness_release(sb_witness *witness) {
    sb_arena_release(&witness->arena);
}
