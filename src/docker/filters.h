/* filters.h - the "filters" parameter. Values of one key are alternatives, but labels all count. */
#pragma once

#include "docker/call.h"

/* An array of strings for each key. `known` lists the keys, each between spaces. */
json_t *filters_parse(const json_t *given, const char *known, GError **error);
json_t *filters_of(const Call *call, const char *known, GError **error);

typedef bool FilterTest(const char *wanted, const char *actual);
FilterTest filter_equals, filter_prefix, filter_regex, filter_glob;

/* True if there is no such filter. `actual` may be NULL. */
bool filters_pass(const json_t *filters, const char *key, FilterTest *test, const char *actual);
/* The same for any of several values: an array of strings. */
bool filters_pass_any(const json_t *filters, const char *key, FilterTest *test,
                      const json_t *actuals);
bool filters_pass_flag(const json_t *filters, const char *key, bool actual);
/* "label", "label!" and "until", which compares with the time of creation. */
bool filters_pass_common(const json_t *filters, const json_t *labels, int64_t created_us);
