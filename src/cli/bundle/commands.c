/* commands.c - `kosa8 bundle`, none of which needs the daemon. */
#include "cli/commands.h"

#include "cli/bundle/install.h"
#include "cli/bundle/manifest.h"
#include "cli/key.h"
#include "cli/print.h"

#define TRUST_OPTION(value)                                                                        \
    {                                                                                              \
        "trust", 0, OPTION_TEXT, value, "KEY.pub", "The key that must have signed it"              \
    }

static void report(const Invocation *call, const char *done, const json_t *manifest, const Key *key)
{
    const char *version = json_get_string(manifest, "kosa8");
    int count = (int)json_object_size(json_object_get(manifest, "files"));
    g_autoptr(json_t) result =
        json_pack("{ss si ss}", "version", version, "files", count, "key", key_id(key));
    if (call->json)
        print_json(result);
    else
        print_line("%s kosa8 %s: %d files, under the key %s", done, version, count, key_id(key));
}

static bool run_sign(Invocation *call, GError **error)
{
    const char *key_path = NULL;
    const Option options[] = {
        { "key", 0, OPTION_TEXT, &key_path, "KEY", "The private key's file, or a smart card's" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    if (!key_path)
        return command_misused(call, error, "--key is needed");
    g_autoptr(Key) key = cli_open_private_key(key_path, error);
    g_autoptr(json_t) manifest = key ? bundle_sign(call->args[0], key, error) : NULL;
    if (manifest)
        report(call, "Signed", manifest, key);
    return manifest != NULL;
}

static Key *load_trusted(const Invocation *call, const char *path, GError **error)
{
    if (path)
        return key_load_public(path, error);
    command_misused(call, error, "--trust is needed: the signer's public key, from the signer");
    return NULL;
}

static bool run_verify(Invocation *call, GError **error)
{
    const char *trust = NULL;
    const Option options[] = { TRUST_OPTION(&trust), { 0 } };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    g_autoptr(Key) key = load_trusted(call, trust, error);
    g_autoptr(json_t) manifest = key ? bundle_open(call->args[0], key, error) : NULL;
    if (!manifest)
        return false;
    const char *name;
    json_t *entry;
    json_object_foreach (json_object_get(manifest, "files"), name, entry)
        if (!bundle_read_file(call->args[0], name, entry, -1, error))
            return false;
    report(call, "Verified", manifest, key);
    return true;
}

static bool run_install(Invocation *call, GError **error)
{
    const char *trust = NULL, *prefix = "/usr/local";
    const Option options[] = {
        TRUST_OPTION(&trust),
        { "prefix", 0, OPTION_TEXT, &prefix, "DIR", "Where to install; /usr/local by default" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    if (!g_path_is_absolute(prefix))
        return command_misused(call, error, "--prefix must start with a slash");
    g_autoptr(Key) key = load_trusted(call, trust, error);
    g_autoptr(json_t) manifest = key ? bundle_open(call->args[0], key, error) : NULL;
    if (!manifest || !bundle_install(call->args[0], manifest, prefix, error))
        return false;
    report(call, "Installed", manifest, key);
    print_notice("put %s/bin on PATH; stop any earlier daemon, and run `kosa8 doctor`", prefix);
    return true;
}

static const Command *const subcommands[] = {
    &(const Command){ "verify", "Check a bundle's signature and every file", "DIR --trust KEY.pub",
                      "kosa8 bundle verify kosa8-bundle --trust site.key.pub", run_verify,
                      .reports = true },
    &(const Command){ "install", "Check a bundle and install it, fetching nothing",
                      "[OPTIONS] DIR --trust KEY.pub",
                      "kosa8 bundle install kosa8-bundle --trust site.key.pub --prefix ~/.local",
                      run_install, .reports = true },
    &(const Command){ "sign", "Sign a bundle's folder as it now is", "DIR --key KEY",
                      "kosa8 bundle sign kosa8-bundle --key site.key", run_sign, .reports = true },
    NULL,
};

const Command bundle_command = {
    .name = "bundle",
    .summary = "Verify, install and sign air-gap bundles",
    .subcommands = subcommands,
};
