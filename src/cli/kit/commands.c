/* commands.c - `kosa8 kit`. */
#include "cli/commands.h"

#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/approval.h"
#include "cli/key.h"
#include "cli/kit.h"
#include "cli/kit/library.h"
#include "cli/kit/recipe.h"
#include "cli/print.h"
#include "cli/table.h"
#include "crypto/envelope.h"

#define TRUST_OPTION(value)                                                                        \
    {                                                                                              \
        "trust", 0, OPTION_TEXT, value, "KEY.pub", "Refuse the kit unless this key signed it"      \
    }

static json_t *describe(const char *name)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Kit) kit = kit_library_load(name, NULL, NULL, &error);
    if (!kit) {
        print_error(error);
        return NULL;
    }
    json_t *secrets = json_array(), *route;
    size_t i;
    json_array_foreach (json_object_get(kit_document(kit), "routes"), i, route)
        json_array_append(secrets, json_object_get(route, "secret"));
    return json_pack("{ss ss? so sb}", "name", name, "summary",
                     json_get_string(kit_document(kit), "summary"), "secrets", secrets, "built_in",
                     kit_library_is_built_in(name));
}

static bool run_ls(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 0, 0, error))
        return false;
    g_auto(GStrv) names = kit_library_names();
    g_autoptr(json_t) result = json_pack("{s[]}", "kits");
    g_autoptr(Table) table = table_new("NAME", "SUMMARY", "SECRETS", NULL);
    for (char **name = names; *name; name++) {
        json_t *row = describe(*name);
        if (!row) {
            call->exit_status = 1;
            continue;
        }
        g_auto(GStrv) secrets = json_get_strings(row, "secrets");
        g_autofree char *joined = g_strjoinv(", ", secrets);
        table_add(table, *name);
        table_add(table, json_get_string(row, "summary"));
        table_add(table, joined);
        json_array_append_new(json_object_get(result, "kits"), row);
    }
    if (call->json)
        print_json(result);
    else
        table_print(table);
    return true;
}

static bool run_show(Invocation *call, GError **error)
{
    const char *trust = NULL;
    const Option options[] = { TRUST_OPTION(&trust), { 0 } };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    g_autofree char *text = NULL;
    g_autoptr(Kit) kit = kit_library_load(call->args[0], trust, &text, error);
    if (!kit)
        return false;
    g_autofree char *safe = text_escape_lines(text, -1);
    if (call->json)
        print_json(kit_document(kit));
    else
        fputs(safe, stdout);
    return true;
}

static bool run_fetch(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 1, ANY_NUMBER, error))
        return false;
    for (const char *const *reference = call->args; *reference; reference++) {
        g_autoptr(Kit) kit = kit_library_load(*reference, NULL, NULL, error);
        g_autoptr(GArray) tarballs =
            kit ? kit_recipe_fetch(json_object_get(kit_document(kit), "build"), error) : NULL;
        if (!tarballs)
            return false;
    }
    return true;
}

static bool run_build(Invocation *call, GError **error)
{
    const char *trust = NULL;
    const Option options[] = { TRUST_OPTION(&trust), { 0 } };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    g_autoptr(Kit) kit = kit_library_load(call->args[0], trust, NULL, error);
    g_autoptr(json_t) request = json_object();
    if (!kit || !kit_amend_request(kit, NULL, request, error))
        return false;
    kit_library_disclose(kit, call->args[0], request);
    if (!kit_ensure_image(kit, request, error))
        return false;
    if (approval_is_rehearsal())
        return true;
    const char *image = json_get_string(request, "image");
    g_autoptr(json_t) result =
        json_pack("{ss ss}", "kit", kit_name(kit), "image", image ? image : KIT_DEFAULT_IMAGE);
    if (call->json)
        print_json(result);
    else
        print_line("%s", json_get_string(result, "image"));
    return true;
}

static bool run_sign(Invocation *call, GError **error)
{
    const char *key_path = NULL;
    const Option options[] = {
        { "key", 0, OPTION_TEXT, &key_path, "KEY", "A private key from `kosa8 key new`" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    if (!key_path)
        return command_misused(call, error, "--key is missing");
    g_autofree char *text = NULL;
    g_autofree char *path = kit_library_path(call->args[0], error);
    g_autoptr(Kit) kit = path ? kit_library_load(path, NULL, &text, error) : NULL;
    g_autoptr(Key) key = kit ? cli_open_private_key(key_path, error) : NULL;
    g_autoptr(json_t) envelope =
        key ? envelope_sign(key, PURPOSE_KIT, text, strlen(text), error) : NULL;
    if (!envelope)
        return false;

    g_autofree char *signature_path = kit_signature_path(path);
    g_autofree char *json = json_canonical(envelope), *line = g_strconcat(json, "\n", NULL);
    if (!file_replace(signature_path, line, strlen(line), error))
        return false;
    print_line("%s", signature_path);
    return true;
}

static const Command *const subcommands[] = {
    &(const Command){ "ls", "List the kits", "[OPTIONS]", "kosa8 kit ls", run_ls, .reports = true },
    &(const Command){ "show", "Check a kit, and print it", "[OPTIONS] KIT",
                      "kosa8 kit show claude > mine.yaml", run_show, .reports = true },
    &(const Command){ "fetch", "Download kits' pinned packages, to build later", "KIT...",
                      "kosa8 kit fetch claude codex", run_fetch },
    &(const Command){ "build", "Build a kit's image now, and print its name", "[OPTIONS] KIT",
                      "kosa8 kit build claude", run_build, .reports = true, .gated = true },
    &(const Command){ "sign", "Sign a kit, in FILE.sig", "FILE --key KEY",
                      "kosa8 kit sign team.yaml --key team.key", run_sign },
    NULL,
};

const Command kit_command = {
    .name = "kit",
    .summary = "List, build and sign ready-made agents",
    .usage = "COMMAND",
    .example = "kosa8 kit ls",
    .subcommands = subcommands,
};
