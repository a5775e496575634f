// Causes for a root at which the programs ask for the same, and the machines make other things of it.
#include "compare/pytorch/blame.h"

// TF32 keeps 11 bits of each input, which moves a result by some 1e-4. A gap below this is not its doing.
static const double rounding_size = 2e-6;

static const char *dtype_of(const sb_pair *pair, const sb_flow_value *value) {
    return SB_SAY(pair, "%.*s", (int)strcspn(value->shape, "["), value->shape);
}

static bool are_other_floats(const char *a, const char *b) {
    return strstr(a, "float") && strstr(b, "float") && !sb_equal(a, b);
}

bool sb_blame_precision(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    const char *dtype[2] = {"", ""};
    for (int side = 0; side < 2; side++)
        dtype[side] = at->value[side] ? dtype_of(pair, at->value[side]) : "";
    for (int side = 0; side < 2 && !at->is_match && !are_other_floats(dtype[0], dtype[1]); side++) {
        const sb_flow_op *cast = at->node[side]; // that only one run makes
        if (sb_is_op(cast, "aten::_to_copy") && cast->input_count > 0)
            dtype[!side] = dtype_of(pair, cast->inputs[0]);
    }
    bool other_dtype = are_other_floats(dtype[0], dtype[1]);
    if (other_dtype)
        sb_cite_values(pair->verdict, finding, "dtype", dtype[0], dtype[1]);
    bool uses_library =
        at->is_match && (strstr(sb_arguments_of(at->node[0]), "blas") || strstr(sb_arguments_of(at->node[0]), "cudnn"));
    if ((other_dtype || uses_library) && at->node[0] && at->node[1] && sb_cite_op_word(pair, at, "autocast", finding))
        return sb_conclude(finding, SB_CAUSE_PRECISION, "autocast is set differently",
                           "use the same autocast in both runs");
    if (other_dtype)
        return sb_conclude(finding, SB_CAUSE_PRECISION,
                           SB_SAY(pair, "one run computes in %s and the other in %s", dtype[0], dtype[1]),
                           "use the same dtype in both runs");
    if (!at->is_match || finding->size < rounding_size || !sb_cite_op_word(pair, at, "math", finding))
        return false;
    sb_cite_some(pair->verdict, finding, SB_ROLE_KERNELS " cuda", NULL, "gpu.capability");
    int side = sb_has_word(sb_arguments_of(at->node[1]), "math");
    return sb_conclude(finding, SB_CAUSE_PRECISION,
                       SB_SAY(pair, "%s lets this float32 op compute in %s", pair->run[side]->path,
                              sb_word_value(pair->arena, sb_arguments_of(at->node[side]), "math")),
                       "torch.backends.cudnn.allow_tf32 = False and torch.set_float32_matmul_precision('highest') in "
                       "both runs would shrink this gap to rounding");
}

static bool is_listed(const char *list, const char *word) {
    for (size_t length; list && *list; list += length + (list[length] == ','))
        if ((length = strcspn(list, ",")) == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    return false;
}

// The differences between the machines that can reach these ops.
static void cite_environment(const sb_pair *pair, const sb_parting *at, bool threads_differ, sb_finding *finding) {
    const char *via[2] = {sb_word_value(pair->arena, sb_arguments_of(at->node[0]), "via"),
                          sb_word_value(pair->arena, sb_arguments_of(at->node[1]), "via")};
    for (int64_t i = 0; i < pair->verdict->differences.count; i++) {
        const sb_difference *difference = &pair->verdict->differences.items[i];
        const char *reach = sb_starts_with(difference->role, SB_ROLE_KERNELS " ") ? strchr(difference->role, ' ') + 1
                            : sb_equal(difference->key, "cpu")                    ? "blas"
                                                                                  : NULL;
        // The thread count itself is among the op's words, and OpenMP's variable only sets its default.
        if (reach && !threads_differ && sb_equal(difference->key, "env.OMP_NUM_THREADS"))
            continue;
        if (reach ? is_listed(via[0], reach) || is_listed(via[1], reach) : sb_equal(difference->role, SB_ROLE_KERNELS))
            sb_differences_add(pair->arena, &finding->evidence, *difference);
    }
}

static const char *kernel_of(const sb_pair *pair, int side, const sb_flow_op *node) {
    sb_text problem = {0};
    sb_text_format(&problem, "%s", node->op);
    for (int64_t i = 0; i < node->input_count && !node->inputs[i]->is_generator; i++)
        sb_text_format(&problem, " %s", node->inputs[i]->shape);
    const sb_kernel_record *kernel =
        sb_run_find_kernel(pair->run[side], sb_text_string(&problem), node->record->phase, node->record->place);
    pair->arena->failed |= problem.failed;
    sb_text_release(&problem);
    return kernel ? kernel->kernel : NULL;
}

const char *sb_cite_kernel_choice(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    static const char *const fixes[][2] = {
        {"device", "use the same kind of device"},
        {"threads", "use as many threads in both runs, by OMP_NUM_THREADS or torch.set_num_threads"},
        {"layout", "give the tensors the same memory format in both runs"},
        {"onednn", "set torch.backends.mkldnn.enabled alike"},
        {"attention", "choose one backend in both runs, by torch.nn.attention.sdpa_kernel"},
        {"cudnn", "set torch.backends.cudnn.enabled alike"},
        {"benchmark", "set torch.backends.cudnn.benchmark = False in both runs"},
        {"cudnn.deterministic", "set torch.backends.cudnn.deterministic = True in both runs"},
        {"deterministic", "call torch.use_deterministic_algorithms(True) in both runs"},
    };
    const char *fix = NULL;
    int64_t before = finding->evidence.count;
    bool threads_differ = false;
    for (size_t i = 0; i < sizeof fixes / sizeof *fixes && at->node[0] && at->node[1]; i++) {
        bool is_device = i == 0, in_both = sb_has_word(sb_arguments_of(at->node[0]), fixes[i][0]) &&
                                           sb_has_word(sb_arguments_of(at->node[1]), fixes[i][0]);
        if ((at->is_match || is_device || in_both) && sb_cite_op_word(pair, at, fixes[i][0], finding)) {
            fix = fix ? fix : fixes[i][1];
            threads_differ |= sb_equal(fixes[i][0], "threads");
            if (is_device) // everything else differs with it
                return fix;
        }
    }
    const char *kernel[2] = {0};
    for (int side = 0; side < 2 && at->is_match; side++)
        kernel[side] = at->node[side] ? kernel_of(pair, side, at->node[side]) : NULL;
    if (kernel[0] && kernel[1] && !sb_equal(kernel[0], kernel[1])) {
        sb_cite_values(pair->verdict, finding, "kernel", kernel[0], kernel[1]);
        fix = !fix && strstr(sb_arguments_of(at->node[0]), "benchmark=True")
                  ? "set torch.backends.cudnn.benchmark = False in both runs"
                  : fix;
    }
    cite_environment(pair, at, threads_differ, finding);
    return fix || finding->evidence.count == before ? fix
                                                    : SB_SAY(pair, "make %s the same in both runs",
                                                             finding->evidence.items[finding->evidence.count - 1].key);
}

bool sb_blame_rounding(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    const sb_flow_op *node = at->node[0];
    bool may_race = strstr(sb_arguments_of(node), "~deterministic=False") &&
                    strstr(sb_arguments_of(at->node[1]), "~deterministic=False") && !sb_either_says(at, "~threads=1 ");
    const char *fix = sb_cite_kernel_choice(pair, at, finding);
    if (fix) {
        finding->confidence = strstr(node->op, "::") && !may_race ? finding->confidence : SB_MEDIUM;
        return sb_conclude(
            finding, SB_CAUSE_KERNEL, "the same computation was rounded differently",
            may_race ? SB_SAY(pair,
                              "%s; and call torch.use_deterministic_algorithms(True), since this op can also race", fix)
                     : fix);
    }
    if (sb_cite_op_word(pair, at, "denormals", finding))
        return sb_conclude(finding, SB_CAUSE_PRECISION, "only one run flushes denormal numbers to zero",
                           "call torch.set_flush_denormal alike in both runs");
    if (!strstr(node->op, "::")) // it stands for many ops
        return false;
    bool other_cpu = !may_race && sb_cite_some(pair->verdict, finding, SB_ROLE_MACHINE, NULL, "cpu");
    if ((!may_race && sb_cite_some(pair->verdict, finding, SB_ROLE_MACHINE, NULL, "libc")) || other_cpu) {
        finding->confidence = SB_LOW;
        return sb_conclude(finding, SB_CAUSE_KERNEL, "PyTorch's settings are the same, but the machine is another",
                           "repeat one run on its own machine: if it differs from itself, this is a race");
    }
    for (const char *const *key = (const char *const[]){"deterministic", "threads", NULL}; *key; key++) {
        const char *value = sb_word_value(pair->arena, sb_arguments_of(node), *key);
        if (value)
            sb_cite_values(pair->verdict, finding, *key, value, value);
    }
    finding->confidence = may_race ? finding->confidence : SB_MEDIUM;
    // Of an extension's op, it is not known whether it can race.
    finding->should_repeat = !may_race && sb_starts_with(node->op, "aten::");
    return sb_conclude(
        finding, SB_CAUSE_RACE,
        may_race
            ? "the machine and the settings are the same, and this op is nondeterministic: its threads add in any order"
            : "the machine and the settings are the same, and the op gave another result",
        "call torch.use_deterministic_algorithms(True)");
}
