// What `python -m torch.utils.collect_env` prints.
#include "base/integers.h"
#include "capture/import/formats.h"
#include "capture/import/scan.h"

static const struct {
    const char *label, *key;
    const char *end; // where the part worth keeping stops
} facts[] = {
    {"PyTorch version:", "torch", "  "},
    {"CUDA used to build PyTorch:", "cuda", "  "},
    {"ROCM used to build PyTorch:", "rocm", "  "},
    {"OS:", "os", "  "},
    {"GCC version:", "compiler", "  "},
    {"Libc version:", "libc", "  "},
    {"Python version:", "python", " ("},
    {"Python platform:", "os.kernel", "  "},
    {"CUDA runtime version:", "cuda.toolkit", "  "},
    {"Nvidia driver version:", "gpu.driver", "  "},
    {"cuDNN version:", "cudnn.system", "  "}, // PyTorch brings its own
    {"Model name:", "cpu", "\t"},
    {"Name:", "cpu", "\t"},
    {"Name=", "cpu", "\t"},
    {"CPU(s):", "cpu.cores", "  "},
};

static bool recognizes(sb_log *log) {
    for (const char *line; (line = sb_log_next_line(log));)
        if (sb_after_prefix(sb_after_prefix(line, ""), "PyTorch version:"))
            return strstr(log->text, "Is debug build:") || strstr(log->text, "CUDA used to build PyTorch:");
    return false;
}

// "numpy==1.23.3" from pip, or "numpy    1.23.3    pypi_0" from conda, which comes second.
static void read_package(sb_log *log, const char *rest) {
    const char *name = sb_next_piece(log->arena, &rest, "= ");
    if (!rest)
        return;
    rest += strspn(rest, "= ");
    if (*rest >= '0' && *rest <= '9' && !sb_matches(name, "torch pytorch"))
        sb_log_add_fact(log, sb_arena_format(log->arena, "library.%s", name), sb_up_to(log->arena, rest, " "));
}

static void read_line(sb_log *log, const char *line) {
    const char *rest;
    for (int i = 0; i < SB_COUNT(facts); i++)
        if ((rest = sb_after_prefix(line, facts[i].label)) && !sb_starts_with(rest, "Probably one of"))
            sb_log_add_fact(log, facts[i].key, sb_up_to(log->arena, rest, facts[i].end));
    if ((rest = sb_after_prefix(line, "Is CUDA available:")))
        sb_log_add_fact(log, "cuda.available", sb_matches(rest, "Yes* True*") ? "true" : "false");
    if (sb_matches(line, "\\[pip*]* \\[conda]*"))
        read_package(log, sb_after_mark(line, "]"));
    rest = sb_after_prefix(line, "GPU models and configuration:");
    int64_t number;
    if ((rest = sb_after_prefix(sb_scan_count(sb_after_prefix(rest ? rest : line, "GPU"), &number), ":")))
        sb_log_add_gpu(log, sb_up_to(log->arena, rest, " (UUID"));
}

static sb_status read_log(sb_log *log) {
    int reports = 0;
    for (const char *line; (line = sb_after_prefix(sb_log_next_line(log), ""));) {
        reports += sb_starts_with(line, "PyTorch version:");
        if (reports == 1)
            read_line(log, line);
    }
    return SB_OK;
}

const sb_log_format sb_collect_env = {"torch.utils.collect_env", .recognizes = recognizes, .read = read_log};
