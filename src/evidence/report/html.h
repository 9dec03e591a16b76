/* html.h - builds a page in which text stays text. */
#pragma once

#include "base/json.h"

/* `markup` must be our own. In it, %s takes text, which is escaped and cut at 2,000 characters, and
 * shows NULL as nothing; %t an entry's time; %n an int64_t; and %h finished markup, a GString. */
void html_add(GString *page, const char *markup, ...);

/* A table with these headings, which `|` separates, or else the paragraph `when_empty`. */
void html_add_table(GString *page, const char *headings, const GString *rows,
                    const char *when_empty);

/* Any JSON value as a line of words, such as "port: 443, allow: a, b". The caller frees it. */
char *html_words_of(const json_t *value);
