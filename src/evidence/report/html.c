#include "evidence/report/html.h"

#include <inttypes.h>

#include "base/text.h"

#define MAX_TEXT_LENGTH 2000
#define MAX_WORDS_DEPTH 6
#define CONCEALED_PREFIX "salted-sha256:"

static void add_text(GString *page, const char *text)
{
    /* This also shows what would reorder or hide the text around it. */
    g_autofree char *visible = text_escape(text ? text : "", -1);
    bool cut = g_utf8_strlen(visible, -1) > MAX_TEXT_LENGTH;
    g_autofree char *escaped = g_markup_escape_text(
        visible, cut ? g_utf8_offset_to_pointer(visible, MAX_TEXT_LENGTH) - visible : -1);
    g_string_append_printf(page, "%s%s", escaped, cut ? "<i> (cut short)</i>" : "");
}

static void add_time(GString *page, const char *time)
{
    g_autofree char *second = g_strndup(time ? time : "", strlen("2026-01-31T09:30:00"));
    g_string_append(page, "<time>");
    add_text(page, g_strdelimit(second, "T", ' '));
    g_string_append(page, "</time>");
}

void html_add(GString *page, const char *markup, ...)
{
    va_list values;
    va_start(values, markup);
    for (const char *at = markup; *at; at++) {
        if (*at != '%')
            g_string_append_c(page, *at);
        else if (*++at == 's')
            add_text(page, va_arg(values, const char *));
        else if (*at == 't')
            add_time(page, va_arg(values, const char *));
        else if (*at == 'n')
            g_string_append_printf(page, "%" PRId64, va_arg(values, int64_t));
        else
            g_string_append(page, va_arg(values, const GString *)->str);
    }
    va_end(values);
}

void html_add_table(GString *page, const char *headings, const GString *rows,
                    const char *when_empty)
{
    if (!rows->len) {
        html_add(page, "<p class=none>%s</p>\n", when_empty);
        return;
    }
    g_auto(GStrv) names = g_strsplit(headings, "|", -1);
    html_add(page, "<table><thead><tr>");
    for (char **name = names; *name; name++)
        html_add(page, "<th>%s", *name);
    html_add(page, "<tbody>\n%h</table>\n", rows);
}

static bool says_nothing(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_object(value) && !json_object_size(value)) ||
           (json_is_array(value) && !json_array_size(value));
}

// NOLINTNEXTLINE(misc-no-recursion): MAX_WORDS_DEPTH bounds it
static void add_words(GString *line, const json_t *value, int depth)
{
    const char *key, *separator = "";
    json_t *member;
    size_t index;
    if (json_is_string(value)) {
        const char *text = json_string_value(value);
        g_string_append(line, g_str_has_prefix(text, CONCEALED_PREFIX) ? "(concealed)" : text);
    } else if (json_is_boolean(value)) {
        g_string_append(line, json_is_true(value) ? "yes" : "no");
    } else if (json_is_array(value) && depth < MAX_WORDS_DEPTH) {
        json_array_foreach (value, index, member) {
            g_string_append(line, index ? ", " : "");
            add_words(line, member, depth + 1);
        }
    } else if (json_is_object(value) && depth < MAX_WORDS_DEPTH) {
        g_string_append(line, depth ? "{" : "");
        json_object_foreach ((json_t *)value, key, member) {
            if (says_nothing(member))
                continue;
            g_string_append_printf(line, "%s%s: ", separator, key);
            add_words(line, member, depth + 1);
            separator = "; ";
        }
        g_string_append(line, depth ? "}" : "");
    } else if (!says_nothing(value)) {
        g_autofree char *text = json_canonical(value);
        g_string_append(line, text);
    }
}

char *html_words_of(const json_t *value)
{
    GString *line = g_string_new(NULL);
    add_words(line, value, 0);
    return g_string_free(line, FALSE);
}
