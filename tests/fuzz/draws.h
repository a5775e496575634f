// Random choices for mutators, and numbers that readers seldom meet.
#pragma once

#include <stddef.h>
#include <stdint.h>

void start_draws(unsigned seed);
int64_t draw(int64_t bound); // from 0 to bound - 1
#define ONE_OF(type, ...) ((type[]){__VA_ARGS__})[draw(sizeof((type[]){__VA_ARGS__}) / sizeof(type))]

int64_t change_integer(int64_t old);

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t room);
// libFuzzer's changes seldom leave text well-formed, so this often replaces a number by another value instead. Now and
// then it cuts the end off.
size_t mutate_text(uint8_t *bytes, size_t length, size_t room);
