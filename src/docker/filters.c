#include "docker/filters.h"

#include <fnmatch.h>

#include "docker/values.h"

#define MAX_FILTER_LENGTH 4096

/* Clients send {"a": true} or, if old, ["a"]. */
static json_t *values_of(const json_t *given)
{
    json_t *values = json_is_array(given) ? json_deep_copy(given) : json_array(), *wanted;
    const char *value;
    json_object_foreach ((json_t *)given, value, wanted)
        if (json_is_true(wanted))
            json_array_append_new(values, json_string(value));
    if (!json_is_array(given) && !json_is_object(given))
        json_array_append_new(values, json_deep_copy(given));
    return values;
}

static bool check_value(const char *key, const json_t *value, GError **error)
{
    static const char *const flags[] = { "true", "false", "1", "0", NULL };
    const char *text = json_string_value(value);
    if (!text || strlen(text) > MAX_FILTER_LENGTH ||
        ((g_str_equal(key, "dangling") || g_str_equal(key, "all")) &&
         !g_strv_contains(flags, text)))
        return fail(error, "filter.invalid", "the filter '%.40s' has a value that is not valid",
                    key);
    return !g_str_equal(key, "until") || time_parse(text, &(int64_t){ 0 }, error);
}

json_t *filters_parse(const json_t *given, const char *known, GError **error)
{
    if (!json_is_object(given))
        return fail_null(error, "filter.invalid", "the filters must be a JSON object");
    g_autoptr(json_t) filters = json_object();
    const char *key;
    json_t *raw;
    json_object_foreach ((json_t *)given, key, raw) {
        g_autofree char *word = g_strconcat(" ", key, " ", NULL);
        if (strchr(key, ' ') || !strstr(known, word))
            return fail_null(error, "filter.invalid", "invalid filter '%.40s'\nChoose from:%s", key,
                             known);
        g_autoptr(json_t) values = values_of(raw);
        for (size_t i = 0; i < json_array_size(values); i++)
            if (!check_value(key, json_array_get(values, i), error))
                return NULL;
        if (json_array_size(values))
            json_object_set(filters, key, values);
    }
    return g_steal_pointer(&filters);
}

json_t *filters_of(const Call *call, const char *known, GError **error)
{
    g_autoptr(json_t) given = call_json(call, "filters", error);
    return given ? filters_parse(given, known, error) : NULL;
}

bool filter_equals(const char *wanted, const char *actual)
{
    return g_str_equal(wanted, actual);
}

bool filter_prefix(const char *wanted, const char *actual)
{
    return *wanted && g_str_has_prefix(actual, wanted);
}

bool filter_regex(const char *wanted, const char *actual)
{
    g_autoptr(GRegex) regex = g_regex_new(wanted, 0, 0, NULL);
    return regex && g_regex_match(regex, actual, 0, NULL);
}

bool filter_glob(const char *wanted, const char *actual)
{
    return fnmatch(wanted, actual, FNM_PATHNAME) == 0;
}

bool filters_pass(const json_t *filters, const char *key, FilterTest *test, const char *actual)
{
    const json_t *wanted = json_object_get(filters, key);
    for (size_t i = 0; actual && i < json_array_size(wanted); i++)
        if (test(json_string_value(json_array_get(wanted, i)), actual))
            return true;
    return !wanted;
}

bool filters_pass_any(const json_t *filters, const char *key, FilterTest *test,
                      const json_t *actuals)
{
    for (size_t i = 0; i < json_array_size(actuals); i++)
        if (filters_pass(filters, key, test, json_string_value(json_array_get(actuals, i))))
            return true;
    return !json_object_get(filters, key);
}

bool filters_pass_flag(const json_t *filters, const char *key, bool actual)
{
    return filters_pass(filters, key, filter_equals, actual ? "true" : "false") ||
           filters_pass(filters, key, filter_equals, actual ? "1" : "0");
}

/* `wanted` holds "KEY" or "KEY=VALUE". */
static bool has_labels(const json_t *labels, const json_t *wanted)
{
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        g_auto(GStrv) parts = g_strsplit(json_string_value(json_array_get(wanted, i)), "=", 2);
        const char *value = parts[0] ? json_get_string(labels, parts[0]) : NULL;
        if (!value || (parts[1] && !g_str_equal(parts[1], value)))
            return false;
    }
    return true;
}

bool filters_pass_common(const json_t *filters, const json_t *labels, int64_t created_us)
{
    const json_t *unwanted = json_object_get(filters, "label!");
    const char *until = json_string_value(json_array_get(json_object_get(filters, "until"), 0));
    int64_t limit;
    return has_labels(labels, json_object_get(filters, "label")) &&
           !(unwanted && has_labels(labels, unwanted)) &&
           (!until || (time_parse(until, &limit, NULL) && created_us < limit));
}
