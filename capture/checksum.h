// The checksum over all tables of a run file: the sum of a hash of each row, which docs/run-file.md defines. Being a
// sum, it follows each change at the cost of that row alone, so every commit stores it. It finds damage, not forgery.
// Private to capture/.
#pragma once

#include "capture/database.h"

// Keeps *sum up to date from its stored value on, through every INSERT, REPLACE and DELETE on this connection. An
// UPDATE is not followed. After a statement has failed, *sum is of no use.
sb_status sb_checksum_follow(sb_database *database, uint64_t *sum) SB_MUST_USE;
sb_status sb_checksum_store(sb_database *database, uint64_t sum) SB_MUST_USE;

// These two go through all the rows.
sb_status sb_checksum_verify(sb_database *database) SB_MUST_USE;
sb_status sb_checksum_seal(sb_database *database) SB_MUST_USE; // stores whatever they give
