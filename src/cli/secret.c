#include "cli/secret.h"

#include "cli/approval.h"
#include "cli/client.h"
#include "cli/network/host.h"
#include "cli/print.h"
#include "cli/table.h"
#include "egress/settings.h"

const char *secret_variable(const char *name, GError **error)
{
    if (!egress_is_variable_name(name))
        return fail_null(
            error, "secret.invalid",
            "that is not the name of a variable\nGive a name such as API_KEY, never the value.");
    const char *value = g_getenv(name);
    if (!value || !*value)
        return fail_null(error, "secret.required",
                         "the variable %s is not set\nRun 'export %s=...' and try again. Its value "
                         "stays on the host.",
                         name, name);
    return secret_check_value(name, reader_of(value, strlen(value)), error) ? value : NULL;
}

bool secret_send(const char *sandbox, const char *name, GError **error)
{
    g_autoptr(Secret) for_proxy = NULL;
    if (g_str_equal(name, EGRESS_PROXY_SECRET)) {
        if (!network_host_proxy_credentials(&for_proxy, error))
            return false;
        if (!for_proxy)
            return fail(error, "secret.required",
                        "HTTPS_PROXY holds no user and password\nSet it to "
                        "http://USER:PASSWORD@HOST:PORT.");
    }
    const char *value = for_proxy ? secret_bytes(for_proxy) : secret_variable(name, error);
    if (!value)
        return false;
    g_autofree char *path = client_path("/v1/sandboxes/%s/secrets/%s", sandbox, name);
    g_autoptr(json_t) result = client_send_bytes("PUT", path, value, strlen(value), error);
    return result != NULL;
}

static const char *state_of(const json_t *network, const char *name)
{
    g_auto(GStrv) missing = json_get_strings(network, "missing_secrets");
    g_auto(GStrv) dropped = json_get_strings(network, "dropped_secrets");
    if (g_strv_contains((const char *const *)dropped, name))
        return "dropped";
    return g_strv_contains((const char *const *)missing, name) ? "missing" : "set";
}

/* One row for each use of a secret. */
static json_t *rows_of(const json_t *network)
{
    json_t *rows = json_array(), *route;
    size_t index;
    json_array_foreach (json_object_get(network, "routes"), index, route) {
        const char *name = json_get_string(route, "secret");
        json_array_append_new(rows, json_pack("{s:s, s:s, s:s}", "name", name, "state",
                                              state_of(network, name), "upstream",
                                              json_get_string(route, "upstream")));
    }
    const json_t *proxy = json_object_get(network, "proxy");
    if (json_get_bool(proxy, "credentials"))
        json_array_append_new(rows,
                              json_pack("{s:s, s:s, s:s+}", "name", EGRESS_PROXY_SECRET, "state",
                                        state_of(network, EGRESS_PROXY_SECRET), "upstream",
                                        "http://", json_get_string(proxy, "address")));
    return rows;
}

static bool list_secrets(const Invocation *call, GError **error)
{
    g_autoptr(json_t) sandbox = client_call_sandbox("GET", call->args[0], "", NULL, error);
    if (!sandbox)
        return false;
    g_autoptr(json_t) result =
        json_pack("{s:o}", "secrets", rows_of(json_object_get(sandbox, "network")));
    if (call->json) {
        print_json(result);
        return true;
    }
    g_autoptr(Table) table = table_new("NAME", "STATE", "UPSTREAM", NULL);
    json_t *row;
    size_t index;
    json_array_foreach (json_object_get(result, "secrets"), index, row) {
        table_add(table, json_get_string(row, "name"));
        table_add(table, json_get_string(row, "state"));
        table_add(table, json_get_string(row, "upstream"));
    }
    table_print(table);
    return true;
}

static bool run_secret(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 1, ANY_NUMBER, error))
        return false;
    const char *verb = call->arg_count > 1 ? call->args[1] : "ls";
    if (g_str_equal(verb, "ls") && call->arg_count <= 2)
        return list_secrets(call, error);
    if (!g_str_equal(verb, "set") || call->arg_count < 3)
        return command_misused(call, error, "give 'ls', or 'set' and the name of a variable");

    for (const char *const *name = &call->args[2]; *name; name++) {
        if (!secret_send(call->args[0], *name, error) && !approval_was_rehearsed(*error))
            return false;
        g_clear_error(error);
    }
    return !call->json || approval_is_rehearsal() || list_secrets(call, error);
}

const Command secret_command = {
    .name = "secret",
    .summary = "List a sandbox's secrets, or replace one with a variable's present value",
    .usage = "SANDBOX [ls | set VARIABLE...]",
    .example = "kosa8 sandbox secret dev ls\nGIT_TOKEN=$(cat new-token) kosa8 sandbox secret dev "
               "set GIT_TOKEN",
    .run = run_secret,
    .gated = true,
    .reports = true,
};
