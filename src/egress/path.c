#include "egress/path.h"

#define MAX_DECODINGS 4

static bool take_escape(Reader *text, uint8_t *ret)
{
    Reader rest = *text;
    uint8_t high, low;
    if (!reader_literal(&rest, "%") || !reader_u8(&rest, &high) || !reader_u8(&rest, &low) ||
        !g_ascii_isxdigit(high) || !g_ascii_isxdigit(low) || (high == '0' && low == '0'))
        return false;
    *ret = (uint8_t)(g_ascii_xdigit_value((char)high) * 16 + g_ascii_xdigit_value((char)low));
    *text = rest;
    return true;
}

static char *decode_once(const char *text)
{
    GString *decoded = g_string_new(NULL);
    for (Reader rest = reader_of(text, strlen(text)); rest.left;) {
        uint8_t byte = 0;
        if (!take_escape(&rest, &byte) && !reader_u8(&rest, &byte))
            break;
        g_string_append_c(decoded, (char)byte);
    }
    return g_string_free(decoded, false);
}

char *egress_path_decode_fully(const char *text)
{
    char *decoded = g_strdup(text);
    for (int i = 0; i < MAX_DECODINGS && strchr(decoded, '%'); i++) {
        g_autofree char *previous = decoded;
        decoded = decode_once(previous);
    }
    return decoded;
}

/* Servers differ over backslashes, escaped slashes, ";parameters", spaces and overlong UTF-8. */
static bool hides_dot_segment(const char *segment)
{
    if (!strpbrk(segment, "%;"))
        return false;
    g_autofree char *decoded = egress_path_decode_fully(segment);
    g_autofree char *once_more = decode_once(decoded);
    if (!g_str_equal(decoded, once_more) || strstr(decoded, "%00") ||
        !g_utf8_validate(decoded, -1, NULL))
        return true;
    g_auto(GStrv) parts = g_strsplit_set(decoded, "/\\", -1);
    for (char **part = parts; *part; part++) {
        (*part)[strcspn(*part, ";?#")] = '\0';
        if (strchr(*part, '.') && (*part)[strspn(*part, ". \t\r\n")] == '\0')
            return true;
    }
    return false;
}

static char *spell_segment(Reader segment)
{
    g_autoptr(GString) text = g_string_sized_new(segment.left);
    while (segment.left) {
        uint8_t byte = 0;
        bool escaped = take_escape(&segment, &byte);
        if (escaped && !g_ascii_isalnum(byte) && !strchr("-._~", byte)) {
            g_string_append_printf(text, "%%%02X", byte);
            continue;
        }
        if (!escaped &&
            (!reader_u8(&segment, &byte) || !g_ascii_isgraph(byte) || strchr("%\\?#", byte)))
            return NULL;
        g_string_append_c(text, (char)byte);
    }
    return g_string_free(g_steal_pointer(&text), false);
}

char *egress_path_normalize(Reader path)
{
    if (path.left > EGRESS_MAX_PATH || !reader_literal(&path, "/"))
        return NULL;
    g_autoptr(GString) normal = g_string_sized_new(path.left + 1);
    for (bool last = false; !last;) {
        Reader raw = path;
        last = !reader_until(&path, '/', &raw);
        g_autofree char *segment = spell_segment(raw);
        if (!segment || hides_dot_segment(segment))
            return NULL;

        bool climbs = g_str_equal(segment, "..");
        if (climbs && normal->len == 0)
            return NULL;
        if (climbs)
            g_string_truncate(normal, (size_t)(strrchr(normal->str, '/') - normal->str));
        bool named = *segment && !climbs && !g_str_equal(segment, ".");
        if (named || last)
            g_string_append_c(normal, '/');
        if (named)
            g_string_append(normal, segment);
    }
    return g_string_free(g_steal_pointer(&normal), false);
}

const char *egress_path_beneath(const char *path, const char *prefix)
{
    if (!g_str_has_prefix(path, prefix))
        return NULL;
    const char *rest = &path[strlen(prefix)];
    return *rest == '\0' || *rest == '/' ? rest : NULL;
}

static bool segment_matches(const char *pattern, const char *segment)
{
    if (!strchr(pattern, '*'))
        return g_str_equal(pattern, segment);
    /* A star must not swallow what a server may take for the segment's end. */
    g_autofree char *decoded = egress_path_decode_fully(segment);
    return *segment && !strpbrk(decoded, "/\\;?#") && g_pattern_match_simple(pattern, segment);
}

bool egress_path_matches(const char *pattern, const char *path)
{
    g_auto(GStrv) wanted = g_strsplit(pattern, "/", -1);
    g_auto(GStrv) given = g_strsplit(*path ? path : "/", "/", -1);
    size_t i = 0;
    for (; wanted[i]; i++) {
        if (!wanted[i + 1] && g_str_equal(wanted[i], "**"))
            return true;
        if (!given[i] || !segment_matches(wanted[i], given[i]))
            return false;
    }
    return !given[i];
}
