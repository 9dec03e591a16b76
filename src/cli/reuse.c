#include "cli/reuse.h"

#include "cli/client.h"
#include "cli/kit/library.h"
#include "cli/port.h"
#include "cli/print.h"

#define OPTIONS_LABEL "kosa8.options"

void reuse_note_options(Invocation *call, CreateOptions *options)
{
    if (!options->name || !options->typed[0])
        return;
    g_autofree char *typed = g_strjoinv(" ", (char **)options->typed);
    size_t count = g_strv_length((char **)options->labels);
    char **labels = g_new0(char *, count + 2);
    memcpy(labels, options->labels, count * sizeof *labels);
    labels[count] = g_strconcat(OPTIONS_LABEL "=", typed, NULL);
    command_keep(call, labels[count]);
    command_keep(call, labels);
    options->labels = (const char *const *)labels;
}

/* An option that was silently ignored could leave a sandbox more open than the person believes. */
static bool check_options(const CreateOptions *options, const json_t *sandbox, GError **error)
{
    const char *noted = json_get_string(json_object_get(sandbox, "labels"), OPTIONS_LABEL);
    g_auto(GStrv) earlier = g_strsplit(noted ? noted : "", " ", -1);
    for (const char *const *option = options->typed; *option; option++)
        if (!g_strv_contains((const char *const *)earlier, *option))
            return fail(error, "sandbox.conflict",
                        "%s exists, and was not run with that --%.*s\nLeave it out to resume %s as "
                        "it is, or choose another name.",
                        options->name, (int)strcspn(*option, ":"), *option, options->name);
    return true;
}

static bool check_folder(const CreateOptions *options, const json_t *sandbox, GError **error)
{
    const char *live = json_get_string(sandbox, "live");
    const char *made_in = live ? live : json_get_string(sandbox, "workspace");
    g_autofree char *here = options->workspace ? realpath(options->workspace, NULL) : NULL;
    if (!made_in || g_strcmp0(here, made_in) == 0)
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
    if (!found || !check_folder(options, found, error) || !check_options(options, found, error) ||
        !load_kit(options, found, ret_kit, error))
        return NULL;
    if (options->temporary)
        return fail_null(
            error, "sandbox.exists",
            "%s exists, and --rm would remove it\nLeave out --rm, or choose another name.", name);
    g_autoptr(json_t) sandbox = client_call_sandbox("POST", name, "/start", NULL, error);
    if (!sandbox || !network_send_secrets(sandbox, error))
        return NULL;
    if (json_get_string(sandbox, "workspace"))
        print_notice("resumed %s; `kosa8 sync %s` brings in what changed here since", name, name);
    else
        print_notice("resumed %s", name);
    port_print_published(sandbox);
    return g_steal_pointer(&sandbox);
}
