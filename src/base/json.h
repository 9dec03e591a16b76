/* json.h - strict JSON over Jansson. */
#pragma once

#include <jansson.h>

#include "base/error.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* Refuses duplicate keys. */
json_t *json_parse(const void *bytes, size_t size, GError **error);
/* Compact, with sorted keys. Free with g_free(). */
char *json_canonical(const json_t *value);

typedef enum {
    FIELD_STRING,
    FIELD_INTEGER,
    FIELD_BOOLEAN,
    FIELD_ARRAY,
    FIELD_STRINGS,
    FIELD_OBJECT,
} FieldType;

typedef struct {
    const char *key;
    FieldType type;
    bool required;
} Field;

/* Refuses an unknown key, a wrong type or a missing required key. `fields` ends with a zeroed row.
 * A NULL object counts as empty, and a null value as absent. */
MUST_USE bool json_check_fields(const json_t *object, const Field *fields, GError **error);

/* Each gives its fallback (or NULL, or false) if the key is absent or has another type. */
const char *json_get_string(const json_t *object, const char *key);
int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback);
bool json_get_bool(const json_t *object, const char *key);
/* An array of strings as a vector, empty if absent. Free with g_strfreev(). */
char **json_get_strings(const json_t *object, const char *key);
json_t *json_from_strings(const char *const *strings);
