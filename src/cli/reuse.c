#include "cli/reuse.h"

#include "cli/client.h"
#include "cli/kit/library.h"
#include "cli/port.h"
#include "cli/print.h"
#include "cli/project.h"
#include "cli/rules.h"
#include "cli/variables.h"
#include "crypto/digest.h"

#define OPTIONS_LABEL "kosa8.options"

void reuse_note(Invocation *call, CreateOptions *options, const char *key, const char *value)
{
    size_t count = g_strv_length((char **)options->labels);
    char **labels = g_new0(char *, count + 2);
    memcpy(labels, options->labels, count * sizeof *labels);
    labels[count] = g_strconcat(key, "=", value, NULL);
    command_keep(call, labels[count]);
    command_keep(call, labels);
    options->labels = (const char *const *)labels;
}

void reuse_note_options(Invocation *call, CreateOptions *options)
{
    g_autofree char *typed = g_strjoinv(" ", (char **)options->typed);
    if (options->name && *typed)
        reuse_note(call, options, OPTIONS_LABEL, typed);
}

static bool fail_differs(const CreateOptions *options, const char *what, GError **error)
{
    return fail(error, "sandbox.conflict",
                "%s exists, and does not have that --%.*s\nLeave it out to resume %s as it is, or "
                "choose another name.",
                options->name, (int)strcspn(what, ":"), what, options->name);
}

/* An option that was silently ignored could leave a sandbox more open than the person believes. */
static bool check_options(const CreateOptions *options, const json_t *sandbox, GError **error)
{
    const char *noted = json_get_string(json_object_get(sandbox, "labels"), OPTIONS_LABEL);
    g_auto(GStrv) earlier = g_strsplit(noted ? noted : "", " ", -1);
    for (const char *const *option = options->typed; *option; option++)
        if (!g_strv_contains((const char *const *)earlier, *option))
            return fail_differs(options, *option, error);
    return true;
}

/* The same words may mean something else by now: a file was edited, or the sandbox was changed. */
static bool check_meanings(const CreateOptions *options, const json_t *sandbox, GError **error)
{
    const char *egress = json_get_string(json_object_get(sandbox, "network"), "egress");
    if (options->network.egress && !g_str_equal(options->network.egress, egress ? egress : "deny"))
        return fail_differs(options, "egress", error);

    g_autoptr(json_t) wanted = json_object();
    if (!rules_add_to_request(wanted, options->rules, error) ||
        !variables_add_to_request(wanted, options->variable_files, options->variables, error))
        return false;
    g_autofree char *rules =
        options->rules ? json_canonical(json_object_get(wanted, "rules")) : NULL;
    g_autofree char *digest = rules ? digest_hex_of(rules, strlen(rules)) : NULL;
    if (digest &&
        g_strcmp0(digest, json_get_string(json_object_get(sandbox, "rules"), "digest")) != 0)
        return fail_differs(options, "rules", error);

    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(wanted, "env"), name, value)
        if (!json_equal(value, json_object_get(json_object_get(sandbox, "env"), name)))
            return fail_differs(options, options->variables[0] ? "env" : "env-file", error);
    return true;
}

static const char *folder_of(const json_t *sandbox)
{
    const char *live = json_get_string(sandbox, "live");
    return live ? live : json_get_string(sandbox, "workspace");
}

static bool check_folder(const CreateOptions *options, const json_t *sandbox, GError **error)
{
    const char *made_in = folder_of(sandbox);
    if (!made_in)
        return !options->workspace || fail_differs(options, "workspace", error);
    g_autofree char *here = realpath(options->workspace ? options->workspace : ".", NULL);
    if (options->from || g_strcmp0(here, made_in) == 0)
        return true;
    return fail(error, "sandbox.conflict",
                "%s exists, and works on %s\nRun this there, or choose another name.",
                options->name, made_in);
}

static bool load_kit(const CreateOptions *options, const json_t *sandbox, Kit **ret, GError **error)
{
    const char *made_from = json_get_string(sandbox, "kit");
    if (!options->kit && !made_from)
        return true;
    *ret =
        kit_library_load(options->kit ? options->kit : made_from, options->kit_trust, NULL, error);
    if (!*ret && !options->kit)
        g_prefix_error(error, "%s needs its --kit: ", options->name);
    return *ret &&
           (g_strcmp0(kit_name(*ret), made_from) == 0 ||
            fail(error, "sandbox.conflict",
                 "%s exists, and was not made from that kit\nChoose another name.", options->name));
}

json_t *reuse_sandbox(const CreateOptions *options, Kit **ret_kit, GError **error)
{
    const char *name = options->name;
    g_autoptr(json_t) found = client_call_sandbox("GET", name, "", NULL, error);
    if (!found || !check_options(options, found, error) || !check_folder(options, found, error) ||
        !check_meanings(options, found, error) || !load_kit(options, found, ret_kit, error))
        return NULL;
    if (options->temporary)
        return fail_null(
            error, "sandbox.exists",
            "%s exists, and --rm would remove it\nLeave out --rm, or choose another name.", name);
    /* Whoever made it chose which of our variables it asks for, and could write any label. */
    g_autoptr(json_t) args = json_pack("{sb}", "own_only", true);
    g_autoptr(json_t) sandbox = client_call_sandbox("POST", name, "/start", args, error);
    if (!sandbox || !network_send_secrets(sandbox, error))
        return NULL;
    if (json_get_string(sandbox, "workspace"))
        print_notice("resumed %s; `kosa8 sync %s` brings in what changed here since", name, name);
    else
        print_notice("resumed %s", name);
    if (folder_of(sandbox) && !options->no_project && !options->from)
        project_mention_change(sandbox, folder_of(sandbox));
    port_print_published(sandbox);
    return g_steal_pointer(&sandbox);
}
