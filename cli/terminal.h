// What a stream can show. A verdict's colour is the only escape sequence that samebits writes.
#pragma once

#include <stdbool.h>
#include <stdio.h>

bool cli_is_terminal(FILE *stream); // and not a dumb one
// If the result opens with a verdict, that word is coloured, on a terminal and without NO_COLOR. False on an error.
bool cli_put_result(const char *result, FILE *stream);
