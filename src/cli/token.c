/* token.c - makes, lists and revokes tokens. */
#include <stdlib.h>

#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/network.h"
#include "cli/print.h"
#include "cli/report.h"
#include "govern/grant.h"
#include "govern/token.h"

typedef struct {
    const char *const *actions, *const *tools, *const *egress, *const *secrets, *const *paths,
                                                                                    *const *ports;
    bool read_only;
} GrantOptions;

static bool add_texts(json_t *grant, const char *key, const char *const *texts, GError **error)
{
    g_autoptr(json_t) list = json_array(), holder = json_object();
    for (; *texts; texts++) {
        if (!args_set_text(holder, key, *texts, error))
            return false;
        json_array_append(list, json_object_get(holder, key));
    }
    if (json_array_size(list) > 0)
        json_object_set(grant, key, list);
    return true;
}

/* Presets are expanded here, as for a sandbox. */
static bool add_egress(json_t *grant, const char *const *rules, GError **error)
{
    g_autoptr(json_t) change = network_change_request(NULL, rules, error);
    if (json_array_size(json_object_get(change, "revoke")) > 0)
        json_object_set(grant, "egress", json_object_get(change, "revoke"));
    return change != NULL;
}

/* ENV@A,B is two grants. */
static bool add_secrets(json_t *grant, const char *const *flags, GError **error)
{
    g_autoptr(GPtrArray) secrets = g_ptr_array_new_with_free_func(g_free);
    for (; *flags; flags++) {
        const char *at = strchr(*flags, '@');
        if (!at || !at[1])
            return fail(error, "token.invalid",
                        "--secret takes the name of a variable, '@' and a host\n"
                        "Write ENV@HOST[:PORT][/PREFIX][,HOST...].");
        g_auto(GStrv) hosts = g_strsplit(at + 1, ",", -1);
        for (char **host = hosts; *host; host++)
            g_ptr_array_add(secrets, g_strdup_printf("%.*s@%s", (int)(at - *flags), *flags, *host));
    }
    g_ptr_array_add(secrets, NULL);
    return add_texts(grant, "secrets", (const char *const *)secrets->pdata, error);
}

static bool add_paths(json_t *grant, const char *const *paths, GError **error)
{
    g_autoptr(GPtrArray) resolved = g_ptr_array_new_with_free_func(g_free);
    for (; *paths; paths++) {
        char *real = realpath(*paths, NULL);
        if (!real)
            return fail_errno(error, "cannot grant %s\nCheck the path.", *paths);
        g_ptr_array_add(resolved, real);
    }
    g_ptr_array_add(resolved, NULL);
    return add_texts(grant, "paths", (const char *const *)resolved->pdata, error);
}

static bool add_ports(json_t *grant, const char *const *texts, GError **error)
{
    g_autoptr(json_t) ports = json_array();
    for (; *texts; texts++) {
        uint64_t port;
        if (!text_parse_count("--port", *texts, 1, UINT16_MAX, &port, error))
            return false;
        json_array_append_new(ports, json_integer((json_int_t)port));
    }
    if (json_array_size(ports) > 0)
        json_object_set(grant, "ports", ports);
    return true;
}

static json_t *make_grant(const GrantOptions *o, GError **error)
{
    g_autoptr(json_t) grant =
        o->read_only ? json_pack("{s[] s[]}", "actions", "tools") : json_object();
    /* Checked here too, so that a secret typed by mistake never reaches the log. */
    return add_texts(grant, "actions", o->actions, error) &&
                   add_texts(grant, "tools", o->tools, error) &&
                   add_egress(grant, o->egress, error) && add_secrets(grant, o->secrets, error) &&
                   add_paths(grant, o->paths, error) && add_ports(grant, o->ports, error) &&
                   grant_check_form(grant, error)
               ? g_steal_pointer(&grant)
               : NULL;
}

static bool run_new(Invocation *call, GError **error)
{
    GrantOptions o = { 0 };
    int64_t life_ms = TOKEN_DEFAULT_LIFE_MS;
    const char *role = NULL;
    const Option options[] = {
        { "role", 0, OPTION_TEXT, &role, "ROLE",
          "agent (default); remote, for a person elsewhere; or metrics" },
        { "ttl", 0, OPTION_DURATION, &life_ms, "TIME", "How long it lasts (default 24h)" },
        { "scope", 0, OPTION_LIST, &o.actions, "ACTION",
          "Besides reads, only these, such as sandbox.exec or 'files.*'" },
        { "read-only", 0, OPTION_FLAG, &o.read_only, NULL, "Only reads" },
        { "tool", 0, OPTION_LIST, &o.tools, "GLOB", "Only these tools of the MCP gateway" },
        { "egress-allow", 0, OPTION_LIST, &o.egress, "RULE",
          "Its sandboxes may be given this egress, or `any`" },
        { "secret", 0, OPTION_LIST, &o.secrets, "ENV@HOST", "They may be given this secret" },
        { "path", 0, OPTION_LIST, &o.paths, "DIR", "They may copy or share folders beneath DIR" },
        { "port", 0, OPTION_LIST, &o.ports, "PORT", "They may publish on this port of the host" },
        { 0 },
    };
    if (!command_parse(call, options, 0, 1, error))
        return false;
    if (o.read_only && (o.actions[0] || o.tools[0]))
        return command_misused(call, error, "--read-only cannot go with --scope or --tool");
    const char *name = call->args[0] ? call->args[0] : "agent";
    json_t *grant = text_check_name("agent's name", name, error) ? make_grant(&o, error) : NULL;
    if (!grant)
        return false;
    g_autoptr(json_t) args =
        json_pack("{ss sI so}", "name", name, "ttl_ms", (json_int_t)life_ms, "grant", grant);
    if (role && !args_set_text(args, "role", role, error))
        return false;
    g_autoptr(json_t) token = client_call("POST", "/v1/tokens", args, error);
    if (token && !call->json)
        print_notice("give this to %s as KOSA8_TOKEN; it is not shown again", name);
    return report_result(call, token, "token");
}

static Table *new_table(void)
{
    return table_new("ID", "NAME", "ROLE", "PERSON", "CREATED", "EXPIRES", "GRANT", NULL);
}

static char *summarize(json_t *grant)
{
    GString *text = g_string_new(NULL);
    const char *key;
    json_t *list;
    json_object_foreach (grant, key, list) {
        g_string_append_printf(text, "%s%s:%s", text->len ? "; " : "", key,
                               json_array_size(list) ? "" : " none");
        for (size_t i = 0; i < json_array_size(list); i++) {
            const json_t *item = json_array_get(list, i);
            if (json_is_string(item))
                g_string_append_printf(text, " %s", json_string_value(item));
            else
                g_string_append_printf(text, " %d", (int)json_integer_value(item));
        }
    }
    return g_string_free(text, FALSE);
}

static void add_row(Table *table, const json_t *token)
{
    g_autofree char *grant = summarize(json_object_get(token, "grant"));
    table_add(table, json_get_string(token, "id"));
    table_add(table, json_get_string(token, "name"));
    table_add(table, json_get_string(token, "role"));
    table_add(table, json_get_string(token, "person"));
    table_add_time(table, json_get_string(token, "created"));
    if (json_get_bool(token, "expired"))
        table_add(table, "expired");
    else
        table_add_time(table, json_get_string(token, "expires"));
    table_add(table, grant);
}

static bool run_ls(Invocation *call, GError **error)
{
    static const Listing listing = { "tokens", "id", new_table, add_row };
    return report_listing(call, "/v1/tokens", 0, &listing, error);
}

/* Given a whole token, it sends only the ID: the path is logged. */
static json_t *revoke_one(const char *which, const json_t *args, GError **error)
{
    g_autofree char *id = token_id_of(which);
    g_autofree char *path = client_path("/v1/tokens/%s", id ? id : which);
    return client_call("DELETE", path, NULL, error);
}

static bool run_revoke(Invocation *call, GError **error)
{
    return report_each(call, revoke_one, NULL, NULL, error);
}

static const Command *const subcommands[] = {
    &(const Command){ "new", "Make a token, and print it", "[OPTIONS] [NAME]",
                      "kosa8 token new builder --ttl 8h --egress-allow @npm --path .", run_new,
                      .reports = true },
    &(const Command){ "ls", "List tokens", "[OPTIONS]", "kosa8 token ls", run_ls, .reports = true },
    &(const Command){ "revoke", "End a token, or all of that name, and what they are doing",
                      "[OPTIONS] ID|NAME...", "kosa8 token revoke builder", run_revoke,
                      .reports = true },
    NULL,
};

const Command token_command = {
    .name = "token",
    .summary = "Give agents and remote callers an identity of their own",
    .subcommands = subcommands,
};
