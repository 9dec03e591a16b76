/* `docker ps` and `docker inspect`. */
#include "docker/container/container.h"
#include "docker/endpoints.h"
#include "docker/filters.h"
#include "docker/image/reference.h"
#include "docker/values.h"

#define HOST_ADDRESS "127.0.0.1"
#define PREFIX_LENGTH 24

/* One part of what the client asked for when it created the container. */
static json_t *annotated(const json_t *container, const char *part)
{
    const char *text = text_or(container_main(container), "annotation", "{}");
    g_autoptr(json_t) annotation = json_parse(text, strlen(text), NULL);
    return object_or_empty(annotation, part);
}

json_t *container_config(const json_t *container)
{
    const json_t *main = container_main(container);
    json_t *config = annotated(container, "Config");
    json_object_update_new(
        config, json_pack("{ss so so sb sb}", "Hostname",
                          text_or(main, "hostname", container_name(container)), "Env",
                          variables_to_list(json_object_get(container, "env")), "Labels",
                          object_or_empty(container, "labels"), "Tty", json_get_bool(main, "tty"),
                          "OpenStdin", json_get_bool(main, "stdin")));
    json_object_update_missing_new(config,
                                   json_pack("{ss ss ss ss sb sb sb sb sn sn sn}", "Image",
                                             text_or(container, "image", ""), "Domainname", "",
                                             "User", "", "WorkingDir", "", "AttachStdin", false,
                                             "AttachStdout", false, "AttachStderr", false,
                                             "StdinOnce", false, "Cmd", "Entrypoint", "Volumes"));
    return config;
}

/* Clients read a log only if its driver has that name. */
static json_t *host_config(const json_t *container)
{
    const json_t *main = container_main(container), *restart = json_object_get(main, "restart");
    json_t *host = annotated(container, "HostConfig");
    json_object_update_new(host, json_pack("{s{ss sI} sb s{ss s{}}}", "RestartPolicy", "Name",
                                           text_or(restart, "policy", "no"), "MaximumRetryCount",
                                           (json_int_t)json_get_integer(restart, "max", 0),
                                           "AutoRemove", json_get_bool(main, "remove"), "LogConfig",
                                           "Type", "json-file", "Config"));
    json_object_update_missing_new(host, json_pack("{ss s{} sb ss}", "NetworkMode", "bridge",
                                                   "PortBindings", "Privileged", false, "Runtime",
                                                   "kosa8"));
    return host;
}

static json_t *health_of(const json_t *main)
{
    const json_t *health = json_object_get(main, "health"),
                 *probes = json_object_get(health, "probes");
    if (!json_get_string(health, "status"))
        return NULL;
    json_t *log = json_array();
    for (size_t i = 0; i < json_array_size(probes); i++) {
        const json_t *probe = json_array_get(probes, i);
        json_array_append_new(
            log, json_pack("{so so sO sO}", "Start",
                           time_to_json(json_get_integer(probe, "started_us", 0)), "End",
                           time_to_json(json_get_integer(probe, "finished_us", 0)), "ExitCode",
                           json_object_get(probe, "exit_code"), "Output",
                           json_object_get(probe, "output")));
    }
    return json_pack("{sO sO so}", "Status", json_object_get(health, "status"), "FailingStreak",
                     json_object_get(health, "failing_streak"), "Log", log);
}

static json_t *state_of(const json_t *container)
{
    const json_t *main = container_main(container);
    return json_pack(
        "{ss sb sb sb sb sb sI sI ss so so so*}", "Status", container_status(container), "Running",
        container_is_up(container), "Paused", container_is(container, "paused"), "Restarting",
        container_is(container, "restarting"), "OOMKilled", false, "Dead", false, "Pid",
        (json_int_t)json_get_integer(container, "pid", 0), "ExitCode",
        (json_int_t)json_get_integer(main, "exit_code", 0), "Error", text_or(main, "error", ""),
        "StartedAt", time_to_json(json_get_integer(main, "started_us", 0)), "FinishedAt",
        time_to_json(json_get_integer(main, "finished_us", 0)), "Health", health_of(main));
}

/* Each exposed port, with the addresses where it is published, or null. */
static json_t *ports_of(const json_t *container, const json_t *config)
{
    json_t *ports = json_object(), *unused;
    if (!container_is_up(container))
        return ports;
    const char *exposed;
    json_object_foreach (json_object_get(config, "ExposedPorts"), exposed, unused)
        json_object_set_new(ports, exposed, json_null());
    const json_t *published = json_object_get(container, "ports");
    for (size_t i = 0; i < json_array_size(published); i++) {
        const json_t *port = json_array_get(published, i);
        g_autofree char *key = g_strdup_printf("%d/tcp", (int)json_get_integer(port, "guest", 0));
        json_array_append_new(
            array_in(ports, key),
            json_pack("{ss so}", "HostIp", HOST_ADDRESS, "HostPort",
                      json_sprintf("%d", (int)json_get_integer(port, "host", 0))));
    }
    return ports;
}

static json_t *endpoint_of(const json_t *network)
{
    const char *address = text_or(network, "address", "");
    return json_pack("{ss ss si ss ss ss sO?}", "NetworkID", text_or(network, "id", ""),
                     "IPAddress", address, "IPPrefixLen", *address ? PREFIX_LENGTH : 0, "Gateway",
                     "", "MacAddress", "", "EndpointID", "", "Aliases",
                     json_object_get(network, "aliases"));
}

static json_t *networks_of(const json_t *container, const json_t *host)
{
    const json_t *joined = json_object_get(container, "networks");
    json_t *networks = json_object();
    for (size_t i = 0; i < json_array_size(joined); i++)
        json_object_set_new(networks, text_or(json_array_get(joined, i), "name", ""),
                            endpoint_of(json_array_get(joined, i)));
    const char *mode = text_or(host, "NetworkMode", "bridge");
    if (g_str_equal(mode, "none") || g_str_equal(mode, "bridge"))
        json_object_set_new(networks, mode, endpoint_of(NULL));
    return networks;
}

static json_t *mounts_of(const json_t *container)
{
    const json_t *given = json_object_get(container, "mounts");
    json_t *mounts = json_array();
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *mount = json_array_get(given, i);
        const char *type = text_or(mount, "type", ""), *source = text_or(mount, "source", "");
        bool volume = g_str_equal(type, "volume"), writable = !json_get_bool(mount, "read_only");
        /* Compose would take one without a name for a volume that it can hand to a successor. */
        if (*source)
            json_array_append_new(mounts,
                                  json_pack("{ss ss* ss ss ss* ss sb ss}", "Type", type, "Name",
                                            volume ? source : NULL, "Source", volume ? "" : source,
                                            "Destination", text_or(mount, "target", ""), "Driver",
                                            volume ? "local" : NULL, "Mode", writable ? "rw" : "ro",
                                            "RW", writable, "Propagation", ""));
    }
    return mounts;
}

bool docker_container_inspect(Call *call, GError **error)
{
    g_autoptr(json_t) container = container_find(call, call->name, error);
    if (!container)
        return false;
    const json_t *main = container_main(container), *argv = json_object_get(main, "argv");
    g_autofree char *id = container_id(container);
    json_t *config = container_config(container), *host = host_config(container);
    json_t *arguments = json_deep_copy(argv);
    json_array_remove(arguments, 0);
    return call_answer(
        call, 200,
        json_pack("{ss so so sO so so ss sI ss ss so so so s{so so ss ss}}", "Id", id, "Name",
                  json_sprintf("/%s", container_name(container)), "Created",
                  time_to_json(time_in(container, "created")), "Path", json_array_get(argv, 0),
                  "Args", arguments, "State", state_of(container), "Image",
                  text_or(container, "image_id", ""), "RestartCount",
                  (json_int_t)json_get_integer(main, "restarts", 0), "Driver", "kosa8", "Platform",
                  "linux", "Mounts", mounts_of(container), "Config", config, "HostConfig", host,
                  "NetworkSettings", "Ports", ports_of(container, config), "Networks",
                  networks_of(container, host), "IPAddress", "", "Gateway", ""),
        error);
}

static char *describe_age(int64_t since_us)
{
    static const struct {
        int64_t seconds;
        const char *unit;
    } units[] = { { 86400, "day" }, { 3600, "hour" }, { 60, "minute" }, { 1, "second" } };
    int64_t age = (g_get_real_time() - since_us) / G_USEC_PER_SEC;
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (age >= 2 * units[i].seconds)
            return g_strdup_printf("%d %ss", (int)(age / units[i].seconds), units[i].unit);
    return g_strdup("Less than 2 seconds");
}

static json_t *status_line(const json_t *container)
{
    const json_t *main = container_main(container);
    const char *health = json_get_string(json_object_get(main, "health"), "status");
    int64_t finished = json_get_integer(main, "finished_us", 0);
    int64_t started = json_get_integer(main, "started_us", 0);
    bool paused = container_is(container, "paused"),
         up = paused || container_is(container, "running");
    g_autofree char *age = describe_age(up ? started : MAX(started, finished));
    if (container_is(container, "created"))
        return json_string("Created");
    if (!up)
        return json_sprintf("%s (%d) %s ago",
                            container_is(container, "exited") ? "Exited" : "Restarting",
                            (int)json_get_integer(main, "exit_code", 0), age);
    if (!paused && !health)
        return json_sprintf("Up %s", age);
    return json_sprintf("Up %s (%s)", age,
                        paused                            ? "Paused"
                        : g_str_equal(health, "starting") ? "health: starting"
                                                          : health);
}

static json_t *port_rows(const json_t *ports)
{
    json_t *rows = json_array(), *bindings;
    const char *key;
    json_object_foreach ((json_t *)ports, key, bindings) {
        for (size_t i = 0; i < MAX(json_array_size(bindings), 1); i++) {
            const char *host = json_get_string(json_array_get(bindings, i), "HostPort");
            json_array_append_new(
                rows, json_pack("{sI ss ss* so*}", "PrivatePort",
                                (json_int_t)g_ascii_strtoll(key, NULL, 10), "Type",
                                strchr(key, '/') ? strchr(key, '/') + 1 : "tcp", "IP",
                                host ? HOST_ADDRESS : NULL, "PublicPort",
                                host ? json_integer(g_ascii_strtoll(host, NULL, 10)) : NULL));
        }
    }
    return rows;
}

static json_t *summarise(const json_t *container)
{
    g_autofree char *id = container_id(container);
    g_auto(GStrv) argv = json_get_strings(container_main(container), "argv");
    g_autofree char *command = g_strjoinv(" ", argv);
    g_autoptr(json_t) config = container_config(container), host = host_config(container);
    g_autoptr(json_t) ports = ports_of(container, config);
    return json_pack("{ss s[o] ss ss ss sI so so ss so s{ss} s{so} so}", "Id", id, "Names",
                     json_sprintf("/%s", container_name(container)), "Image",
                     text_or(config, "Image", ""), "ImageID", text_or(container, "image_id", ""),
                     "Command", command, "Created",
                     (json_int_t)(time_in(container, "created") / G_USEC_PER_SEC), "Ports",
                     port_rows(ports), "Labels", object_or_empty(container, "labels"), "State",
                     container_status(container), "Status", status_line(container), "HostConfig",
                     "NetworkMode", text_or(host, "NetworkMode", ""), "NetworkSettings", "Networks",
                     networks_of(container, host), "Mounts", mounts_of(container));
}

/* The values under two keys of each object in an array, as strings. */
static json_t *gather(const json_t *objects, const char *first, const char *second)
{
    json_t *values = json_array();
    for (size_t i = 0; i < 2 * json_array_size(objects); i++) {
        json_t *value = json_object_get(json_array_get(objects, i / 2), i % 2 ? second : first);
        json_array_append_new(values, json_is_integer(value)
                                          ? json_sprintf("%d", (int)json_integer_value(value))
                                          : json_incref(value));
    }
    return values;
}

static bool is_same_image(const char *wanted, const char *actual)
{
    g_autofree char *reference = reference_complete(wanted);
    return g_str_equal(reference, actual) || (reference_is_id(wanted) && strstr(actual, wanted));
}

static bool is_same_port(const char *wanted, const char *actual)
{
    return strcspn(wanted, "/") == strlen(actual) && g_str_has_prefix(wanted, actual);
}

static bool passes(const json_t *container, const json_t *filters)
{
    const json_t *main = container_main(container);
    g_autofree char *id = container_id(container);
    g_autofree char *code = g_strdup_printf("%d", (int)json_get_integer(main, "exit_code", 0));
    g_autoptr(json_t) names = json_pack("[so]", container_name(container),
                                        json_sprintf("/%s", container_name(container)));
    g_autoptr(json_t) images =
        json_pack("[ss]", text_or(container, "image", ""), text_or(container, "image_id", ""));
    g_autoptr(json_t) networks = gather(json_object_get(container, "networks"), "name", "id");
    g_autoptr(json_t) mounts = gather(json_object_get(container, "mounts"), "source", "target");
    g_autoptr(json_t) ports = gather(json_object_get(container, "ports"), "host", "guest");
    return filters_pass(filters, "id", filter_prefix, id) &&
           filters_pass_any(filters, "name", filter_regex, names) &&
           filters_pass(filters, "status", filter_equals, container_status(container)) &&
           filters_pass(filters, "exited", filter_equals,
                        container_is(container, "exited") ? code : NULL) &&
           filters_pass(filters, "health", filter_equals,
                        text_or(json_object_get(main, "health"), "status", "none")) &&
           filters_pass_any(filters, "ancestor", is_same_image, images) &&
           filters_pass_any(filters, "network", filter_equals, networks) &&
           filters_pass_any(filters, "volume", filter_equals, mounts) &&
           filters_pass_any(filters, "publish", is_same_port, ports) &&
           filters_pass_common(filters, json_object_get(container, "labels"),
                               time_in(container, "created"));
}

/* The time at which the container that a filter names was made. */
static bool find_bound(const Call *call, const json_t *filters, const char *key, int64_t *ret,
                       GError **error)
{
    const char *name = json_string_value(json_array_get(json_object_get(filters, key), 0));
    g_autoptr(json_t) container = name ? container_find(call, name, error) : NULL;
    if (container)
        *ret = time_in(container, "created");
    return !name || container;
}

json_t *docker_containers(const Call *call, const json_t *filters, bool all, GError **error)
{
    int64_t since = 0, before = INT64_MAX;
    if (!find_bound(call, filters, "since", &since, error) ||
        !find_bound(call, filters, "before", &before, error))
        return NULL;
    g_autoptr(json_t) containers = container_all(call, error);
    json_t *list = containers ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(containers); i++) {
        const json_t *container = json_array_get(containers, i);
        int64_t created = time_in(container, "created");
        if ((all || container_is_up(container)) && created > since && created < before &&
            passes(container, filters))
            json_array_append_new(list, summarise(container));
    }
    return list;
}

bool docker_container_list(Call *call, GError **error)
{
    int64_t limit = 0;
    g_autoptr(json_t) filters = filters_of(
        call, " id name label status exited health ancestor network volume publish before since ",
        error);
    if (!filters || !call_number(call, "limit", &limit, error))
        return false;
    bool all = call_flag(call, "all") || limit > 0 || json_object_get(filters, "status");
    json_t *list = docker_containers(call, filters, all, error);
    while (limit > 0 && json_array_size(list) > (size_t)limit)
        json_array_remove(list, (size_t)limit);
    return call_answer(call, 200, list, error);
}
