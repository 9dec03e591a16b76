#include "base/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MESSAGE_SIZE 256
#define SCANNED_BYTES_PER_STEP 16

struct Pattern {
    pcre2_code *code;
};

typedef struct {
    size_t steps, limit, position;
} Effort;

/* PCRE2's own limit starts again at each place where a search begins, so we count for it. */
static int count_step(pcre2_callout_block *block, void *data)
{
    Effort *effort = data;
    size_t scanned = block->current_position - MIN(effort->position, block->current_position);
    effort->position = block->current_position;
    effort->steps += 1 + scanned / SCANNED_BYTES_PER_STEP;
    return effort->steps > effort->limit ? PCRE2_ERROR_MATCHLIMIT : 0;
}

static pcre2_code *compile(const char *source, PatternKind kind, int *ret_problem, size_t *ret_at)
{
    uint32_t options = PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C | PCRE2_DOLLAR_ENDONLY;
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    if (kind == PATTERN_WHOLE) {
        options |= PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_DOTALL;
    } else {
        options |= PCRE2_AUTO_CALLOUT | PCRE2_ALLOW_EMPTY_CLASS | PCRE2_MATCH_UNSET_BACKREF;
        pcre2_set_compile_extra_options(context, PCRE2_EXTRA_ALT_BSUX);
        pcre2_set_newline(context, PCRE2_NEWLINE_ANYCRLF);
    }
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED, options,
                                     ret_problem, ret_at, context);
    pcre2_compile_context_free(context);
    return code;
}

Pattern *pattern_new(const char *source, PatternKind kind, GError **error)
{
    if (strlen(source) > PATTERN_MAX_LENGTH)
        return fail_null(error, "pattern.invalid", "a pattern is longer than %d bytes\nShorten it.",
                         PATTERN_MAX_LENGTH);
    int problem;
    size_t at;
    pcre2_code *code = compile(source, kind, &problem, &at);
    if (!code) {
        PCRE2_UCHAR message[MESSAGE_SIZE];
        pcre2_get_error_message(problem, message, sizeof message);
        return fail_null(error, "pattern.invalid",
                         "the pattern '%.80s' is not valid at offset %zu: %s\n"
                         "Write a regular expression, such as 'web-[0-9]+'.",
                         source, at, (const char *)message);
    }
    Pattern *pattern = g_new(Pattern, 1);
    pattern->code = code;
    return pattern;
}

void pattern_free(Pattern *pattern)
{
    if (pattern)
        pcre2_code_free(pattern->code);
    g_free(pattern);
}

PatternResult pattern_match(const Pattern *pattern, const char *text, size_t size)
{
    return pattern_match_within(pattern, text, size, &(size_t){ PATTERN_MAX_STEPS });
}

PatternResult pattern_match_within(const Pattern *pattern, const char *text, size_t size,
                                   size_t *steps_left)
{
    Effort effort = { .limit = *steps_left };
    int result = PCRE2_ERROR_NOMEMORY;
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    pcre2_match_data *found = pcre2_match_data_create(1, NULL);
    if (limits && found) {
        pcre2_set_match_limit(limits, PATTERN_MAX_STEPS);
        pcre2_set_heap_limit(limits, PATTERN_MAX_HEAP_KIB);
        pcre2_set_callout(limits, count_step, &effort);
        result = pcre2_match(pattern->code, (PCRE2_SPTR)text, size, 0, 0, found, limits);
    }
    pcre2_match_data_free(found);
    pcre2_match_context_free(limits);
    *steps_left -= MIN(effort.steps, *steps_left);
    return result >= 0 ? PATTERN_YES : result == PCRE2_ERROR_NOMATCH ? PATTERN_NO : PATTERN_LIMIT;
}
