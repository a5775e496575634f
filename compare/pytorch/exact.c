// What exact mode adds to a verdict: it can be the cause, it rules causes out, and it is the cure for others.
#include "compare/pytorch/blame.h"

static bool is_exact(const sb_pair *pair, int side) {
    return sb_starts_with(pair->run[side]->header.mode, SB_MODE_NAME_EXACT);
}

bool sb_only_one_is_exact(const sb_pair *pair) {
    return is_exact(pair, 0) != is_exact(pair, 1);
}

static bool is_exact_op(const sb_flow_op *node) {
    return node && strstr(sb_arguments_of(node), "~via=exact");
}

bool sb_blame_exact_op(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    if (!is_exact_op(at->node[0]) || !is_exact_op(at->node[1]))
        return false;
    if (sb_cite_some(pair->verdict, finding, SB_ROLE_MODE, NULL, "numerics"))
        return sb_conclude(finding, SB_CAUSE_KERNEL, "the runs follow different versions of the numerics",
                           "use the same version of samebits for both runs");
    if (sb_cite_some(pair->verdict, finding, SB_ROLE_KERNELS, NULL, "torch")) {
        finding->confidence = SB_MEDIUM;
        return sb_conclude(finding, SB_CAUSE_KERNEL, "the two releases of PyTorch build this op from other steps",
                           "use the same release of PyTorch in both runs");
    }
    sb_cite_op_word(pair, at, "device", finding);
    sb_cite_some(pair->verdict, finding, SB_ROLE_MACHINE, NULL, "cpu");
    sb_cite_values(pair->verdict, finding, "mode", pair->run[0]->header.mode, pair->run[1]->header.mode);
    finding->confidence = SB_MEDIUM;
    finding->should_repeat = true;
    return sb_conclude(finding, SB_CAUSE_HARDWARE, "one run departs from exact mode",
                       "run 'samebits doctor' on both machines, and repeat each run: other bits again point to faulty "
                       "hardware; the same bits, to a bug that these files would help us find");
}

// Exact mode has its own random streams and optimizers, so it also shows as other samples and other ops.
static bool may_come_of_exact_mode(sb_cause cause) {
    return cause != SB_CAUSE_SEED && cause != SB_CAUSE_HYPERPARAMETER && cause != SB_CAUSE_UNINITIALIZED &&
           cause != SB_CAUSE_RESUME && cause != SB_CAUSE_WEIGHTS;
}

void sb_weigh_exact_mode(const sb_pair *pair, sb_finding *finding) {
    bool is_rounding = finding->cause == SB_CAUSE_KERNEL || finding->cause == SB_CAUSE_RACE;
    if (sb_only_one_is_exact(pair) && may_come_of_exact_mode(finding->cause)) {
        finding->confidence = is_rounding ? SB_HIGH : SB_MEDIUM;
        finding->evidence.count = 0;
        finding->should_repeat = false;
        sb_cite_some(pair->verdict, finding, SB_ROLE_MODE, NULL, "mode");
        sb_conclude(finding, SB_CAUSE_KERNEL,
                    SB_SAY(pair, "only %s ran in exact mode, which has kernels and random streams of its own",
                           pair->run[is_exact(pair, 1)]->path),
                    "record both runs with --exact");
    } else if (is_rounding && !is_exact(pair, 0) && !is_exact(pair, 1)) {
        finding->advice =
            SB_SAY(pair, "%s; or record both with --exact, for the same bits on any machine", finding->advice);
    }
}
