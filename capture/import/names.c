#include "capture/import/names.h"

#include "base/integers.h"
#include "capture/import/scan.h"
#include "capture/record.h"

bool sb_names_cost(const char *name) {
    return sb_matches_any_case(name, "time *[_/.-]time time[_/.-]* *[_/]time[_/]* *runtime* *timestamp* *timing* "
                                     "*elapsed* *duration* *latency* *walltime* *seconds *[_/]sec *[_/]secs *_ms "
                                     "eta eta_* *per_sec* *[/_]s *speed* *throughput* fps *[_/]fps mfu *[_/]mfu "
                                     "*flos *flops* *gpu_util* data "
                                     "mem *[_/.-]mem *mem_* *memory* max?mem DeviceStatsMonitor*") &&
           !strcasestr(name, "loss") && !sb_matches(name, "*A[PR][_-]* *map_s"); // of small objects, or of a class
}

// In super-resolution, lr is also the low one.
bool sb_names_rate(const char *name) {
    return sb_matches_any_case(name, "lr lr[0-9_/-]* *[_/]lr *[_/]lr[0-9] *learning_rate*") &&
           !sb_matches_any_case(name, "*loss* *psnr* *ssim*");
}

bool sb_names_evaluation(const char *name) {
    return sb_matches_any_case(name, "val[_/]* valid[_/]* validation[_/]* eval[_/]* test[_/]* *[_/]val *[_/]val[_/]* "
                                     "metrics/* *bbox/A[PR]* *segm/A[PR]* *keypoints/A[PR]* *box_proposals/* "
                                     "*sem_seg/* *panoptic_seg/*");
}

typedef struct {
    const char *role, *patterns;
} rule;

// YOLO's options, most of them for prediction and export. Under a user's own key, such a word may mean anything.
static const rule yolo_rules[] = {
    {SB_ROLE_EVALUATION, "conf iou max_det split half dnn agnostic_nms augment val noval notest"},
    {SB_ROLE_MOSAIC, "close_mosaic " SB_MOSAIC_OFF_AT},
    {SB_ROLE_PLACEMENT, "*_dir log_* show* patience hyp mode bucket upload_dataset bbox_interval "
                        "artifact_alias source vid_stride stream_buffer retina_masks embed line_* hide_* boxes format "
                        "keras optimize int8 dynamic simplify opset workspace nms tracker"},
    {0},
};

// Detectron2's keys are in capitals.
static const rule setting_rules[] = {
    {SB_ROLE_EVALUATION, "eval_seed val_seed test_seed"},
    {SB_ROLE_SEED, "SEED seed *_seed seed_everything"},
    {SB_ROLE_PLACEMENT, "OUTPUT_DIR VIS_PERIOD VERSION GLOBAL.HACK *CHECKPOINT_PERIOD *EVAL_PERIOD *EXPECTED_RESULTS"},
    // What is held out is missing from the training.
    {SB_ROLE_INPUTS, "val_split* val_size val_ratio val_frac* val_pct val_percent* val_fold* test_split* test_size "
                     "test_ratio test_frac* test_pct test_percent* test_fold*"},
    {SB_ROLE_EVALUATION, "TEST.* *.TEST *_TEST val_* eval_batch* test_* model_ema*"},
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
                     "perspective flipud fliplr bgr mosaic mixup* cutmix* copy_paste* *augment* *erasing"},
    {SB_ROLE_BATCH, "SOLVER.IMS_PER_BATCH batch *batch_size nbs accumulate* iterations_per_epoch"},
    {SB_ROLE_LENGTH, "SOLVER.MAX_ITER epochs max_epochs num_train_epochs max_steps max_iter time"},
    {SB_ROLE_RATE, "SOLVER.BASE_LR lr lr0 learning_rate base_lr"},
    {SB_ROLE_SCHEDULE, "SOLVER.BASE_LR_END SOLVER.LR_* SOLVER.WARMUP_* SOLVER.STEPS SOLVER.GAMMA SOLVER.NUM_DECAYS "
                       "SOLVER.RESCALE_INTERVAL lrf lr_* cos_lr linear_lr warmup_epochs warmup_bias_lr warmup_steps"},
    {SB_ROLE_OPTIMIZER, "SOLVER.* *momentum *weight_decay beta? betas eps *clip*"},
    {SB_ROLE_MODEL, "MODEL.* box cls dfl obj pose kobj *_pw iou_t anchor_t anchors fl_gamma label_smoothing *dropout* "
                    "hidden* *_layers *mask_ratio overlap_mask noautoanchor quad"},
    // Where results go and how they are shown.
    {SB_ROLE_PLACEMENT, "name run_name exp*_name project project_name *_project exist_ok output output_path out outdir "
                        "*out*_dir *save*_dir *log*_dir *checkpoint*_dir *ckpt*_dir *result*_dir *cache_dir work_dir "
                        "run_dir exp*_dir default_root_dir logdir save* nosave log_every* log_freq* log_interval "
                        "log_step* log_level log_file log_path log_model logging_* logger print_freq eval_steps "
                        "eval_period verbose *plots profile visualize cache* resume start_epoch wandb* neptune* "
                        "comet* hf_private hf_*_id mmdet_tags notes tags run_id job_id dist_url gpu local_rank "
                        "global_rank node_rank"},
    {0},
};

// The first rule that fits the key or its last part decides. NULL if none does.
static const char *role_by(const rule *rules, const char *key) {
    const char *dot = strrchr(key, '.');
    while (rules->role && !sb_matches(key, rules->patterns) && !(dot && sb_matches(dot + 1, rules->patterns)))
        rules++;
    return rules->role;
}

const char *sb_role_of_setting(const char *framework, const char *key, const char *value) {
    if (sb_names_secret(key) && !sb_matches(value, "true false"))
        return SB_ROLE_PLACEMENT;
    if (sb_equal(key, "model") && sb_ends_with(value, ".pt"))
        return SB_ROLE_WEIGHTS;
    const char *role = sb_equal(framework, "YOLO") ? role_by(yolo_rules, key) : NULL;
    role = role ? role : role_by(setting_rules, key);
    return role ? role : SB_ROLE_OTHER;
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
