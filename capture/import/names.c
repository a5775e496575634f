#include "capture/import/names.h"

#include "base/integers.h"
#include "capture/import/scan.h"
#include "capture/record.h"

bool sb_names_cost(const char *name) {
    return sb_matches_any_case(name, "time *[_/.-]time time[_/.-]* *_time_* *runtime* *timestamp* *elapsed* *duration* "
                                     "eta eta_* *per_sec* *[/_]s *speed* *throughput* *flos *flops* data "
                                     "mem *[_/.-]mem *mem_* *memory* max?mem DeviceStatsMonitor*") &&
           !strcasestr(name, "loss");
}

bool sb_names_rate(const char *name) {
    return sb_matches_any_case(name, "lr lr[0-9_/-]* *[_/]lr *[_/]lr[0-9] *learning_rate*");
}

bool sb_names_evaluation(const char *name) {
    return sb_matches_any_case(name, "val[_/]* valid[_/]* validation[_/]* eval[_/]* test[_/]* *[_/]val *[_/]val[_/]* "
                                     "metrics/* *bbox/A[PR]* *segm/A[PR]* *keypoints/A[PR]* *box_proposals/* "
                                     "*sem_seg/* *panoptic_seg/*");
}

typedef struct {
    const char *role, *patterns;
} rule;

// The first rule that fits the key or its last part decides. Detectron2's keys are in capitals.
static const rule setting_rules[] = {
    {SB_ROLE_SEED, "SEED seed *_seed"},
    {SB_ROLE_PLACEMENT, "OUTPUT_DIR VIS_PERIOD VERSION GLOBAL.HACK *CHECKPOINT_PERIOD *EVAL_PERIOD *EXPECTED_RESULTS"},
    {SB_ROLE_EVALUATION, "TEST.* *.TEST *_TEST conf iou max_det split half dnn agnostic_nms augment val noval notest "
                         "val_* eval_batch* test_* model_ema*"},
    {SB_ROLE_WEIGHTS, "MODEL.WEIGHTS weights weights_backbone pretrained* init_checkpoint model_name_or_path"},
    {SB_ROLE_PROGRAM, "MODEL.META_ARCHITECTURE MODEL.*.NAME MODEL.*_ON MODEL.*.DEPTH MODEL.*.NORM model model.name "
                      "model_name arch backbone cfg task freeze optimizer optimizer.name opt adam _target_"},
    {SB_ROLE_OTHER, "*.name"},
    {SB_ROLE_DEVICE, "MODEL.DEVICE device accelerator"},
    {SB_ROLE_KERNELS, "CUDNN_BENCHMARK *benchmark deterministic use_deterministic_algorithms compile"},
    {SB_ROLE_PRECISION, "SOLVER.AMP.* FLOAT32_PRECISION amp *.amp.enabled fp16 bf16 tf32 precision"},
    {SB_ROLE_SHARDS, "SOLVER.REFERENCE_WORLD_SIZE world_size sync_bn devices gpus num_nodes strategy"},
    {SB_ROLE_WORKERS, "DATALOADER.NUM_WORKERS workers num_workers"},
    {SB_ROLE_SAMPLES, "DATALOADER.* shuffle rect image_weights aspect_ratio_group_factor"},
    {SB_ROLE_INPUTS, "DATASETS.* INPUT.* MODEL.PIXEL_* data data_path data_dir data_root dataset fraction classes "
                     "single_cls imgsz img_size image_size *crop_size multi_scale hsv_? degrees translate scale shear "
                     "perspective flipud fliplr bgr mosaic close_mosaic mixup* cutmix* copy_paste* *augment* *erasing"},
    {SB_ROLE_BATCH, "SOLVER.IMS_PER_BATCH batch *batch_size nbs accumulate* iterations_per_epoch"},
    {SB_ROLE_LENGTH, "SOLVER.MAX_ITER epochs max_epochs num_train_epochs max_steps max_iter time"},
    {SB_ROLE_RATE, "SOLVER.BASE_LR lr lr0 learning_rate base_lr"},
    {SB_ROLE_SCHEDULE, "SOLVER.BASE_LR_END SOLVER.LR_* SOLVER.WARMUP_* SOLVER.STEPS SOLVER.GAMMA SOLVER.NUM_DECAYS "
                       "SOLVER.RESCALE_INTERVAL lrf lr_* cos_lr linear_lr warmup_epochs warmup_bias_lr warmup_steps"},
    {SB_ROLE_OPTIMIZER, "SOLVER.* *momentum *weight_decay beta? betas eps *clip*"},
    {SB_ROLE_MODEL, "MODEL.* box cls dfl obj pose kobj *_pw iou_t anchor_t anchors fl_gamma label_smoothing *dropout* "
                    "hidden* *_layers *mask_ratio overlap_mask noautoanchor quad"},
    // Where results go and how they are shown, and Ultralytics' options for prediction and export.
    {SB_ROLE_PLACEMENT, "name run_name exp*_name project* *_project exist_ok *_dir output output_path out outdir "
                        "logdir save* nosave log_* logging_* logger print_freq eval_steps eval_period verbose *plots "
                        "show* profile visualize patience cache* resume start_epoch hyp mode bucket upload_dataset "
                        "bbox_interval artifact_alias wandb* neptune* comet* hf_private hf_*_id mmdet_tags notes tags "
                        "run_id job_id dist_url gpu local_rank global_rank node_rank source vid_stride stream_buffer "
                        "retina_masks embed line_* hide_* boxes format keras optimize int8 dynamic simplify opset "
                        "workspace nms tracker"},
};

const char *sb_role_of_setting(const char *key, const char *value) {
    const char *dot = strrchr(key, '.');
    if (sb_names_secret(key) && !sb_matches(value, "true false"))
        return SB_ROLE_PLACEMENT;
    if (sb_equal(key, "model") && sb_ends_with(value, ".pt"))
        return SB_ROLE_WEIGHTS;
    for (int i = 0; i < SB_COUNT(setting_rules); i++)
        if (sb_matches(key, setting_rules[i].patterns) || (dot && sb_matches(dot + 1, setting_rules[i].patterns)))
            return setting_rules[i].role;
    return SB_ROLE_OTHER;
}

const char *sb_role_of_fact(const char *key) {
    static const rule rules[] = {
        {SB_ROLE_KERNELS, "gpu cpu cpu.capability torch cuda cuda.available cudnn"},
        {SB_ROLE_SHARDS, "world_size"},
        {SB_ROLE_LIBRARY, "library.*"},
    };
    for (int i = 0; i < SB_COUNT(rules); i++)
        if (sb_matches(key, rules[i].patterns))
            return rules[i].role;
    return SB_ROLE_MACHINE;
}

bool sb_names_secret(const char *key) {
    const char *dot = strrchr(key, '.');
    return sb_matches_any_case(dot ? dot + 1 : key,
                               "*token *secret *secret?key *password *passwd *credential *credentials *apikey *api?key "
                               "*access?key *access?key?id *private?key *wandb?key *auth?key *webhook* entity "
                               "*[_-]entity user *user?name *username author *email host hostname");
}
