#include "daemon/approval/words.h"

#include "crypto/digest.h"
#include "daemon/detail.h"
#include "sandbox/sandbox.h"

json_t *one_value(const char *text)
{
    return text ? json_pack("[s]", text) : NULL;
}

char *words_join(const json_t *strings)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(strings); i++) {
        const char *word = json_string_value(json_array_get(strings, i));
        g_string_append_printf(text, "%s%s", i ? ", " : "", word ? word : "?");
    }
    return g_string_free(text, FALSE);
}

static char *words_for_duration(int64_t milliseconds)
{
    static const struct {
        const char *name;
        int64_t size;
    } units[] = {
        { "day", 86400000 }, { "hour", 3600000 },  { "minute", 60000 },
        { "second", 1000 },  { "millisecond", 1 },
    };
    size_t i = 0;
    while (milliseconds % units[i].size != 0)
        i++;
    int64_t count = milliseconds / units[i].size;
    return g_strdup_printf("%" G_GINT64_FORMAT " %s%s", count, units[i].name,
                           count == 1 ? "" : "s");
}

/* These words go into the log, so they show no more than it would. */
static const char *readable(const json_t *object, const char *key)
{
    const char *text = json_get_string(object, key);
    return text && detail_is_readable(key, text) ? text : "(hidden)";
}

static void describe_rules(Step *step, const json_t *network, const char *key, const char *action,
                           const char *verb)
{
    g_auto(GStrv) rules = json_get_strings(network, key);
    g_autofree char *list = g_strjoinv(", ", rules);
    if (rules[0])
        step_add_effect(step, CLASS_ESCALATING, action,
                        json_from_strings((const char *const *)rules), "Let it %s %s.", verb, list);
}

void describe_egress(Step *step, const json_t *network)
{
    const char *mode = json_get_string(network, "egress");
    if (g_strcmp0(mode, "fakenet") == 0)
        step_add_effect(step, CLASS_CONTAINED, "sandbox.egress", NULL,
                        "Give it a fake internet, from which nothing leaves.");
    else if (mode && !g_str_equal(mode, "deny"))
        step_add_effect(step, CLASS_ESCALATING, "sandbox.egress", one_value(mode),
                        "Let it send anything to ANY public address.");
    describe_rules(step, network, "allow", "sandbox.egress", "send to and receive from");
    describe_rules(step, network, "downloads", "sandbox.egress", "download from");
    describe_rules(step, network, "mcp", "mcp.use", "call the tools of the MCP servers");

    const json_t *proxy = json_object_get(network, "proxy");
    if (json_is_object(proxy))
        step_add_effect(step, CLASS_ESCALATING, "sandbox.egress",
                        one_value(readable(proxy, "address")),
                        "Send its traffic through the proxy %s.", readable(proxy, "address"));
    /* The CLI sends the host's own with every rule, so beside one they need no more than it. */
    if (json_get_string(network, "ca_certificates"))
        step_add_effect(step, step->class == CLASS_CONTAINED ? CLASS_ESCALATING : CLASS_CONTAINED,
                        "sandbox.egress", NULL,
                        "Trust the requester's certificate authorities for its traffic.");
}

void describe_secrets(Step *step, const json_t *network)
{
    const json_t *routes = json_object_get(network, "routes");
    for (size_t i = 0; i < json_array_size(routes); i++) {
        const json_t *route = json_array_get(routes, i);
        const char *name = readable(route, "secret"), *upstream = readable(route, "upstream");
        const char *host =
            g_str_has_prefix(upstream, "https://") ? upstream + strlen("https://") : upstream;
        step_add_effect(step, CLASS_ESCALATING, "secret.set", json_pack("[s++]", name, "@", host),
                        "Let it reach %s and use the secret %s there, without seeing it.", upstream,
                        name);
    }
}

void describe_ports(Step *step, const json_t *ports)
{
    for (size_t i = 0; i < json_array_size(ports); i++) {
        int64_t host = json_get_integer(json_array_get(ports, i), "host", 0);
        int64_t guest = json_get_integer(json_array_get(ports, i), "guest", 0);
        g_autofree char *pair =
            g_strdup_printf("%" G_GINT64_FORMAT ":%" G_GINT64_FORMAT, host, guest);
        g_autofree char *where =
            host ? g_strdup_printf("port %" G_GINT64_FORMAT, host) : g_strdup("a free port");
        step_add_effect(step, CLASS_ESCALATING, "sandbox.port.add", one_value(pair),
                        "Publish its port %" G_GINT64_FORMAT " on %s of the host's loopback.",
                        guest, where);
    }
}

json_t *network_of_target(const Step *step)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(step->request->engine, step->request->name, NULL);
    return sandbox ? network_describe(sandbox_network(sandbox)) : NULL;
}

void describe_kept_secrets(Step *step)
{
    g_autoptr(json_t) network = network_of_target(step);
    describe_secrets(step, network);
}

void describe_ttl(Step *step, const char *name)
{
    int64_t ttl = json_get_integer(step->request->args, "ttl_ms", 0);
    g_autofree char *time = ttl > 0 ? words_for_duration(ttl) : NULL;
    if (time)
        step_add_effect(step, CLASS_DESTRUCTIVE, "sandbox.remove", one_value(name),
                        "Remove %s after %s, or suspend it if it has unapplied work.",
                        name ? name : "it", time);
}

char *rules_digest_of(const json_t *args)
{
    const json_t *rules = json_object_get(args, "rules");
    g_autofree char *text = json_is_object(rules) ? json_canonical(rules) : NULL;
    return text ? digest_hex_of(text, strlen(text)) : NULL;
}
