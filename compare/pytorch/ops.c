// Causes that show in the two ops at a root.
#include "compare/pytorch/blame.h"

// TF32 keeps 11 bits of each input, which moves a result by some 1e-4. A gap below this is not its doing.
static const double rounding_size = 2e-6;

static const char *arguments_of(const sb_flow_op *node) {
    return node ? node->record->arguments : "";
}

static bool cite_word(const sb_pair *pair, const sb_parting *at, const char *key, sb_finding *finding) {
    return sb_cite_word(pair, finding, key, arguments_of(at->node[0]), arguments_of(at->node[1]));
}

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
        at->is_match && (strstr(arguments_of(at->node[0]), "blas") || strstr(arguments_of(at->node[0]), "cudnn"));
    if ((other_dtype || uses_library) && at->node[0] && at->node[1] && cite_word(pair, at, "autocast", finding))
        return sb_conclude(finding, SB_CAUSE_PRECISION, "autocast is set differently",
                           "use the same autocast in both runs");
    if (other_dtype)
        return sb_conclude(finding, SB_CAUSE_PRECISION,
                           SB_SAY(pair, "one run computes in %s and the other in %s", dtype[0], dtype[1]),
                           "use the same dtype in both runs");
    if (!at->is_match || finding->size < rounding_size || !cite_word(pair, at, "math", finding))
        return false;
    sb_cite_some(pair->verdict, finding, SB_ROLE_KERNELS " cuda", NULL, "gpu.capability");
    int side = sb_has_word(arguments_of(at->node[1]), "math");
    return sb_conclude(finding, SB_CAUSE_PRECISION,
                       SB_SAY(pair, "%s lets this float32 op compute in %s", pair->run[side]->path,
                              sb_word_value(pair->arena, arguments_of(at->node[side]), "math")),
                       "torch.backends.cudnn.allow_tf32 = False and torch.set_float32_matmul_precision('highest') in "
                       "both runs would shrink this gap to rounding");
}

bool sb_blame_op_arguments(const sb_pair *pair, const sb_flow_op *a, const sb_flow_op *b, sb_finding *finding) {
    sb_differences found = sb_differing_arguments(pair->arena, a->record->arguments, b->record->arguments, false);
    if (found.count == 0)
        return false;
    for (const sb_difference *item = found.items; item < found.items + found.count; item++) {
        if (sb_word_index(item->key, (const char *const[]){"train", "training", "use_input_stats", NULL}) >= 0) {
            sb_differences_add(pair->arena, &finding->evidence, *item);
            return sb_conclude(
                finding, SB_CAUSE_PROGRAM, "the op runs in training mode in one run and in eval mode in the other",
                "call model.train() after each evaluation, and pass training=self.training to functions");
        }
    }
    for (const sb_difference *item = found.items; item < found.items + found.count; item++) {
        sb_differences_add(pair->arena, &finding->evidence, *item);
        sb_cite_config_with(pair, finding, item->value[0], item->value[1]);
    }
    return sb_conclude(finding, SB_CAUSE_HYPERPARAMETER,
                       SB_SAY(pair, "the argument '%s' of %s differs", found.items->key, a->op),
                       SB_SAY(pair, "give it the same value in both runs; see %s", sb_where(pair, a)));
}

static bool is_listed(const char *list, const char *word) {
    for (size_t length; list && *list; list += length + (list[length] == ','))
        if ((length = strcspn(list, ",")) == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    return false;
}

// The differences between the machines that can reach these ops.
static void cite_environment(const sb_pair *pair, const sb_parting *at, bool threads_differ, sb_finding *finding) {
    const char *via[2] = {sb_word_value(pair->arena, arguments_of(at->node[0]), "via"),
                          sb_word_value(pair->arena, arguments_of(at->node[1]), "via")};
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
    const char *problem = node->op;
    for (int64_t i = 0; i < node->input_count && !node->inputs[i]->is_generator; i++)
        problem = SB_SAY(pair, "%s %s", problem, node->inputs[i]->shape);
    const sb_kernel_record *kernel =
        sb_run_find_kernel(pair->run[side], problem, node->record->phase, node->record->place);
    return kernel ? kernel->kernel : NULL;
}

// Cites whatever steers these ops' kernels differently, and gives the fix for the first of it; NULL if there is none.
static const char *cite_steering(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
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
        bool is_device = i == 0, in_both = sb_has_word(arguments_of(at->node[0]), fixes[i][0]) &&
                                           sb_has_word(arguments_of(at->node[1]), fixes[i][0]);
        if ((at->is_match || is_device || in_both) && cite_word(pair, at, fixes[i][0], finding)) {
            fix = fix ? fix : fixes[i][1];
            threads_differ |= sb_equal(fixes[i][0], "threads");
            if (is_device) // everything else differs with it
                return fix;
        }
    }
    const char *kernel[2] = {at->is_match ? kernel_of(pair, 0, at->node[0]) : NULL,
                             at->is_match ? kernel_of(pair, 1, at->node[1]) : NULL};
    if (kernel[0] && kernel[1] && !sb_equal(kernel[0], kernel[1])) {
        sb_cite_values(pair->verdict, finding, "kernel", kernel[0], kernel[1]);
        fix = !fix && strstr(arguments_of(at->node[0]), "benchmark=True")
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
    bool may_race = strstr(arguments_of(node), "~deterministic=False") &&
                    strstr(arguments_of(at->node[1]), "~deterministic=False") &&
                    !strstr(arguments_of(node), "~threads=1 ") && !strstr(arguments_of(at->node[1]), "~threads=1 ");
    const char *fix = cite_steering(pair, at, finding);
    if (fix) {
        finding->confidence = strstr(node->op, "::") && !may_race ? finding->confidence : SB_MEDIUM;
        return sb_conclude(
            finding, SB_CAUSE_KERNEL, "the same computation was rounded differently",
            may_race ? SB_SAY(pair,
                              "%s; and call torch.use_deterministic_algorithms(True), since this op can also race", fix)
                     : fix);
    }
    if (cite_word(pair, at, "denormals", finding))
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
        const char *value = sb_word_value(pair->arena, arguments_of(node), *key);
        if (value)
            sb_cite_values(pair->verdict, finding, *key, value, value);
    }
    finding->confidence = may_race ? finding->confidence : SB_MEDIUM;
    return sb_conclude(
        finding, SB_CAUSE_RACE,
        may_race
            ? "the machine and the settings are the same, and this op is nondeterministic: its threads add in any order"
            : "the machine and the settings are the same, and the op gave another result",
        "call torch.use_deterministic_algorithms(True)");
}

// The op that the other run has in the same layer, on behalf of the same forward op or of the optimizer.
static const sb_flow_op *find_same_duty(const sb_pair *pair, const sb_flow_op *node, const sb_flow *others) {
    const char *duty = sb_word_value(pair->arena, node->record->arguments, "of");
    const char *word = duty ? SB_SAY(pair, "~of=%s ", duty) : NULL;
    for (const sb_flow_op *other = others->nodes; word && other < others->nodes + others->node_count; other++)
        if (strstr(other->record->arguments, word) &&
            sb_equal(sb_inner_place(node->place), sb_inner_place(other->place)))
            return other;
    return NULL;
}

// PyTorch chooses the ops of a backward pass and of an optimizer, by device, library and version.
static bool blame_implementation(const sb_pair *pair, const sb_parting *at, const sb_step_record *record,
                                 sb_finding *finding) {
    int side = !at->node[0];
    sb_parting both = *at;
    both.is_match = false;
    both.node[!side] = find_same_duty(pair, at->node[side], &at->flow[!side]);
    if (!both.node[!side] || strstr(arguments_of(at->node[side]), "~of=accumulate"))
        return false;
    if (record && strstr(arguments_of(at->node[side]), "~of=optimizer")) {
        bool asked = sb_cite_word(pair, finding, "fused", record[0].settings, record[1].settings);
        if (sb_cite_word(pair, finding, "foreach", record[0].settings, record[1].settings) || asked)
            return sb_conclude(finding, SB_CAUSE_PROGRAM,
                               "the runs ask for other implementations of the optimizer, which round differently",
                               "pass the same foreach= and fused= in both runs");
        if (!cite_word(pair, &both, "device", finding) && !sb_cite(pair->verdict, finding, SB_ROLE_KERNELS))
            return false;
        return sb_conclude(finding, SB_CAUSE_KERNEL,
                           "PyTorch chose other ops for the same update, and they round differently",
                           "use the same device and version of torch, and pass foreach=False");
    }
    // The forward op had the settings, and chose its own backward.
    const char *duty = sb_word_value(pair->arena, arguments_of(at->node[side]), "of");
    for (int each = 0; each < 2; each++)
        for (const sb_flow_op *node = both.node[each];
             node-- > at->flow[each].nodes && !sb_is_op(both.node[each], duty);)
            both.node[each] =
                sb_is_op(node, duty) && sb_equal(node->place, both.node[each]->place) ? node : both.node[each];
    both.is_match = sb_is_op(both.node[0], duty) && sb_is_op(both.node[1], duty);
    const char *fix = cite_steering(pair, &both, finding);
    return fix && sb_conclude(finding, SB_CAUSE_KERNEL,
                              SB_SAY(pair, "PyTorch chose other ops for the backward pass of %s", duty), fix);
}

static const char *describe_op(const sb_pair *pair, const sb_flow_op *node) {
    return node ? SB_SAY(pair, "%s, %s", node->op, sb_where(pair, node)) : NULL;
}

static bool trains(const sb_flow *flow, const char *place) {
    for (const sb_flow_op *node = flow->nodes; node < flow->nodes + flow->node_count; node++)
        if (sb_is_op(node, SB_OP_WEIGHT) && sb_equal(sb_inner_place(node->place), sb_inner_place(place)))
            return true;
    return false;
}

static bool blame_frozen(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    int64_t count[2] = {sb_flow_count(&at->flow[0], SB_OP_WEIGHT, 0), sb_flow_count(&at->flow[1], SB_OP_WEIGHT, 0)};
    int side = count[1] > count[0];
    const sb_flow *more = &at->flow[side];
    for (const sb_flow_op *node = more->nodes; count[0] != count[1] && node < more->nodes + more->node_count; node++) {
        if (!sb_is_op(node, SB_OP_WEIGHT) || trains(&at->flow[!side], node->place))
            continue;
        finding->where = SB_SAY(pair, "%s, for %s", finding->where, node->place);
        sb_cite_values(pair->verdict, finding, "parameters updated", SB_SAY(pair, "%lld", (long long)count[0]),
                       SB_SAY(pair, "%lld", (long long)count[1]));
        return sb_conclude(finding, SB_CAUSE_PROGRAM,
                           SB_SAY(pair, "only %s trains %s", pair->run[side]->path, node->place),
                           "freeze the same layers in both runs, and give the optimizer the same ones");
    }
    return false;
}

bool sb_blame_other_ops(const sb_pair *pair, const sb_parting *at, const sb_step_record *record, sb_finding *finding) {
    const sb_flow_op *node = sb_parting_node(at);
    bool in_update = node->record->phase == SB_PHASE_BACKWARD || node->record->phase == SB_PHASE_OPTIMIZER;
    if (in_update && blame_frozen(pair, at, finding))
        return true;
    if (blame_implementation(pair, at, record, finding))
        return true;
    sb_cite_values(pair->verdict, finding, "op", describe_op(pair, at->node[0]), describe_op(pair, at->node[1]));
    sb_cite(pair->verdict, finding, SB_ROLE_MODEL_LIBRARY);
    if (strstr(arguments_of(at->node[0]), "~of=accumulate") || strstr(arguments_of(at->node[1]), "~of=accumulate"))
        return sb_conclude(finding, SB_CAUSE_PROGRAM, "only one run adds this gradient to an earlier one",
                           "call zero_grad at the same points in both runs");
    return sb_conclude(finding, SB_CAUSE_PROGRAM,
                       at->node[0] && at->node[1] ? "the runs do other things here"
                                                  : SB_SAY(pair, "only %s has this op", pair->run[!at->node[0]]->path),
                       SB_SAY(pair, "find what sends the runs down other paths at %s", sb_where(pair, node)));
}
