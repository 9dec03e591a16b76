/* print.h - what the CLI shows and asks. Everything here escapes its text for the terminal. */
#pragma once

#include "base/json.h"

/* One line on standard output. */
void print_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* One line on standard error, after "kosa8: ". */
void print_notice(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* The cause, the code and the fix, on standard error. */
void print_error(const GError *error);
/* Indented, on standard output; and the same on one line. */
void print_json(const json_t *value);
void print_json_line(const json_t *value);

/* Whether there is a person to ask: standard input and standard error are terminals. */
bool can_confirm(void);
/* Asks "QUESTION [y/N]". Anything but yes is no, and so is having nobody to ask. */
bool confirm(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* "5 minutes ago" or "in 2 hours", from an RFC 3339 time; "-" from NULL. The caller frees it. */
char *relative_time(const char *time);
