#include "rules/pointer.h"

#include "base/json_value.h"

bool pointer_check(const char *pointer, GError **error)
{
    return json_pointer_is_valid(pointer) ||
           fail(error, "rules.invalid",
                "'%.80s' is not a JSON Pointer\nStart it with a slash, as in /machine_id, "
                "and write ~ as ~0.",
                pointer);
}

/* Go and .NET ignore case, and PHP turns dots and spaces into underscores. */
char *pointer_fold_name(const char *name)
{
    char *folded = g_str_is_ascii(name) ? g_ascii_strdown(name, -1) : g_utf8_casefold(name, -1);
    return g_strdelimit(folded, ". ", '_');
}

/* Many frameworks read NAME[...] as a part of NAME. */
static bool has_namesake(const json_t *object, const char *name)
{
    g_autofree char *wanted = pointer_fold_name(name);
    size_t length = strlen(wanted);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        g_autofree char *folded = g_str_equal(key, name) ? NULL : pointer_fold_name(key);
        if (folded && g_str_has_prefix(folded, wanted) && strchr("[", folded[length]))
            return true;
    }
    return false;
}

static Truth step(const json_t **value, const char *name)
{
    guint64 index;
    if (json_is_object(*value) && !has_namesake(*value, name))
        *value = json_object_get(*value, name);
    else if (json_is_array(*value) &&
             g_ascii_string_to_unsigned(name, 10, 0, SIZE_MAX, &index, NULL))
        *value = json_array_get(*value, index);
    else
        return TRUTH_UNKNOWN;
    return truth_of(*value != NULL);
}

Truth pointer_find(const json_t *root, const char *pointer, const json_t **ret)
{
    Truth found = TRUTH_YES;
    while (found == TRUTH_YES && *pointer == '/') {
        size_t length = strcspn(&pointer[1], "/");
        g_autoptr(GString) name = g_string_new_len(&pointer[1], (gssize)length);
        g_string_replace(name, "~1", "/", 0);
        g_string_replace(name, "~0", "~", 0);
        found = step(&root, name->str);
        pointer = &pointer[1 + length];
    }
    *ret = found == TRUTH_YES ? root : NULL;
    return found;
}
