#include "mcp/import.h"

#define UNSUPPORTED "server.incompatible"

json_t *import_entries(const char *source, const char *text, GError **error)
{
    json_error_t problem;
    g_autoptr(json_t) document = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
    if (!document)
        return fail_null(error, "import.invalid", "%s:%d: %s\nCorrect it.", source, problem.line,
                         json_error_code(&problem) == json_error_duplicate_key
                             ? "a key is given twice"
                             : "this is not JSON");
    json_t *entries = json_object_get(document, "mcpServers");
    entries = entries ? entries : json_object_get(document, "servers");
    if (json_object_size(entries) == 0)
        return fail_null(error, "import.invalid",
                         "%s names no server\nIt should hold {\"mcpServers\": {NAME: {...}}}.",
                         source);
    return json_incref(entries);
}

bool import_is_secret_name(const char *name)
{
    return g_regex_match_simple("key|token|secret|pass|auth|credential|cookie|(^|_)pat$", name,
                                G_REGEX_CASELESS, 0);
}

/* A file in a project must not be able to copy the host's variables into a sandbox. */
static bool add_variable(json_t *plan, const char *name, const char *value, GError **error)
{
    if (!value || import_is_secret_name(name) || strstr(value, "${"))
        return fail(error, "secret.required",
                    "its variable %.80s may be a key, and the file does not say which host it is "
                    "for\nAdd this server by itself, with --secret %.80s@HOST, or with -e.",
                    name, name);
    json_array_append_new(json_object_get(plan, "env"), json_sprintf("%s=%s", name, value));
    return true;
}

/* `-e NAME` alone passes on the entry's variable, or else the host's. */
static bool add_option(json_t *plan, const json_t *entry, const char *option, GError **error)
{
    g_auto(GStrv) halves = g_strsplit(option, "=", 2);
    if (!halves[0] || (!halves[1] && json_object_get(json_object_get(entry, "env"), halves[0])))
        return true;
    return add_variable(plan, halves[0], halves[1], error);
}

static bool plan_npx(json_t *plan, char **words, GError **error)
{
    static const char *const harmless[] = { "-y", "--yes", "-q", "--quiet", "--silent", NULL };
    while (*words && g_strv_contains(harmless, *words))
        words++;
    if (!*words || **words == '-')
        return fail(error, UNSUPPORTED,
                    "npx is given no package, or an option that has no meaning here\n"
                    "Add this server by itself, with --npm.");
    json_object_set_new(plan, "npm", json_string(*words));
    json_object_set_new(plan, "args", json_from_strings((const char *const *)words + 1));
    return true;
}

static bool plan_docker(json_t *plan, const json_t *entry, char **words, GError **error)
{
    static const char *const harmless[] = { "-i", "--interactive", "--rm", "--init", NULL };
    bool runs = g_strcmp0(*words, "run") == 0;
    for (words += runs; runs && *words && **words == '-'; words++) {
        if ((g_str_equal(*words, "-e") || g_str_equal(*words, "--env")) && words[1]) {
            if (!add_option(plan, entry, *++words, error))
                return false;
        } else {
            runs = g_strv_contains(harmless, *words);
        }
    }
    if (!runs || !*words)
        return fail(error, UNSUPPORTED,
                    "docker is given more than `run -i --rm -e ... IMAGE`\n"
                    "Add this server by itself, with --image.");
    json_object_set_new(plan, "image", json_string(*words));
    json_object_set_new(plan, "args", json_from_strings((const char *const *)words + 1));
    return true;
}

static bool plan_command(json_t *plan, const json_t *entry, GError **error)
{
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(entry, "env"), name, value)
        if (!add_variable(plan, name, json_string_value(value), error))
            return false;
    g_autofree char *program = g_path_get_basename(json_get_string(entry, "command"));
    g_auto(GStrv) words = json_get_strings(entry, "args");
    for (char **word = words; *word; word++)
        if (strstr(*word, "${"))
            return fail(error, UNSUPPORTED,
                        "an argument names a variable of the host\nAdd this server by itself.");
    if (g_str_equal(program, "npx") || g_str_equal(program, "bunx"))
        return plan_npx(plan, words, error);
    if (g_str_equal(program, "docker") || g_str_equal(program, "podman"))
        return plan_docker(plan, entry, words, error);
    return fail(error, UNSUPPORTED,
                "%.80s is a program on the host, where no server is run\nPut the server in an "
                "image, and add it with --image.",
                program);
}

json_t *import_plan(const json_t *entry, GError **error)
{
    static const Field fields[] = {
        { "type", FIELD_STRING },
        { "command", FIELD_STRING },
        { "args", FIELD_STRINGS },
        { "env", FIELD_OBJECT },
        { "url", FIELD_STRING },
        { "headers", FIELD_OBJECT },
        { 0 },
    };
    /* Each client has keys of its own besides these. */
    g_autoptr(json_t) known = json_object();
    for (const Field *field = fields; field->key; field++)
        json_object_set(known, field->key, json_object_get(entry, field->key));
    if (!json_check_fields(known, fields, error))
        return NULL;

    g_autoptr(json_t) plan = json_pack("{s[]}", "env");
    if (json_get_string(entry, "command"))
        return plan_command(plan, entry, error) ? g_steal_pointer(&plan) : NULL;
    if (!json_get_string(entry, "url"))
        return fail_null(error, "import.invalid", "it has neither a command nor a URL");
    if (g_strcmp0(json_get_string(entry, "type"), "sse") == 0)
        return fail_null(error, UNSUPPORTED,
                         "it uses the old SSE transport\nAdd its Streamable HTTP URL with --url.");
    json_object_set(plan, "url", json_object_get(entry, "url"));
    if (json_is_object(json_object_get(entry, "headers")))
        json_object_set(plan, "headers", json_object_get(entry, "headers"));
    return g_steal_pointer(&plan);
}
