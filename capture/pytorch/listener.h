// The socket that recorded processes report to, in a folder that only this user can enter. It feeds a collector.
#pragma once

#include "capture/pytorch/collector.h"

typedef struct sb_listener sb_listener;

sb_status sb_listener_create(sb_collector *collector, sb_listener **listener) SB_MUST_USE;
// Hangs up on everyone, which tells them to go on unrecorded.
void sb_listener_destroy(sb_listener *listener);
const char *sb_listener_address(const sb_listener *listener);

// Handles what comes within so many milliseconds, or until a signal. *heard tells whether anything did.
sb_status sb_listener_serve(sb_listener *listener, int milliseconds, bool *heard) SB_MUST_USE;
// Whether a process that has trained is still there, or any has sent something that is yet to be handled.
bool sb_listener_is_busy(const sb_listener *listener);
// Handles what has been sent so far, and lets go of everyone.
sb_status sb_listener_drain(sb_listener *listener) SB_MUST_USE;
