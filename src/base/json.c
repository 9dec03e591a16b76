#include "base/json.h"

#include "base/text.h"

json_t *json_parse(const void *bytes, size_t size, GError **error)
{
    json_error_t problem;
    json_t *value = json_loadb(size ? bytes : "", size, JSON_REJECT_DUPLICATES, &problem);
    if (!value)
        fail(error, "json.invalid", "bad JSON on line %d: %s", problem.line, problem.text);
    return value;
}

char *json_canonical(const json_t *value)
{
    /* GLib allocates with the system's malloc, as Jansson does. */
    return json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
}

static bool has_type(const json_t *value, FieldType type)
{
    switch (type) {
    case FIELD_STRING:
        return json_is_string(value);
    case FIELD_INTEGER:
        return json_is_integer(value);
    case FIELD_BOOLEAN:
        return json_is_boolean(value);
    case FIELD_ARRAY:
        return json_is_array(value);
    case FIELD_OBJECT:
        return json_is_object(value);
    case FIELD_STRINGS:
        for (size_t i = 0; i < json_array_size(value); i++)
            if (!json_is_string(json_array_get(value, i)))
                return false;
        return json_is_array(value);
    }
    return false;
}

static bool check_keys(const json_t *object, const Field *fields, GError **error)
{
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    for (; fields->key; fields++)
        g_ptr_array_add(known, (char *)fields->key);
    g_ptr_array_add(known, NULL);
    const char *const *keys = (const char *const *)known->pdata;

    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        if (!keys[0])
            return fail(error, "request.invalid", "unknown key '%.80s'\nRemove it.", key);
        if (!g_strv_contains(keys, key))
            return fail(error, "request.invalid", "unknown key '%.80s'\nDid you mean '%s'?", key,
                        text_nearest(key, keys));
    }
    return true;
}

bool json_check_fields(const json_t *object, const Field *fields, GError **error)
{
    static const char *const type_names[] = {
        [FIELD_STRING] = "a string",           [FIELD_INTEGER] = "a whole number",
        [FIELD_BOOLEAN] = "true or false",     [FIELD_ARRAY] = "a list",
        [FIELD_STRINGS] = "a list of strings", [FIELD_OBJECT] = "an object",
    };
    if (object && !json_is_object(object))
        return fail(error, "request.invalid", "expected a JSON object");
    if (!check_keys(object, fields, error))
        return false;
    for (const Field *field = fields; field->key; field++) {
        const json_t *value = json_object_get(object, field->key);
        bool absent = !value || json_is_null(value);
        if (absent ? field->required : !has_type(value, field->type))
            return fail(error, "request.invalid", "'%s' must be %s", field->key,
                        type_names[field->type]);
    }
    return true;
}

const char *json_get_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback)
{
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

bool json_get_bool(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

char **json_get_strings(const json_t *object, const char *key)
{
    const json_t *array = json_object_get(object, key);
    char **strings = g_new0(char *, json_array_size(array) + 1);
    for (size_t i = 0, kept = 0; i < json_array_size(array); i++)
        if (json_is_string(json_array_get(array, i)))
            strings[kept++] = g_strdup(json_string_value(json_array_get(array, i)));
    return strings;
}

json_t *json_from_strings(const char *const *strings)
{
    json_t *array = json_array();
    for (; strings && *strings; strings++) {
        /* Jansson would drop a string that is not UTF-8, and shift the rest. */
        g_autofree char *valid = g_utf8_make_valid(*strings, -1);
        json_array_append_new(array, json_string(valid));
    }
    return array;
}
