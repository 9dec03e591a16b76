#include "sandbox/kit.h"

#include "base/text.h"
#include "crypto/digest.h"
#include "sandbox/kit_format.h"

struct Kit {
    json_t *document;
    char *digest;
    json_t *proof;
};

Kit *kit_parse(const char *source, const char *text, GError **error)
{
    json_t *document = yaml_read(source, text, &kit_shape, "kit.invalid", error);
    if (!document)
        return NULL;
    return g_memdup2(&(Kit){ document, digest_hex_of(text, strlen(text)) }, sizeof(Kit));
}

void kit_free(Kit *kit)
{
    if (!kit)
        return;
    json_decref(kit->document);
    g_free(kit->digest);
    json_decref(kit->proof);
    g_free(kit);
}

const json_t *kit_document(const Kit *kit)
{
    return kit->document;
}

const char *kit_name(const Kit *kit)
{
    return json_get_string(kit->document, "name");
}

const char *kit_digest(const Kit *kit)
{
    return kit->digest;
}

void kit_set_signature(Kit *kit, const char *text, json_t *envelope)
{
    json_decref(kit->proof);
    kit->proof = json_pack("{ss sO}", "text", text, "signature", envelope);
}

void kit_identify(const Kit *kit, json_t *request)
{
    json_object_update_new(request, json_pack("{ss ss sO*}", "kit", kit_name(kit), "kit_digest",
                                              kit->digest, "kit_proof", kit->proof));
}

/* Borrowed. `make` gives its first value if it is missing. */
static json_t *member(json_t *object, const char *key, json_t *(*make)(void))
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, make());
    return json_object_get(object, key);
}

static void add_shape(const Kit *kit, json_t *request)
{
    static const char *const keys[] = { "image", "cpus", "memory", "disk" };
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        json_t *value = json_object_get(kit->document, keys[i]);
        uint64_t size;
        if (!value || json_object_get(request, keys[i]))
            continue;
        bool is_size = g_str_equal(keys[i], "memory") || g_str_equal(keys[i], "disk");
        if (is_size && text_parse_size(keys[i], json_string_value(value), &size, NULL))
            json_object_set_new(request, keys[i], json_integer((json_int_t)MIN(size, INT64_MAX)));
        else
            json_object_set(request, keys[i], value);
    }
}

static json_t *choose_route(const Kit *kit, const char *name, bool (*is_set)(const char *),
                            GError **error)
{
    g_autoptr(GString) wanted = g_string_new(NULL);
    size_t i;
    json_t *route;
    json_array_foreach (json_object_get(kit->document, "routes"), i, route) {
        const char *variable = json_get_string(route, "secret");
        if (!g_str_equal(json_get_string(route, "name"), name))
            continue;
        if (is_set(variable))
            return route;
        g_string_append_printf(wanted, "%s%s", wanted->len ? " or " : "", variable);
    }
    return fail_null(error, "secret.required",
                     "the %s kit needs %s, which is not set\n"
                     "Export it in this shell; the sandbox gets only a placeholder.",
                     kit_name(kit), wanted->str);
}

static bool add_routes(const Kit *kit, bool (*is_set)(const char *), json_t *request,
                       GError **error)
{
    size_t i;
    json_t *route;
    json_array_foreach (json_object_get(kit->document, "routes"), i, route) {
        json_t *chosen = choose_route(kit, json_get_string(route, "name"), is_set, error);
        if (!chosen)
            return false;
        if (chosen != route)
            continue;
        json_t *routes = member(member(request, "network", json_object), "routes", json_array);
        json_array_append_new(routes, kit_route_for_broker(route));
        json_object_update_missing(member(request, "env", json_object),
                                   json_object_get(route, "env"));
    }
    return true;
}

/* Holds for the routes that were not chosen too: their secrets are just as real. */
static bool check_no_secret_is_passed(const Kit *kit, const json_t *request, GError **error)
{
    size_t i;
    json_t *route;
    json_array_foreach (json_object_get(kit->document, "routes"), i, route) {
        const char *variable = json_get_string(route, "secret");
        if (json_object_get(json_object_get(request, "env"), variable))
            return fail(error, "kit.invalid",
                        "%s is a secret of the %s kit, and would be readable in the sandbox\n"
                        "Do not pass it with -e or --env-file; export it in this shell.",
                        variable, kit_name(kit));
    }
    return true;
}

bool kit_amend_request(const Kit *kit, bool (*is_set)(const char *variable), json_t *request,
                       GError **error)
{
    add_shape(kit, request);
    if (!is_set)
        return true;
    if (!check_no_secret_is_passed(kit, request, error) || !add_routes(kit, is_set, request, error))
        return false;
    kit_identify(kit, request);
    json_object_update_missing(member(request, "env", json_object),
                               json_object_get(kit->document, "env"));
    json_t *allow = json_object_get(kit->document, "allow");
    if (allow)
        json_array_extend(member(member(request, "network", json_object), "allow", json_array),
                          allow);
    return true;
}

char **kit_argv(const Kit *kit, const char *const *args)
{
    g_auto(GStrv) command = json_get_strings(kit->document, "command");
    g_autoptr(GStrvBuilder) argv = g_strv_builder_new();
    g_strv_builder_addv(argv, (const char **)command);
    g_strv_builder_addv(argv, (const char **)args);
    return g_strv_builder_end(argv);
}

char *kit_image_name(const Kit *kit, const char *base_digest, int64_t disk_size)
{
    g_autoptr(json_t) recipe = json_pack("[O?sI]", json_object_get(kit->document, "build"),
                                         base_digest, (json_int_t)disk_size);
    g_autofree char *text = json_canonical(recipe);
    g_autofree char *digest = digest_hex_of(text, strlen(text));
    return g_strdup_printf("kit-%s-%.24s", kit_name(kit), digest);
}
