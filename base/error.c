#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[SB_ERROR_CAPACITY];

const char *sb_last_error(void) {
    return last_error;
}

static void set_error(const char *format, va_list arguments) {
    char text[SB_ERROR_CAPACITY]; // an argument may point into last_error
    vsnprintf(text, sizeof text, format, arguments);
    memcpy(last_error, text, strlen(text) + 1);
}

void sb_set_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_error(format, arguments);
    va_end(arguments);
}

void sb_set_system_error(const char *format, ...) {
    int number = errno;
    va_list arguments;
    va_start(arguments, format);
    set_error(format, arguments);
    va_end(arguments);
    sb_set_error("%s: %s", last_error, strerror(number));
}
