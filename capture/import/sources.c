#include "capture/import/sources.h"

#include <dirent.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/integers.h"
#include "capture/import/formats.h"
#include "capture/import/plain_text.h"
#include "capture/import/privacy.h"
#include "capture/import/scan.h"

static sb_status refuse(sb_arena *arena, const char *path, const char *problem) {
    const char *names = "";
    for (const sb_log_format *const *format = sb_log_formats; *format; format++)
        names = sb_arena_format(arena, "%s%s%s", names, *names ? ", " : "", (*format)->name);
    return SB_FAIL(SB_INVALID, "%s %s; the known formats are: %s", path, problem, names);
}

static int rank_of(const sb_log_format *format) {
    int rank = 0;
    while (sb_log_formats[rank] != format)
        rank++;
    return rank;
}

static sb_status read_as(sb_sources *self, const sb_log *file, const sb_log_format *format) {
    sb_log *log = sb_arena_allocate(&self->arena, 1, sizeof *log);
    if (!log)
        return SB_NO_MEMORY;
    *log = *file;
    log->format = format;
    log->line = 0;
    sb_log_add_launch(log);
    SB_TRY(sb_arena_status(&self->arena));
    SB_TRY(format->read(log));
    for (sb_launch *launch = log->launch; launch; launch = launch->previous)
        sb_values_settle(&launch->values);

    sb_log **place = &self->logs;
    while (*place && rank_of((*place)->format) <= rank_of(format))
        place = &(*place)->next;
    log->next = *place;
    *place = log;
    return sb_arena_status(&self->arena);
}

// Counts the file in *known if it has a format.
static sb_status read_file(sb_sources *self, const char *path, bool asked_for, int *known) {
    for (const sb_log *log = self->logs; log; log = log->next) {
        if (sb_is_same_file(log->path, path)) {
            ++*known;
            return SB_OK;
        }
    }
    const char *slash = strrchr(path, '/');
    sb_log file = {&self->arena, &self->remarks, .path = path, .name = slash ? slash + 1 : path,
                   .asked_for = asked_for};
    SB_TRY(sb_log_load(&file));
    bool has_framework = false, has_format = false;
    for (const sb_log_format *const *format = sb_log_formats; *format && file.line_count > 0; format++) {
        file.line = 0;
        if ((has_framework && (*format)->framework) || !(*format)->recognizes(&file))
            continue;
        has_format = true;
        has_framework |= (*format)->framework != NULL;
        sb_status status = read_as(self, &file, *format);
        // Options that nobody asked for are not worth losing the results over.
        if (status == SB_INVALID && !asked_for && !(*format)->unit)
            SB_WARN(&file, "%s was left out: %s", file.name, sb_last_error());
        else
            SB_TRY(status);
    }
    if (has_format)
        sb_find_users(&self->arena, file.text, &self->users);
    if (asked_for && file.line_count == 0)
        return refuse(&self->arena, path, "is empty, or is not text");
    *known += has_format;
    return SB_OK;
}

// Code and prose may quote a log.
static int may_be_log(const struct dirent *entry) {
    return !sb_matches_any_case(entry->d_name, ".* *.py *.ipynb *.sh *.md *.rst *.html *.pth *.pt *.pkl *.ckpt *.bin");
}

static sb_status read_folder(sb_sources *self, const char *folder) {
    struct dirent **entries;
    int count = scandir(folder, &entries, may_be_log, alphasort), known = 0;
    if (count < 0)
        return SB_FAIL_ERRNO("cannot read %s", folder);
    sb_status status = SB_OK;
    bool has_folders = false;
    for (int i = 0; i < count; i++) {
        const char *path =
            sb_arena_format(&self->arena, "%s%s%s", folder, sb_ends_with(folder, "/") ? "" : "/", entries[i]->d_name);
        has_folders |= sb_is_folder(path);
        if (status == SB_OK && sb_is_regular_file(path))
            status = read_file(self, path, false, &known);
        free(entries[i]);
    }
    free(entries);
    if (status != SB_OK || known > 0)
        return status;
    return refuse(&self->arena, folder,
                  has_folders ? "holds no file of a known format (the folders in it are not searched: name one run's)"
                              : "holds no file of a known format");
}

static bool has_options(const sb_sources *self, const char *framework) {
    for (const sb_log *log = self->logs; log; log = log->next)
        if (log->asked_for && !log->format->unit && log->format->framework &&
            sb_equal(log->format->framework, framework))
            return true;
    return false;
}

static sb_status read_options_beside(sb_sources *self, const sb_log *log) {
    const sb_log_format *format = log->format;
    const char *folder = sb_parent_path(&self->arena, log->path);
    for (int i = 0, known = 0; i < SB_COUNT(format->beside) && format->beside[i]; i++) {
        const char *path = sb_resolve_path(&self->arena, folder, format->beside[i]);
        if (sb_is_regular_file(path) && !has_options(self, format->framework))
            SB_TRY(read_file(self, path, false, &known));
    }
    return SB_OK;
}

sb_status sb_sources_read(sb_sources *sources, const sb_import_request *request) {
    for (int i = 0; i < request->path_count; i++) {
        const char *path = request->paths[i];
        int known = sb_is_folder(path);
        SB_TRY(known ? read_folder(sources, path) : read_file(sources, path, true, &known));
        if (!known)
            return refuse(&sources->arena, path, "is in no known format");
    }
    for (const sb_log *log = sources->logs; log; log = log->next)
        SB_TRY(read_options_beside(sources, log));
    for (const sb_log *log = sources->logs; log; log = log->next)
        if (sb_is_same_file(log->path, request->output))
            return SB_FAIL(SB_INVALID, "%s is one of the files to import; choose another name with -o", log->path);
    if (!sources->logs) // only broken options
        return SB_FAIL(SB_INVALID, "%s", sb_last_error());
    return sb_arena_status(&sources->arena);
}
