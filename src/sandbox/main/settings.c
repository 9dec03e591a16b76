/* What a create request may say about labels and the main process. */
#include "base/text.h"
#include "sandbox/main/state.h"

#define MAX_LABELS_SIZE ((size_t)32 << 10)
#define MAX_SETTINGS_SIZE ((size_t)512 << 10)
#define MAX_DURATION_MS ((int64_t)366 * 86400 * 1000)

static bool check_size(const char *what, const json_t *value, size_t max, GError **error)
{
    return json_dumpb(value, NULL, 0, JSON_COMPACT) <= max ||
           fail(error, "request.too_large", "%s take more than %zu KiB\nMake them shorter.", what,
                max >> 10);
}

bool main_check_labels(const json_t *labels, GError **error)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)labels, key, value)
        if (!*key || !json_is_string(value))
            return fail(error, "request.invalid",
                        "the label '%.80s' is not valid\nGive each a name, and text as its value.",
                        key);
    return check_size("the labels", labels, MAX_LABELS_SIZE, error);
}

static bool check_command(const json_t *owner, GError **error)
{
    const char *program = json_string_value(json_array_get(json_object_get(owner, "argv"), 0));
    return (program && *program) ||
           fail(error, "request.invalid", "the command is empty\nName a program to run.");
}

static bool check_numbers(const json_t *object, GError **error)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value)
        if (json_integer_value(value) < 0 || json_integer_value(value) > MAX_DURATION_MS)
            return fail(error, "request.invalid", "'%s' is out of range", key);
    return true;
}

static bool check_health(const json_t *health, GError **error)
{
    static const Field fields[] = {
        { "argv", FIELD_STRINGS, true },
        { "interval_ms", FIELD_INTEGER },
        { "timeout_ms", FIELD_INTEGER },
        { "start_period_ms", FIELD_INTEGER },
        { "start_interval_ms", FIELD_INTEGER },
        { "retries", FIELD_INTEGER },
        { 0 },
    };
    return !json_is_object(health) ||
           (json_check_fields(health, fields, error) && check_command(health, error) &&
            check_numbers(health, error));
}

bool main_check_restart(const json_t *restart, GError **error)
{
    static const Field fields[] = { { "policy", FIELD_STRING, true },
                                    { "max", FIELD_INTEGER },
                                    { 0 } };
    static const char *const policies[] = { "no", "always", "unless-stopped", "on-failure", NULL };
    if (!json_is_object(restart))
        return true;
    return json_check_fields(restart, fields, error) && check_numbers(restart, error) &&
           (g_strv_contains(policies, json_get_string(restart, "policy")) ||
            fail(error, "request.invalid",
                 "there is no restart policy '%.80s'\n"
                 "Choose no, always, unless-stopped or on-failure.",
                 json_get_string(restart, "policy")));
}

static bool check_main(const json_t *main, GError **error)
{
    static const Field fields[] = {
        { "argv", FIELD_STRINGS, true },
        { "user", FIELD_STRING },
        { "workdir", FIELD_STRING },
        { "hostname", FIELD_STRING },
        { "tty", FIELD_BOOLEAN },
        { "stdin", FIELD_BOOLEAN },
        { "stop_signal", FIELD_INTEGER },
        { "stop_timeout_ms", FIELD_INTEGER },
        { "restart", FIELD_OBJECT },
        { "remove", FIELD_BOOLEAN },
        { "health", FIELD_OBJECT },
        { "tmpfs", FIELD_STRINGS },
        { "hosts", FIELD_STRINGS },
        { "sysctls", FIELD_STRINGS },
        { "read_only", FIELD_BOOLEAN },
        { "annotation", FIELD_STRING },
        { 0 },
    };
    if (!json_check_fields(main, fields, error) || !check_command(main, error) ||
        !check_numbers(main, error) || !check_health(json_object_get(main, "health"), error) ||
        !main_check_restart(json_object_get(main, "restart"), error))
        return false;
    const char *hostname = json_get_string(main, "hostname");
    return (!hostname || text_check_name("host name", hostname, error)) &&
           check_size("the main process's settings", main, MAX_SETTINGS_SIZE, error);
}

bool main_amend_profile(json_t *profile, const json_t *args, GError **error)
{
    const json_t *labels = json_object_get(args, "labels"), *main = json_object_get(args, "main");
    if ((json_is_object(labels) && !main_check_labels(labels, error)) ||
        (json_is_object(main) && !check_main(main, error)))
        return false;
    if (json_is_object(main) && json_get_string(args, "from"))
        return fail(error, "request.invalid",
                    "a snapshot brings its own processes, so 'main' cannot be set\nLeave it out.");
    if (json_is_object(labels))
        json_object_set_new(profile, "labels", json_deep_copy(labels));
    if (json_is_object(main))
        json_object_set_new(profile, "main", json_deep_copy(main));
    return true;
}
