// A row holds a few thousand files: their digests, which no compression would shrink, and deflated lines of text with
// their labels' hashes and their paths.
#include "capture/file_list.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/anonymous.h"
#include "base/files.h"
#include "base/integers.h"
#include "capture/format.h"
#include "capture/reader.h"
#include "capture/snapshot.h"

enum {
    FILES_IN_A_ROW = 4096,
    HASH_DIGITS = 2 * SB_HASH_BYTES,
    MOST_EXPANSION = 1032, // of a deflated stream
};

typedef struct {
    sb_arena arena;
    sb_text lines;
    const char *folder, *anonymous_folder; // of the last file, since looking up the user's name takes time
} packer;

static void add_line(packer *self, const sb_sample_file *file) {
    const char *slash = strrchr(file->path, '/'), *name = slash ? slash + 1 : file->path;
    int length = (int)(name - file->path);
    if (!self->folder || strlen(self->folder) != (size_t)length || !sb_starts_with(file->path, self->folder)) {
        self->folder = sb_arena_format(&self->arena, "%.*s", length, file->path);
        const char *dotted = sb_anonymous_path(&self->arena, sb_arena_format(&self->arena, "./%s", self->folder));
        self->anonymous_folder = sb_starts_with(dotted, "./") ? dotted + 2 : "";
    }
    sb_text_format(&self->lines, "%016" PRIx64 " ", file->labels);
    sb_text_append_printable(&self->lines, self->anonymous_folder);
    sb_text_append_printable(&self->lines, name);
    sb_text_append(&self->lines, "\n", 1);
}

static sb_status write_row(packer *self, sb_database *database, const sb_data_record *data, int64_t first) {
    int64_t count = sb_min(FILES_IN_A_ROW, data->samples - first);
    for (int64_t i = 0; i < count; i++)
        add_line(self, &data->files[first + i]);
    uLongf length = compressBound((uLong)self->lines.length);
    uint8_t *digests = sb_arena_allocate(&self->arena, count, SB_HASH_BYTES);
    uint8_t *deflated = sb_arena_allocate(&self->arena, (int64_t)length, 1);
    SB_TRY(sb_arena_status(&self->arena));
    SB_TRY(sb_text_status(&self->lines));
    for (int64_t i = 0; i < count; i++)
        sb_pack_hash(digests + i * SB_HASH_BYTES, data->files[first + i].content);
    if (compress(deflated, &length, (const Bytef *)self->lines.bytes, (uLong)self->lines.length) != Z_OK)
        return SB_FAIL_MEMORY();
    return sb_database_run(database, "INSERT INTO files VALUES (?, ?, ?, ?, ?)",
                           SB_VALUES(SB_TEXT(data->name), SB_INTEGER(first), SB_BLOB(digests, count * SB_HASH_BYTES),
                                     SB_INTEGER(self->lines.length), SB_BLOB(deflated, length)));
}

sb_status sb_write_sample_files(sb_database *database, const sb_data_record *data) {
    sb_status status = SB_OK;
    for (int64_t first = 0; data->files && first < data->samples && status == SB_OK; first += FILES_IN_A_ROW) {
        packer self = {0};
        status = write_row(&self, database, data, first);
        sb_arena_release(&self.arena);
        sb_text_release(&self.lines);
    }
    return status;
}

typedef struct {
    sb_database *database;
    const sb_data_record *data;
    sb_arena *arena;
    sb_sample_file *files;
    int64_t count;
} unpacker;

static sb_status fail_damaged(const unpacker *self) {
    return SB_FAIL_DAMAGED(self->database, "the list of the files of its %s is not as it was written",
                           self->data->name);
}

static sb_status inflate_lines(const unpacker *self, sqlite3_stmt *row, char **lines) {
    const Bytef *deflated = sqlite3_column_blob(row, 3);
    int64_t length = sqlite3_column_bytes(row, 3), size = sqlite3_column_int64(row, 2);
    if (size < 1 || size > length * MOST_EXPANSION)
        return fail_damaged(self);
    *lines = sb_arena_allocate(self->arena, size + 1, 1);
    if (!*lines)
        return SB_NO_MEMORY;
    int result = uncompress((Bytef *)*lines, &(uLongf){(uLongf)size}, deflated, (uLong)length);
    return result == Z_OK ? SB_OK : result == Z_MEM_ERROR ? SB_FAIL_MEMORY() : fail_damaged(self);
}

static sb_status take_row(void *context, sqlite3_stmt *row) {
    unpacker *self = context;
    const uint8_t *digests = sqlite3_column_blob(row, 1);
    int64_t count = sqlite3_column_bytes(row, 1) / SB_HASH_BYTES;
    if (sqlite3_column_int64(row, 0) != self->count || count > self->data->samples - self->count)
        return fail_damaged(self);
    char *line = NULL;
    SB_TRY(inflate_lines(self, row, &line));
    for (int64_t i = 0; i < count; i++) {
        char *gap, *end = strchr(line, '\n');
        uint64_t labels = strtoull(line, &gap, 16);
        if (!end || gap != line + HASH_DIGITS || end <= gap)
            return fail_damaged(self);
        *end = '\0';
        self->files[self->count++] = (sb_sample_file){gap + 1, sb_unpack_hash(digests + i * SB_HASH_BYTES), labels};
        line = end + 1;
    }
    return *line ? fail_damaged(self) : SB_OK;
}

sb_status sb_run_read_files(const sb_run *run, const sb_data_record *data, sb_arena *arena,
                            const sb_sample_file **files) {
    *files = NULL;
    if (!data->lists_files)
        return SB_OK;
    unpacker self = {&run->snapshot->database, data, arena};
    const sb_bound *name = SB_VALUES(SB_TEXT(data->name));
    int64_t bytes = 0;
    SB_TRY(sb_database_integer(self.database, "SELECT sum(length(digests)) FROM files WHERE data = ?", name, &bytes));
    if (bytes / SB_HASH_BYTES != data->samples)
        return fail_damaged(&self);
    self.files = sb_arena_allocate(arena, data->samples, sizeof *self.files);
    if (!self.files)
        return SB_NO_MEMORY;
    SB_TRY(sb_database_query(self.database,
                             "SELECT first, digests, size, lines FROM files WHERE data = ? ORDER BY first", name,
                             take_row, &self));
    *files = self.files;
    return self.count == data->samples ? SB_OK : fail_damaged(&self);
}
