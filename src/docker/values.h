/* values.h - Docker's ways of writing things. The caller frees each returned string. */
#pragma once

#include "base/json.h"

#define SHORT_ID_LENGTH 12

/* The array or object under `key`, made if there is none. Borrowed. */
json_t *array_in(json_t *object, const char *key);
json_t *object_in(json_t *object, const char *key);
/* The text under `key`, or `fallback` if there is none or it is empty. */
const char *text_or(const json_t *object, const char *key, const char *fallback);
/* A new reference to the object under `key`, or a new empty one. */
json_t *object_or_empty(const json_t *object, const char *key);
/* Go's clients send every field, so null, false, 0, "" and collections of those ask for nothing. */
bool value_is_blank(const json_t *value);

/* What becomes of one of the keys that a client may send. */
typedef struct {
    const char *key;
    /* The types that it may have: s string, i integer, b boolean, l list of strings, a array,
     * o object. NULL if it cannot be honoured. */
    const char *types;
    const char *harmless; /* values that ask for what we do anyway, each between spaces */
    const char *fix;
} Option;

/* A copy of `object` without its nulls, with the keys spelled as in `options`, which ends with a
 * zeroed row. Any other key that asks for something is refused by name, after `prefix`. */
json_t *options_accept(const json_t *object, const Option *options, const char *prefix,
                       GError **error);
/* Always false. `fix` may be NULL. */
bool fail_unsupported(const char *what, const char *fix, GError **error);
#define refuse_null(...) (fail_unsupported(__VA_ARGS__), NULL)

/* The cause, the fix and the code, as one message. */
char *describe_error(const GError *error);
/* A line for each of the "denied" in a report of egress, with the label that would allow it. */
char *describe_denials(const json_t *denied);

/* Seconds since 1970 with a fraction, RFC 3339, or a duration before now. */
MUST_USE bool time_parse(const char *text, int64_t *ret_us, GError **error);
/* The RFC 3339 time under `key`, in microseconds; or 0. */
int64_t time_in(const json_t *object, const char *key);
/* With nanoseconds. 0 is Go's zero time. */
char *time_format(int64_t microseconds);
json_t *time_to_json(int64_t microseconds);

/* "9", "KILL" or "SIGKILL". */
MUST_USE bool signal_parse(const char *text, int *ret, GError **error);

/* Lays "NAME=VALUE" strings over an object. A name alone removes that variable. */
void variables_apply(json_t *variables, const json_t *list);
json_t *variables_to_list(const json_t *variables);
