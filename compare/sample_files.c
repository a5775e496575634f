#include "compare/sample_files.h"

#include <inttypes.h>

#include "base/integers.h"
#include "capture/file_changes.h"
#include "compare/differences.h"

enum { MOST_LISTED = 20 }; // of each kind of change in each split

static const char *describe_file(sb_arena *arena, const sb_file_changes *copies, const sb_file_change *change, int side,
                                 const char *name) {
    if (change->number[side] < 0)
        return NULL;
    const sb_sample_file *file = &copies->files[side][change->number[side]];
    const char *value =
        change->kind == SB_FILE_MOVED
            ? sb_arena_format(arena, "sample %lld", (long long)change->number[side])
            : sb_arena_format(arena, "%016" PRIx64, change->kind == SB_FILE_LABELS ? file->labels : file->content);
    return !*file->path || sb_equal(file->path, name) ? value : sb_arena_format(arena, "%s as %s", value, file->path);
}

static sb_difference describe_change(sb_arena *arena, const char *split, const sb_file_changes *copies,
                                     const sb_file_change *change) {
    int side = change->number[0] < 0 || (change->number[1] >= 0 && !*copies->files[0][change->number[0]].path);
    const char *name = sb_name_sample_file(arena, copies->files[side], change->number[side]);
    const char *role = sb_role_of_data(split, change->kind == SB_FILE_MOVED);
    const char *key =
        sb_arena_format(arena, "%s%s file %s", change->kind == SB_FILE_LABELS ? "labelling of " : "", split, name);
    return (sb_difference){
        "data",
        key,
        {describe_file(arena, copies, change, 0, name), describe_file(arena, copies, change, 1, name)},
        role,
        ""};
}

static void list_changes(sb_verdict *verdict, const char *split, const sb_file_changes *copies, sb_differences *list) {
    sb_arena *arena = &verdict->arena;
    int64_t listed = 0;
    for (int64_t kind = 0, first = 0; kind < SB_FILE_CHANGE_KINDS; first += copies->of_kind[kind++])
        for (int64_t i = 0; i < sb_min(copies->of_kind[kind], MOST_LISTED); i++, listed++)
            sb_differences_add(arena, list, describe_change(arena, split, copies, &copies->changes[first + i]));
    if (listed < copies->change_count)
        sb_lines_add(arena, &verdict->coverage,
                     sb_arena_format(arena, "of the %lld %s files that differ, %lld are listed",
                                     (long long)copies->change_count, split, (long long)listed));
}

// Labels have a record of their own.
static bool is_split_equal(const sb_run_header *a, const sb_run_header *b, const char *split) {
    for (const sb_data_record *mine = a->data; mine < a->data + a->data_count; mine++) {
        const sb_data_record *theirs = sb_find_data(b, mine->name);
        if (sb_equal(mine->split, split) && (!theirs || !sb_equal(mine->sha256, theirs->sha256)))
            return false;
    }
    return true;
}

static sb_status compare_lists(sb_verdict *verdict, const sb_data_record *const data[2], sb_differences *list) {
    sb_file_changes *copies = sb_arena_allocate(&verdict->arena, 1, sizeof *copies);
    if (!copies)
        return SB_NO_MEMORY;
    for (int side = 0; side < 2; side++) {
        copies->file_count[side] = data[side]->samples;
        SB_TRY(sb_run_read_files(verdict->run[side], data[side], &verdict->arena, &copies->files[side]));
    }
    SB_TRY(sb_find_file_changes(&verdict->arena, copies));
    list_changes(verdict, data[0]->split, copies, list);
    if (sb_equal(data[0]->split, "train"))
        verdict->training_files = copies;
    return SB_OK;
}

sb_status sb_compare_sample_files(sb_verdict *verdict) {
    const sb_run_header *a = &verdict->run[0]->header, *b = &verdict->run[1]->header;
    sb_differences before = verdict->differences, list = {0};
    int64_t next = 0;
    for (; next < before.count && sb_equal(before.items[next].section, "config"); next++)
        sb_differences_add(&verdict->arena, &list, before.items[next]);
    for (int64_t i = 0; i < a->data_count; i++) {
        const sb_data_record *const data[2] = {&a->data[i], sb_find_data(b, a->data[i].name)};
        if (data[1] && data[0]->lists_files && data[1]->lists_files && !is_split_equal(a, b, data[0]->split))
            SB_TRY(compare_lists(verdict, data, &list));
    }
    for (; next < before.count; next++)
        sb_differences_add(&verdict->arena, &list, before.items[next]);
    verdict->differences = list;
    return sb_arena_status(&verdict->arena);
}

static bool has_other_classes(const sb_differences *list) {
    for (const sb_difference *item = list->items; item < list->items + list->count; item++)
        if (sb_starts_with(item->key, SB_CLASS_KEY) && sb_equal(item->role, SB_ROLE_TRAIN_CONTENT))
            return true;
    return false;
}

const char *sb_count_other_files(sb_verdict *verdict, const char *reason) {
    static const char *const words[][2] = {[SB_FILE_ONLY_IN_FIRST] = {"is only in ", "are only in "},
                                           [SB_FILE_ONLY_IN_SECOND] = {"is only in ", "are only in "},
                                           [SB_FILE_CONTENT] = {"has other content", "have other content"},
                                           [SB_FILE_LABELS] = {"has other labels", "have other labels"},
                                           [SB_FILE_MOVED] = {"has another place", "have other places"}};
    const char *separator = "; ";
    if (verdict->training_files && has_other_classes(&verdict->differences))
        reason = sb_arena_format(&verdict->arena, "%s; the classes differ", reason);
    for (int kind = 0; verdict->training_files && kind < SB_FILE_CHANGE_KINDS; kind++) {
        long long count = verdict->training_files->of_kind[kind];
        if (count == 0)
            continue;
        const char *run = kind <= SB_FILE_ONLY_IN_SECOND ? verdict->run[kind == SB_FILE_ONLY_IN_SECOND]->path : "";
        reason = sb_arena_format(&verdict->arena, "%s%s%lld file%s %s%s", reason, separator, count,
                                 count > 1 ? "s" : "", words[kind][count > 1], run);
        separator = ", ";
    }
    return reason;
}

static bool is_in_batch(const sb_step_record record[2], const sb_file_change *change) {
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; record[side].samples && i < record[side].sample_count; i++)
            if (record[side].samples[i] == change->number[side])
                return true;
    return false;
}

void sb_cite_files_of_batch(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding) {
    const sb_file_changes *copies = verdict->training_files;
    sb_arena *arena = &verdict->arena;
    // With files missing, the batches part wherever the numbers have shifted.
    if (!copies || copies->file_count[0] != copies->file_count[1])
        return;
    sb_differences evidence = {0};
    for (int64_t i = 0; i < copies->change_count && evidence.count < MOST_LISTED; i++)
        if (is_in_batch(record, &copies->changes[i]))
            sb_differences_add(arena, &evidence, describe_change(arena, "train", copies, &copies->changes[i]));
    int64_t in_batch = evidence.count;
    if (in_batch > 0 && in_batch < copies->change_count)
        finding->observed =
            sb_arena_format(arena, "%s The files of this batch come first in the evidence.", finding->observed);
    for (int64_t i = 0; i < finding->evidence.count; i++) {
        int64_t same = 0;
        while (same < in_batch && !sb_equal(evidence.items[same].key, finding->evidence.items[i].key))
            same++;
        if (same == in_batch)
            sb_differences_add(arena, &evidence, finding->evidence.items[i]);
    }
    finding->evidence = evidence;
}
