// The table that detectron2.utils.collect_env prints, which also opens every launch in log.txt.
#include <strings.h>

#include "base/integers.h"
#include "capture/import/formats.h"
#include "capture/import/scan.h"

static const struct {
    const char *label, *key;
    const char *end; // where the part worth keeping stops
} facts[] = {
    {"sys.platform", "platform", " "},
    {"Python", "python", " "},
    {"PyTorch", "torch", " "},
    {"Driver version", "gpu.driver", " "},
    {"numpy", "library.numpy", " "},
    {"detectron2", "library.detectron2", " @"},
    {"torchvision", "library.torchvision", " @"},
    {"Pillow", "library.pillow", " @"},
    {"cv2", "library.opencv", " @"},
    {"fvcore", "library.fvcore", " @"},
    {"Compiler", "compiler", "  "},
    {"detectron2 compiler", "compiler", "  "},
    {"- CUDA Runtime", "cuda", " "},
    {"- CuDNN", "cudnn", " "},
    {"- CPU capability usage:", "cpu.capability", "  "},
};

// "GPU 0,1,2    NVIDIA GeForce RTX 3090 (arch=8.6)"
static void read_gpus(sb_log *log, const char *numbers, const char *description) {
    const char *name = sb_up_to(log->arena, description, " (arch="), *capability = sb_after_mark(description, "(arch=");
    for (; numbers; numbers = sb_after_mark(numbers, ","))
        sb_log_add_gpu(log, name);
    if (capability)
        sb_log_add_fact(log, "gpu.capability", sb_up_to(log->arena, capability, ")"));
}

static void read_line(sb_log *log, const char *line) {
    const char *label = sb_up_to(log->arena, line, "  "), *cell = sb_after_mark(line, "  ");
    for (int i = 0; cell && i < SB_COUNT(facts); i++) {
        const char *value = strcasecmp(label, facts[i].label) == 0 ? cell : NULL;
        value = *facts[i].label == '-' ? sb_after_prefix(cell, facts[i].label) : value;
        if (value)
            sb_log_add_fact(log, facts[i].key, sb_up_to(log->arena, value, facts[i].end));
    }
    if (cell && sb_matches(label, "GPU?[0-9]*"))
        read_gpus(log, label, cell);
    if (cell && sb_matches(label, "GPU?available CUDA?available"))
        sb_log_add_fact(log, "cuda.available", sb_matches(cell, "Yes* True*") ? "true" : "false");
}

void sb_read_detectron2_environment(sb_log *log) {
    // The next message of a log begins with a bracket.
    while (log->line < log->line_count && *log->lines[log->line] != '[')
        read_line(log, sb_log_next_line(log));
}

static bool recognizes(sb_log *log) {
    return strstr(log->text, "-\nsys.platform  ") && !strstr(log->text, "Environment info:\n");
}

static sb_status read_log(sb_log *log) {
    while (log->line < log->line_count && !sb_starts_with(log->lines[log->line], "sys.platform  "))
        log->line++;
    sb_read_detectron2_environment(log);
    return SB_OK;
}

const sb_log_format sb_detectron2_environment = {"Detectron2 collect_env", .recognizes = recognizes, .read = read_log};
