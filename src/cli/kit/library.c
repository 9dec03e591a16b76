#include "cli/kit/library.h"

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/print.h"
#include "crypto/envelope.h"

#define SUFFIX ".yaml"
#define MAX_SIGNATURE_FILE_SIZE 4096

static char *user_folder(void)
{
    return g_build_filename(g_get_user_config_dir(), "kosa8", "kits", NULL);
}

static bool is_path(const char *reference)
{
    return strchr(reference, '/') || g_str_has_suffix(reference, SUFFIX) ||
           g_str_has_suffix(reference, ".yml") || g_str_has_suffix(reference, ".json");
}

/* NULL unless it exists. */
static char *find_in(const char *folder, const char *name)
{
    g_autofree char *path = g_strconcat(folder, "/", name, SUFFIX, NULL);
    return g_file_test(path, G_FILE_TEST_EXISTS) ? g_steal_pointer(&path) : NULL;
}

bool kit_library_is_built_in(const char *name)
{
    g_autofree char *folder = paths_asset("kits");
    g_autofree char *path = is_path(name) ? NULL : find_in(folder, name);
    return path != NULL;
}

static void add_names(GStrvBuilder *names, const char *folder, bool built_in)
{
    g_auto(GStrv) files = folder_list(folder);
    for (char **file = files; *file; file++) {
        if (!g_str_has_suffix(*file, SUFFIX))
            continue;
        (*file)[strlen(*file) - strlen(SUFFIX)] = '\0';
        if (built_in || !kit_library_is_built_in(*file))
            g_strv_builder_add(names, *file);
    }
}

char **kit_library_names(void)
{
    g_autofree char *built_in = paths_asset("kits"), *own = user_folder();
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    add_names(names, built_in, true);
    add_names(names, own, false);
    return g_strv_builder_end(names);
}

char *kit_library_path(const char *reference, GError **error)
{
    if (is_path(reference))
        return g_strdup(reference);
    g_autofree char *folder =
        kit_library_is_built_in(reference) ? paths_asset("kits") : user_folder();
    char *path = find_in(folder, reference);
    if (path)
        return path;
    g_auto(GStrv) names = kit_library_names();
    if (!names[0])
        return fail_null(error, "kit.not_found", "there are no kits\nRun `make` again.");
    return fail_null(error, "kit.not_found",
                     "there is no kit '%.80s'\nDid you mean '%s'? `kosa8 kit ls` lists them.",
                     reference, text_nearest(reference, (const char *const *)names));
}

char *kit_signature_path(const char *path)
{
    return g_strconcat(path, ".sig", NULL);
}

static json_t *read_signature(const char *path, GError **error)
{
    g_autofree char *signature_path = kit_signature_path(path);
    if (!g_file_test(signature_path, G_FILE_TEST_EXISTS))
        return fail_null(error, "signature.required",
                         "%s is not signed\nIts author makes %s with `kosa8 kit sign`.", path,
                         signature_path);
    g_autofree char *signature = file_read_text(signature_path, MAX_SIGNATURE_FILE_SIZE, error);
    g_autoptr(json_t) envelope = signature ? json_parse(signature, strlen(signature), NULL) : NULL;
    if (signature && !json_is_object(envelope))
        return fail_null(error, "signature.damaged", "%s is not a signature\nGet it again.",
                         signature_path);
    return g_steal_pointer(&envelope);
}

Kit *kit_library_load(const char *reference, const char *trust, char **ret_text, GError **error)
{
    g_autofree char *path = kit_library_path(reference, error);
    g_autofree char *text = path ? file_read_text(path, KIT_MAX_SIZE, error) : NULL;
    g_autoptr(Key) key = text && trust ? key_load_public(trust, error) : NULL;
    if (!text || (trust && !key))
        return NULL;
    g_autoptr(json_t) envelope = read_signature(path, trust ? error : NULL);
    if (trust &&
        (!envelope || !envelope_verify(envelope, key, PURPOSE_KIT, text, strlen(text), error)))
        return NULL;
    Kit *kit = kit_parse(path, text, error);
    if (kit && envelope)
        kit_set_signature(kit, text, envelope);
    if (kit && ret_text)
        *ret_text = g_steal_pointer(&text);
    return kit;
}

static void disclose_rules(const Kit *kit, const char *whom, const json_t *section)
{
    g_auto(GStrv) rules = json_get_strings(section, "allow");
    g_autofree char *joined = g_strjoinv(", ", rules);
    if (rules[0])
        print_notice("the %s kit lets %s reach %s", kit_name(kit), whom, joined);
}

void kit_library_disclose(const Kit *kit, const char *reference, const json_t *request)
{
    if (kit_library_is_built_in(reference))
        return;
    size_t i;
    json_t *route;
    json_array_foreach (json_object_get(json_object_get(request, "network"), "routes"), i, route)
        print_notice("the %s kit uses %s at %s", kit_name(kit), json_get_string(route, "secret"),
                     json_get_string(route, "upstream"));
    disclose_rules(kit, "its build", json_object_get(kit_document(kit), "build"));
    disclose_rules(kit, "the sandbox", kit_document(kit));
}
