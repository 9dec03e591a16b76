#include "imager/challenge.h"

#define PARAMETERS_MAX 16

/* Takes bytes while they are, or are not, among `set`. */
static char *take_while(Reader *r, const char *set, bool among)
{
    GString *text = g_string_new(NULL);
    uint8_t byte;
    for (Reader ahead = *r; reader_u8(&ahead, &byte) && byte && !strchr(set, byte) != among;
         *r = ahead)
        g_string_append_c(text, (char)byte);
    return g_string_free(text, FALSE);
}

static char *take_name(Reader *r)
{
    g_free(take_while(r, " \t,", true));
    g_autofree char *name = take_while(r, " \t,=", false);
    return g_ascii_strdown(name, -1);
}

static char *take_value(Reader *r)
{
    if (!reader_literal(r, "\""))
        return take_while(r, " \t,", false);
    GString *text = g_string_new(NULL);
    uint8_t byte;
    while (reader_u8(r, &byte) && byte != '"' && (byte != '\\' || reader_u8(r, &byte)))
        g_string_append_c(text, (char)byte);
    return g_string_free(text, FALSE);
}

json_t *challenge_parse(Reader header)
{
    json_t *challenge = json_object();
    g_autofree char *scheme = take_name(&header);
    for (int i = 0; i < PARAMETERS_MAX; i++) {
        g_autofree char *name = take_name(&header);
        if (!reader_literal(&header, "="))
            break;
        g_autofree char *value = take_value(&header);
        json_object_set_new(challenge, name, json_string(value));
    }
    json_object_set_new(challenge, "scheme", json_string(g_str_is_ascii(scheme) ? scheme : ""));
    return challenge;
}
