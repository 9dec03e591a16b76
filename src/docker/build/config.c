#include "docker/build/config.h"

#include "base/text.h"
#include "docker/values.h"

#define MAX_PORT_RANGE 1024
#define MAX_CONFIG_SIZE ((size_t)1 << 20)

typedef bool Setter(json_t *config, const Instruction *instruction, const json_t *variables,
                    GError **error);

json_t *config_command(const json_t *config, const Instruction *instruction)
{
    if (instruction->list)
        return json_deep_copy(instruction->list);
    const json_t *shell = json_object_get(config, "Shell");
    json_t *argv =
        json_array_size(shell) ? json_deep_copy(shell) : json_pack("[ss]", "/bin/sh", "-c");
    json_array_append_new(argv, json_string(instruction->rest));
    return argv;
}

/* "NAME=VALUE ...", or the older "NAME THE VALUE". */
static bool add_pairs(json_t *pairs, const Instruction *instruction, const json_t *variables,
                      GError **error)
{
    g_auto(GStrv) words = words_split(instruction->rest, instruction->escape);
    if (words[1] && !strchr(words[0], '=')) {
        const char *value = instruction->rest + strlen(words[0]);
        g_autofree char *name = g_strdup(words[0]);
        g_strfreev(words);
        words = g_new0(char *, 2);
        words[0] = g_strconcat(name, "=", value + strspn(value, " \t"), NULL);
    }
    for (char **word = words; *word; word++) {
        g_auto(GStrv) parts = g_strsplit(*word, "=", 2);
        if (!parts[1] || !*parts[0])
            return fail(error, "dockerfile.invalid", "'%.80s' is not NAME=VALUE", *word);
        g_autofree char *name = words_expand(parts[0], instruction->escape, variables, error);
        g_autofree char *value =
            name ? words_expand(parts[1], instruction->escape, variables, error) : NULL;
        if (!value)
            return false;
        json_object_set_new(pairs, name, json_string(value));
        if (strlen(value) > 1024 && json_dumpb(pairs, NULL, 0, JSON_COMPACT) > MAX_CONFIG_SIZE)
            break;
    }
    return true;
}

static bool set_environment(json_t *config, const Instruction *instruction, const json_t *variables,
                            GError **error)
{
    g_autoptr(json_t) environment = json_object();
    variables_apply(environment, json_object_get(config, "Env"));
    return add_pairs(environment, instruction, variables, error) &&
           json_object_set_new(config, "Env", variables_to_list(environment)) == 0;
}

static bool set_labels(json_t *config, const Instruction *instruction, const json_t *variables,
                       GError **error)
{
    return add_pairs(object_in(config, "Labels"), instruction, variables, error);
}

static bool set_command(json_t *config, const Instruction *instruction, const json_t *variables,
                        GError **error)
{
    const char *key = instruction_is(instruction, "CMD") ? "Cmd" : "Entrypoint";
    return json_object_set_new(config, key, config_command(config, instruction)) == 0;
}

static bool set_shell(json_t *config, const Instruction *instruction, const json_t *variables,
                      GError **error)
{
    return json_array_size(instruction->list)
               ? json_object_set_new(config, "Shell", json_deep_copy(instruction->list)) == 0
               : fail(error, "dockerfile.invalid",
                      "SHELL takes a JSON list\nWrite SHELL [\"/bin/bash\", \"-c\"].");
}

static bool add_ports(json_t *ports, const char *text, GError **error)
{
    g_autofree char *lower = g_ascii_strdown(text, -1);
    g_auto(GStrv) parts = g_strsplit(lower, "/", 2), ends = g_strsplit(parts[0], "-", 2);
    uint64_t first, last;
    if (!text_parse_count("a port", ends[0] ? ends[0] : "", 1, UINT16_MAX, &first, error) ||
        !text_parse_count("the last port", ends[ends[1] != NULL], first,
                          MIN(first + MAX_PORT_RANGE, UINT16_MAX), &last, error))
        return false;
    for (uint64_t port = first; port <= last; port++) {
        g_autofree char *key =
            g_strdup_printf("%u/%.4s", (unsigned)port, parts[1] ? parts[1] : "tcp");
        object_in(ports, key);
    }
    return true;
}

static bool set_places(json_t *config, const Instruction *instruction, const json_t *variables,
                       GError **error)
{
    g_auto(GStrv) words = instruction_words(instruction, variables, error);
    for (char **word = words; word && *word; word++) {
        if (instruction_is(instruction, "VOLUME")) {
            object_in(object_in(config, "Volumes"), *word);
            continue;
        }
        g_auto(GStrv) ports = g_strsplit(*word, " ", -1);
        for (char **port = ports; *port; port++)
            if (**port && !add_ports(object_in(config, "ExposedPorts"), *port, error))
                return false;
    }
    return words != NULL;
}

static bool set_word(json_t *config, const Instruction *instruction, const json_t *variables,
                     GError **error)
{
    g_autofree char *word = words_expand(instruction->rest, instruction->escape, variables, error);
    if (!word)
        return false;
    if (instruction_is(instruction, "WORKDIR")) {
        g_autofree char *before = g_canonicalize_filename(text_or(config, "WorkingDir", "/"), "/");
        g_autofree char *folder = g_canonicalize_filename(word, before);
        return json_object_set_new(config, "WorkingDir", json_string(folder)) == 0;
    }
    bool user = instruction_is(instruction, "USER");
    return (user || signal_parse(word, &(int){ 0 }, error)) &&
           json_object_set_new(config, user ? "User" : "StopSignal", json_string(word)) == 0;
}

static bool set_health(json_t *config, const Instruction *instruction, const json_t *variables,
                       GError **error)
{
    static const char *const times[][2] = { { "interval", "Interval" },
                                            { "timeout", "Timeout" },
                                            { "start-period", "StartPeriod" },
                                            { "start-interval", "StartInterval" } };
    json_t *health = json_pack("{s[s]}", "Test", "NONE");
    json_object_set_new(config, "Healthcheck", health);
    if (g_ascii_strcasecmp(instruction->rest, "NONE") == 0)
        return true;
    g_autoptr(GPtrArray) inner = dockerfile_parse(instruction->rest, NULL);
    const Instruction *command = inner && inner->len == 1 ? inner->pdata[0] : NULL;
    if (!command || !instruction_is(command, "CMD"))
        return fail(error, "dockerfile.invalid",
                    "HEALTHCHECK is followed by CMD and a command, or by NONE");
    json_t *test =
        command->list ? json_pack("[s]", "CMD") : json_pack("[ss]", "CMD-SHELL", command->rest);
    json_array_extend(test, command->list);
    json_object_set_new(health, "Test", test);
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
        const char *text = json_get_string(instruction->flags, times[i][0]);
        int64_t milliseconds;
        if (text && !text_parse_duration(times[i][0], text, &milliseconds, error))
            return false;
        if (text)
            json_object_set_new(health, times[i][1],
                                json_integer(MIN(milliseconds, INT64_MAX / 1000000) * 1000000));
    }
    const char *text = json_get_string(instruction->flags, "retries");
    uint64_t retries;
    return !text ||
           (text_parse_count("--retries", text, 0, INT32_MAX, &retries, error) &&
            json_object_set_new(health, "Retries", json_integer((json_int_t)retries)) == 0);
}

static bool add_trigger(json_t *config, const Instruction *instruction, const json_t *variables,
                        GError **error)
{
    g_autoptr(GPtrArray) inner = dockerfile_parse(instruction->rest, error);
    return inner &&
           json_array_append_new(array_in(config, "OnBuild"), json_string(instruction->rest)) == 0;
}

bool config_apply(json_t *config, const Instruction *instruction, const json_t *variables,
                  GError **error)
{
    static const struct {
        const char *keyword;
        Setter *set;
        const char *flags;
    } setters[] = {
        { "ENV", set_environment },
        { "LABEL", set_labels },
        { "CMD", set_command },
        { "ENTRYPOINT", set_command },
        { "SHELL", set_shell },
        { "EXPOSE", set_places },
        { "VOLUME", set_places },
        { "USER", set_word },
        { "WORKDIR", set_word },
        { "STOPSIGNAL", set_word },
        { "ONBUILD", add_trigger },
        { "HEALTHCHECK", set_health, " interval timeout start-period start-interval retries " },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(setters); i++)
        if (instruction_is(instruction, setters[i].keyword))
            return instruction_check_flags(instruction, setters[i].flags ? setters[i].flags : "",
                                           error) &&
                   setters[i].set(config, instruction, variables, error) &&
                   (json_dumpb(config, NULL, 0, JSON_COMPACT) <= MAX_CONFIG_SIZE ||
                    fail(error, "dockerfile.too_large", "the image's config grows past %zu KiB",
                         MAX_CONFIG_SIZE >> 10));
    return fail(error, "dockerfile.invalid", "%s cannot be used here", instruction->keyword);
}

bool config_apply_changes(json_t *config, const json_t *changes, GError **error)
{
    for (size_t i = 0; i < json_array_size(changes); i++) {
        g_autoptr(GPtrArray) instructions =
            dockerfile_parse(json_string_value(json_array_get(changes, i)), error);
        if (!instructions)
            return false;
        for (unsigned n = 0; n < instructions->len; n++) {
            g_autoptr(json_t) variables = json_object();
            variables_apply(variables, json_object_get(config, "Env"));
            if (!config_apply(config, instructions->pdata[n], variables, error))
                return false;
        }
    }
    return true;
}
