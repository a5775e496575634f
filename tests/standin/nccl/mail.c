// Messages between ranks, as files that appear whole.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/standin/nccl/double.h"

#define STEM "/standin-nccl-"

typedef struct {
    char text[NCCL_UNIQUE_ID_BYTES + 64];
} path;

static path path_of(ncclComm_t comm, address where) {
    path made;
    snprintf(made.text, sizeof made.text, "%s/%s.%d.%d.%ld", comm->folder, where.kind, where.from, where.to,
             where.number);
    return made;
}

void mail_make_id(ncclUniqueId *id) {
    unsigned long salt;
    REQUIRE(getrandom(&salt, sizeof salt, 0) == sizeof salt, "the host has no random bytes");
    const char *parent = getenv("TMPDIR");
    *id = (ncclUniqueId){0};
    snprintf(id->internal, sizeof id->internal, "%s" STEM "%016lx",
             parent && *parent == '/' && strlen(parent) < 96 ? parent : "/tmp", salt);
}

void mail_open(ncclComm_t comm, const ncclUniqueId *id) {
    REQUIRE(memchr(id->internal, 0, sizeof id->internal) && strstr(id->internal, STEM),
            "the id is not from ncclGetUniqueId");
    memcpy(comm->folder, id->internal, sizeof comm->folder);
    REQUIRE(mkdir(comm->folder, 0700) == 0 || errno == EEXIST, "the host cannot make %s", comm->folder);
}

void mail_close(ncclComm_t comm) {
    mail_post(comm, (address){"left", comm->rank}, "", 1, "", 0);
    for (int rank = 0; rank < comm->size; rank++)
        if (access(path_of(comm, (address){"left", rank}).text, F_OK) != 0)
            return;
    DIR *folder = opendir(comm->folder);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(comm->folder);
}

bool mail_post(ncclComm_t comm, address where, const void *header, size_t header_bytes, const void *body,
               size_t bytes) {
    path draft = path_of(comm, (address){"draft", comm->rank, getpid()});
    FILE *file = fopen(draft.text, "w");
    REQUIRE(file && fwrite(header, 1, header_bytes, file) == header_bytes && fwrite(body, 1, bytes, file) == bytes &&
                fclose(file) == 0,
            "the host cannot write %s", draft.text);
    bool is_first = link(draft.text, path_of(comm, where).text) == 0;
    unlink(draft.text);
    return is_first;
}

bool mail_read(ncclComm_t comm, address where, size_t offset, void *into, size_t bytes) {
    int file = open(path_of(comm, where).text, O_RDONLY);
    if (file < 0)
        return false;
    REQUIRE(pread(file, into, bytes, (off_t)offset) == (ssize_t)bytes, "the host cannot read a message");
    close(file);
    return true;
}

void mail_remove(ncclComm_t comm, address where) {
    unlink(path_of(comm, where).text);
}
