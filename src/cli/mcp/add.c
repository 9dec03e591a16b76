/* add.c - `kosa8 mcp add`: gives a server a sandbox of its own, and puts it behind the gateway. */
#include "base/file.h"
#include "cli/approval.h"
#include "cli/client.h"
#include "cli/mcp/mcp.h"
#include "cli/mcp/remote.h"
#include "cli/print.h"
#include "cli/report.h"
#include "cli/secret.h"
#include "mcp/import.h"
#include "mcp/record.h"

typedef struct {
    CreateOptions create; /* its name is the server's */
    const char *npm, *url;
    const json_t *headers;
    const char *const *args;
    bool unprefixed, imported;
    Consent consent;
} Addition;

static bool check_name_is_free(const char *name, GError **error)
{
    g_autoptr(json_t) servers =
        mcp_check_server_name(name, error) ? mcp_fetch_servers(error) : NULL;
    return servers &&
           (!json_object_get(servers, name) ||
            fail(error, "server.exists",
                 "there is already an MCP server '%s'\nRemove it with `kosa8 mcp rm %s`.", name,
                 name));
}

/* As `docker run` does: the image's entry point, and then the arguments or else its command. */
static json_t *command_in_image(const json_t *sandbox, const char *const *args, GError **error)
{
    const json_t *config = json_object_get(sandbox, "image_config");
    g_autoptr(json_t) command = json_array(), given = json_from_strings(args);
    json_array_extend(command, json_object_get(config, "Entrypoint"));
    json_array_extend(command, *args ? given : json_object_get(config, "Cmd"));
    return json_array_size(command)
               ? g_steal_pointer(&command)
               : fail_null(error, "usage.invalid",
                           "the image %s names no command\nGive the server's after --.",
                           json_get_string(sandbox, "image"));
}

/* A file from a project decides which of our variables goes where, so a person must agree. */
static bool agree_to_routes(const Addition *addition, const json_t *routes, GError **error)
{
    size_t i;
    json_t *route;
    json_array_foreach (routes, i, route) {
        const char *variable = json_get_string(route, "secret");
        const char *upstream = json_get_string(route, "upstream");
        if (!secret_variable(variable, error))
            return false;
        if (addition->imported && !addition->consent.yes &&
            !confirm("Send your %s to %s?", variable, upstream))
            return fail(error, "confirmation.required",
                        "it would send your %s to %s\nIf that is right, add -y.", variable,
                        upstream);
        print_notice("%s stays on this host, and is sent only to %s", variable, upstream);
    }
    return true;
}

static json_t *register_in(const Addition *addition, json_t *request, const json_t *sandbox,
                           GError **error)
{
    const char *box = json_get_string(sandbox, "name");
    json_object_set_new(request, "sandbox", json_string(box));
    bool ready = addition->npm || addition->url ||
                 json_object_set_new(request, "command",
                                     command_in_image(sandbox, addition->args, error)) == 0;
    json_t *server = ready ? client_call("POST", "/v1/mcp/servers", request, error) : NULL;
    if (server)
        return server;
    network_print_denials(box);
    g_autoptr(json_t) args = json_pack("{sb sb}", "force", true, "clean_up", true);
    json_decref(client_call_sandbox("DELETE", box, "", args, NULL));
    return NULL;
}

static bool prepare_package(const Addition *addition, json_t *request, CreateOptions *create,
                            GError **error)
{
    g_autoptr(json_t) built = mcp_npm_build(addition->npm, create, error);
    if (!built)
        return false;
    g_autoptr(json_t) args = json_from_strings(addition->args);
    json_array_extend(json_object_get(built, "command"), args);
    create->image = g_intern_string(json_get_string(built, "image"));
    json_object_del(built, "image");
    return json_object_update(request, built) == 0;
}

static json_t *add_server(const Addition *addition, GError **error)
{
    const char *name = addition->create.name;
    if (!check_name_is_free(name, error))
        return NULL;
    g_autofree char *box = g_strconcat("mcp-", name, NULL);
    g_autoptr(json_t) request =
        json_pack("{ss sb}", "name", name, "unprefixed", addition->unprefixed);
    g_autoptr(json_t) network = NULL;
    CreateOptions create = addition->create;
    create.name = box;
    if (addition->url) {
        network = mcp_remote_prepare(addition->url, addition->headers, request, error);
        if (!network || !agree_to_routes(addition, json_object_get(network, "routes"), error))
            return NULL;
        create.network.given = network;
    } else if (addition->npm ? !prepare_package(addition, request, &create, error)
                             : !args_set_text(request, "source", create.image, error)) {
        return NULL;
    }
    g_autoptr(Kit) kit = NULL;
    g_autoptr(json_t) sandbox = create_sandbox(&create, &kit, error);
    return sandbox ? register_in(addition, request, sandbox, error) : NULL;
}

/* The server stays, whether or not its tools are accepted. */
static bool add_and_offer(const Addition *addition, json_t *added, GError **error)
{
    g_autoptr(json_t) server = add_server(addition, error);
    if (!server)
        return false;
    const Consent *consent = &addition->consent;
    g_autoptr(GError) problem = NULL;
    g_autoptr(json_t) pinned = consent->yes || (can_confirm() && !consent->quiet)
                                   ? mcp_accept(server, NULL, NULL, consent, &problem)
                                   : NULL;
    json_t *outcome = pinned ? pinned : server;
    json_array_append(added, outcome);
    if (json_get_integer(outcome, "withheld", 0))
        print_notice("%s is added, with %d of its tools withheld; see `kosa8 mcp pins %s`",
                     addition->create.name, (int)json_get_integer(outcome, "withheld", 0),
                     addition->create.name);
    if (!problem || error_is(problem, "confirmation.denied"))
        return true;
    g_propagate_error(error, g_steal_pointer(&problem));
    return false;
}

static bool import_entry(Addition addition, const json_t *entry, json_t *added, GError **error)
{
    g_autoptr(json_t) plan = import_plan(entry, error);
    if (!plan)
        return false;
    g_auto(GStrv) args = json_get_strings(plan, "args");
    g_auto(GStrv) listed = json_get_strings(plan, "env");
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)listed);
    g_strv_builder_addv(builder, (const char **)addition.create.variables);
    g_auto(GStrv) variables = g_strv_builder_end(builder);
    addition.create.variables = (const char *const *)variables;
    addition.create.image = json_get_string(plan, "image");
    addition.npm = json_get_string(plan, "npm");
    addition.url = json_get_string(plan, "url");
    addition.headers = json_object_get(plan, "headers");
    addition.args = (const char *const *)args;
    return add_and_offer(&addition, added, error);
}

/* One entry that cannot be taken does not stop the rest. */
static bool import_file(Invocation *call, const char *path, Addition addition, json_t *added,
                        GError **error)
{
    g_autofree char *text = file_read_text(path, IMPORT_MAX_SIZE, error);
    g_autoptr(json_t) entries = text ? import_entries(path, text, error) : NULL;
    const char *only = addition.create.name, *name;
    if (entries && only && !json_object_get(entries, only))
        return fail(error, "server.not_found", "%s has no server '%s'", path, only);
    addition.imported = true;
    json_t *entry;
    json_object_foreach (entries, name, entry) {
        g_autoptr(GError) problem = NULL;
        addition.create.name = name;
        if ((only && !g_str_equal(name, only)) || json_get_bool(entry, "disabled") ||
            import_entry(addition, entry, added, &problem) || approval_was_rehearsed(problem))
            continue;
        g_autofree char *label = g_strndup(name, 2 * MCP_MAX_SERVER_NAME_LENGTH);
        g_prefix_error(&problem, "%s: ", g_strdelimit(label, "\n", ' '));
        print_error(problem);
        call->exit_status = EXIT_FAILURE;
    }
    return entries != NULL;
}

static const char *find_misuse(const Addition *a, const char *import, bool has_headers)
{
    const CreateOptions *create = &a->create;
    if (create->kit || create->from || create->network.mcp[0])
        return "--kit, --from and --mcp do not apply to a server";
    if (import)
        return a->npm || a->url || create->image || has_headers || a->args[0]
                   ? "--import takes each server's source from the file"
                   : NULL;
    if (!create->name)
        return "name the server";
    if ((a->npm && a->url) || (!a->npm && !a->url && !create->image))
        return "give one of --npm, --image, --url and --import";
    if (a->url ? a->args[0] != NULL : has_headers)
        return "--url takes headers, and the others take arguments";
    return NULL;
}

/* What follows "--" is the server's, but unlike a command's, our own failure is status 1. */
static const char *const *split_words(Invocation *call)
{
    GPtrArray *ours = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    g_ptr_array_add(call->owned, ours);
    const char *const *word = call->words;
    for (; *word && !g_str_equal(*word, "--"); word++)
        g_ptr_array_add(ours, (char *)*word);
    call->words = (const char *const *)ours->pdata;
    return *word ? word + 1 : word;
}

static bool run_add(Invocation *call, GError **error)
{
    Addition a = { .args = split_words(call) };
    const char *import = NULL, *const *header_lines = NULL;
    const Option options[] = {
        { "npm", 0, OPTION_TEXT, &a.npm, "PACKAGE[@VERSION]",
          "Run this package; with --image, on that image's node" },
        { "url", 0, OPTION_TEXT, &a.url, "URL", "Reach a remote server, by Streamable HTTP" },
        { "header", 'H', OPTION_LIST, &header_lines, "'NAME: VALUE'",
          "For --url; a ${VARIABLE} in it is a brokered secret" },
        { "import", 0, OPTION_TEXT, &import, "FILE", "Add the servers of a .mcp.json, or one" },
        { "no-prefix", 0, OPTION_FLAG, &a.unprefixed, NULL, "Offer TOOL, and not SERVER__TOOL" },
        { "yes", 'y', OPTION_FLAG, &a.consent.yes, NULL, "Pin the tools that it offers, unasked" },
        { "key", 0, OPTION_TEXT, &a.consent.key, "KEY",
          "Sign those pins, or a request for approval" },
        { 0 },
    };
    if (!create_parse(call, &a.create, options, 1, error))
        return false;
    if (find_misuse(&a, import, header_lines[0]))
        return command_misused(call, error, "%s", find_misuse(&a, import, header_lines[0]));
    g_autoptr(json_t) headers = mcp_remote_parse_headers(header_lines, error);
    g_autoptr(json_t) report = json_pack("{s[]}", "servers");
    json_t *added = json_object_get(report, "servers");
    a.headers = headers;
    a.consent.quiet = call->json;
    if (!headers ||
        !(import ? import_file(call, import, a, added, error) : add_and_offer(&a, added, error)))
        return false;
    if (call->json && !approval_is_rehearsal())
        print_json(report);
    return true;
}

const Command mcp_add_command = {
    .name = "add",
    .summary = "Put a server behind the gateway, in a sandbox of its own",
    .usage = "[OPTIONS] [SERVER] [-- ARGUMENT...]",
    .example = "kosa8 mcp add files --npm @modelcontextprotocol/server-filesystem --workspace . -- "
               "/workspace\n"
               "kosa8 mcp add docs --url https://mcp.example.test/mcp -H 'Authorization: Bearer "
               "${DOCS_TOKEN}'\n"
               "kosa8 mcp add --import .mcp.json",
    .run = run_add,
    .gated = true,
    .reports = true,
};
