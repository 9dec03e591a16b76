/* `docker network`. "bridge" and "none" are shown since clients expect them; neither joins a
 * container to any other. */
#include "docker/networks.h"

#include "crypto/digest.h"
#include "docker/container/container.h"
#include "docker/container/translate.h"
#include "docker/endpoints.h"
#include "docker/filters.h"
#include "docker/values.h"

#define NETWORK "/v1/networks/%s"
#define INTERNAL_LABEL "kosa8.internal"

static const char *const built_in_names[] = { "bridge", "none", NULL };

static bool is_built_in(const json_t *network)
{
    return json_get_bool(network, "built_in");
}

bool docker_network_is_internal(const json_t *network)
{
    return json_object_get(json_object_get(network, "labels"), INTERNAL_LABEL) != NULL;
}

static json_t *all_networks(const Call *call, GError **error)
{
    json_t *networks = call_native_list(call, "/v1/networks", "networks", error);
    for (const char *const *name = built_in_names; networks && *name; name++) {
        g_autofree char *id = digest_hex_of(*name, strlen(*name));
        json_array_append_new(networks,
                              json_pack("{ss ss sb}", "name", *name, "id", id, "built_in", true));
    }
    return networks;
}

json_t *docker_network_find(const Call *call, const char *wanted, GError **error)
{
    g_autoptr(json_t) networks = all_networks(call, error);
    json_t *match = NULL;
    unsigned matches = 0;
    for (size_t i = 0; i < json_array_size(networks); i++) {
        json_t *network = json_array_get(networks, i);
        if (g_str_equal(text_or(network, "name", ""), wanted))
            return json_incref(network);
        if (filter_prefix(wanted, text_or(network, "id", "")) && ++matches)
            match = network;
    }
    if (networks && matches != 1)
        return fail_null(error, "network.not_found", "network %.100s not found", wanted);
    return json_incref(match);
}

static json_t *describe(const json_t *network, const json_t *containers)
{
    const char *name = text_or(network, "name", ""), *subnet = json_get_string(network, "subnet");
    const json_t *members = json_object_get(network, "members");
    json_t *shown = json_object();
    for (size_t i = 0; containers && i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        const char *sandbox = text_or(member, "sandbox", "");
        g_autofree char *id = NULL;
        for (size_t c = 0; !id && c < json_array_size(containers); c++)
            if (g_str_equal(container_name(json_array_get(containers, c)), sandbox))
                id = container_id(json_array_get(containers, c));
        if (json_get_bool(member, "running"))
            json_object_set_new(shown, id ? id : sandbox,
                                json_pack("{ss so}", "Name", sandbox, "IPv4Address",
                                          json_sprintf("%s/24", text_or(member, "address", ""))));
    }
    g_autoptr(json_t) labels = object_or_empty(network, "labels");
    json_t *own_labels = json_copy(labels);
    json_object_del(own_labels, INTERNAL_LABEL);
    return json_pack("{ss ss so ss ss sb sb sb sb s{ss so} so s{} so}", "Name", name, "Id",
                     text_or(network, "id", ""), "Created",
                     time_to_json(time_in(network, "created")), "Scope", "local", "Driver",
                     g_str_equal(name, "none") ? "null" : "bridge", "EnableIPv4", true,
                     "EnableIPv6", false, "Internal", docker_network_is_internal(network),
                     "Attachable", true, "IPAM", "Driver", "default", "Config",
                     subnet ? json_pack("[{ss}]", "Subnet", subnet) : json_array(), "Containers",
                     shown, "Options", "Labels", own_labels);
}

static bool is_unused(const json_t *network)
{
    return !is_built_in(network) && json_array_size(json_object_get(network, "members")) == 0;
}

static bool passes(const json_t *network, const json_t *filters)
{
    const char *name = text_or(network, "name", "");
    return filters_pass(filters, "name", filter_regex, name) &&
           filters_pass(filters, "id", filter_prefix, json_get_string(network, "id")) &&
           filters_pass(filters, "driver", filter_equals,
                        g_str_equal(name, "none") ? "null" : "bridge") &&
           filters_pass(filters, "scope", filter_equals, "local") &&
           filters_pass(filters, "type", filter_equals,
                        is_built_in(network) ? "builtin" : "custom") &&
           filters_pass_flag(filters, "dangling", is_unused(network)) &&
           filters_pass_common(filters, json_object_get(network, "labels"),
                               time_in(network, "created"));
}

bool docker_network_list(Call *call, GError **error)
{
    g_autoptr(json_t) filters =
        filters_of(call, " name id driver scope type dangling label ", error);
    g_autoptr(json_t) networks = filters ? all_networks(call, error) : NULL;
    json_t *list = networks ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(networks); i++)
        if (passes(json_array_get(networks, i), filters))
            json_array_append_new(list, describe(json_array_get(networks, i), NULL));
    return call_answer(call, 200, list, error);
}

bool docker_network_inspect(Call *call, GError **error)
{
    g_autoptr(json_t) network = docker_network_find(call, call->name, error);
    g_autoptr(json_t) containers = network ? container_all(call, error) : NULL;
    return containers && call_answer(call, 200, describe(network, containers), error);
}

bool docker_network_create(Call *call, GError **error)
{
    static const Option options[] = {
        { "Name", "s" },
        { "Labels", "o" },
        { "Internal", "b" },
        { "Attachable", "b" },
        { "CheckDuplicate", "b" },
        { "IPAM", "o" },
        { "Driver", NULL, " bridge " },
        { "Scope", NULL, " local " },
        { "EnableIPv4", NULL, " true " },
        { 0 },
    };
    static const Option address_options[] = { { "Driver", NULL, " default " },
                                              { "Config",
                                                .fix = "Subnets are given out. Leave it out." },
                                              { 0 } };
    g_autoptr(json_t) wanted = options_accept(call->body, options, "", error);
    g_autoptr(json_t) addresses =
        wanted ? options_accept(json_object_get(wanted, "IPAM"), address_options, "IPAM", error)
               : NULL;
    if (!addresses)
        return false;
    const char *name = text_or(wanted, "Name", "");
    if (g_strv_contains(built_in_names, name) || g_str_equal(name, "host") ||
        g_str_equal(name, "default"))
        return fail(error, "network.exists",
                    "%s is the name of a built-in network\nChoose another.", name);
    json_t *labels = object_in(wanted, "Labels");
    if (json_get_bool(wanted, "Internal"))
        json_object_set_new(labels, INTERNAL_LABEL, json_string("true"));
    g_autoptr(json_t) network =
        call_native(call, "POST", "/v1/networks", NULL,
                    json_pack("{ss sO}", "name", name, "labels", labels), error);
    return network &&
           call_answer(call, 201,
                       json_pack("{sO ss}", "Id", json_object_get(network, "id"), "Warning", ""),
                       error);
}

static json_t *find_own(const Call *call, GError **error)
{
    g_autoptr(json_t) network = docker_network_find(call, call->name, error);
    if (is_built_in(network))
        return fail_null(error, "network.denied",
                         "%s is built in, and has no members\nRun `docker network create`.",
                         json_get_string(network, "name"));
    return g_steal_pointer(&network);
}

/* As in Docker, members that have stopped do not keep it. */
bool docker_network_remove(Call *call, GError **error)
{
    g_autoptr(json_t) network = find_own(call, error);
    const json_t *members = json_object_get(network, "members");
    for (size_t i = 0; i < json_array_size(members); i++)
        if (json_get_bool(json_array_get(members, i), "running"))
            return fail(error, "network.conflict",
                        "network %s has active endpoints, such as %s\nStop them first.",
                        json_get_string(network, "name"),
                        text_or(json_array_get(members, i), "sandbox", ""));
    return network &&
           call_answer_done(call,
                            call_native(call, "DELETE", NETWORK, json_get_string(network, "name"),
                                        json_pack("{sb}", "force", json_array_size(members) > 0),
                                        error),
                            error);
}

/* Takes `args`. */
static bool change_members(Call *call, const char *route, const json_t *wanted, json_t *args,
                           GError **error)
{
    g_autoptr(json_t) owned = args;
    g_autoptr(json_t) network = owned ? find_own(call, error) : NULL;
    g_autoptr(json_t) container =
        network ? container_find(call, text_or(wanted, "Container", ""), error) : NULL;
    if (!container)
        return false;
    json_object_del(args, "name");
    json_object_set_new(args, "sandbox", json_string(container_name(container)));
    g_autoptr(json_t) result = call_native(call, "POST", route, json_get_string(network, "name"),
                                           json_incref(args), error);
    return result && call_answer_empty(call, 200, error);
}

bool docker_network_connect(Call *call, GError **error)
{
    static const Option options[] = { { "Container", "s" }, { "EndpointConfig", "o" }, { 0 } };
    g_autoptr(json_t) wanted = options_accept(call->body, options, "", error);
    return wanted &&
           change_members(
               call, NETWORK "/connect", wanted,
               translate_endpoint(call->name, json_object_get(wanted, "EndpointConfig"), error),
               error);
}

bool docker_network_disconnect(Call *call, GError **error)
{
    static const Option options[] = { { "Container", "s" }, { "Force", "b" }, { 0 } };
    g_autoptr(json_t) wanted = options_accept(call->body, options, "", error);
    return wanted && change_members(call, NETWORK "/disconnect", wanted, json_object(), error);
}

bool docker_network_prune(Call *call, GError **error)
{
    g_autoptr(json_t) filters = filters_of(call, " label label! until ", error);
    g_autoptr(json_t) networks = filters ? all_networks(call, error) : NULL, removed = json_array();
    for (size_t i = 0; i < json_array_size(networks); i++) {
        const json_t *network = json_array_get(networks, i);
        bool gone = false;
        if (is_unused(network) && passes(network, filters) &&
            !call_prune(call, NETWORK, json_get_string(network, "name"), &gone, error))
            return false;
        if (gone)
            json_array_append(removed, json_object_get(network, "name"));
    }
    return networks && call_answer(call, 200, json_pack("{sO}", "NetworksDeleted", removed), error);
}
