#include "cli/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

G_GNUC_PRINTF(4, 0)
static void print_escaped(FILE *out, const char *before, const char *after, const char *format,
                          va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    g_autofree char *safe = text_escape(text, -1);
    if (out == stderr)
        fflush(stdout);
    fprintf(out, "%s%s%s", before, safe, after);
}

void print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_escaped(stdout, "", "\n", format, arguments);
    va_end(arguments);
}

void print_notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_escaped(stderr, "kosa8: ", "\n", format, arguments);
    va_end(arguments);
}

void print_error(const GError *error)
{
    g_autofree char *cause = error_cause(error);
    print_notice("%s [%s]", cause, error_code(error));
    if (error_fix(error)) {
        g_autofree char *fix = text_escape(error_fix(error), -1);
        fprintf(stderr, "  %s\n", fix);
    }
}

static void dump_json(const json_t *value, size_t layout)
{
    /* ASCII alone, since a terminal acts on some other characters. */
    json_dumpf(value, stdout, layout | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    putchar('\n');
}

void print_json(const json_t *value)
{
    dump_json(value, JSON_INDENT(2));
}

void print_json_line(const json_t *value)
{
    dump_json(value, 0);
}

bool can_confirm(void)
{
    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

bool confirm(const char *format, ...)
{
    if (!can_confirm())
        return false;
    va_list arguments;
    va_start(arguments, format);
    print_escaped(stderr, "", " [y/N] ", format, arguments);
    va_end(arguments);

    char answer[256];
    if (!fgets(answer, sizeof answer, stdin)) {
        fputc('\n', stderr);
        return false;
    }
    g_strstrip(answer);
    return g_ascii_strcasecmp(answer, "y") == 0 || g_ascii_strcasecmp(answer, "yes") == 0;
}

char *relative_time(const char *time)
{
    static const struct {
        const char *name;
        int64_t seconds;
    } units[] = { { "day", 86400 }, { "hour", 3600 }, { "minute", 60 }, { "second", 1 } };

    g_autoptr(GDateTime) then = time ? g_date_time_new_from_iso8601(time, NULL) : NULL;
    if (!then)
        return g_strdup("-");
    int64_t ahead = g_date_time_to_unix(then) - g_get_real_time() / G_USEC_PER_SEC;
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        int64_t count = ABS(ahead) / units[i].seconds;
        if (count > 0)
            return g_strdup_printf("%s%" PRId64 " %s%s%s", ahead > 0 ? "in " : "", count,
                                   units[i].name, count > 1 ? "s" : "", ahead > 0 ? "" : " ago");
    }
    return g_strdup("just now");
}
