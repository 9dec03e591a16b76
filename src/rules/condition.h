/* condition.h - tests a call's arguments against a `when`. No I/O. */
#pragma once

#include "base/json.h"
#include "rules/truth.h"

/* Of processor time, for all the patterns in one `when`. Past it, each is unknown. */
#define CONDITION_MAX_PATTERN_MS 500

typedef struct Conditions Conditions;

/* Borrows `when`, which has passed the checks of format.h or is NULL. */
Conditions *conditions_new(const json_t *when);
void conditions_free(Conditions *conditions);
const json_t *conditions_document(const Conditions *conditions);

Truth conditions_test(const Conditions *conditions, const json_t *arguments);
/* Whether a test compares the argument at `pointer` with a value of the same type as `sample`. */
bool conditions_compare_as(const Conditions *conditions, const char *pointer, const json_t *sample);

/* Exact for every integer too. */
long double condition_number(const json_t *value);
/* Whether it was written like 1234567890123456789.0, whose last digits we lose and a server keeps.
 */
bool condition_is_rounded(const json_t *value);
bool condition_same_type(const json_t *a, const json_t *b);
