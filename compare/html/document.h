// What surrounds every report: the style, the script, and a policy that lets nothing else run or load. Private to
// compare/html/.
#pragma once

#include "base/json.h"

sb_status sb_open_document(const char *title, sb_text *out) SB_MUST_USE;
// `figures` is what the script draws, or NULL. It stays the caller's.
sb_status sb_close_document(json_t *figures, sb_text *out) SB_MUST_USE;
