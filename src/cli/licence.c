/* licence.c - checks, signs, installs and shows a site licence. */
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/key.h"
#include "cli/print.h"
#include "govern/licence.h"

#define SIGNATURE_MAX_SIZE (4 << 10)

/* Its members. *ret_text is what a signature covers; the caller frees it. */
static json_t *read_licence(const char *path, char **ret_text, GError **error)
{
    *ret_text = file_read_text(path, LICENCE_MAX_SIZE, error);
    return *ret_text ? licence_parse(path, *ret_text, error) : NULL;
}

static json_t *read_signature(const char *licence_path, GError **error)
{
    g_autofree char *path = g_strconcat(licence_path, ".sig", NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return fail_null(error, "signature.required",
                         "%s is not signed: there is no %s\nAsk its issuer for that file.",
                         licence_path, path);
    g_autofree char *text = file_read_text(path, SIGNATURE_MAX_SIZE, error);
    g_autoptr(json_t) signature = text ? json_parse(text, strlen(text), NULL) : NULL;
    if (text && !json_is_object(signature))
        return fail_null(error, "signature.damaged",
                         "%s is not a licence's signature\nAsk its issuer for another copy.", path);
    return g_steal_pointer(&signature);
}

static bool show_file(const Invocation *call, const json_t *licence, const char *outcome)
{
    if (call->json)
        print_json(licence);
    else
        print_line("%s %s: %s, SHA-256 %.16s", call->args[0], outcome,
                   json_get_string(licence, "id"), json_get_string(licence, "digest"));
    return true;
}

/* False if `report` is NULL. */
static bool show_report(const Invocation *call, const json_t *report)
{
    if (!report)
        return false;
    if (call->json) {
        print_json(report);
        return true;
    }
    const char *site = json_get_string(report, "site"), *terms = json_get_string(report, "terms");
    print_line("Licence: %s", json_get_string(report, "summary"));
    if (site)
        print_line("Site: %s", site);
    g_autofree char *lines = terms ? text_escape_lines(terms, -1) : NULL;
    if (lines)
        printf("Terms: %s\n", g_strchomp(lines));
    return true;
}

static bool run_check(Invocation *call, GError **error)
{
    const char *trust = NULL;
    const Option options[] = {
        { "trust", 0, OPTION_TEXT, &trust, "KEY.pub", "Also check that this key signed it" }, { 0 }
    };
    g_autofree char *text = NULL;
    g_autoptr(json_t) licence = command_parse(call, options, 1, 1, error)
                                    ? read_licence(call->args[0], &text, error)
                                    : NULL;
    if (!licence || !trust)
        return licence && show_file(call, licence, "is well formed");
    g_autoptr(Key) issuer = key_load_public(trust, error);
    g_autoptr(json_t) signature = issuer ? read_signature(call->args[0], error) : NULL;
    g_autoptr(json_t) record = signature ? licence_record(text, signature, issuer) : NULL;
    g_autofree char *now = text_format_time(g_get_real_time());
    g_autoptr(json_t) report = record ? licence_report(record, now, error) : NULL;
    return show_report(call, report);
}

static bool write_signature(const char *licence_path, const json_t *envelope, GError **error)
{
    g_autofree char *path = g_strconcat(licence_path, ".sig", NULL);
    g_autofree char *json = json_canonical(envelope), *line = g_strconcat(json, "\n", NULL);
    g_autoptr(GError) problem = NULL;
    /* It is to be handed round, so it gets the user's usual mode. */
    return g_file_set_contents(path, line, -1, &problem) ||
           fail(error, "host.io", "%s\nSign a copy in a folder of your own.", problem->message);
}

static bool run_sign(Invocation *call, GError **error)
{
    const char *key_path = NULL;
    const Option options[] = {
        { "key", 0, OPTION_TEXT, &key_path, "KEY", "The issuer's private key" }, { 0 }
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    if (!key_path)
        return command_misused(call, error, "name the signing key with --key");
    g_autofree char *text = NULL;
    g_autoptr(json_t) licence = read_licence(call->args[0], &text, error);
    g_autoptr(Key) key = licence ? cli_open_private_key(key_path, error) : NULL;
    g_autoptr(json_t) envelope =
        key ? envelope_sign(key, PURPOSE_LICENCE, text, strlen(text), error) : NULL;
    return envelope && write_signature(call->args[0], envelope, error) &&
           show_file(call, licence, "is signed, in the .sig file beside it");
}

static bool run_install(Invocation *call, GError **error)
{
    const char *trust = NULL;
    const Option options[] = {
        { "trust", 0, OPTION_TEXT, &trust, "KEY.pub", "The issuer's key; needed the first time" },
        { 0 },
    };
    g_autofree char *text = NULL;
    g_autoptr(json_t) licence = command_parse(call, options, 1, 1, error)
                                    ? read_licence(call->args[0], &text, error)
                                    : NULL;
    g_autoptr(json_t) signature = licence ? read_signature(call->args[0], error) : NULL;
    g_autoptr(Key) issuer = signature && trust ? key_load_public(trust, error) : NULL;
    if (!signature || (trust && !issuer))
        return false;
    g_autofree char *pem = issuer ? key_public_pem(issuer) : NULL;
    g_autoptr(json_t) args =
        json_pack("{ss sO ss*}", "licence", text, "signature", signature, "issuer", pem);
    g_autoptr(json_t) report = client_call("PUT", "/v1/licence", args, error);
    return show_report(call, report);
}

static bool run_show(Invocation *call, GError **error)
{
    g_autoptr(json_t) report = command_parse(call, NULL, 0, 0, error)
                                   ? client_call("GET", "/v1/licence", NULL, error)
                                   : NULL;
    return show_report(call, report);
}

static const Command *const subcommands[] = {
    &(const Command){ "check", "Find the mistakes in a licence file", "[OPTIONS] FILE",
                      "kosa8 licence check licence.yaml --trust issuer.key.pub", run_check,
                      .reports = true },
    &(const Command){ "sign", "Sign a licence, in FILE.sig", "[OPTIONS] FILE --key KEY",
                      "kosa8 licence sign licence.yaml --key issuer.key", run_sign,
                      .reports = true },
    &(const Command){ "install", "Verify a signed licence, and keep it", "[OPTIONS] FILE",
                      "kosa8 licence install licence.yaml --trust issuer.key.pub", run_install,
                      .reports = true },
    &(const Command){ "show", "Verify the installed licence, and print it", "[OPTIONS]",
                      "kosa8 licence show --json", run_show, .reports = true },
    NULL,
};

const Command licence_command = {
    .name = "licence",
    .summary = "Check, sign, install and show the site licence, which gates nothing",
    .subcommands = subcommands,
};
