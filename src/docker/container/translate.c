#include "docker/container/translate.h"

#include "channel/wire/addresses.h"
#include "docker/container/container.h"
#include "docker/values.h"

#define NANO 1000000000
#define MEMORY_STEP (INT64_C(1) << 20)
#define MAX_STOP_SECONDS 31536000
#define OWN_MACHINE                                                                                \
    "A container has a machine of its own, and shares nothing else with the host. Leave it out."

static const Option config_options[] = {
    { "Image", "s" },
    { "Cmd", "ls" },
    { "Entrypoint", "ls" },
    { "Env", "l" },
    { "User", "s" },
    { "WorkingDir", "s" },
    { "Hostname", "s" },
    { "Labels", "o" },
    { "ExposedPorts", "o" },
    { "Volumes", "o" },
    { "Tty", "b" },
    { "OpenStdin", "b" },
    { "StdinOnce", "b" },
    { "AttachStdin", "b" },
    { "AttachStdout", "b" },
    { "AttachStderr", "b" },
    { "Healthcheck", "o" },
    { "StopSignal", "s" },
    { "StopTimeout", "i" },
    { "Shell", "l" },
    { "ArgsEscaped", "b" },
    { "NetworkDisabled", "b" },
    { "HostConfig", "o" },
    { "NetworkingConfig", "o" },
    /* dockerode sends its query in the body too. */
    { "name", "s" },
    { "platform", "s" },
    { 0 },
};

static const Option host_options[] = {
    { "Binds", "l" },
    { "Mounts", "a" },
    { "Tmpfs", "o" },
    { "ShmSize", "i" },
    { "ReadonlyRootfs", "b" },
    { "NetworkMode", "s" },
    { "PortBindings", "o" },
    { "PublishAllPorts", "b" },
    { "ExtraHosts", "l" },
    { "Sysctls", "o" },
    { "RestartPolicy", "o" },
    { "AutoRemove", "b" },
    { "Memory", "i" },
    { "NanoCpus", "i" },
    { "ConsoleSize", "a" },
    { "ContainerIDFile", "s" }, /* the client writes it */
    { "Init", "b" },            /* there always is one */
    { "CapAdd", "l" },          /* root in its own machine has them all */
    { "MemorySwap", "i" },      /* it has none */
    { "LogConfig", "o" },
    { "MemorySwappiness", NULL, " -1 " },
    { "PidsLimit", NULL, " -1 " },
    { "IpcMode", NULL, " private ", OWN_MACHINE },
    { "CgroupnsMode", NULL, " private ", OWN_MACHINE },
    { "Isolation", NULL, " default " },
    { "Runtime", NULL, " kosa8 " },
    { "VolumeDriver", NULL, " local " },
    { "Privileged",
      .fix = "Root in a container already rules its own machine, and no further. Leave it out." },
    { "PidMode", .fix = OWN_MACHINE },
    { "UTSMode", .fix = OWN_MACHINE },
    { "UsernsMode", .fix = OWN_MACHINE },
    { "Devices", .fix = OWN_MACHINE },
    { "DeviceRequests", .fix = OWN_MACHINE },
    { "Links", .fix = "Put both containers on a network, where their names resolve." },
    { "VolumesFrom", .fix = "Name the volumes with -v." },
    { "Dns", .fix = "The host answers every look-up, by the egress rules. Leave it out." },
    { 0 },
};

static bool check_logging(const json_t *logging, GError **error)
{
    static const Option options[] = { { "Type", NULL, " local json-file " }, { 0 } };
    g_autoptr(json_t) accepted = options_accept(logging, options, "HostConfig.LogConfig", error);
    return accepted != NULL;
}

json_t *translate_accept(const json_t *body, GError **error)
{
    static const Option networking_options[] = { { "EndpointsConfig", "o" }, { 0 } };
    g_autoptr(json_t) config = options_accept(body, config_options, "", error);
    g_autoptr(json_t) host = config ? options_accept(json_object_get(config, "HostConfig"),
                                                     host_options, "HostConfig", error)
                                    : NULL;
    g_autoptr(json_t) networking =
        host ? options_accept(json_object_get(config, "NetworkingConfig"), networking_options,
                              "NetworkingConfig", error)
             : NULL;
    if (!networking || !check_logging(json_object_get(host, "LogConfig"), error))
        return NULL;
    static const char *const moved[] = { "HostConfig", "NetworkingConfig", "name", "platform" };
    for (size_t i = 0; i < G_N_ELEMENTS(moved); i++)
        json_object_del(config, moved[i]);
    static const char *const commands[] = { "Cmd", "Entrypoint" };
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (json_get_string(config, commands[i]))
            json_object_set_new(config, commands[i],
                                json_pack("[O]", json_object_get(config, commands[i])));
    if (g_str_equal(text_or(host, "NetworkMode", "default"), "default"))
        json_object_set_new(host, "NetworkMode", json_string("bridge"));
    if (json_get_bool(config, "NetworkDisabled"))
        json_object_set_new(host, "NetworkMode", json_string("none"));
    return json_pack("{sO sO so}", "Config", config, "HostConfig", host, "Endpoints",
                     object_or_empty(networking, "EndpointsConfig"));
}

static void inherit_blanks(json_t *object, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++)
        if (value_is_blank(json_object_get(object, *keys)) && json_object_get(from, *keys))
            json_object_set_new(object, *keys, json_deep_copy(json_object_get(from, *keys)));
}

void translate_inherit(json_t *config, const json_t *image_config)
{
    inherit_blanks(config, image_config,
                   (const char *[]){ "User", "WorkingDir", "StopSignal", "Shell", NULL });
    /* An entrypoint of [""] clears the image's. Any that is given drops the image's command. */
    json_t *entrypoint = json_object_get(config, "Entrypoint");
    if (json_array_size(entrypoint) == 0)
        inherit_blanks(config, image_config,
                       (const char *[]){ "Cmd", entrypoint ? NULL : "Entrypoint", NULL });
    else if (value_is_blank(entrypoint))
        json_object_set_new(config, "Entrypoint", json_array());

    g_autoptr(json_t) variables = json_object();
    variables_apply(variables, json_object_get(image_config, "Env"));
    variables_apply(variables, json_object_get(config, "Env"));
    json_object_set_new(config, "Env", variables_to_list(variables));

    static const char *const sets[] = { "Labels", "ExposedPorts", "Volumes" };
    for (size_t i = 0; i < G_N_ELEMENTS(sets); i++) {
        json_t *merged = json_is_object(json_object_get(image_config, sets[i]))
                             ? json_deep_copy(json_object_get(image_config, sets[i]))
                             : json_object();
        /* An image must not grant itself a way out. */
        json_object_del(merged, EGRESS_LABEL);
        json_object_update(merged, json_object_get(config, sets[i]));
        json_object_set_new(config, sets[i], merged);
    }
    const json_t *health = json_object_get(image_config, "Healthcheck");
    if (json_is_object(health))
        inherit_blanks(object_in(config, "Healthcheck"), health,
                       (const char *[]){ "Test", "Interval", "Timeout", "StartPeriod",
                                         "StartInterval", "Retries", NULL });
}

json_t *egress_settings_for(const json_t *labels, bool isolated, GError **error)
{
    const char *label = text_or(labels, EGRESS_LABEL, NULL);
    const char *wanted = label ? label : isolated ? "deny" : g_getenv("KOSA8_DOCKER_EGRESS");
    if (!wanted || !*wanted)
        return json_null();
    g_autoptr(json_t) network = json_pack("{ss}", "egress", "deny");
    g_auto(GStrv) rules = g_strsplit_set(wanted, ", ", -1);
    for (char **rule = rules; *rule; rule++) {
        if (g_strv_contains((const char *[]){ "any", "deny", "fakenet", NULL }, *rule))
            json_object_set_new(network, "egress", json_string(*rule));
        else if (**rule)
            json_array_append_new(array_in(network, "allow"), json_string(*rule));
    }
    if (isolated && !g_str_equal(wanted, "deny"))
        return fail_null(error, "egress.invalid",
                         "the label " EGRESS_LABEL
                         " asks for a way out, but the network is none or "
                         "internal\nLeave out one of them.");
    return g_steal_pointer(&network);
}

json_t *restart_settings_for(const json_t *policy, GError **error)
{
    static const Option options[] = { { "Name", "s" }, { "MaximumRetryCount", "i" }, { 0 } };
    g_autoptr(json_t) wanted = options_accept(policy, options, "RestartPolicy", error);
    return wanted ? json_pack("{ss sI}", "policy", text_or(wanted, "Name", "no"), "max",
                              (json_int_t)json_get_integer(wanted, "MaximumRetryCount", 0))
                  : NULL;
}

static bool add_health(const json_t *config, json_t *main, GError **error)
{
    static const Option options[] = { { "Test", "l" },
                                      { "Interval", "i" },
                                      { "Timeout", "i" },
                                      { "StartPeriod", "i" },
                                      { "StartInterval", "i" },
                                      { "Retries", "i" },
                                      { 0 } };
    static const char *const times[][2] = { { "Interval", "interval_ms" },
                                            { "Timeout", "timeout_ms" },
                                            { "StartPeriod", "start_period_ms" },
                                            { "StartInterval", "start_interval_ms" } };
    g_autoptr(json_t) check =
        options_accept(json_object_get(config, "Healthcheck"), options, "Healthcheck", error);
    g_auto(GStrv) test = json_get_strings(check, "Test");
    if (!test[0] || g_str_equal(test[0], "NONE"))
        return check != NULL;
    json_t *health = object_in(main, "health"), *argv = array_in(health, "argv");
    if (g_str_equal(test[0], "CMD-SHELL")) {
        g_autoptr(json_t) usual = json_pack("[ss]", "/bin/sh", "-c");
        json_t *shell = json_object_get(config, "Shell");
        json_array_extend(argv, json_array_size(shell) ? shell : usual);
    } else if (!g_str_equal(test[0], "CMD")) {
        return fail(error, "request.invalid", "a health check starts with CMD, CMD-SHELL or NONE");
    }
    for (char **word = test + 1; *word; word++)
        json_array_append_new(argv, json_string(*word));
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
        json_object_set_new(health, times[i][1],
                            json_integer(json_get_integer(check, times[i][0], 0) / 1000000));
    json_object_set_new(health, "retries", json_integer(json_get_integer(check, "Retries", 0)));
    return true;
}

static bool add_stopping(const json_t *config, const json_t *host, json_t *main, GError **error)
{
    const char *name = text_or(config, "StopSignal", NULL);
    int number;
    if (name && !signal_parse(name, &number, error))
        return false;
    if (name)
        json_object_set_new(main, "stop_signal", json_integer(number));
    int64_t seconds = json_get_integer(config, "StopTimeout", 0);
    if (json_object_get(config, "StopTimeout"))
        json_object_set_new(
            main, "stop_timeout_ms",
            json_integer((seconds < 0 ? MAX_STOP_SECONDS : MIN(seconds, MAX_STOP_SECONDS)) * 1000));
    return json_object_set_new(
               main, "restart",
               restart_settings_for(json_object_get(host, "RestartPolicy"), error)) == 0;
}

static bool add_guest_settings(const json_t *host, json_t *main, GError **error)
{
    g_auto(GStrv) hosts = json_get_strings(host, "ExtraHosts");
    for (char **entry = hosts; *entry; entry++) {
        g_auto(GStrv) parts = g_strsplit_set(*entry, ":=", 2);
        if (!parts[0] || !parts[1] || strpbrk(*entry, " \t\r\n#"))
            return fail(error, "request.invalid", "'%.100s' is not NAME:ADDRESS", *entry);
        const char *address = g_str_equal(parts[1], "host-gateway") ? ADDRESS_HOST_TEXT : parts[1];
        json_array_append_new(array_in(main, "hosts"), json_sprintf("%s\t%s", address, parts[0]));
    }
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(host, "Sysctls"), name, value) {
        if (!json_is_string(value))
            return fail(error, "request.invalid", "the sysctl %.100s must be text", name);
        json_array_append_new(array_in(main, "sysctls"),
                              json_sprintf("%s=%s", name, json_string_value(value)));
    }
    return true;
}

static bool add_shape(const json_t *host, json_t *create, GError **error)
{
    int64_t cpus = json_get_integer(host, "NanoCpus", 0),
            memory = json_get_integer(host, "Memory", 0);
    if (cpus % NANO)
        return fail_unsupported("a part of a CPU (HostConfig.NanoCpus)",
                                "Give --cpus a whole number.", error);
    if (cpus)
        json_object_set_new(create, "cpus", json_integer(cpus / NANO));
    if (memory)
        json_object_set_new(create, "memory", json_integer(memory - memory % MEMORY_STEP));
    return true;
}

/* What `inspect` must give back, and the native API does not hold already. */
static json_t *annotation_of(const json_t *accepted)
{
    g_autoptr(json_t) annotation = json_deep_copy(accepted);
    json_object_del(annotation, "Endpoints");
    json_object_del(json_object_get(annotation, "Config"), "Env");
    json_object_del(json_object_get(annotation, "Config"), "Labels");
    json_object_del(json_object_get(annotation, "HostConfig"), "ConsoleSize");
    g_autofree char *text = json_canonical(annotation);
    return json_string(text);
}

json_t *translate_create(const json_t *accepted, json_t *warnings, GError **error)
{
    const json_t *config = json_object_get(accepted, "Config"),
                 *host = json_object_get(accepted, "HostConfig");
    g_autoptr(json_t) argv = json_array();
    json_array_extend(argv, json_object_get(config, "Entrypoint"));
    json_array_extend(argv, json_object_get(config, "Cmd"));
    if (json_array_size(argv) == 0)
        return fail_null(error, "request.invalid",
                         "no command specified\nThe image has none, so give one.");
    bool remove = json_get_bool(host, "AutoRemove");
    json_t *main = json_pack(
        "{sO ss ss ss* sb sb sb sb so}", "argv", argv, "user", text_or(config, "User", "0"),
        "workdir", text_or(config, "WorkingDir", "/"), "hostname",
        text_or(config, "Hostname", NULL), "tty", json_get_bool(config, "Tty"), "stdin",
        json_get_bool(config, "OpenStdin"), "remove", remove, "read_only",
        json_get_bool(host, "ReadonlyRootfs"), "annotation", annotation_of(accepted));
    g_autoptr(json_t) create =
        json_pack("{so so so*}", "main", main, "labels", object_or_empty(config, "Labels"),
                  "temporary", remove ? json_true() : NULL);
    variables_apply(object_in(create, "env"), json_object_get(config, "Env"));
    return add_health(config, main, error) && add_stopping(config, host, main, error) &&
                   add_guest_settings(host, main, error) && add_shape(host, create, error) &&
                   translate_mounts(accepted, create, warnings, error) &&
                   translate_ports(accepted, create, warnings, error) &&
                   translate_networks(accepted, create, error)
               ? g_steal_pointer(&create)
               : NULL;
}
