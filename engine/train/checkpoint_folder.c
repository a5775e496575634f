#include "engine/train/checkpoint_folder.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/drafts.h"
#include "base/files.h"
#include "capture/reader.h"

#define SUFFIX ".safetensors"

enum { TAG_DIGITS = 8, MOST_STEP_DIGITS = 13 };

sb_status sb_checkpoint_folder_start(sb_checkpoint_folder *folder, const char *run_path, sb_digest experiment) {
    int length = (int)(strlen(run_path) - (sb_ends_with(run_path, ".db") ? strlen(".db") : 0));
    folder->path = sb_arena_format(&folder->arena, "%.*s.checkpoints", length, run_path);
    folder->experiment = experiment;
    return sb_arena_status(&folder->arena);
}

void sb_checkpoint_folder_release(sb_checkpoint_folder *folder) {
    sb_arena_release(&folder->arena);
}

// Of the chain, only as much counts as each step has on record.
static sb_status make_path(sb_checkpoint_folder *folder, int64_t steps, const sb_digest *chain, const char **path) {
    sb_sha256 sha = sb_sha256_start();
    sb_sha256_add(&sha, &folder->experiment, sizeof folder->experiment);
    sb_sha256_add(&sha, chain, sizeof(uint64_t));
    sb_digest tag = sb_sha256_finish(&sha);
    *path = sb_arena_format(&folder->arena, "%s/%06lld-%.*s" SUFFIX, folder->path, (long long)steps, TAG_DIGITS,
                            sb_digest_hex(&tag).text);
    return sb_arena_status(&folder->arena);
}

// From the first `length` bytes of a name; 0 if they are not a checkpoint's.
static int64_t steps_in(const char *name, size_t length) {
    size_t digits = strspn(name, "0123456789"), end = digits + 1 + TAG_DIGITS;
    bool fits = digits > 0 && digits <= MOST_STEP_DIGITS && length == end + strlen(SUFFIX) && name[digits] == '-' &&
                strspn(name + digits + 1, "0123456789abcdef") == TAG_DIGITS && sb_starts_with(name + end, SUFFIX);
    return fits ? strtoll(name, NULL, 10) : 0;
}

static sb_status note_own(sb_checkpoint_folder *folder, sb_checkpoint_file file) {
    if (!sb_arena_reserve(&folder->arena, &folder->own, &folder->capacity, folder->count + 1, sizeof file))
        return SB_NO_MEMORY;
    int64_t at = folder->count++;
    for (; at > 0 && folder->own[at - 1].steps > file.steps; at--)
        folder->own[at] = folder->own[at - 1];
    folder->own[at] = file;
    return SB_OK;
}

static sb_status look_at(sb_checkpoint_folder *folder, sb_run *run, const char *name) {
    sb_checkpoint_file file = {.steps = steps_in(name, strlen(name))};
    if (file.steps == 0)
        return SB_OK;
    if (run && file.steps <= run->steps) {
        sb_step_record last;
        SB_TRY(sb_run_read_step(run, file.steps - 1, &folder->arena, &last));
        SB_TRY(make_path(folder, file.steps, &last.chain, &file.path));
        if (sb_equal(file.path + strlen(folder->path) + 1, name))
            return note_own(folder, file);
    }
    folder->stranger_count++;
    return SB_OK;
}

sb_status sb_find_checkpoints(sb_checkpoint_folder *folder, sb_run *run) {
    if (!sb_is_folder(folder->path))
        return SB_OK;
    DIR *listing = opendir(folder->path);
    if (!listing)
        return SB_FAIL_ERRNO("cannot read %s", folder->path);
    sb_status status = SB_OK;
    for (const struct dirent *entry; status == SB_OK && (entry = readdir(listing));)
        status = look_at(folder, run, entry->d_name);
    closedir(listing);
    return status;
}

sb_status sb_add_checkpoint(sb_checkpoint_folder *folder, int64_t steps, sb_digest chain, const sb_trainer *trainer,
                            const sb_best *best) {
    sb_checkpoint_file file = {.steps = steps};
    SB_TRY(make_path(folder, steps, &chain, &file.path));
    // Not the folders above it: made anew, they would be in the way of a mount that comes back.
    if (mkdir(folder->path, 0777) != 0 && !sb_is_folder(folder->path))
        return SB_FAIL_ERRNO("cannot make the folder %s", folder->path);
    SB_TRY(sb_checkpoint_save(file.path, &(sb_checkpoint_label){folder->experiment, steps, chain}, trainer, best));
    SB_TRY(note_own(folder, file));
    while (folder->count > trainer->config->keep_checkpoints) {
        unlink(folder->own[0].path);
        memmove(folder->own, folder->own + 1, (size_t)--folder->count * sizeof file);
    }
    return SB_OK;
}

void sb_remove_checkpoints_after(sb_checkpoint_folder *folder, int64_t steps) {
    while (folder->count > 0 && folder->own[folder->count - 1].steps > steps)
        unlink(folder->own[--folder->count].path);
}

static void sweep(const sb_checkpoint_folder *folder, bool only_drafts) {
    DIR *listing = opendir(folder->path);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (steps_in(name, sb_drafted_length(name)) > 0 || (!only_drafts && steps_in(name, strlen(name)) > 0))
            unlinkat(dirfd(listing), name, 0);
    }
    closedir(listing);
}

void sb_remove_checkpoint_drafts(const sb_checkpoint_folder *folder) {
    sweep(folder, true);
}

void sb_remove_all_checkpoints(const sb_checkpoint_folder *folder) {
    sweep(folder, false);
}
