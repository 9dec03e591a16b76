/* pattern.h - regular expressions over UTF-8, from PCRE2, with limits on each match. */
#pragma once

#include "base/error.h"

#define PATTERN_MAX_LENGTH 4096
#define PATTERN_MAX_STEPS 5000000
#define PATTERN_MAX_HEAP_KIB 16384

/* Threads may share one. */
typedef struct Pattern Pattern;

typedef enum {
    PATTERN_WHOLE,  /* must match all of the text; '.' matches a newline too */
    PATTERN_SEARCH, /* matches anywhere, in ECMAScript's spelling as far as PCRE2 has it */
} PatternKind;

typedef enum {
    PATTERN_NO,
    PATTERN_YES,
    PATTERN_LIMIT, /* it gave up, or the text is not UTF-8 */
} PatternResult;

/* Fails with "pattern.invalid". */
Pattern *pattern_new(const char *source, PatternKind kind, GError **error);
void pattern_free(Pattern *pattern);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pattern, pattern_free)

PatternResult pattern_match(const Pattern *pattern, const char *text, size_t size);
/* The same, but a search takes its steps from a budget that several share. */
PatternResult pattern_match_within(const Pattern *pattern, const char *text, size_t size,
                                   size_t *steps_left);
