#include "engine/train/detection.h"

#include "engine/kernels/transfer.h"

_Static_assert(sizeof(sb_labelled_box) == SB_BOX_FLOATS * sizeof(float), "a batch's boxes are read as these");

// By then the largest canvases have come up, or else they are so rare that recomputing for them costs nothing.
enum { MOST_SAMPLES_SURVEYED = 1 << 22 };

// Memory goes by area, but not exactly, so the runners-up are planned too.
typedef struct {
    sb_pass_kind kinds[SB_PLANNED_CANVASES];
    int count;
    sb_pass_kind least; // which batch norm may refuse
} shortlist;

static int64_t pixels_of(const sb_pass_kind *kind) {
    return kind->samples * kind->canvas[0] * kind->canvas[1];
}

static void consider(shortlist *list, sb_pass_kind kind) {
    if (list->count == 0 || pixels_of(&kind) < pixels_of(&list->least))
        list->least = kind;
    sb_pass_kind *smallest = list->kinds;
    for (sb_pass_kind *each = list->kinds; each < list->kinds + list->count; each++) {
        if (each->samples == kind.samples && each->canvas[0] == kind.canvas[0] && each->canvas[1] == kind.canvas[1])
            return;
        smallest = pixels_of(each) < pixels_of(smallest) ? each : smallest;
    }
    if (list->count < SB_PLANNED_CANVASES)
        list->kinds[list->count++] = kind;
    else if (pixels_of(&kind) > pixels_of(smallest))
        *smallest = kind;
}

static sb_status plan_all(sb_trainer *trainer, const shortlist *list) {
    sb_pass *pass;
    for (int i = 0; i < list->count; i++)
        SB_TRY(sb_trainer_pass(trainer, list->kinds[i], &pass));
    return sb_trainer_pass(trainer, list->least, &pass);
}

static sb_status survey_steps(sb_trainer *trainer, const sb_sampler *sampler, int64_t steps, sb_batch *outline) {
    sb_epoch_order order;
    SB_TRY(sb_epoch_order_allocate(sampler, &order));
    shortlist list = {0};
    for (int64_t step = 0; step < sb_min(steps, sb_divide_up(MOST_SAMPLES_SURVEYED, sampler->batch_size)); step++) {
        sb_outline_training_batch(sampler, step, &order, outline);
        for (int64_t shard = 0; shard < sb_shard_count(trainer, outline->count); shard++)
            consider(&list, sb_shard_kind(trainer, outline, shard));
    }
    sb_free(order.samples);
    return plan_all(trainer, &list);
}

static sb_status survey_tests(sb_trainer *trainer, const sb_sampler *sampler, sb_batch *outline) {
    shortlist list = {0};
    for (sb_data_split split = SB_TEST_SPLIT; split <= SB_VALIDATION_SPLIT; split++) {
        for (int64_t i = 0; i < sampler->dataset->split[split].count; i++) {
            sb_outline_test_batch(sampler, split, i, 1, outline);
            consider(&list, sb_test_kind(trainer, outline));
        }
    }
    return plan_all(trainer, &list);
}

static sb_status make_room(sb_trainer *trainer, const sb_sampler *sampler) {
    const sb_detector *detector = trainer->config->graph.detector;
    sb_extent most = sb_largest_canvas(sampler, SB_TRAIN_SPLIT);
    trainer->batch_pixels = sampler->batch_size * most.rows * most.columns;
    int64_t anchors = sb_lay_anchors(&detector->anchors, most.rows, most.columns).count;
    trainer->target_floats = sb_first_target_float(detector) +
                             sb_divide_up(sampler->batch_size, trainer->config->shards) * anchors * SB_TARGET_FLOATS;
    for (sb_data_split split = SB_TEST_SPLIT; split <= SB_VALIDATION_SPLIT; split++) {
        most = sb_largest_canvas(sampler, split);
        trainer->batch_pixels = sb_max(trainer->batch_pixels, most.rows * most.columns);
    }
    trainer->targets = sb_arena_allocate(&trainer->arena, trainer->target_floats, sizeof(float));
    if (!trainer->targets)
        return SB_NO_MEMORY;
    for (int64_t label = 0; label < detector->classes; label++)
        trainer->targets[label] = (float)label;
    return SB_OK;
}

sb_status sb_plan_canvases(sb_trainer *trainer, const sb_sampler *sampler, int64_t steps, bool evaluates) {
    SB_TRY(make_room(trainer, sampler));
    sb_batch outline;
    sb_status status = sb_batch_allocate(sampler, &outline);
    if (status == SB_OK)
        status = survey_steps(trainer, sampler, steps, &outline);
    if (status == SB_OK && evaluates)
        status = survey_tests(trainer, sampler, &outline);
    sb_batch_release(&outline);
    return status;
}

sb_status sb_feed_targets(sb_trainer *trainer, const sb_batch *batch, int64_t first, const sb_pass_kind *kind) {
    const sb_graph *graph = &trainer->config->graph;
    const sb_detector *detector = graph->detector;
    sb_anchors anchors = sb_lay_anchors(&detector->anchors, kind->canvas[0], kind->canvas[1]);
    int64_t most_boxes = graph->nodes[SB_LABEL_NODE].shape.size[0];
    const sb_labelled_box *boxes = (const sb_labelled_box *)batch->boxes + first * most_boxes;
    sb_target *targets = (sb_target *)(trainer->targets + sb_first_target_float(detector));
    for (int64_t i = 0; i < kind->samples; i++, boxes += most_boxes, targets += anchors.count)
        SB_TRY(sb_match_anchors(&anchors, &detector->matching, boxes, most_boxes, targets));
    sb_runner *runner = &trainer->runner;
    if (runner->backend->memory)
        return sb_device_copy(runner->backend, runner->region[SB_REGION_TARGETS], trainer->targets,
                              (char *)targets - (char *)trainer->targets, SB_TO_DEVICE);
    runner->region[SB_REGION_TARGETS] = trainer->targets;
    return SB_OK;
}

static sb_status fetch(sb_trainer *trainer, const sb_pass *pass, int64_t node, sb_arena *arena, const float **values) {
    sb_tensor tensor = sb_runner_tensor(&trainer->runner, &pass->program, pass->results[node]);
    SB_TRY(sb_fetch_tensor(trainer->runner.backend, arena, &tensor));
    *values = tensor.data;
    return SB_OK;
}

sb_status sb_collect_detections(sb_trainer *trainer, const sb_pass *pass, const sb_coco *truth, const sb_batch *batch,
                                sb_arena *arena, sb_text *found) {
    const sb_detector *detector = trainer->config->graph.detector;
    sb_head_outputs head = {.classes = detector->classes, batch->extents->rows, batch->extents->columns};
    for (int level = 0; level < SB_LEVELS; level++) {
        SB_TRY(fetch(trainer, pass, detector->logit_nodes[level], arena, &head.logits[level]));
        SB_TRY(fetch(trainer, pass, detector->offset_nodes[level], arena, &head.offsets[level]));
    }
    sb_anchors anchors = sb_lay_anchors(&detector->anchors, batch->rows, batch->columns);
    sb_scored_box *boxes;
    int64_t count;
    SB_TRY(sb_decode_detections(arena, &anchors, &detector->decoding, &head, &boxes, &count));

    const sb_coco_image *original = &truth->images[batch->first];
    float across = (float)original->columns / (float)head.columns, down = (float)original->rows / (float)head.rows;
    for (const sb_scored_box *each = boxes; each < boxes + count; each++) {
        sb_box box = each->box;
        sb_detection detection = {batch->first,  each->label,     each->score,  box.x0 * across,
                                  box.y0 * down, box.x1 * across, box.y1 * down};
        if (each->label < truth->class_count) // a model may have more classes than its data
            sb_text_append(found, &detection, sizeof detection);
    }
    return sb_text_status(found);
}

static void set_means(const sb_coco *truth, const sb_detection *found, int64_t count, sb_evaluation *result) {
    double scores = 0, areas = 0;
    for (int64_t i = 0; i < count; i++) {
        const sb_coco_image *image = &truth->images[found[i].image];
        scores += found[i].score;
        areas += ((double)found[i].x1 - found[i].x0) * ((double)found[i].y1 - found[i].y0) /
                 (double)(image->rows * image->columns);
    }
    sb_set_measure(result, SB_MEAN_SCORE, scores / (double)sb_max(count, 1));
    sb_set_measure(result, SB_MEAN_AREA, areas / (double)sb_max(count, 1));
}

sb_status sb_judge_detections(sb_trainer *trainer, const sb_coco *truth, const sb_text *shares, int count,
                              sb_evaluation *result) {
    sb_text *all = &trainer->detections;
    sb_text_clear(all);
    for (const sb_text *share = shares; share < shares + count; share++)
        sb_text_append(all, sb_text_string(share), (size_t)share->length);
    SB_TRY(sb_text_status(all));
    const sb_detection *found = (const sb_detection *)all->bytes;
    int64_t found_count = all->length / (int64_t)sizeof *found;
    set_means(truth, found, found_count, result);
    sb_coco_precision precision;
    SB_TRY(sb_coco_evaluate(truth, found, found_count, &precision));
    if (precision.ap < 0) // there is no box to find
        return SB_OK;
    sb_set_measure(result, SB_AP, precision.ap);
    sb_set_measure(result, SB_AP50, precision.ap50);
    sb_set_measure(result, SB_AP75, precision.ap75);
    return SB_OK;
}
