// What the module "nccl" offers: a link between ranks that each have a GPU of their own.
//
// Work that is done on one rank may still be on its way to another, and closing abandons it. So at the end of a good
// run, close only once every rank has said that it is done. After a failure, close before anything waits for the
// backend, as freeing its memory does: until then a kernel of NCCL's may be waiting for the rank that is gone.
#pragma once

#include "engine/ranks/link.h"

// One rank makes it, and the others get it some other way.
typedef struct {
    char bytes[128];
} sb_nccl_id;

typedef struct {
    size_t (*version)(void); // 22809 for 2.28.9
    sb_status (*make_id)(sb_nccl_id *id);
    // Starts to connect, which is work to be polled for like any other. The backend must outlive the link. NCCL takes
    // its settings from the process's environment, so a process has one link at a time.
    sb_status (*open)(const sb_backend *gpu, sb_mode mode, const sb_nccl_id *id, int rank, int size, sb_link **link);
} sb_nccl_module;
