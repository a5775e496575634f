#include "base/drafts.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

enum { CHUNK_BYTES = 65536 };

sb_status sb_draft_open(sb_draft *draft, const char *path) {
    draft->path = path;
    draft->stream = NULL;
    int length = snprintf(draft->draft_path, sizeof draft->draft_path, "%s.%d.part", path, (int)getpid());
    if (length >= (int)sizeof draft->draft_path)
        return SB_FAIL(SB_INVALID, "the path is too long: %.200s...", path);
    draft->stream = fopen(draft->draft_path, "wbe");
    return draft->stream ? SB_OK : SB_FAIL_ERRNO("cannot write %s", path);
}

// So that the new name outlasts a power cut. Not every file system can.
static void sync_folder_of(const char *path) {
    sb_arena arena = {0};
    int folder = open(sb_parent_path(&arena, path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    sb_arena_release(&arena);
}

sb_status sb_draft_publish(sb_draft *draft) {
    bool written = fflush(draft->stream) == 0 && !ferror(draft->stream) && fsync(fileno(draft->stream)) == 0;
    written &= fclose(draft->stream) == 0;
    if (written && rename(draft->draft_path, draft->path) == 0) {
        sync_folder_of(draft->path);
        return SB_OK;
    }
    sb_status status = SB_FAIL_ERRNO("cannot write %s", draft->path);
    unlink(draft->draft_path);
    return status;
}

void sb_draft_discard(sb_draft *draft) {
    fclose(draft->stream);
    unlink(draft->draft_path);
}

size_t sb_drafted_length(const char *name) {
    if (!sb_ends_with(name, ".part"))
        return 0;
    size_t end = strlen(name) - strlen(".part"), start = end;
    while (start > 0 && isdigit((unsigned char)name[start - 1]))
        start--;
    return start > 0 && start < end && name[start - 1] == '.' ? start - 1 : 0;
}

void sb_remove_drafts(const char *path) {
    sb_arena arena = {0};
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    DIR *folder = opendir(sb_parent_path(&arena, path));
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (*name && sb_starts_with(entry->d_name, name) && sb_drafted_length(entry->d_name) == strlen(name))
            unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder)
        closedir(folder);
    sb_arena_release(&arena);
}

sb_status sb_check_writable(const char *path) {
    sb_draft draft;
    SB_TRY(sb_draft_open(&draft, path));
    sb_draft_discard(&draft);
    return SB_OK;
}

sb_status sb_draft_copy(sb_draft *draft, const char *from, const char *to) {
    FILE *stream = fopen(from, "rbe");
    if (!stream)
        return SB_FAIL_ERRNO("cannot open %s", from);
    sb_status status = sb_draft_open(draft, to);
    char chunk[CHUNK_BYTES];
    for (size_t length; status == SB_OK && (length = fread(chunk, 1, sizeof chunk, stream)) > 0;)
        fwrite(chunk, 1, length, draft->stream);
    if (ferror(stream)) {
        status = SB_FAIL_ERRNO("cannot read %s", from);
        sb_draft_discard(draft);
    }
    fclose(stream);
    return status;
}

sb_status sb_copy_file(const char *from, const char *to) {
    sb_draft draft;
    SB_TRY(sb_draft_copy(&draft, from, to));
    return sb_draft_publish(&draft);
}
