#include "daemon/detail.h"

#include "sandbox/rules.h"

/* A refused caller must neither fill the disk, nor make its entry too large to be written. */
#define MAX_REFUSAL_SIZE 16384
#define MAX_TARGET_SIZE 1024

/* Names, labels and rules: what an assessor must read to know what was allowed. */
static const char *const readable_keys[] = {
    "actions", "tools",     "address",  "allow",     "classification",
    "egress",  "from",      "header",   "image",     "kit",
    "label",   "live",      "methods",  "name",      "paths",
    "ports",   "revoke",    "since",    "until",     "sandbox",
    "secret",  "snapshot",  "to",       "upstream",  "user",
    "workdir", "workspace", "commit",   "downloads", "kit_digest",
    "source",  "target",    "type",     "sensitive", "sha256",
    "tag",     "images",    "registry", "platform",  "mcp",
    "aliases", "role",      NULL,
};

static const char *const result_keys[] = {
    "accelerator", "classification", "detached", "digest",       "error",         "guest",
    "host",        "hung_up",        "id",       "image",        "label",         "name",
    "parent",      "reclaimed",      "sealed",   "signal",       "size",          "state",
    "status",      "encrypted",      "wiped",    "layers_wiped", "layers_spared", "timed_out",
    "manifest",    "issuer",         NULL,
};

static json_t *concealed(const json_t *value, const Concealer *how)
{
    g_autofree char *text =
        json_is_string(value) ? g_strdup(json_string_value(value)) : json_canonical(value);
    g_autofree char *digest = how->conceal(how->context, text);
    return json_string(digest);
}

/* One digest covers all the values, so that an entry stays small. */
static json_t *describe_environment(const json_t *environment, const Concealer *how)
{
    json_t *names = json_array(), *value;
    const char *name;
    json_object_foreach ((json_t *)environment, name, value)
        json_array_append_new(names, json_string(name));
    return json_pack("{s:o, s:o}", "names", names, "values", concealed(environment, how));
}

/* A "program" with a space or an = in it is more likely a whole command line, typed by mistake. */
static json_t *describe_argv(const json_t *argv, const Concealer *how)
{
    g_autoptr(json_t) rest = json_copy((json_t *)argv);
    json_array_remove(rest, 0);
    json_t *program = json_array_get(argv, 0);
    bool plain = json_is_string(program) && !strpbrk(json_string_value(program), " \t\n=");
    return json_pack("{s:o, s:I, s:o}", "program",
                     plain ? json_incref(program) : concealed(program, how), "count",
                     (json_int_t)json_array_size(argv), "rest", concealed(rest, how));
}

bool detail_is_readable(const char *key, const char *text)
{
    /* The intent is logged before the request is checked, and these two invite a mistake. */
    if (g_str_equal(key, "secret"))
        return text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")] == '\0';
    if (g_str_equal(key, "secrets"))
        return g_regex_match_simple("^[A-Z0-9_]+@[^@?]+$", text, 0, 0);
    if (g_str_equal(key, "upstream"))
        return !strpbrk(text, "@?");
    return g_strv_contains(readable_keys, key);
}

/* Jansson bounds the depth when it parses. */
// NOLINTNEXTLINE(misc-no-recursion)
static json_t *describe(const char *key, json_t *value, const Concealer *how)
{
    if (json_is_object(value) && g_str_equal(key, "env"))
        return describe_environment(value, how);
    if (json_is_object(value) && g_str_equal(key, "rules"))
        return rules_describe(value);
    if (g_str_equal(key, "arguments") || g_str_equal(key, "headers"))
        return concealed(value, how);
    if (json_array_size(value) > 0 && (g_str_equal(key, "argv") || g_str_equal(key, "command")))
        return describe_argv(value, how);

    json_t *member;
    if (json_is_object(value)) {
        json_t *object = json_object();
        const char *member_key;
        json_object_foreach (value, member_key, member)
            json_object_set_new(object, member_key, describe(member_key, member, how));
        return object;
    }
    if (json_is_array(value)) {
        json_t *array = json_array();
        size_t index;
        json_array_foreach (value, index, member)
            json_array_append_new(array, describe(key, member, how));
        return array;
    }
    return !json_is_string(value) || detail_is_readable(key, json_string_value(value))
               ? json_incref(value)
               : concealed(value, how);
}

json_t *detail_of_arguments(json_t *args, const Concealer *how)
{
    return describe("", args, how);
}

static char *conceal_with_salt(const void *unused, const char *text)
{
    return audit_conceal(text, strlen(text));
}

json_t *detail_of_request(RouteClass class, const Request *request)
{
    static const Concealer salted = { conceal_with_salt };
    return json_pack("{s:s, s:s*, s:o*}", "class", route_class_name(class), "item", request->item,
                     "args",
                     json_object_size(request->args) ? describe("", request->args, &salted) : NULL);
}

json_t *detail_of_refusal(RouteClass class, const Request *request, const GError *error)
{
    json_t *detail = detail_of_request(class, request);
    g_autofree char *text = json_canonical(detail);
    if (strlen(text) > MAX_REFUSAL_SIZE) {
        json_decref(detail);
        g_autofree char *digest = conceal_with_salt(NULL, text);
        detail = json_pack("{ss ss}", "class", route_class_name(class), "oversized", digest);
    }
    json_object_update_new(detail, detail_of_error(error));
    return detail;
}

static json_t *pick(const json_t *result)
{
    json_t *picked = json_object();
    for (const char *const *key = result_keys; *key; key++) {
        json_t *value = json_object_get(result, *key);
        if (value && !json_is_null(value) && !json_is_object(value) && !json_is_array(value))
            json_object_set(picked, *key, value);
    }
    return picked;
}

json_t *detail_of_result(const json_t *result)
{
    json_t *detail = pick(result);
    const json_t *checkpoint = json_object_get(result, "checkpoint");
    if (checkpoint)
        json_object_set_new(detail, "checkpoint", pick(checkpoint));

    const json_t *sandboxes = json_object_get(result, "sandboxes");
    if (json_is_array(sandboxes)) {
        json_t *made = json_array();
        for (size_t i = 0; i < json_array_size(sandboxes); i++)
            json_array_append_new(made, pick(json_array_get(sandboxes, i)));
        json_object_set_new(detail, "sandboxes", made);
    }
    return detail;
}

/* The code alone: a message may quote the very value that was refused. */
json_t *detail_of_error(const GError *error)
{
    return json_pack("{s:s}", "error", error_code(error));
}

const char *detail_target(const Request *request, const json_t *result)
{
    const char *candidates[] = { request->name, json_get_string(request->args, "sandbox"),
                                 json_get_string(request->args, "name"),
                                 json_get_string(result, "name") };
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++)
        if (candidates[i])
            return strlen(candidates[i]) <= MAX_TARGET_SIZE ? candidates[i] : "(too long)";
    return "";
}

const char *detail_status(const json_t *result, const GError *error)
{
    if (result)
        return json_get_string(result, "error") ? "failed" : "ok";
    return error_http_status(error) == 403 ? "denied" : "failed";
}
