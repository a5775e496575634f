// A config, with an override on each line of a second file called "set". One that is accepted goes as far as a training
// would before it takes memory: data, batches, the graph and a step's plan.
#include "engine/graph/pass.h"
#include "tests/fuzz/batches.h"
#include "tests/fuzz/target.h"

enum { MOST_OVERRIDES = 8, MOST_SAMPLES = 128, MOST_NODES = 200, CLASSES = 3 };

static void plan_step(const sb_config *config, const sb_dataset *dataset) {
    static sb_backend *backend;
    if (!backend)
        MUST(sb_cpu_backend(sb_isa_best(), 1, &backend));
    sb_pass pass = {.kind = {.samples = config->batch_size, .batch_samples = config->batch_size, .training = true}};
    for (int axis = 0; config->graph.detector && axis < 2; axis++)
        pass.kind.canvas[axis] = pass.kind.batch_canvas[axis] = dataset->sample.size[axis];
    if (ACCEPTS(sb_write_pass(&config->graph, &pass)))
        ACCEPTS(sb_program_plan(&pass.program, backend, NULL));
    sb_program_release(&pass.program);
}

static void build_model(sb_config *config, const sb_dataset *dataset) {
    sb_graph *graph = &config->graph;
    if (ACCEPTS(sb_build_model(&config->arena, &config->model, dataset, (uint64_t)config->seed, graph)) &&
        ACCEPTS(sb_check_groups(&config->arena, &config->optimizer, graph)) && graph->node_count <= MOST_NODES)
        plan_step(config, dataset);
}

// Only generated data is loaded, since a path may name any folder of this machine.
static void prepare(sb_config *config) {
    const sb_data_config *data = &config->data;
    sb_dataset dataset = {.task = data->task, .sample = SB_SHAPE(32, 32, 3), .classes = CLASSES, .most_boxes = 1};
    if (data->format != SB_FORMAT_SHAPES || data->samples + data->test_samples > 2 * MOST_SAMPLES ||
        data->size[0] * data->size[1] > 64 * 64) {
        build_model(config, &dataset);
    } else if (ACCEPTS(sb_dataset_load(data, (uint64_t)config->seed, (sb_data_listener){0}, &dataset))) {
        make_batches(config, &dataset);
        build_model(config, &dataset);
    }
    sb_dataset_release(&dataset);
}

static void run(fuzz_input input) {
    unpack_folder(input, "config.yaml");
    sb_text lines = {0};
    if (sb_path_exists(FOLDER "/set"))
        MUST(sb_read_file(FOLDER "/set", INT32_MAX, &lines));
    const char *overrides[MOST_OVERRIDES];
    int count = 0;
    for (char *rest = lines.bytes; rest && *rest && count < MOST_OVERRIDES;)
        overrides[count++] = strsep(&rest, "\n");
    sb_config config;
    if (ACCEPTS(sb_config_load(FOLDER "/config.yaml", overrides, count, &config)))
        prepare(&config);
    sb_config_release(&config);
    sb_text_release(&lines);
}

const fuzz_target fuzz_config = {"config", run};
