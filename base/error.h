// How library code reports failure: it returns a status, and keeps the text for the calling thread.
#pragma once

#define SB_MUST_USE __attribute__((warn_unused_result))
#define SB_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

typedef enum {
    SB_OK,
    SB_INVALID,     // the caller's input is wrong: a config, a data file, a run file
    SB_SYSTEM,      // the operating system or a library failed
    SB_NO_MEMORY,   // an allocation failed
    SB_UNSUPPORTED, // this machine or build cannot do it
    SB_NOT_FINITE,  // training made a NaN or an infinity
} sb_status;

enum { SB_ERROR_CAPACITY = 2048 };

// The text of this thread's last failure. The next failure replaces it.
const char *sb_last_error(void);

// Where that text is kept. A loaded module has its own copy of this file, and points it at its loader's.
typedef char *sb_error_buffer(void);
extern sb_error_buffer *sb_errors;

// Arguments may include sb_last_error(), which is how a caller adds context.
void sb_set_error(const char *format, ...) SB_PRINTF(1, 2);
// The same, followed by what errno means.
void sb_set_system_error(const char *format, ...) SB_PRINTF(1, 2);

// Macros, so that the compiler and the analyzer see which status comes back.
#define SB_FAIL(status, ...) (sb_set_error(__VA_ARGS__), (status))
#define SB_FAIL_ERRNO(...) (sb_set_system_error(__VA_ARGS__), SB_SYSTEM)
#define SB_FAIL_MEMORY() SB_FAIL(SB_NO_MEMORY, "out of memory")

#define SB_TRY(call)                                                                                                   \
    do {                                                                                                               \
        sb_status tried_ = (call);                                                                                     \
        if (tried_ != SB_OK)                                                                                           \
            return tried_;                                                                                             \
    } while (0)
