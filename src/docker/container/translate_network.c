/* -p, -P and --network. */
#include "docker/container/translate.h"
#include "docker/values.h"

static bool parse_port(const char *text, json_int_t *ret, GError **error)
{
    g_autofree char *digits = g_strndup(text, strcspn(text, "/"));
    g_autofree char *what = g_strconcat("the port ", text, NULL);
    guint64 number = 0;
    if (strchr(digits, '-') || (strchr(text, '/') && !g_str_has_suffix(text, "/tcp")))
        return fail_unsupported(what, "Publish single TCP ports.", error);
    if (*digits && !g_ascii_string_to_unsigned(digits, 10, 0, UINT16_MAX, &number, NULL))
        return fail(error, "port.invalid", "'%.40s' is not a port\nGive a number up to 65535.",
                    text);
    *ret = (json_int_t)number;
    return true;
}

static bool add_port(const char *guest, const json_t *binding, json_t *create, json_t *warnings,
                     GError **error)
{
    static const Option options[] = { { "HostIp", "s" }, { "HostPort", "s" }, { 0 } };
    g_autoptr(json_t) wanted = options_accept(binding, options, "HostConfig.PortBindings", error);
    json_int_t from, to;
    if (!wanted || !parse_port(guest, &to, error) ||
        !parse_port(text_or(wanted, "HostPort", ""), &from, error))
        return false;
    const char *address = text_or(wanted, "HostIp", "127.0.0.1");
    g_autofree char *what = g_strconcat("a port on ", address, NULL);
    if (g_str_equal(address, "0.0.0.0"))
        json_array_append_new(warnings, json_sprintf("%s is published on 127.0.0.1 alone.", guest));
    else if (!g_str_equal(address, "127.0.0.1"))
        return fail_unsupported(what, "Ports are published on 127.0.0.1 alone.", error);
    json_array_append_new(array_in(create, "ports"),
                          json_pack("{sI sI}", "host", from, "guest", to));
    return true;
}

bool translate_ports(const json_t *accepted, json_t *create, json_t *warnings, GError **error)
{
    const json_t *host = json_object_get(accepted, "HostConfig");
    json_t *bound = json_object_get(host, "PortBindings"), *bindings;
    const char *guest;
    json_object_foreach (bound, guest, bindings)
        for (size_t i = 0; i < json_array_size(bindings); i++)
            if (!add_port(guest, json_array_get(bindings, i), create, warnings, error))
                return false;
    if (!json_get_bool(host, "PublishAllPorts"))
        return true;
    json_object_foreach (json_object_get(json_object_get(accepted, "Config"), "ExposedPorts"),
                         guest, bindings)
        if (!json_array_size(json_object_get(bound, guest)) &&
            !add_port(guest, NULL, create, warnings, error))
            return false;
    return true;
}

json_t *translate_endpoint(const char *network, const json_t *endpoint, GError **error)
{
    static const Option options[] = {
        { "Aliases", "l" },
        { "NetworkID", "s" },
        { "IPAMConfig", .fix = "Addresses are given out. Reach a container by its name." },
        { "IPAddress", .fix = "Addresses are given out. Reach a container by its name." },
        { 0 },
    };
    g_autoptr(json_t) wanted = options_accept(endpoint, options, "EndpointsConfig", error);
    if (!wanted)
        return NULL;
    g_autoptr(GStrvBuilder) distinct = g_strv_builder_new();
    g_auto(GStrv) aliases = json_get_strings(wanted, "Aliases");
    for (char **alias = aliases; *alias; alias++)
        if (!g_strv_contains((const char *const *)alias + 1, *alias))
            g_strv_builder_add(distinct, *alias);
    g_auto(GStrv) names = g_strv_builder_end(distinct);
    return json_pack("{ss so}", "name", network, "aliases",
                     json_from_strings((const char *const *)names));
}

static bool add_network(const char *name, const json_t *endpoint, json_t *create, GError **error)
{
    if (g_str_equal(name, "host") || g_str_has_prefix(name, "container:")) {
        g_autofree char *what = g_strconcat("HostConfig.NetworkMode ", name, NULL);
        return fail_unsupported(
            what,
            "A container has a machine of its own. Publish ports with -p, use a "
            "network, or reach the host with --label kosa8.egress=host:PORT.",
            error);
    }
    g_autoptr(json_t) network = translate_endpoint(name, endpoint, error);
    if (network && !g_strv_contains((const char *[]){ "default", "bridge", "none", NULL }, name))
        json_array_append(array_in(create, "networks"), network);
    return network != NULL;
}

bool translate_networks(const json_t *accepted, json_t *create, GError **error)
{
    const char *mode = text_or(json_object_get(accepted, "HostConfig"), "NetworkMode", "bridge"),
               *name;
    json_t *endpoints = json_object_get(accepted, "Endpoints"), *endpoint;
    if (!json_object_get(endpoints, mode) && !add_network(mode, NULL, create, error))
        return false;
    json_object_foreach (endpoints, name, endpoint)
        if (!add_network(name, endpoint, create, error))
            return false;
    return true;
}
