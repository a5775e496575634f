// The table that nvidia-smi prints. Its processes are left out: they name users' programs.
#include "capture/import/formats.h"
#include "capture/import/scan.h"

static const char *inside(const char *line) {
    return sb_after_prefix(sb_after_prefix(line, ""), "|");
}

static bool recognizes(sb_log *log) {
    for (const char *line; (line = sb_log_next_line(log));)
        if (sb_after_prefix(inside(line), "NVIDIA-SMI"))
            return true;
    return false;
}

// "0  Tesla P100-PCIE...  Off  | 00000000:00:04.0 Off |  0 |". The name is followed by a mode of one word.
static void read_card(sb_log *log, const char *row) {
    int64_t number;
    const char *rest = sb_after_prefix(sb_scan_count(row, &number), " ");
    if (!rest || !sb_matches(rest, "*|*:*:*.*|*"))
        return;
    const char *cell = sb_up_to(log->arena, rest, "|"), *mode = strrchr(cell, ' ');
    if (mode)
        sb_log_add_gpu(log, sb_trimmed(log->arena, cell, (size_t)(mode - cell)));
}

static sb_status read_log(sb_log *log) {
    int tables = 0;
    for (const char *line; (line = sb_log_next_line(log));) {
        const char *row = inside(line), *rest;
        tables += row && sb_starts_with(row, "NVIDIA-SMI");
        if (!row || tables != 1)
            continue;
        if (sb_starts_with(row, "Processes:"))
            break;
        if ((rest = sb_after_mark(row, "Driver Version:")))
            sb_log_add_fact(log, "gpu.driver", sb_up_to(log->arena, rest, " "));
        if ((rest = sb_after_mark(row, "CUDA Version:"))) // the newest that the driver can run, not the one in use
            sb_log_add_fact(log, "gpu.driver_cuda", sb_up_to(log->arena, rest, " "));
        read_card(log, row);
    }
    return SB_OK;
}

const sb_log_format sb_nvidia_smi = {"nvidia-smi", .recognizes = recognizes, .read = read_log};
