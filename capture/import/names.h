// What the names in logs and options stand for, across the frameworks. Private to capture/import/.
#pragma once

#include <stdbool.h>

enum { SB_MOST_KEYS = 2000, SB_LONGEST_VALUE = 1000 };

// Of logged values.
bool sb_names_cost(const char *name); // time, speed or memory
bool sb_names_rate(const char *name);
bool sb_names_evaluation(const char *name);

// The roles of capture/record.h, by which a verdict tells what may have reached a difference.
const char *sb_role_of_setting(const char *framework, const char *key, const char *value);
const char *sb_role_of_fact(const char *key);

bool sb_names_secret(const char *key); // or a person
