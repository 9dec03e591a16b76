#include "base/text.h"

#include <inttypes.h>
#include <time.h>

#define NEAREST_MAX_LENGTH 64
/* Ten years: beyond any real wait, and far from overflow in microseconds. */
#define DURATION_MAX_MS (3650.0 * 86400 * 1000)

static bool is_invisible(gunichar c)
{
    GUnicodeType type = g_unichar_type(c);
    return type == G_UNICODE_CONTROL || type == G_UNICODE_FORMAT ||
           type == G_UNICODE_LINE_SEPARATOR || type == G_UNICODE_PARAGRAPH_SEPARATOR;
}

static char *escape(const char *text, gssize size, bool keep_layout)
{
    Reader rest = reader_of(text, size < 0 ? strlen(text) : (size_t)size);
    GString *safe = g_string_sized_new(rest.left);
    while (rest.left) {
        gunichar c = g_utf8_get_char_validated((const char *)rest.at, (gssize)rest.left);
        bool valid = g_unichar_validate(c);
        Reader bytes;
        if (!reader_take(&rest, valid ? (size_t)g_unichar_to_utf8(c, NULL) : 1, &bytes))
            break;
        if (valid && (!is_invisible(c) || (keep_layout && (c == '\n' || c == '\t'))))
            g_string_append_unichar(safe, c);
        else if (bytes.left == 1)
            g_string_append_printf(safe, "\\x%02x", bytes.at[0]);
        else
            g_string_append_printf(safe, "\\u{%x}", c);
    }
    return g_string_free(safe, FALSE);
}

char *text_escape(const char *text, gssize size)
{
    return escape(text, size, false);
}

char *text_escape_lines(const char *text, gssize size)
{
    return escape(text, size, true);
}

char *text_hex(const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    const uint8_t *in = bytes;
    char *hex = g_malloc0(2 * size + 1);
    for (size_t i = 0; i < size; i++) {
        hex[2 * i] = digits[in[i] >> 4];
        hex[2 * i + 1] = digits[in[i] & 15];
    }
    return hex;
}

bool text_parse_count(const char *what, const char *text, uint64_t min, uint64_t max, uint64_t *ret,
                      GError **error)
{
    guint64 value;
    if (!g_ascii_string_to_unsigned(text, 10, min, max, &value, NULL))
        return fail(error, "usage.invalid",
                    "%s cannot be '%s'\nGive a whole number from %" PRIu64 " to %" PRIu64 ".", what,
                    text, min, max);
    *ret = value;
    return true;
}

/* Digits with an optional fraction: none of strtod's signs, exponents, hex or infinities. */
static bool take_decimal(const char **text, double *ret)
{
    size_t length = strspn(*text, "0123456789");
    if (length == 0)
        return false;
    if ((*text)[length] == '.' && g_ascii_isdigit((*text)[length + 1]))
        length += 1 + strspn(*text + length + 1, "0123456789");
    g_autofree char *number = g_strndup(*text, length);
    *ret = g_ascii_strtod(number, NULL);
    *text += length;
    return true;
}

static double size_unit(const char *text)
{
    static const char letters[] = "kmgt";
    g_autofree char *unit = g_ascii_strdown(text, -1);
    if (!unit[0] || g_str_equal(unit, "b"))
        return 1;
    const char *letter = strchr(letters, unit[0]);
    if (!letter || !g_strv_contains((const char *[]){ "", "b", "i", "ib", NULL }, unit + 1))
        return 0;
    return (double)(UINT64_C(1) << 10 * (letter - letters + 1));
}

bool text_parse_size(const char *what, const char *text, uint64_t *ret, GError **error)
{
    const char *rest = text;
    double number = 0;
    double unit = take_decimal(&rest, &number) ? size_unit(rest) : 0;
    if (unit == 0 || number * unit >= 0x1p62)
        return fail(error, "usage.invalid", "%s cannot be '%s'\nGive a size such as 512m or 2g.",
                    what, text);
    *ret = (uint64_t)(number * unit);
    return true;
}

static double take_time_unit(const char **text)
{
    static const struct {
        const char *name;
        double milliseconds;
    } units[] = { { "ms", 1 }, { "s", 1e3 }, { "m", 60e3 }, { "h", 3600e3 }, { "d", 86400e3 } };
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        if (g_str_has_prefix(*text, units[i].name)) {
            *text += strlen(units[i].name);
            return units[i].milliseconds;
        }
    }
    return 0;
}

bool text_parse_duration(const char *what, const char *text, int64_t *ret_milliseconds,
                         GError **error)
{
    const char *rest = text;
    double total = 0;
    do {
        bool first = rest == text;
        double number = 0, unit = 0;
        if (take_decimal(&rest, &number))
            unit = first && !*rest ? 1e3 : take_time_unit(&rest);
        total += number * unit;
        if (unit == 0 || total > DURATION_MAX_MS)
            return fail(error, "usage.invalid",
                        "%s cannot be '%s'\nGive a duration such as 30s, 10m or 1h30m.", what,
                        text);
    } while (*rest);
    /* Zero often means "never", so a tiny duration must not round to it. */
    *ret_milliseconds = total > 0 && total < 1 ? 1 : (int64_t)total;
    return true;
}

char *text_format_size(uint64_t bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < G_N_ELEMENTS(units); unit++)
        value /= 1024;
    bool whole = value >= 100 || value == (double)(uint64_t)value;
    return g_strdup_printf("%.*f %s", whole ? 0 : 1, value, units[unit]);
}

char *text_format_time(int64_t microseconds)
{
    time_t seconds = microseconds / G_USEC_PER_SEC;
    struct tm parts = { 0 };
    char text[64];
    gmtime_r(&seconds, &parts);
    return g_strndup(text, strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts));
}

bool text_check_name(const char *what, const char *name, GError **error)
{
    size_t length = strlen(name);
    if (length > NAME_MAX_LENGTH || !g_ascii_isalnum(name[0]) ||
        strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-") != length)
        return fail(error, "name.invalid",
                    "'%.80s' is not a valid %s\nUse up to %d letters, digits, '_', '.' and '-', "
                    "starting with a letter or digit.",
                    name, what, NAME_MAX_LENGTH);
    if (strstr(name, "..") || g_str_has_suffix(name, ".") || g_str_has_suffix(name, ".lock"))
        return fail(error, "name.invalid",
                    "'%s' is not a valid %s\nLeave out '..', and any final '.' or '.lock'.", name,
                    what);
    return true;
}

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[NEAREST_MAX_LENGTH + 1];
    size_t a_length = strnlen(a, NEAREST_MAX_LENGTH), b_length = strnlen(b, NEAREST_MAX_LENGTH);
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            size_t replaced = diagonal + (g_ascii_tolower(a[i]) != g_ascii_tolower(b[j]));
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
        }
    }
    return row[b_length];
}

const char *text_nearest(const char *word, const char *const *choices)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (; *choices; choices++) {
        size_t distance = edit_distance(word, *choices);
        if (distance < least) {
            least = distance;
            nearest = *choices;
        }
    }
    return nearest;
}
