#include "cli/hook.h"

#include <unistd.h>

#include "base/paths.h"
#include "cli/print.h"

static bool become_hook(const json_t *options, GError **error)
{
    if (!options)
        return fail(error, "usage.invalid", "an option is not valid UTF-8");
    g_autofree char *program = paths_program("kosa8-hook");
    g_autofree char *text = json_canonical(options);
    execl(program, program, text, NULL);
    return fail_errno(error, "cannot run %s", program);
}

static bool run_serve(Invocation *call, GError **error)
{
    g_autofree char *home = paths_home();
    g_autofree char *default_state = g_build_filename(home, "hook", NULL);
    const char *listen = "127.0.0.1:7443", *name = "kosa8", *state = default_state;
    const char *certificate = NULL, *key = NULL, *gateway_id = NULL, *gateway_key = NULL;
    const char *audience = NULL;
    bool insecure = false;
    const Option options[] = {
        { "listen", 0, OPTION_TEXT, &listen, "ADDRESS",
          "Where to listen (default 127.0.0.1:7443)" },
        { "tls-cert", 0, OPTION_TEXT, &certificate, "FILE", "Our certificate chain, as PEM" },
        { "tls-key", 0, OPTION_TEXT, &key, "FILE", "Its private key" },
        { "gateway-id", 0, OPTION_TEXT, &gateway_id, "ID", "The gateway whose tokens to accept" },
        { "gateway-key", 0, OPTION_TEXT, &gateway_key, "FILE", "Its public key, as PEM" },
        { "name", 0, OPTION_TEXT, &name, "NAME", "Our name in the gateway's file (default kosa8)" },
        { "audience", 0, OPTION_TEXT, &audience, "TEXT", "If the gateway's file sets one" },
        { "state", 0, OPTION_TEXT, &state, "DIR",
          "For the history, log and permit key (default $KOSA8_HOME/hook)" },
        { "insecure", 0, OPTION_FLAG, &insecure, NULL, "Allow running without TLS or tokens" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    if (!certificate != !key || !gateway_id != !gateway_key)
        return command_misused(
            call, error, "--tls-cert goes with --tls-key, and --gateway-id with --gateway-key");
    if (!insecure && (!certificate || !gateway_key))
        return command_misused(call, error,
                               "give --tls-cert, --tls-key, --gateway-id and --gateway-key, or for "
                               "a trial --insecure");
    if (!certificate || !gateway_key)
        print_notice("without both TLS and tokens, whoever reaches the port can get permits");

    g_autofree char *usual = g_strconcat("urn:openshell:extension:middleware:", name, NULL);
    g_autoptr(json_t) settings =
        json_pack("{ss ss ss ss ss* ss* ss* ss*}", "rules", call->args[0], "state", state, "listen",
                  listen, "audience", audience ? audience : usual, "certificate", certificate,
                  "key", key, "gateway_id", gateway_id, "gateway_key", gateway_key);
    return become_hook(settings, error);
}

const Command rules_serve_command = {
    .name = "serve",
    .summary = "Judge OpenShell's requests by these rules, as its middleware",
    .usage = "[OPTIONS] FILE",
    .example = "kosa8 rules serve rules.yaml --tls-cert hook.pem --tls-key hook.key "
               "--gateway-id main --gateway-key jwt.pub",
    .run = run_serve,
};
