/* policy.c - checks, signs, installs and shows a policy.
 *
 * Installing writes the files and needs no daemon, so it also mends a policy that stops one. */
#include <stdio.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/key.h"
#include "cli/launch.h"
#include "cli/print.h"
#include "govern/limits.h"
#include "govern/policy_folder.h"

#define MAX_SIGNATURES_SIZE (64 << 10)

static Policy *read_policy(const char *path, GError **error)
{
    g_autofree char *text = file_read_text(path, POLICY_MAX_SIZE, error);
    g_autoptr(Policy) policy = text ? policy_parse(path, text, error) : NULL;
    if (!policy || !policy_check_sense(policy, error))
        return NULL;
    g_autoptr(json_t) warnings = policy_warnings(policy);
    for (size_t i = 0; i < json_array_size(warnings); i++)
        print_notice("%s", json_string_value(json_array_get(warnings, i)));
    return g_steal_pointer(&policy);
}

static char *signatures_path(const char *path)
{
    return g_strconcat(path, ".sig", NULL);
}

static json_t *read_signatures(const char *policy_path, GError **error)
{
    g_autofree char *path = signatures_path(policy_path);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return fail_null(error, "signature.required",
                         "%s is not signed: there is no %s\nRun `kosa8 policy sign`.", policy_path,
                         path);
    g_autofree char *text = file_read_text(path, MAX_SIGNATURES_SIZE, error);
    g_autoptr(json_t) signatures = text ? json_parse(text, strlen(text), NULL) : NULL;
    if (text && !json_is_array(signatures))
        return fail_null(error, "signature.damaged",
                         "%s is not a policy's signature\nRun `kosa8 policy sign` again.", path);
    return g_steal_pointer(&signatures);
}

static void report(const Invocation *call, const Policy *policy, const char *outcome)
{
    g_autoptr(json_t) description = policy_describe(policy);
    if (call->json)
        print_json(description);
    else
        print_line("%s %s: serial %" G_GINT64_FORMAT ", SHA-256 %.16s", call->args[0], outcome,
                   policy->serial, policy->digest);
}

static bool run_check(Invocation *call, GError **error)
{
    const char *trust = NULL;
    const Option options[] = {
        { "trust", 0, OPTION_TEXT, &trust, "KEY.pub", "Also check that this key signed it" }, { 0 }
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    g_autoptr(Policy) policy = read_policy(call->args[0], error);
    g_autoptr(Key) root = policy && trust ? key_load_public(trust, error) : NULL;
    g_autoptr(json_t) signatures = root ? read_signatures(call->args[0], error) : NULL;
    if (!policy || (trust && (!signatures || !policy_verify(policy, signatures, root, error))))
        return false;
    report(call, policy, trust ? "is valid and signed" : "is valid");
    return true;
}

/* Another key's signature stays, since a handover needs two; one that is stale counts for nothing.
 */
static bool add_signature(const char *policy_path, json_t *envelope, GError **error)
{
    g_autoptr(json_t) earlier = read_signatures(policy_path, NULL);
    g_autoptr(json_t) signatures = json_array();
    for (size_t i = 0; i < json_array_size(earlier); i++)
        if (g_strcmp0(envelope_claimed_signer(json_array_get(earlier, i)),
                      envelope_claimed_signer(envelope)) != 0)
            json_array_append(signatures, json_array_get(earlier, i));
    json_array_append(signatures, envelope);
    g_autofree char *path = signatures_path(policy_path), *json = json_canonical(signatures);
    g_autofree char *line = g_strconcat(json, "\n", NULL);
    g_autoptr(GError) problem = NULL;
    /* It is to be handed round, so it gets the user's usual mode. */
    return g_file_set_contents(path, line, -1, &problem) ||
           fail(error, "host.io", "%s\nSign a copy in a folder of your own.", problem->message);
}

static bool run_sign(Invocation *call, GError **error)
{
    const char *key_path = NULL;
    const Option options[] = {
        { "key", 0, OPTION_TEXT, &key_path, "KEY", "The trust root's private key" }, { 0 }
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    if (!key_path)
        return command_misused(call, error, "name the signing key with --key");
    g_autoptr(Policy) policy = read_policy(call->args[0], error);
    g_autoptr(Key) key = policy ? cli_open_private_key(key_path, error) : NULL;
    g_autoptr(json_t) envelope =
        key ? envelope_sign(key, PURPOSE_POLICY, policy->text, strlen(policy->text), error) : NULL;
    if (!envelope || !add_signature(call->args[0], envelope, error))
        return false;
    report(call, policy, "is signed, in the .sig file beside it");
    return true;
}

static void mention_forbidden(const json_t *shown)
{
    size_t i;
    json_t *sandbox;
    json_array_foreach (json_object_get(shown, "forbidden_sandboxes"), i, sandbox)
        print_notice("sandbox %s cannot run: %s", json_get_string(sandbox, "name"),
                     json_get_string(sandbox, "reason"));
}

/* Once the daemon has seen it, it can neither vanish nor go back unnoticed. */
static bool have_daemon_take_it(GError **error)
{
    g_autoptr(GError) problem = NULL;
    g_autoptr(json_t) shown = client_call("GET", "/v1/policy", NULL, &problem);
    mention_forbidden(shown);
    if (error_is(problem, "fips.required"))
        print_notice("%s", problem->message);
    else if (problem)
        g_propagate_error(error, g_steal_pointer(&problem));
    return !*error;
}

static bool check_may_install(bool system, GError **error)
{
    if (client_token())
        return fail(error, "access.denied",
                    "an agent cannot install a policy\nAsk a person to do it.");
    if (!system && launch_shared_address())
        return fail(error, "access.denied",
                    "a policy is installed on the server itself\nAsk its administrator, or unset "
                    "KOSA8_HOST.");
    return system || !policy_folder_is_used(POLICY_SYSTEM_FOLDER) ||
           fail(error, "policy.denied",
                "the administrator's policy in " POLICY_SYSTEM_FOLDER " binds every daemon here\n"
                "Root replaces it with `kosa8 policy install --system FILE`.");
}

static bool run_install(Invocation *call, GError **error)
{
    const char *trust = NULL;
    bool system = false;
    const Option options[] = {
        { "trust", 0, OPTION_TEXT, &trust, "KEY.pub", "The trust root; needed the first time" },
        { "system", 0, OPTION_FLAG, &system, NULL,
          "Bind every daemon on this host, from " POLICY_SYSTEM_FOLDER },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error) || !check_may_install(system, error))
        return false;
    g_autoptr(Policy) policy = read_policy(call->args[0], error);
    g_autoptr(json_t) signatures = policy ? read_signatures(call->args[0], error) : NULL;
    g_autoptr(Key) root = signatures && trust ? key_load_public(trust, error) : NULL;
    g_autofree char *home = paths_home(), *own = g_build_filename(home, POLICY_HOME_FOLDER, NULL);
    PolicyInstall install = { policy, signatures, root, .for_all = system };
    if (!signatures || (trust && !root) ||
        !policy_folder_install(system ? POLICY_SYSTEM_FOLDER : own, &install, error) ||
        (!system && !have_daemon_take_it(error)))
        return false;
    report(call, policy, system ? "is installed for every daemon" : "is installed");
    return true;
}

/* The heading is a comment, so the whole is still a policy to edit. */
static void print_policy(const json_t *shown)
{
    print_line("# In force from %s, under the trust root %s", json_get_string(shown, "folder"),
               json_get_string(shown, "root"));
    print_line("# SHA-256 %s", json_get_string(shown, "sha256"));
    g_autofree char *text = text_escape_lines(json_get_string(shown, "text"), -1);
    printf("%s%s", text, g_str_has_suffix(text, "\n") ? "" : "\n");
    mention_forbidden(shown);
}

static bool run_show(Invocation *call, GError **error)
{
    g_autoptr(json_t) shown = command_parse(call, NULL, 0, 0, error)
                                  ? client_call("GET", "/v1/policy", NULL, error)
                                  : NULL;
    if (!shown)
        return false;
    if (call->json)
        print_json(shown);
    else if (json_get_bool(shown, "installed"))
        print_policy(shown);
    else
        print_line("No policy is installed.");
    return true;
}

static const Command *const subcommands[] = {
    &(const Command){ "check", "Find the mistakes in a policy file", "[OPTIONS] FILE",
                      "kosa8 policy check policy.yaml", run_check, .reports = true },
    &(const Command){ "sign", "Sign a policy, in FILE.sig", "[OPTIONS] FILE --key KEY",
                      "kosa8 policy sign policy.yaml --key root.key", run_sign, .reports = true },
    &(const Command){ "install", "Put a signed policy in force", "[OPTIONS] FILE",
                      "kosa8 policy install policy.yaml --trust root.key.pub", run_install,
                      .reports = true },
    &(const Command){ "show", "Print the policy that is in force", "[OPTIONS]",
                      "kosa8 policy show --json", run_show, .reports = true },
    NULL,
};

const Command policy_command = {
    .name = "policy",
    .summary = "Check, sign, install and show the signed policy",
    .subcommands = subcommands,
};
