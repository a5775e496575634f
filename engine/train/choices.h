// Tells, op by op, where the planned kernels are not what the user asked for: those of a pinned run, or a vendor's.
#pragma once

#include "engine/train/trainer.h"

sb_status sb_report_choices(const sb_trainer *trainer, sb_notice_callback *notify, void *context) SB_MUST_USE;
