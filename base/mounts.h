// What network and FUSE mounts do otherwise than a disk.
#pragma once

#include <stdbool.h>

// Whether the folder is on NFS, SMB, 9P (WSL's Windows drives) or FUSE (Google Drive, cloud buckets).
bool sb_is_remote_folder(const char *folder);
// Whether the file system of an open file has the locks that SQLite takes.
bool sb_takes_locks(int descriptor);
// Gives a folder that is gone a minute to come back, as a mount may. Returns whether it is there.
bool sb_wait_for_folder(const char *folder);
