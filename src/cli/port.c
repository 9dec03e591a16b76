#include "cli/port.h"

#include "base/text.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/print.h"
#include "cli/table.h"

#define LOOPBACK "127.0.0.1"

static json_t *parse_mapping(const char *value, GError **error)
{
    size_t length = strlen(value) - (g_str_has_suffix(value, "/tcp") ? strlen("/tcp") : 0);
    g_autofree char *text = g_strndup(value, length);
    g_auto(GStrv) parts = g_strsplit(text, ":", -1);
    unsigned count = g_strv_length(parts);
    if (g_str_has_suffix(value, "/udp"))
        return fail_null(error, "port.invalid",
                         "'%s' is a UDP port\nOnly TCP ports can be published.", value);
    if (count == 0 || count > 3)
        return fail_null(error, "port.invalid",
                         "'%s' is not a port mapping\nWrite HOST:GUEST, such as 8080:80.", value);
    if (count == 3 && !g_str_equal(parts[0], LOOPBACK) && !g_str_equal(parts[0], "localhost"))
        return fail_null(error, "port.invalid",
                         "'%s' names an address, but ports are published on " LOOPBACK " alone\n"
                         "Write HOST:GUEST, such as 8080:80.",
                         value);

    uint64_t host = 0, guest;
    const char *host_text = count > 1 ? parts[count - 2] : "";
    if ((*host_text &&
         !text_parse_count("the host port", host_text, 0, UINT16_MAX, &host, error)) ||
        !text_parse_count("the guest port", parts[count - 1], 1, UINT16_MAX, &guest, error))
        return NULL;
    return json_pack("{si si}", "host", (int)host, "guest", (int)guest);
}

json_t *port_options_parse(const char *const *values, GError **error)
{
    g_autoptr(json_t) ports = json_array();
    for (; values && *values; values++)
        if (json_array_append_new(ports, parse_mapping(*values, error)) < 0)
            return NULL;
    return g_steal_pointer(&ports);
}

static int number_of(const json_t *port, const char *side)
{
    return (int)json_get_integer(port, side, 0);
}

void port_print_published(const json_t *sandbox)
{
    size_t i;
    const json_t *port;
    json_array_foreach (json_object_get(sandbox, "ports"), i, port)
        print_notice("guest port %d is at " LOOPBACK ":%d", number_of(port, "guest"),
                     number_of(port, "host"));
}

static void print_ports(const json_t *result)
{
    g_autoptr(Table) table = table_new("HOST", "GUEST", NULL);
    size_t i;
    const json_t *port;
    json_array_foreach (json_object_get(result, "ports"), i, port) {
        if (number_of(port, "host"))
            table_add_format(table, LOOPBACK ":%d", number_of(port, "host"));
        else
            table_add(table, "chosen at start");
        table_add_format(table, "%d", number_of(port, "guest"));
    }
    table_print(table);
}

static json_t *add_ports(const char *sandbox, const char *const *values, GError **error)
{
    json_t *ports = port_options_parse(values, error);
    if (!ports)
        return NULL;
    g_autoptr(json_t) args = json_pack("{so}", "ports", ports);
    return client_call_sandbox("POST", sandbox, "/ports", args, error);
}

/* Takes the host's port as `ls` shows it, or the whole mapping as it was added. */
static json_t *remove_port(const char *sandbox, const char *value, GError **error)
{
    if (g_str_has_prefix(value, LOOPBACK ":"))
        value += strlen(LOOPBACK ":");
    g_autofree char *text = g_strndup(value, strcspn(value, ":/"));
    uint64_t host;
    if (!text_parse_count("the host port", text, 0, UINT16_MAX, &host, error))
        return NULL;
    g_autofree char *suffix = g_strdup_printf("/ports/%d", (int)host);
    return client_call_sandbox("DELETE", sandbox, suffix, NULL, error);
}

static bool run_port(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 1, ANY_NUMBER, error))
        return false;
    const char *sandbox = call->args[0];
    const char *verb = call->arg_count > 1 ? call->args[1] : "ls";
    g_autoptr(json_t) result = NULL;
    if (g_str_equal(verb, "ls") && call->arg_count <= 2)
        result = client_call_sandbox("GET", sandbox, "/ports", NULL, error);
    else if (g_str_equal(verb, "add") && call->arg_count >= 3)
        result = add_ports(sandbox, call->args + 2, error);
    else if (g_str_equal(verb, "rm") && call->arg_count == 3)
        result = remove_port(sandbox, call->args[2], error);
    else
        return command_misused(call, error,
                               "after the sandbox comes 'ls', 'add HOST:GUEST' or 'rm HOST'");
    if (!result)
        return false;
    if (call->json)
        print_json(result);
    else
        print_ports(result);
    return true;
}

const Command port_command = {
    .name = "port",
    .summary = "Publish a sandbox's TCP ports on the host's loopback",
    .usage = "[OPTIONS] SANDBOX ls | add HOST:GUEST... | rm HOST",
    .example = "kosa8 sandbox port dev add 8080:3000\n"
               "kosa8 sandbox port dev add 0:5432\n"
               "kosa8 sandbox port dev rm 8080",
    .run = run_port,
    .gated = true,
    .reports = true,
};
