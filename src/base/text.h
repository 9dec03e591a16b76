/* text.h - text that people type and read. The caller frees each returned string. */
#pragma once

#include "base/error.h"

#define NAME_MAX_LENGTH 63

/* One line of valid UTF-8 that no terminal acts on: control and invisible characters and stray
 * bytes become \xNN or \u{N}. Pass -1 as the size of a C string. */
char *text_escape(const char *text, gssize size);
/* The same, but keeps newlines and tabs. */
char *text_escape_lines(const char *text, gssize size);
char *text_hex(const void *bytes, size_t size);

/* `what` names the value in errors, such as "--memory". */
MUST_USE bool text_parse_count(const char *what, const char *text, uint64_t min, uint64_t max,
                               uint64_t *ret, GError **error);
/* "512m", "2g", "1.5GiB"; every unit is a power of 1024, and a bare number is bytes. */
MUST_USE bool text_parse_size(const char *what, const char *text, uint64_t *ret, GError **error);
/* "500ms", "30s", "1h30m", "2d"; a bare number is seconds. */
MUST_USE bool text_parse_duration(const char *what, const char *text, int64_t *ret_milliseconds,
                                  GError **error);
char *text_format_size(uint64_t bytes);
/* RFC 3339 in UTC, from microseconds since 1970. */
char *text_format_time(int64_t microseconds);

/* Letters, digits, '_', '.' and '-', starting with a letter or digit; also a valid git branch. */
MUST_USE bool text_check_name(const char *what, const char *name, GError **error);
/* The choice that `word` most resembles, from a NULL-terminated list. Not a copy. */
const char *text_nearest(const char *word, const char *const *choices);
