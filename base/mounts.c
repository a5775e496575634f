#include "base/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/files.h"
#include "base/integers.h"

bool sb_is_remote_folder(const char *folder) {
    static const uint32_t remote_types[] = {
        0x6969,     // NFS
        0x517B,     // SMB
        0xFF534D42, // CIFS
        0xFE534D42, // SMB2
        0x01021997, // 9P
        0x65735546, // FUSE
    };
    struct statfs system;
    if (statfs(folder, &system) != 0)
        return false;
    for (int i = 0; i < SB_COUNT(remote_types); i++)
        if ((uint32_t)system.f_type == remote_types[i])
            return true;
    return false;
}

bool sb_takes_locks(int descriptor) {
    struct flock first_byte = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_len = 1};
    if (fcntl(descriptor, F_SETLK, &first_byte) != 0)
        return errno == EAGAIN; // someone holds one
    first_byte.l_type = F_UNLCK;
    return fcntl(descriptor, F_SETLK, &first_byte) == 0;
}

bool sb_wait_for_folder(const char *folder) {
    enum { LOOKS = 240, PAUSE_MICROSECONDS = 250000 };
    for (int look = 0; look < LOOKS && !sb_is_folder(folder); look++)
        usleep(PAUSE_MICROSECONDS);
    return sb_is_folder(folder);
}
