#include "docker/values.h"

#include <signal.h>

#include "base/text.h"

#define MAX_DENIALS_SHOWN 5
#define LAST_SECOND 253402300799.0 /* of the year 9999 */

json_t *array_in(json_t *object, const char *key)
{
    if (!json_is_array(json_object_get(object, key)))
        json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

json_t *object_in(json_t *object, const char *key)
{
    if (!json_is_object(json_object_get(object, key)))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

const char *text_or(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_get_string(object, key);
    return text && *text ? text : fallback;
}

json_t *object_or_empty(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_object(value) ? json_incref(value) : json_object();
}

/* Jansson bounds the depth when it parses. */
bool value_is_blank(const json_t *value) // NOLINT(misc-no-recursion)
{
    const char *key;
    size_t index;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member)
        if (!value_is_blank(member))
            return false;
    json_array_foreach (value, index, member)
        if (json_is_object(member) || !value_is_blank(member))
            return false;
    return !json_is_true(value) && json_number_value(value) == 0 && json_string_length(value) == 0;
}

bool fail_unsupported(const char *what, const char *fix, GError **error)
{
    return fail(error, "option.invalid", "kosa8 cannot honour %.200s\n%s", what,
                fix ? fix : "Leave it out. docs/docker.md lists what a container can have.");
}

static char type_letter(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_string(json_array_get(value, i)))
            return 'a';
    return json_is_string(value)    ? 's'
           : json_is_integer(value) ? 'i'
           : json_is_boolean(value) ? 'b'
           : json_is_array(value)   ? 'l'
           : json_is_object(value)  ? 'o'
                                    : '?';
}

static bool is_harmless(const Option *option, const json_t *value)
{
    g_autofree char *text =
        json_is_string(value) ? g_strdup(json_string_value(value)) : json_canonical(value);
    g_autofree char *word = g_strconcat(" ", text, " ", NULL);
    return option->harmless && !strchr(text, ' ') && strstr(option->harmless, word);
}

json_t *options_accept(const json_t *object, const Option *options, const char *prefix,
                       GError **error)
{
    if (object && !json_is_object(object) && !json_is_null(object))
        return fail_null(error, "request.invalid", "%s must be an object", prefix);
    g_autoptr(json_t) accepted = json_object();
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        /* Docker reads keys in any case, and some clients rely on that. */
        const Option *option = options;
        while (option->key && g_ascii_strcasecmp(option->key, key) != 0)
            option++;
        g_autofree char *name = g_strconcat(prefix, *prefix ? "." : "", key, NULL);
        char type = type_letter(value);
        if (option->types &&
            (strchr(option->types, type) ||
             (strchr(option->types, 'a') && type == 'l' && !json_array_size(value))))
            json_object_set(accepted, option->key, value);
        else if (value_is_blank(value) || is_harmless(option, value))
            continue;
        else if (option->types)
            return fail_null(error, "request.invalid", "%.200s has the wrong type", name);
        else
            return refuse_null(name, option->fix, error);
    }
    return g_steal_pointer(&accepted);
}

char *describe_error(const GError *error)
{
    g_autofree char *cause = error_cause(error);
    const char *fix = error_fix(error);
    g_autofree char *text =
        g_strdup_printf("%s [%s]%s%s", cause, error_code(error), fix ? "\n" : "", fix ? fix : "");
    return g_utf8_make_valid(text, -1);
}

char *describe_denials(const json_t *denied)
{
    GString *lines = g_string_new(NULL);
    for (size_t i = 0; i < MIN(json_array_size(denied), MAX_DENIALS_SHOWN); i++) {
        const json_t *denial = json_array_get(denied, i);
        const char *rule = json_get_string(denial, "rule");
        int64_t port = json_get_integer(denial, "port", 0);
        g_autoptr(GString) line = g_string_new("kosa8: denied ");
        g_string_append(line, text_or(denial, "name", text_or(denial, "address", "?")));
        if (port)
            g_string_append_printf(line, ":%" G_GINT64_FORMAT, port);
        g_string_append_printf(line, " (%s)", text_or(denial, "reason", "denied"));
        if (rule)
            g_string_append_printf(line, "; to allow it: --label kosa8.egress=%s", rule);
        g_autofree char *escaped = text_escape(line->str, -1);
        g_string_append_printf(lines, "%s\n", escaped);
    }
    return g_string_free(lines, FALSE);
}

static bool parse_date(const char *text, int64_t *ret_us)
{
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autofree char *whole = g_strconcat(text, strchr(text, 'T') ? "" : "T00:00:00", NULL);
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(whole, utc);
    if (time)
        *ret_us = g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time);
    return time != NULL;
}

bool time_parse(const char *text, int64_t *ret_us, GError **error)
{
    char *end;
    double seconds = g_ascii_strtod(text, &end);
    int64_t ago_ms;
    if (g_ascii_isdigit(*text) && !*end && seconds <= LAST_SECOND)
        *ret_us = (int64_t)(seconds * G_USEC_PER_SEC);
    else if (*end && text_parse_duration("the time", text, &ago_ms, NULL))
        *ret_us = g_get_real_time() - MIN(ago_ms, g_get_real_time() / 1000) * 1000;
    else if (!parse_date(text, ret_us))
        return fail(error, "request.invalid",
                    "'%.40s' is not a time\nGive seconds since 1970, RFC 3339, or an age like 24h.",
                    text);
    return true;
}

int64_t time_in(const json_t *object, const char *key)
{
    int64_t time = 0;
    return parse_date(text_or(object, key, ""), &time) ? MAX(time, 0) : 0;
}

char *time_format(int64_t microseconds)
{
    g_autoptr(GDateTime) time =
        microseconds > 0 ? g_date_time_new_from_unix_utc(microseconds / G_USEC_PER_SEC) : NULL;
    g_autofree char *seconds = time ? g_date_time_format(time, "%Y-%m-%dT%H:%M:%S") : NULL;
    return seconds ? g_strdup_printf("%s.%06d000Z", seconds, (int)(microseconds % G_USEC_PER_SEC))
                   : g_strdup("0001-01-01T00:00:00Z");
}

json_t *time_to_json(int64_t microseconds)
{
    g_autofree char *text = time_format(microseconds);
    return json_string(text);
}

bool signal_parse(const char *text, int *ret, GError **error)
{
    const char *name = text + (g_ascii_strncasecmp(text, "SIG", 3) == 0 ? 3 : 0);
    for (int number = 1; number < NSIG; number++) {
        g_autofree char *digits = g_strdup_printf("%d", number);
        g_autofree char *late = g_strdup_printf("RTMIN+%d", number - SIGRTMIN);
        const char *known = sigabbrev_np(number);
        if (g_str_equal(text, digits) || g_ascii_strcasecmp(name, known ? known : late) == 0) {
            *ret = number;
            return true;
        }
    }
    return fail(error, "request.invalid", "there is no signal '%.40s'\nName one such as TERM or 9.",
                text);
}

void variables_apply(json_t *variables, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        const char *equals = text ? strchr(text, '=') : NULL;
        if (equals)
            json_object_setn_new(variables, text, (size_t)(equals - text), json_string(equals + 1));
        else if (text)
            json_object_del(variables, text);
    }
}

json_t *variables_to_list(const json_t *variables)
{
    json_t *list = json_array(), *value;
    const char *name;
    json_object_foreach ((json_t *)variables, name, value)
        json_array_append_new(list, json_sprintf("%s=%s", name, json_string_value(value)));
    return list;
}
