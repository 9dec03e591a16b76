/* json_value.h - JSON values by what they mean, so that 1 and 1.0 are the same; and pointers. */
#pragma once

#include "base/json.h"

/* Negative, 0 or positive. Both must be numbers. */
int json_compare_numbers(const json_t *a, const json_t *b);
bool json_same(const json_t *a, const json_t *b);

/* RFC 6901. */
bool json_pointer_is_valid(const char *pointer);
/* What a valid pointer names within `root`, or NULL. Not a new reference. */
json_t *json_pointer_get(const json_t *root, const char *pointer);
/* Appends "/" and the escaped key. */
void json_pointer_append(GString *pointer, const char *key);
