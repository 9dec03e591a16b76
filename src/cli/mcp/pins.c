/* pins.c - `kosa8 mcp pins`: shows what servers offer, and accepts it. */
#include "mcp/gateway/pins.h"

#include "cli/client.h"
#include "cli/mcp/mcp.h"
#include "cli/print.h"
#include "cli/table.h"
#include "cli/workspace/patch.h"
#include "crypto/digest.h"

#define FINGERPRINT_LENGTH 32

static char *digest_of(const json_t *value)
{
    g_autofree char *text = json_canonical(value);
    return digest_hex_of(text, strlen(text));
}

static char *fingerprint_of(const json_t *digests)
{
    g_autofree char *digest = digest_of(digests);
    return g_strndup(digest, FINGERPRINT_LENGTH);
}

static void show_difference(const json_t *server, const json_t *entry)
{
    print_line("%s__%s is %s:", json_get_string(server, "name"), json_get_string(entry, "tool"),
               json_get_string(entry, "state"));
    g_autofree char *before = mcp_visible_json(json_object_get(entry, "pinned"));
    g_autofree char *after = mcp_visible_json(json_object_get(entry, "offered"));
    g_auto(Patch) patch =
        patch_between(reader_of(before, strlen(before)), reader_of(after, strlen(after)));
    mcp_print_indented(*before ? patch.hunks->str : after);
}

/* The digests are of what is shown here, and not the daemon's word for it. */
static json_t *gather_awaiting(const json_t *server, const char *const *tools, bool show)
{
    json_t *digests = json_object(), *entry;
    size_t i;
    json_array_foreach (json_object_get(server, "tools"), i, entry) {
        const char *tool = json_get_string(entry, "tool");
        if (!json_object_get(entry, "offered") ||
            (tools && *tools && !g_strv_contains(tools, tool)))
            continue;
        g_autofree char *digest = digest_of(json_object_get(entry, "offered"));
        json_object_set_new(digests, tool, json_string(digest));
        if (show)
            show_difference(server, entry);
    }
    return digests;
}

static bool get_consent(const char *name, const json_t *digests, const char *expected,
                        const Consent *consent, GError **error)
{
    g_autofree char *fingerprint = fingerprint_of(digests);
    if (expected && !g_str_equal(expected, fingerprint))
        return fail(error, "pin.conflict",
                    "%s no longer offers what you were shown, so nothing was pinned\n"
                    "Look again with `kosa8 mcp pins %s`.",
                    name, name);
    if (consent->yes || expected)
        return true;
    if (!can_confirm())
        return fail(error, "confirmation.required",
                    "there is no terminal on which to ask, so nothing was pinned\nRead `kosa8 mcp "
                    "pins %s`, then add -y.",
                    name);
    return confirm("Let agents use these tools of %s (%zu)?", name, json_object_size(digests)) ||
           fail(error, "confirmation.denied", "nothing was pinned");
}

json_t *mcp_accept(json_t *server, const char *const *tools, const char *expected,
                   const Consent *consent, GError **error)
{
    const char *name = json_get_string(server, "name");
    bool asks = !consent->yes && !expected;
    g_autoptr(json_t) digests = gather_awaiting(server, tools, asks || !consent->quiet);
    for (const char *const *tool = tools; tool && *tool; tool++)
        if (!json_object_get(digests, *tool))
            return fail_null(error, "tool.not_found",
                             "%s has no tool '%s' that awaits approval\nSee `kosa8 mcp pins %s`.",
                             name, *tool, name);
    if (json_object_size(digests) == 0) {
        print_notice("nothing of %s awaits approval", name);
        return json_incref(server);
    }
    g_autoptr(json_t) args = json_pack("{sO}", "tools", digests);
    g_autofree char *statement = pins_statement(server, digests);
    g_autofree char *path = client_path("/v1/mcp/servers/%s/pins", name);
    if (!mcp_check_key(consent, server, error) ||
        !get_consent(name, digests, expected, consent, error) ||
        !mcp_sign(consent, statement, args, error))
        return NULL;
    json_t *pinned = client_call("POST", path, args, error);
    if (pinned)
        print_notice("pinned %zu of the tools of %s", json_object_size(digests), name);
    return pinned;
}

/* Of one server, or with a NULL name of all. */
static json_t *fetch_pins(const char *only, GError **error)
{
    g_autoptr(json_t) listed = only ? json_pack("{s[{ss}]}", "servers", "name", only)
                                    : client_call("GET", "/v1/mcp/servers", NULL, error);
    if (!listed)
        return only ? fail_null(error, "name.invalid", "a server's name is UTF-8 text") : NULL;
    json_t *servers = json_object_get(listed, "servers"), *server;
    size_t i;
    json_array_foreach (servers, i, server) {
        g_autofree char *path =
            client_path("/v1/mcp/servers/%s/pins", json_get_string(server, "name"));
        if (json_array_set_new(servers, i, client_call("GET", path, NULL, error)) != 0)
            return NULL;
        const char *problem = json_get_string(json_array_get(servers, i), "problem");
        if (problem)
            print_notice("%s; this is what it last offered", problem);
    }
    return json_incref(servers);
}

static void show_pins(const json_t *servers)
{
    g_autoptr(Table) table = table_new("SERVER", "TOOL", "STATE", "DIGEST", "NOTE", NULL);
    size_t i, j;
    json_t *server, *entry;
    json_array_foreach (servers, i, server)
        json_array_foreach (json_object_get(server, "tools"), j, entry) {
            const char *problem = json_get_string(entry, "problem");
            table_add(table, json_get_string(server, "name"));
            table_add(table, json_get_string(entry, "tool"));
            table_add(table, json_get_string(entry, "state"));
            table_add_format(table, "%.12s", json_get_string(entry, "digest"));
            if (problem || !json_get_string(entry, "by"))
                table_add(table, problem);
            else
                table_add_format(table, "pinned by %s", json_get_string(entry, "by"));
        }
    table_print(table);

    json_array_foreach (servers, i, server) {
        g_autoptr(json_t) digests = gather_awaiting(server, NULL, true);
        g_autofree char *fingerprint = fingerprint_of(digests);
        if (json_object_size(digests))
            print_notice("to accept exactly this: kosa8 mcp pins accept %s --expect %s%s",
                         json_get_string(server, "name"), fingerprint,
                         json_get_bool(server, "needs_signature") ? " --key KEY" : "");
    }
}

static bool run_pins(Invocation *call, GError **error)
{
    Consent consent = { 0 };
    const char *expected = NULL;
    const Option options[] = {
        { "yes", 'y', OPTION_FLAG, &consent.yes, NULL, "Accept whatever is offered now, unasked" },
        { "expect", 0, OPTION_TEXT, &expected, "FINGERPRINT",
          "Accept unasked, if it is still what `pins` showed" },
        { "key", 0, OPTION_TEXT, &consent.key, "KEY", "Sign with this key, as a policy requires" },
        { 0 },
    };
    if (!command_parse(call, options, 0, ANY_NUMBER, error))
        return false;
    bool accepts = g_strcmp0(call->args[0], "accept") == 0;
    const char *const *words = call->args + accepts;
    if (!accepts && (call->arg_count > 1 || consent.yes || consent.key || expected))
        return command_misused(call, error, "to approve tools, write `accept` first");
    consent.quiet = call->json;

    g_autoptr(json_t) servers = fetch_pins(words[0], error);
    size_t i;
    json_t *server;
    json_array_foreach (accepts ? servers : NULL, i, server) {
        json_t *after = mcp_accept(server, words[0] ? words + 1 : NULL, expected, &consent, error);
        if (json_array_set_new(servers, i, after) != 0)
            return false;
    }
    g_autoptr(json_t) report = json_pack("{sO}", "servers", servers);
    if (report && call->json)
        print_json(report);
    else if (report && !accepts)
        show_pins(servers);
    return report != NULL;
}

const Command mcp_pins_command = {
    .name = "pins",
    .summary = "Show servers' tool definitions, and approve new or changed ones",
    .usage = "[OPTIONS] [SERVER] | accept [SERVER [TOOL...]]",
    .example = "kosa8 mcp pins files\nkosa8 mcp pins accept files read_file list_directory",
    .run = run_pins,
    .reports = true,
};
