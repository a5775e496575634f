#include "capture/publisher.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/drafts.h"
#include "base/files.h"
#include "base/hash_index.h"
#include "capture/journal.h"

static const double least_copy_seconds = 3.0;
enum {
    COPY_PAUSES = 20,    // waits of its own length after each copy, so that copying takes 5% of the time at most
    MARKED_BYTES = 8192, // they hold SQLite's count of commits, and the checksum
};

// The mark of a file that is missing or empty is 0.
static sb_status read_mark(const char *path, uint64_t *mark) {
    *mark = 0;
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return errno == ENOENT ? SB_OK : SB_FAIL_ERRNO("cannot open %s", path);
    char start[MARKED_BYTES];
    size_t length = fread(start, 1, sizeof start, stream);
    sb_status status = ferror(stream) ? SB_FAIL_ERRNO("cannot read %s", path) : SB_OK;
    fclose(stream);
    *mark = length > 0 ? sb_hash_text(0, start, length) : 0;
    return status;
}

static sb_status note_own(sb_publisher *self, const char *path) {
    if (!sb_arena_reserve(&self->arena, &self->marks, &self->mark_capacity, self->mark_count + 1, sizeof *self->marks))
        return SB_NO_MEMORY;
    return read_mark(path, &self->marks[self->mark_count++]);
}

sb_status sb_publisher_check_name(const sb_publisher *self) {
    uint64_t mark;
    SB_TRY(read_mark(self->path, &mark));
    for (int64_t i = self->mark_count - 1; i >= 0; i--)
        if (self->marks[i] == mark)
            return SB_OK;
    return mark == 0 ? SB_OK : SB_FAIL(SB_INVALID, "another run has replaced %s", self->path);
}

sb_status sb_publisher_start(sb_publisher *self, const char *path, bool takes_over) {
    *self = (sb_publisher){0};
    self->path = sb_arena_copy(&self->arena, sb_follow_link(path).text);
    SB_TRY(sb_make_scratch_folder(&self->arena, &self->folder));
    self->local_path = sb_arena_format(&self->arena, "%s/run.db", self->folder);
    SB_TRY(sb_arena_status(&self->arena));
    if (!takes_over)
        return SB_OK;
    SB_TRY(note_own(self, path));
    return sb_copy_with_journal(path, self->local_path);
}

bool sb_publisher_is_due(const sb_publisher *self) {
    return sb_now() >= self->next_copy;
}

sb_status sb_publish(sb_publisher *self, int *claim) {
    double start = sb_now();
    SB_TRY(sb_publisher_check_name(self));
    SB_TRY(note_own(self, self->local_path));
    sb_draft draft;
    SB_TRY(sb_draft_copy(&draft, self->local_path, self->path));
    int held = open(draft.draft_path, O_RDWR | O_CLOEXEC); // before the rename, so that the name is never free
    if (held >= 0)
        flock(held, LOCK_EX | LOCK_NB);
    sb_status status = sb_draft_publish(&draft);
    int spent = status == SB_OK ? *claim : held;
    *claim = status == SB_OK ? held : *claim;
    if (spent >= 0)
        close(spent);
    SB_TRY(status);
    double pause = COPY_PAUSES * (sb_now() - start);
    self->next_copy = start + (pause > least_copy_seconds ? pause : least_copy_seconds);
    return SB_OK;
}

void sb_publisher_release(sb_publisher *self) {
    if (self->folder && !self->keeps_local)
        sb_remove_scratch_folder(self->folder);
    sb_arena_release(&self->arena);
}
