#include "capture/import/sources.h"

#include <dirent.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/integers.h"
#include "base/yaml.h"
#include "capture/import/formats.h"
#include "capture/import/plain_text.h"
#include "capture/import/privacy.h"
#include "capture/import/scan.h"

enum { MOST_LOG_BYTES = 1 << 30 };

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

// For the reason in the last error.
static void leave_out(sb_sources *self, const sb_log *file) {
    const char *warning = sb_arena_format(&self->arena, "%s was left out: %s", file->name, sb_last_error());
    if (!sb_entries_find(&self->remarks, warning)) // a file is tried again if it lies beside the results
        sb_entries_add(&self->arena, &self->remarks, (sb_entry){warning, SB_REMARK_WARNING});
}

static sb_status read_as(sb_sources *self, const sb_log *file, const sb_log_format *format) {
    sb_log *log = sb_arena_allocate(&self->arena, 1, sizeof *log);
    if (!log)
        return SB_NO_MEMORY;
    *log = *file;
    log->arena = &self->arena;
    log->format = format;
    log->line = 0;
    sb_log_add_launch(log);
    SB_TRY(sb_arena_status(&self->arena));
    sb_status status = format->read(log);
    SB_TRY(sb_arena_status(&self->arena));
    if (log->excess)
        return SB_FAIL(SB_INVALID, "%s", log->excess);
    SB_TRY(status);
    for (sb_launch *launch = log->launch; launch; launch = launch->previous)
        sb_values_settle(&launch->values);

    sb_log **place = &self->logs;
    while (*place && rank_of((*place)->format) <= rank_of(format))
        place = &(*place)->next;
    log->next = *place;
    *place = log;
    return sb_arena_status(&self->arena);
}

static sb_status read_formats(sb_sources *self, sb_log *file, bool *has_format) {
    bool has_framework = false;
    for (const sb_log_format *const *format = sb_log_formats; *format && file->line_count > 0; format++) {
        file->line = 0;
        if ((has_framework && (*format)->framework) || !(*format)->recognizes(file))
            continue;
        *has_format = true;
        has_framework |= (*format)->framework != NULL;
        sb_status status = read_as(self, file, *format);
        // Options that nobody asked for are not worth losing the results over.
        if (status == SB_INVALID && !file->asked_for && !(*format)->unit)
            leave_out(self, file);
        else
            SB_TRY(status);
    }
    if (*has_format)
        sb_find_users(&self->arena, file->text, &self->users);
    if (file->asked_for && file->line_count == 0)
        return refuse(&self->arena, file->path, "is empty, or is not text");
    return sb_arena_status(file->arena);
}

// Counts the file in *known if it has a format.
static sb_status read_file(sb_sources *self, const char *path, bool asked_for, int *known) {
    for (const sb_log *log = self->logs; log; log = log->next) {
        if (sb_is_same_file(log->path, path)) {
            ++*known;
            return SB_OK;
        }
    }
    if (!sb_arena_reserve(&self->arena, &self->texts, &self->text_capacity, self->text_count + 1, sizeof(sb_arena)))
        return SB_NO_MEMORY;
    const char *slash = strrchr(path, '/');
    sb_log file = {&self->texts[self->text_count], &self->remarks, .path = path, .name = slash ? slash + 1 : path,
                   .asked_for = asked_for};
    bool has_format = false, is_yaml = sb_matches_any_case(file.name, "*.yaml *.yml");
    sb_status status = sb_log_load(&file, is_yaml ? SB_YAML_MOST_BYTES : MOST_LOG_BYTES);
    if (status == SB_OK) {
        status = read_formats(self, &file, &has_format);
    } else if (status == SB_INVALID && !asked_for) {
        leave_out(self, &file);
        status = SB_OK;
    }
    if (has_format)
        self->text_count++;
    else
        sb_arena_release(file.arena);
    *known += has_format;
    return status;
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
    int64_t remarks = self->remarks.count;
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
    if (self->remarks.count > remarks)
        return SB_FAIL(SB_INVALID, "%s", self->remarks.items[remarks].key);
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

void sb_sources_release(sb_sources *sources) {
    for (int64_t i = 0; i < sources->text_count; i++)
        sb_arena_release(&sources->texts[i]);
    sb_arena_release(&sources->arena);
}
