#include "base/json_value.h"

/* A long double holds every 64-bit integer exactly. */
static long double exact(const json_t *number)
{
    return json_is_integer(number) ? (long double)json_integer_value(number)
                                   : json_real_value(number);
}

int json_compare_numbers(const json_t *a, const json_t *b)
{
    return (exact(a) > exact(b)) - (exact(a) < exact(b));
}

bool json_same(const json_t *a, const json_t *b)
{
    if (json_is_number(a) && json_is_number(b))
        return json_compare_numbers(a, b) == 0;
    if (json_is_array(a) && json_is_array(b) && json_array_size(a) == json_array_size(b)) {
        for (size_t i = 0; i < json_array_size(a); i++)
            if (!json_same(json_array_get(a, i), json_array_get(b, i)))
                return false;
        return true;
    }
    if (json_is_object(a) && json_is_object(b) && json_object_size(a) == json_object_size(b)) {
        const char *key;
        json_t *member;
        json_object_foreach ((json_t *)a, key, member)
            if (!json_same(member, json_object_get(b, key)))
                return false;
        return true;
    }
    return json_equal(a, b);
}

bool json_pointer_is_valid(const char *pointer)
{
    for (const char *tilde = pointer; (tilde = strchr(tilde, '~')); tilde++)
        if (tilde[1] != '0' && tilde[1] != '1')
            return false;
    return !*pointer || *pointer == '/';
}

static json_t *child(const json_t *parent, const char *key)
{
    if (!json_is_array(parent))
        return json_object_get(parent, key);
    guint64 index;
    bool padded = key[0] == '0' && key[1];
    return !padded && g_ascii_string_to_unsigned(key, 10, 0, SIZE_MAX, &index, NULL)
               ? json_array_get(parent, index)
               : NULL;
}

json_t *json_pointer_get(const json_t *root, const char *pointer)
{
    json_t *value = (json_t *)root;
    while (value && *pointer == '/') {
        size_t length = strcspn(++pointer, "/");
        g_autoptr(GString) key = g_string_new_len(pointer, (gssize)length);
        g_string_replace(key, "~1", "/", 0);
        g_string_replace(key, "~0", "~", 0);
        value = child(value, key->str);
        pointer += length;
    }
    return value;
}

void json_pointer_append(GString *pointer, const char *key)
{
    g_string_append_c(pointer, '/');
    for (; *key; key++) {
        if (*key == '~' || *key == '/')
            g_string_append(pointer, *key == '~' ? "~0" : "~1");
        else
            g_string_append_c(pointer, *key);
    }
}
