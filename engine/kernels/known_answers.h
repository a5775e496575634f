// A short test that a backend gives the bits that it should, on this machine and as it was compiled.
#pragma once

#include "engine/kernels/backend.h"

// Every primitive, each of the backend's variants and the fingerprint, on fixed inputs with denormals and zeros among
// them. Exact kernels must give the pinned hashes. A vendor's must come close to the reference. A failure names the
// case.
sb_status sb_check_known_answers(const sb_backend *backend) SB_MUST_USE;
