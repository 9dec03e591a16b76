#include "cli/create.h"

#include <stdlib.h>

#include "base/text.h"
#include "cli/approval.h"
#include "cli/commands.h"
#include "cli/image/volume.h"
#include "cli/mcp/mcp.h"
#include "cli/networks.h"
#include "cli/port.h"
#include "cli/print.h"
#include "cli/project.h"
#include "cli/provisional.h"
#include "cli/report.h"
#include "cli/rules.h"
#include "cli/variables.h"
#include "cli/workspace/load.h"
#include "crypto/digest.h"

#define FINGERPRINT_LENGTH 16

static const char *find_conflict(const CreateOptions *o)
{
    bool shapes_copy = o->copy[0] || o->exclude[0];
    if (o->no_workspace && (o->workspace || o->live || shapes_copy))
        return "--no-workspace cannot go with --workspace, --live, --copy or --exclude";
    if (o->live && shapes_copy)
        return "--live shares the whole folder, so it cannot go with --copy or --exclude";
    if (o->kit_trust && !o->kit)
        return "--kit-trust goes only with --kit";
    if (o->from && (o->workspace || o->live || shapes_copy || o->kit))
        return "a snapshot brings its own files, so --from cannot go with a workspace or a kit";
    return NULL;
}

/* NULL if it was not given. */
static char *value_of(const Option *option)
{
    const void *value = option->value;
    if (option->type == OPTION_FLAG)
        return *(const bool *)value ? g_strdup("") : NULL;
    if (option->type == OPTION_TEXT)
        return g_strdup(*(const char *const *)value);
    if (option->type == OPTION_LIST)
        return **(char **const *)value ? g_strjoinv("\n", *(char **const *)value) : NULL;
    uint64_t number = *(const uint64_t *)value;
    return number && number != CREATE_NOT_GIVEN ? g_strdup_printf("%" G_GUINT64_FORMAT, number)
                                                : NULL;
}

static const char *const *list_typed(Invocation *call, const Option *options)
{
    static const char *const told_otherwise[] = { "name", "kit", "kit-trust", "workspace", NULL };
    GPtrArray *typed = g_ptr_array_new_with_free_func(g_free);
    for (const Option *option = options; option->name; option++) {
        g_autofree char *value = value_of(option);
        g_autofree char *digest = value ? digest_hex_of(value, strlen(value)) : NULL;
        if (digest && !g_strv_contains(told_otherwise, option->name))
            g_ptr_array_add(typed,
                            g_strdup_printf("%s:%.*s", option->name, FINGERPRINT_LENGTH, digest));
    }
    g_ptr_array_add(typed, NULL);
    g_ptr_array_add(call->owned, typed);
    return (const char *const *)typed->pdata;
}

bool create_parse(Invocation *call, CreateOptions *o, const Option *own, size_t max_args,
                  GError **error)
{
    const Option shared[] = {
        { "name", 0, OPTION_TEXT, &o->name, "SANDBOX", "Its name (default: a new one)" },
        { "kit", 0, OPTION_TEXT, &o->kit, "KIT", "A ready-made agent; see `kosa8 kit ls`" },
        { "kit-trust", 0, OPTION_TEXT, &o->kit_trust, "KEY.pub",
          "Refuse the kit unless this key signed it" },
        { "image", 0, OPTION_TEXT, &o->image, "IMAGE", "Its files (default: base)" },
        { "from", 0, OPTION_TEXT, &o->from, "SNAPSHOT", "Begin as this snapshot" },
        { "cpus", 0, OPTION_COUNT, &o->cpus, "N", "Virtual CPUs (default 2)" },
        { "memory", 'm', OPTION_SIZE, &o->memory, "SIZE", "Memory (default 1g)" },
        { "disk", 0, OPTION_SIZE, &o->disk, "SIZE", "The most disk it may fill (default 32g)" },
        { "env", 'e', OPTION_LIST, &o->variables, "NAME[=VALUE]",
          "Set a variable; not for keys: see --secret" },
        { "env-file", 0, OPTION_LIST, &o->variable_files, "FILE", "Set variables from a file" },
        { "label", 'l', OPTION_LIST, &o->labels, "KEY=VALUE", "Tag it, for your own scripts" },
        { "publish", 'p', OPTION_LIST, &o->ports, "HOST:GUEST",
          "Reach a guest port on this host's loopback" },
        { "volume", 'v', OPTION_LIST, &o->volumes, "SOURCE:TARGET[:ro|rw]",
          "Mount a named volume, or a host path that the daemon allows" },
        { "workspace", 0, OPTION_TEXT, &o->workspace, "DIR", "The folder to copy to /workspace" },
        { "no-workspace", 0, OPTION_FLAG, &o->no_workspace, NULL, "Copy no folder" },
        { "live", 0, OPTION_FLAG, &o->live, NULL,
          "Share the folder itself, outside rewind and review" },
        { "copy", 0, OPTION_LIST, &o->copy, "PATH", "Copy this too, though it is ignored" },
        { "exclude", 0, OPTION_LIST, &o->exclude, "GLOB", "Leave these files out" },
        { "egress", 0, OPTION_TEXT, &o->network.egress, "MODE",
          "deny (the default), any or fakenet" },
        { "egress-allow", 0, OPTION_LIST, &o->network.allow, "RULE",
          "Admit a name or address, with an optional :PORT" },
        { "secret", 0, OPTION_LIST, &o->network.secrets, "ENV@HOST",
          "Let it use a key at HOST, without holding it" },
        { "rules", 0, OPTION_TEXT, &o->rules, "FILE",
          "Judge its tool calls by their arguments and history" },
        { "network", 0, OPTION_LIST, &o->networks, "NETWORK",
          "Join this network; see `kosa8 network`" },
        { "network-alias", 0, OPTION_LIST, &o->aliases, "NAME",
          "Another name for it in its networks" },
        { "mcp", 0, OPTION_LIST, &o->network.mcp, "SERVER",
          "Let it use this MCP server, or kosa8's own tools" },
        { "classification", 0, OPTION_TEXT, &o->classification, "LEVEL",
          "A label that its clones can only raise" },
        { "ttl", 0, OPTION_DURATION, &o->ttl_ms, "TIME",
          "Remove it after this long, or suspend it if it has work" },
        { "idle", 0, OPTION_TEXT, &o->idle, "TIME|never",
          "Suspend it when idle this long; it wakes on use (default 30m)" },
        { "auto-checkpoint", 0, OPTION_TEXT, &o->auto_checkpoint, "exec|TIME",
          "Checkpoint before each command, or this often" },
        { "no-project", 0, OPTION_FLAG, &o->no_project, NULL, "Leave out the folder's kosa8.yaml" },
        { "encrypt", 0, OPTION_FLAG, &o->encrypt, NULL, "Encrypt all that is saved of it" },
        { "disk-only", 0, OPTION_FLAG, &o->disk_only, NULL, "With --from: only the files" },
        { "fresh-boot", 0, OPTION_FLAG, &o->fresh_boot, NULL,
          "Boot it, to share no memory with others" },
        { 0 },
    };
    const Option *const tables[] = { own ? own : shared, own ? shared : NULL, NULL };
    *o = (CreateOptions){ .cpus = CREATE_NOT_GIVEN };
    if (!command_parse_tables(call, tables, 0, max_args, error))
        return false;
    if (find_conflict(o))
        return command_misused(call, error, "%s", find_conflict(o));
    if (o->name && call->args[0])
        return command_misused(call, error, "the sandbox is named twice");
    if (call->args[0])
        o->name = call->args[0];
    o->typed = list_typed(call, shared);
    bool needs_folder = o->live || o->copy[0] || o->exclude[0];
    if (!o->workspace && needs_folder)
        o->workspace = ".";
    return !o->name || text_check_name("sandbox name", o->name, error);
}

static void set_number(json_t *request, const char *key, uint64_t number, uint64_t unset)
{
    if (number != unset)
        json_object_set_new(request, key, json_integer((json_int_t)MIN(number, INT64_MAX)));
}

static bool add_labels(json_t *request, const CreateOptions *options, GError **error)
{
    g_autoptr(json_t) labels = json_object();
    for (const char *const *label = options->labels; label && *label; label++) {
        g_auto(GStrv) halves = g_strsplit(*label, "=", 2);
        if (!halves[0] || !*halves[0])
            return fail(error, "label.invalid", "a label has no key\nWrite --label KEY=VALUE.");
        if (!args_set_text(labels, halves[0], halves[1] ? halves[1] : "", error))
            return false;
    }
    if (json_object_size(labels) > 0)
        json_object_set(request, "labels", labels);
    return true;
}

static bool add_ports(json_t *request, const CreateOptions *options, GError **error)
{
    if (!options->ports[0])
        return true;
    json_t *ports = port_options_parse(options->ports, error);
    return ports && json_object_set_new(request, "ports", ports) == 0;
}

static bool add_period(json_t *request, const char *key, const char *flag, const char *text,
                       GError **error)
{
    int64_t milliseconds = 0;
    return !text ||
           ((g_str_equal(text, "never") || text_parse_duration(flag, text, &milliseconds, error)) &&
            json_object_set_new(request, key, json_integer(milliseconds)) == 0);
}

static bool add_habits(json_t *request, const CreateOptions *options, GError **error)
{
    bool before_exec = g_strcmp0(options->auto_checkpoint, "exec") == 0;
    args_set_flag(request, "checkpoint_before_exec", before_exec);
    return add_period(request, "idle_ms", "--idle", options->idle, error) &&
           (before_exec ||
            add_period(request, "checkpoint_interval_ms", "--auto-checkpoint, unless it is 'exec',",
                       options->auto_checkpoint, error));
}

static json_t *new_request(const CreateOptions *options, GError **error)
{
    g_autoptr(json_t) request = json_object();
    set_number(request, "cpus", options->cpus, CREATE_NOT_GIVEN);
    set_number(request, "memory", options->memory, 0);
    set_number(request, "disk", options->disk, 0);
    set_number(request, "ttl_ms", (uint64_t)options->ttl_ms, 0);
    args_set_flag(request, "fresh_boot", options->fresh_boot);
    args_set_flag(request, "encrypt", options->encrypt);
    args_set_flag(request, "temporary", options->temporary);
    if (options->argv)
        approval_state_purpose(request,
                               json_pack("{so}", "argv", json_from_strings(options->argv)));
    args_set_flag(request, "disk_only", options->disk_only);
    if (!args_set_text(request, "name", options->name, error) ||
        !args_set_text(request, "image", options->image, error) ||
        !args_set_text(request, "from", options->from, error) ||
        !args_set_text(request, "classification", options->classification, error) ||
        !rules_add_to_request(request, options->rules, error) ||
        !variables_add_to_request(request, options->variable_files, options->variables, error) ||
        !add_labels(request, options, error) || !add_habits(request, options, error) ||
        !add_ports(request, options, error) ||
        !volume_options_apply(options->volumes, request, error) ||
        !networks_add_to_request(request, options->networks, options->aliases, error))
        return NULL;
    return g_steal_pointer(&request);
}

/* *ret_copy stays NULL unless there is a folder to copy. */
static bool add_workspace(json_t *request, const CreateOptions *options, Workspace **ret_copy,
                          GError **error)
{
    if (!options->workspace)
        return true;
    if (options->live) {
        g_autofree char *folder = realpath(options->workspace, NULL);
        return folder ? args_set_text(request, "live", folder, error)
                      : fail_errno(error, "cannot share %s", options->workspace);
    }
    *ret_copy = workspace_survey(options->workspace, options->copy, options->exclude, error);
    return *ret_copy && args_set_text(request, "workspace", workspace_root(*ret_copy), error);
}

/* Without one, a sandbox from a snapshot keeps the snapshot's network, and gets no secret. */
static bool asks_for_network(const CreateOptions *options)
{
    const NetworkOptions *network = &options->network;
    return options->kit || network->egress || network->allow[0] || network->secrets[0] ||
           network->mcp[0] || network->given;
}

static bool furnish(const CreateOptions *options, const json_t *sandbox, Workspace *copy,
                    GError **error)
{
    const char *name = json_get_string(sandbox, "name");
    return (!asks_for_network(options) || network_send_secrets(sandbox, error)) &&
           (!copy || workspace_load(copy, name, error));
}

static bool add_kit_and_network(json_t *request, const CreateOptions *options, Kit **ret_kit,
                                GError **error)
{
    if (options->kit) {
        *ret_kit = kit_prepare(options->kit, options->kit_trust, request, error);
        if (!*ret_kit)
            return false;
    }
    if (!mcp_check_servers(options->network.mcp, error))
        return false;
    return !asks_for_network(options) || network_options_apply(&options->network, request, error);
}

json_t *create_sandbox(const CreateOptions *options, Kit **ret_kit, GError **error)
{
    g_autoptr(Workspace) copy = NULL;
    g_autoptr(json_t) request = new_request(options, error);
    if (!request || !add_kit_and_network(request, options, ret_kit, error) ||
        !add_workspace(request, options, &copy, error) ||
        (*ret_kit && !kit_ensure_image(*ret_kit, request, error)))
        return NULL;

    g_autoptr(json_t) sandbox = provisional_make("/v1/sandboxes", request, error);
    bool ready = sandbox && furnish(options, sandbox, copy, error);
    if (ready)
        provisional_keep(json_get_string(sandbox, "name"));
    provisional_discard();
    if (!ready)
        return NULL;
    port_print_published(sandbox);
    return g_steal_pointer(&sandbox);
}

static bool run_create(Invocation *call, GError **error)
{
    CreateOptions options;
    if (!create_parse(call, &options, NULL, 1, error) || !project_apply(call, &options, error))
        return false;
    g_autoptr(Kit) kit = NULL;
    g_autoptr(json_t) sandbox = create_sandbox(&options, &kit, error);
    return report_result(call, sandbox, "name");
}

const Command create_command = {
    .name = "create",
    .summary = "Make a running sandbox, and print its name",
    .usage = "[OPTIONS] [SANDBOX]",
    .example = "kosa8 create work --workspace . --egress-allow @npm",
    .run = run_create,
    .gated = true,
    .reports = true,
};
