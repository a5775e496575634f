// The parts of sb_dataset_load. Private to engine/data/.
#pragma once

#include "engine/data/dataset.h"

// Each fills in the sources, the classes, and for classification the sample's shape.
sb_status sb_load_idx(const sb_data_config *config, sb_dataset *dataset) SB_MUST_USE;
sb_status sb_load_shapes(const sb_data_config *config, sb_dataset *dataset) SB_MUST_USE;
sb_status sb_load_folder(const sb_data_config *config, sb_dataset *dataset) SB_MUST_USE;
sb_status sb_load_coco(const sb_data_config *config, sb_dataset *dataset) SB_MUST_USE;

// coco_layout.c

// Each split's JSON file, or NULL.
sb_status sb_find_coco_annotations(sb_dataset *dataset, const char *paths[SB_SPLIT_COUNT]) SB_MUST_USE;
// Of a source with its annotations and their path, fills in the paths and names of its files.
sb_status sb_find_coco_images(sb_dataset *dataset, sb_data_split split) SB_MUST_USE;

// sample_files.c

// Of a source with the paths and names of its files, fills in their digests and extents, and the reader.
sb_status sb_scan_files(sb_dataset *dataset, sb_source *source) SB_MUST_USE;
// Then, once it has its labels, the digests of its records.
sb_status sb_describe_files(sb_dataset *dataset, sb_source *source) SB_MUST_USE;
// Decodes each of a split's files once, if it has files.
sb_status sb_try_decoding(sb_dataset *dataset, sb_data_split split) SB_MUST_USE;

// splits.c. Makes the splits of the sources, and holds out what the config asks for or the data lacks.
sb_status sb_make_splits(const sb_data_config *config, uint64_t seed, sb_dataset *dataset) SB_MUST_USE;

// dataset.c

// Finishes the hash into hex that lives in the dataset.
sb_status sb_dataset_keep_digest(sb_dataset *dataset, sb_sha256 *sha, const char **hex) SB_MUST_USE;
// Adds a sample's label, or its boxes, to the hash.
void sb_hash_labels(sb_sha256 *sha, const sb_source *source, int32_t sample);
// Fills in the digest of the source's record of labels.
sb_status sb_describe_labels(sb_dataset *dataset, sb_source *source) SB_MUST_USE;
// Samples' hashes are summed, so that a verdict can tell a reordered copy of a data set from a changed one.
void sb_keep_unordered_digest(sb_dataset *dataset, sb_source *source, uint64_t sum);
// `contents` is what data.path should hold.
sb_status sb_check_data_path(const sb_data_config *config, const char *contents) SB_MUST_USE;
// What to add to an error about something that is missing there.
const char *sb_path_advice(const sb_data_config *config);

#define SB_WARN_OF_DATA(dataset, ...)                                                                                  \
    sb_entries_add(&(dataset)->arena, &(dataset)->warnings,                                                            \
                   (sb_entry){sb_arena_format(&(dataset)->arena, __VA_ARGS__), ""})
