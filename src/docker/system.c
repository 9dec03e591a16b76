/* Ping, version, info, disk usage and events. */
#include <sys/sysinfo.h>

#include "docker/container/container.h"
#include "docker/endpoints.h"
#include "docker/filters.h"
#include "docker/link.h"
#include "docker/values.h"

#define NEWEST "1." G_STRINGIFY(DOCKER_API_NEWEST)
#define OLDEST "1." G_STRINGIFY(DOCKER_API_OLDEST)

bool docker_ping(Call *call, GError **error)
{
    g_autoptr(HttpHead) head = call_new_head(200, "text/plain; charset=utf-8");
    return call_answer_with(call, head, "OK", error);
}

bool docker_version(Call *call, GError **error)
{
    g_autoptr(json_t) details = json_pack("{ss ss ss ss}", "ApiVersion", NEWEST, "MinAPIVersion",
                                          OLDEST, "Os", "linux", "Arch", "amd64");
    json_t *version =
        json_pack("{s{ss} ss s[{ss ss sO}]}", "Platform", "Name", "kosa8", "Version", KOSA8_VERSION,
                  "Components", "Name", "Engine", "Version", KOSA8_VERSION, "Details", details);
    json_object_update(version, details);
    return call_answer(call, 200, version, error);
}

static int count_in_state(const json_t *containers, const char *state)
{
    int count = 0;
    for (size_t i = 0; i < json_array_size(containers); i++)
        count += g_str_equal(text_or(json_array_get(containers, i), "State", ""), state);
    return count;
}

bool docker_info(Call *call, GError **error)
{
    g_autoptr(json_t) status = call_native(call, "GET", "/v1/status", NULL, NULL, error);
    g_autoptr(json_t) containers = status ? docker_containers(call, NULL, true, error) : NULL;
    g_autoptr(json_t) images = containers ? docker_images(call, NULL, false, error) : NULL;
    struct sysinfo host = { 0 };
    if (!images || sysinfo(&host) < 0)
        return false;
    int total = (int)json_array_size(containers), running = count_in_state(containers, "running");
    int paused = count_in_state(containers, "paused");
    const char *accelerator = text_or(status, "accelerator", "not yet chosen");
    json_t *info = json_pack(
        "{ss ss ss si si si si si ss s[[ss]] ss ss ss ss si sI so ss ss s{s{}} s{s[s] s[s] s[s]} "
        "s{ss} ss s{s{} s[]} sb sb s[] s[]}",
        "ID", "kosa8", "Name", g_get_host_name(), "ServerVersion", KOSA8_VERSION, "Containers",
        total, "ContainersRunning", running, "ContainersPaused", paused, "ContainersStopped",
        total - running - paused, "Images", (int)json_array_size(images), "Driver", "kosa8",
        "DriverStatus", "Accelerator", accelerator, "OperatingSystem",
        "kosa8 (a VM for each container)", "OSType", "linux", "Architecture", "x86_64",
        "LoggingDriver", "json-file", "NCPU", (int)g_get_num_processors(), "MemTotal",
        (json_int_t)host.totalram * host.mem_unit, "SystemTime", time_to_json(g_get_real_time()),
        "CgroupDriver", "none", "DefaultRuntime", "kosa8", "Runtimes", "kosa8", "Plugins", "Volume",
        "local", "Network", "bridge", "Log", "json-file", "Swarm", "LocalNodeState", "inactive",
        "IndexServerAddress", "https://index.docker.io/v1/", "RegistryConfig", "IndexConfigs",
        "InsecureRegistryCIDRs", "MemoryLimit", true, "SwapLimit", true, "Labels", "Warnings");
    if (g_str_equal(accelerator, "tcg"))
        json_array_append_new(array_in(info, "Warnings"),
                              json_string("WARNING: machines are emulated, which QEMU does not "
                                          "support as a security boundary. See `kosa8 doctor`."));
    return call_answer(call, 200, info, error);
}

bool docker_disk_usage(Call *call, GError **error)
{
    g_autoptr(json_t) images = docker_images(call, NULL, false, error);
    g_autoptr(json_t) containers = images ? docker_containers(call, NULL, true, error) : NULL;
    g_autoptr(json_t) volumes = containers ? docker_volumes(call, NULL, error) : NULL;
    json_int_t size = 0;
    for (size_t i = 0; i < json_array_size(images); i++)
        size += json_get_integer(json_array_get(images, i), "Size", 0);
    return volumes &&
           call_answer(call, 200,
                       json_pack("{sI sO sO sO s[]}", "LayersSize", size, "Images", images,
                                 "Containers", containers, "Volumes", volumes, "BuildCache"),
                       error);
}

static json_t *container_attributes(const json_t *event)
{
    json_t *attributes = object_or_empty(event, "labels");
    json_object_set(attributes, "image", json_object_get(event, "image"));
    static const char *const numbers[][2] = { { "exit_code", "exitCode" }, { "signal", "signal" } };
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (json_object_get(event, numbers[i][0]))
            json_object_set_new(attributes, numbers[i][1],
                                json_sprintf("%d", (int)json_get_integer(event, numbers[i][0], 0)));
    if (json_get_string(event, "former_name"))
        json_object_set_new(attributes, "oldName",
                            json_sprintf("/%s", json_get_string(event, "former_name")));
    return attributes;
}

/* NULL if it does not pass, or concerns a sandbox that is no container. */
static json_t *translate_event(const json_t *event, const json_t *filters)
{
    const char *type = text_or(event, "type", ""), *verb = text_or(event, "action", "");
    const char *name = text_or(event, "name", ""), *health = json_get_string(event, "health");
    bool container = g_str_equal(type, "sandbox");
    if (container && !json_get_bool(event, "container"))
        return NULL;
    type = container ? "container" : type;
    if (g_str_equal(verb, "remove"))
        verb = g_str_equal(type, "image") ? "delete" : "destroy";
    g_autofree char *action = g_strconcat(verb, health ? ": " : NULL, health, NULL);
    g_autofree char *id = container ? container_id(event) : g_strdup(name);
    g_autoptr(json_t) attributes = container ? container_attributes(event) : json_object();
    json_object_set_new(attributes, "name", json_string(name));

    static const char *const subjects[] = { "container", "image", "volume", "network" };
    for (size_t i = 0; i < G_N_ELEMENTS(subjects); i++) {
        bool about = g_str_equal(type, subjects[i]);
        const char *subject = about ? name : json_get_string(attributes, subjects[i]);
        g_autofree char *untagged = subject ? g_strndup(subject, strcspn(subject, ":")) : NULL;
        if (!filters_pass(filters, subjects[i], filter_equals, subject) &&
            !filters_pass(filters, subjects[i], filter_equals, untagged) &&
            !filters_pass(filters, subjects[i], filter_prefix, about && container ? id : NULL))
            return NULL;
    }
    if (!filters_pass(filters, "type", filter_equals, type) ||
        !filters_pass(filters, "scope", filter_equals, "local") ||
        !filters_pass_common(filters, attributes, 0) ||
        (!filters_pass(filters, "event", filter_equals, verb) &&
         !filters_pass(filters, "event", filter_equals, action)))
        return NULL;
    json_int_t time = json_get_integer(event, "time_us", 0);
    return json_pack("{ss ss s{ss sO} ss sI sI ss ss ss*}", "Type", type, "Action", action, "Actor",
                     "ID", id, "Attributes", attributes, "scope", "local", "time",
                     time / G_USEC_PER_SEC, "timeNano", time * 1000, "status", action, "id", id,
                     "from", json_get_string(event, "image"));
}

bool docker_events(Call *call, GError **error)
{
    int64_t since = -1, until = 0;
    g_autoptr(json_t) filters =
        filters_of(call, " type event container image volume network label scope ", error);
    if (!filters || !call_time(call, "since", &since, error) ||
        !call_time(call, "until", &until, error))
        return false;
    json_t *args = json_pack("{sI sI}", "since_us", (json_int_t)(since < 0 && until ? 0 : since),
                             "until_us", (json_int_t)until);
    g_autoptr(Link) link = link_open(call, "GET", NULL, "/v1/events", args, error);
    if (!link || !call_stream(call, "application/json", error))
        return false;
    for (Reader text; link_next_data(link, &text);) {
        g_autoptr(json_t) event = json_parse(text.at, text.left, NULL);
        json_t *message = translate_event(event, filters);
        if (message && !call_send(call, message, error))
            return false;
    }
    return true;
}
