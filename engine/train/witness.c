#include "engine/train/witness.h"

#include "base/files.h"

enum { FEW_KERNELS = 4 }; // of each phase's products and convolutions, and as many of its other kernels

const char *sb_safetensors_path(sb_arena *arena, const char *stem, bool replace) {
    const char *path = sb_arena_format(arena, "%s.safetensors", stem);
    for (int number = 2; !replace && sb_path_exists(path); number++)
        path = sb_arena_format(arena, "%s.%d.safetensors", stem, number);
    return path;
}

void sb_witness_begin_step(sb_witness *witness, int64_t step, sb_keep keep) {
    // The trace's arrays are kept, so that a step like the last allocates nothing.
    witness->trace.op_count = witness->trace.output_count = 0;
    witness->keep = witness->writer || witness->reports ? keep : SB_KEEP_STEP;
    if (witness->inspector && witness->keep == SB_KEEP_STEP)
        witness->keep = SB_KEEP_HASHES;
    witness->record = (sb_step_record){.step = step, .chain = witness->record.chain};
    witness->non_finite.op = NULL;
    witness->state_is_finite = true;
    witness->sighting_count = witness->settled = 0;
    sb_mailbox_empty(&witness->mailbox);
}

static const char *name_written_by(const sb_program_op *op, const sb_instruction *instruction) {
    for (const sb_op_output *output = op->outputs; output < op->outputs + op->output_count; output++)
        if (output->value.buffer == instruction->out[0].buffer && output->value.offset == instruction->out[0].offset)
            return output->value.name;
    return "";
}

sb_kernel_record sb_describe_kernel(const sb_program_op *op, const sb_instruction *instruction, int64_t samples) {
    const sb_kernel *kernel = &instruction->kernel;
    bool chosen = sb_is_contraction(&instruction->launch);
    return (sb_kernel_record){.phase = op->phase,
                              .op = op->op,
                              .place = op->place,
                              .shape = op->outputs[0].shape,
                              .primitive = sb_primitive_names[instruction->launch.primitive],
                              .kernel = kernel->choice.name,
                              .settings = kernel->choice.settings ? kernel->choice.settings : "",
                              .problem = instruction->problem,
                              .output = chosen ? name_written_by(op, instruction) : "",
                              .samples = chosen ? samples : 0,
                              .workspace = chosen ? kernel->workspace_bytes : 0};
}

sb_status sb_witness_add_kernel(sb_witness *witness, sb_kernel_record kernel, bool is_like_earlier) {
    if (is_like_earlier && sb_names_exact_kernel(kernel.kernel))
        return SB_OK;
    if (witness->lists_few_kernels && witness->listed[kernel.phase][*kernel.problem != '\0']++ >= FEW_KERNELS)
        return SB_OK;
    kernel.step = witness->record.step;
    return sb_writer_add_kernel(witness->writer, &kernel);
}

static sb_status record_kernels(sb_witness *witness, const sb_program_op *op) {
    for (int64_t i = 0; i < op->instruction_count; i++) {
        sb_kernel_record record = sb_describe_kernel(op, &op->instructions[i], witness->samples);
        SB_TRY(sb_witness_add_kernel(witness, record, witness->is_like_earlier));
    }
    return SB_OK;
}

static bool is_left_to_rank_0(const sb_witness *witness) {
    return witness->reports && witness->stage != SB_STAGE_SHARD;
}

static sb_status dump(sb_witness *witness, const sb_program_op *op) {
    sb_op_tensors *tensors = &witness->dumped;
    SB_TRY(sb_copy_outputs(tensors, witness->mailbox.backend, op));
    int shard = witness->names_shards && witness->stage == SB_STAGE_SHARD ? witness->shard : -1;
    const char *stem = sb_dump_stem(&tensors->arena, witness->dump_stem, witness->record.step, op, shard);
    const char *path = sb_safetensors_path(&tensors->arena, stem, witness->replaces_files);
    SB_TRY(sb_arena_status(&tensors->arena));
    SB_TRY(sb_save_op_tensors(tensors, path));
    sb_op_tensors_release(tensors);
    return SB_OK;
}

// A layer's gradient may be accumulated several times; its own backward op reads the result, and has it in its dump.
static bool is_dumped(const sb_witness *witness, const sb_program_op *op) {
    if (witness->searching || op->phase == SB_PHASE_EVALUATION || op->output_count == 0 || is_left_to_rank_0(witness))
        return false;
    for (int i = 0; i < witness->dump_count; i++)
        if (witness->dumps[i].step == witness->record.step && sb_equal(witness->dumps[i].place, op->place))
            return !sb_equal(op->op, "accumulate");
    return false;
}

static bool is_looked_at(const sb_witness *witness, sb_keep keep, const sb_op_output *output) {
    return keep != SB_KEEP_STEP || witness->searching || output->part != SB_PART_NONE;
}

static sb_status add_sighting(sb_witness *witness, sb_sighting seen) {
    if (!sb_reserve(&witness->sightings, &witness->sighting_capacity, witness->sighting_count + 1, sizeof seen))
        return SB_NO_MEMORY;
    witness->sightings[witness->sighting_count++] = seen;
    return SB_OK;
}

static sb_status post_fingerprints(sb_witness *witness, const sb_program_op *op, void *workspace) {
    // The starting weights are always on record: they are few, and nothing else tells a seed from a model.
    sb_keep keep = op->phase == SB_PHASE_SETUP && witness->writer ? SB_KEEP_SKETCHES
                   : is_left_to_rank_0(witness)                   ? SB_KEEP_STEP
                                                                  : witness->keep;
    for (const sb_op_output *output = op->outputs; output < op->outputs + op->output_count; output++) {
        if (!is_looked_at(witness, keep, output))
            continue;
        sb_sighting seen = {op, output, witness->stage, witness->shard, keep};
        SB_TRY(sb_post_fingerprint(&witness->mailbox, &output->value.tensor, keep == SB_KEEP_SKETCHES, workspace,
                                   &seen.ticket));
        SB_TRY(add_sighting(witness, seen));
    }
    return SB_OK;
}

sb_status sb_witness_adopt(sb_witness *witness, const sb_program *program, int shard, int64_t *ticket) {
    for (const sb_program_op *op = program->ops; op < program->ops + program->op_count; op++)
        for (const sb_op_output *output = op->outputs; output < op->outputs + op->output_count; output++)
            if (is_looked_at(witness, witness->keep, output))
                SB_TRY(add_sighting(witness,
                                    (sb_sighting){op, output, SB_STAGE_SHARD, shard, witness->keep, (*ticket)++}));
    return SB_OK;
}

sb_status sb_witness_preview(void *context, const sb_program_op *op) {
    sb_witness *witness = context;
    if (witness->inspector && op->output_count > 0)
        SB_TRY(witness->inspector->before_op(witness->inspector->context, witness, op));
    return is_dumped(witness, op) ? sb_copy_inputs(&witness->dumped, witness->mailbox.backend, op) : SB_OK;
}

sb_status sb_witness_observe(void *context, const sb_program *program, const sb_program_op *op, void *workspace) {
    sb_witness *witness = context;
    if (witness->writer && !program->has_run)
        SB_TRY(record_kernels(witness, op));
    if (op->phase == SB_PHASE_EVALUATION)
        return SB_OK;
    if (is_dumped(witness, op))
        SB_TRY(dump(witness, op));
    if (witness->inspector)
        SB_TRY(witness->inspector->after_op(witness->inspector->context, witness, op));
    return post_fingerprints(witness, op, workspace);
}

static void note_non_finite(sb_witness *witness, const sb_sighting *seen, int64_t count) {
    sb_part part = seen->output->part;
    if (part == SB_PART_GRADIENTS || part == SB_PART_WEIGHTS)
        witness->state_is_finite = false;
    if (witness->non_finite.op || part == SB_PART_BUFFERS) // running statistics reach no training loss
        return;
    witness->non_finite = *seen;
    witness->non_finite_count = count;
}

static sb_status add_to_trace(sb_witness *witness, const sb_sighting *seen, sb_fingerprint fingerprint) {
    const sb_program_op *op = seen->op;
    if (seen->output == op->outputs)
        SB_TRY(sb_trace_add_op(&witness->arena, &witness->trace,
                               (sb_op_record){.stage = seen->stage,
                                              .shard = seen->shard,
                                              .phase = op->phase,
                                              .op = op->op,
                                              .place = op->place,
                                              .arguments = op->arguments,
                                              .inputs = op->input_names,
                                              .sketched = seen->keep == SB_KEEP_SKETCHES}));
    return sb_trace_add_output(&witness->arena, &witness->trace,
                               (sb_output_record){seen->output->value.name, seen->output->shape, fingerprint});
}

sb_status sb_witness_settle(sb_witness *witness, int64_t end) {
    SB_TRY(sb_mailbox_collect(&witness->mailbox));
    while (witness->settled < end) {
        const sb_sighting *seen = &witness->sightings[witness->settled++];
        sb_fingerprint fingerprint =
            sb_fingerprint_finish(&seen->output->value.tensor, &witness->mailbox.letters[seen->ticket].sums);
        if (fingerprint.non_finite > 0)
            note_non_finite(witness, seen, fingerprint.non_finite);
        if (witness->searching)
            continue;
        sb_part part = seen->output->part;
        if (part != SB_PART_NONE)
            witness->record.hash[part] = sb_hash_append(witness->record.hash[part], fingerprint.hash);
        if (seen->keep != SB_KEEP_STEP && !witness->reports)
            SB_TRY(add_to_trace(witness, seen, fingerprint));
    }
    return SB_OK;
}

void sb_witness_begin_search(sb_witness *witness) {
    witness->searching = true;
    witness->non_finite.op = NULL;
    witness->settled = witness->sighting_count;
}

sb_status sb_witness_end_step(sb_witness *witness) {
    sb_step_record *record = &witness->record;
    for (int64_t i = 0; i < record->sample_count; i++)
        record->hash[SB_PART_SAMPLES] = sb_hash_append(record->hash[SB_PART_SAMPLES], (uint64_t)record->samples[i]);
    if (witness->keep == SB_KEEP_STEP)
        record->samples = NULL;
    sb_chain_extend(&record->chain, record);
    if (witness->inspector)
        SB_TRY(witness->inspector->after_step(witness->inspector->context, witness));
    return witness->writer ? sb_writer_add_step(witness->writer, record, &witness->trace) : SB_OK;
}

void sb_witness_release(sb_witness *witness) {
    sb_mailbox_release(&witness->mailbox);
    sb_op_tensors_release(&witness->dumped);
    sb_free(witness->sightings);
    sb_arena_release(&witness->arena);
}
