#include "daemon/access/permission.h"

#include "daemon/metrics.h"
#include "govern/grant.h"
#include "sandbox/sandbox.h"

#define DENIED "access.denied"

static RouteAudience audience_of(const Route *route)
{
    bool owned = g_str_has_prefix(route->path, "/v1/sandboxes/{name}") ||
                 g_str_has_prefix(route->path, "/v1/snapshots/{name}");
    if (route->open != OPEN_BY_PATH || !owned)
        return route->open;
    return route->class == CLASS_ESCALATING ? OPEN_TO_PEOPLE : OPEN_TO_AGENTS;
}

/* An agent or a server that it set up would go on acting once its token had been revoked. */
static bool concerns_agents(const Route *route)
{
    return g_str_has_prefix(route->path, "/v1/tokens") || g_str_has_prefix(route->path, "/v1/mcp/");
}

bool permission_check_route(const Route *route, const Caller *caller, const json_t *grant,
                            GError **error)
{
    RouteAudience audience = audience_of(route);
    const char *what = route->action ? route->action : route->path;
    if (caller->is_operator)
        return true;
    if (caller->role == TOKEN_FOR_METRICS)
        return g_str_equal(route->path, METRICS_PATH) ||
               fail(error, DENIED, "this token reads only " METRICS_PATH "\nUse another.");
    bool for_people = audience == OPEN_TO_PEOPLE || audience == OPEN_TO_AGENTS;
    if (caller->role == TOKEN_FOR_REMOTE)
        return (for_people && !concerns_agents(route)) ||
               fail(error, DENIED, "%s is closed to a remote token\n%s", what,
                    audience == OPEN_TO_AGENTS ? "Use an agent's token."
                                               : "Run this on the server.");
    if (caller->kind == CALLER_AUDITOR)
        return route->class == CLASS_READ || audience == OPEN_TO_AUDITORS ||
               fail(error, DENIED, "%s is an auditor, and can only read\nAsk its owner to do it.",
                    caller->name);
    if (caller->kind == CALLER_PERSON)
        return for_people ||
               fail(error, DENIED,
                    "on a shared server, %s is not open to everyone\nAsk its administrator.", what);
    if (audience != OPEN_TO_AGENTS)
        return fail(error, DENIED, "%s is closed to agents\nAsk a person to do it.", what);
    return route->class == CLASS_READ || grant_check_action(grant, route->action, error);
}

static bool check_ports(const Request *request, GError **error)
{
    const json_t *ports = json_object_get(request->args, "ports");
    for (size_t i = 0; i < json_array_size(ports); i++)
        if (!grant_check_port(request->grant, json_get_integer(json_array_get(ports, i), "host", 0),
                              error))
            return false;
    return true;
}

static bool check_mount(const json_t *grant, const json_t *mount, GError **error)
{
    const char *source = json_get_string(mount, "source");
    if (!source)
        return true;
    if (g_strcmp0(json_get_string(mount, "type"), "bind") == 0)
        return grant_check_path(grant, source, error);
    return fail(error, DENIED,
                "named volumes are shared, so they are closed to agents\nLeave out the name.");
}

/* An allow list, so that whatever a create learns to take is closed to agents until it is here. */
static bool check_create_keys(json_t *args, GError **error)
{
    static const char *const open[] = {
        "classification",
        "cpus",
        "disk",
        "disk_only",
        "encrypt",
        "env",
        "fresh_boot",
        "from",
        "image",
        "kit",
        "kit_digest",
        "kit_proof",
        "labels",
        "live",
        "main",
        "memory",
        "mounts",
        "name",
        "network",
        "ports",
        "purpose",
        "temporary",
        "ttl_ms",
        "workspace",
        "idempotency_key",
        "idle_ms",
        "checkpoint_interval_ms",
        "checkpoint_before_exec",
        NULL,
    };
    const char *key;
    json_t *value;
    json_object_foreach (args, key, value)
        if (!g_strv_contains(open, key) && !json_is_null(value))
            return fail(error, DENIED, "an agent cannot give a sandbox '%.80s'\nLeave it out.",
                        key);
    return true;
}

static bool check_create(const Request *request, GError **error)
{
    /* A workspace is only a label here, but `apply` writes where it points. */
    static const char *const paths[] = { "live", "workspace" };
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        const char *path = json_get_string(request->args, paths[i]);
        if (path && !grant_check_path(request->grant, path, error))
            return false;
    }
    const json_t *mounts = json_object_get(request->args, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (!check_mount(request->grant, json_array_get(mounts, i), error))
            return false;
    return check_create_keys(request->args, error) && check_ports(request, error) &&
           grant_check_network(request->grant, json_object_get(request->args, "network"), error);
}

static bool check_egress(const Request *request, GError **error)
{
    return grant_check_network(request->grant, request->args, error);
}

/* The value goes wherever the sandbox's routes send that variable. */
static bool check_secret(const Request *request, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(request->engine, request->name, error);
    if (!sandbox)
        return false;
    g_autoptr(json_t) settings = network_settings(sandbox_network(sandbox));
    return grant_check_network(request->grant, settings, error);
}

static bool check_names_no_folder(const json_t *args, GError **error)
{
    bool names = json_get_string(args, "live");
    const json_t *mounts = json_object_get(args, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++)
        names |= g_strcmp0(json_get_string(json_array_get(mounts, i), "type"), "bind") == 0;
    return !names || fail(error, "remote.denied",
                          "a remote caller cannot share or mount a folder, since it would be the "
                          "server's\nUse a workspace, `kosa8 cp` or a volume.");
}

bool permission_check_args(const Route *route, const Request *request, GError **error)
{
    static const struct {
        const char *action;
        bool (*check)(const Request *request, GError **error);
    } checks[] = {
        { "sandbox.create", check_create },
        { "sandbox.egress", check_egress },
        { "sandbox.port.add", check_ports },
        { "secret.set", check_secret },
    };
    if (caller_is_remote(request->caller) && !check_names_no_folder(request->args, error))
        return false;
    for (size_t i = 0; request->caller->kind == CALLER_AGENT && i < G_N_ELEMENTS(checks); i++)
        if (g_strcmp0(route->action, checks[i].action) == 0)
            return checks[i].check(request, error);
    return true;
}
