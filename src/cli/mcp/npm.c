/* npm.c - makes an image of an npm package, by way of a kit.
 *
 * The host's npm only works out versions and digests. No package is unpacked or run on the host. */
#include "base/child.h"
#include "base/file.h"
#include "base/offline.h"
#include "cli/mcp/mcp.h"
#include "cli/npm_registry.h"
#include "cli/print.h"

#define FOLDER "/opt/mcp/"
#define RESOLVE_MS (10 * 60 * 1000)
#define MAX_LOCK_SIZE (16 << 20)
#define SPEC_PATTERN                                                                               \
    "^(@[a-z0-9][a-z0-9._-]*/)?[a-z0-9][A-Za-z0-9._-]*(@[A-Za-z0-9^~*][A-Za-z0-9.+*-]*)?$"

/* Most servers need a newer Node than Debian 12 has, and Node's makers do not put it on npm. */
#define BUN_PACKAGE "@oven/bun-linux-x64-baseline"
#define BUN_VERSION "1.4.5"
#define BUN_INTEGRITY                                                                              \
    "sha512-s8yMwYcFnnrA178gji0gZbkE2WVDej/Ti1x770oPfihxyRxSMNhGhiAQNXV53aDeraZxksdvKV/"           \
    "RAdQBCd0qPA=="
#define BUN_FOLDER "/opt/bun"

/* Without git, a dependency cannot have the host clone a repository and run its scripts. */
static json_t *resolve_in(const char *folder, const char *spec, GError **error)
{
    g_autofree char *npm = g_find_program_in_path("npm");
    if (!npm)
        return fail_null(error, "program.not_found",
                         "finding a package's dependencies needs npm\nInstall it, or use --image.");
    g_autofree char *registry = npm_registry(error);
    if (!registry)
        return NULL;
    const char *const argv[] = { npm,
                                 "install",
                                 "--package-lock-only",
                                 "--package-lock",
                                 "--lockfile-version=3",
                                 "--ignore-scripts",
                                 "--git=/bin/false",
                                 "--no-audit",
                                 "--no-fund",
                                 "--loglevel=error",
                                 "--prefix",
                                 folder,
                                 spec,
                                 NULL };
    g_auto(GStrv) environment =
        g_environ_setenv(g_get_environ(), "npm_config_registry", registry, TRUE);
    const int fds[] = { -1, -1, -1 };
    const ChildOptions options = { argv, (const char *const *)environment, fds, G_N_ELEMENTS(fds) };
    g_autofree char *path = g_build_filename(folder, "package-lock.json", NULL);
    size_t size;
    g_autofree char *text = child_run(&options, deadline_in(RESOLVE_MS), NULL, error)
                                ? file_read(path, MAX_LOCK_SIZE, &size, error)
                                : NULL;
    return text ? json_parse(text, size, error) : NULL;
}

static json_t *resolve(const char *spec, GError **error)
{
    if (!g_regex_match_simple(SPEC_PATTERN, spec, G_REGEX_DOLLAR_ENDONLY, 0))
        return fail_null(error, "package.invalid",
                         "'%s' is not a package in a registry\nWrite NAME or NAME@VERSION.", spec);
    if (!offline_check("ask npm's registry about a package", error))
        return NULL;
    print_notice("finding what %s depends on", spec);
    g_autofree char *folder = g_dir_make_tmp("kosa8-npm-XXXXXX", error);
    json_t *lock = folder ? resolve_in(folder, spec, error) : NULL;
    if (folder)
        path_remove(folder, NULL);
    return lock;
}

/* `key` is "os", "cpu" or "libc", whose list may name the guest's or rule it out with a "!". */
static bool suits(const json_t *package, const char *key, const char *ours)
{
    g_auto(GStrv) listed = json_get_strings(package, key);
    bool only_exclusions = true;
    for (char **word = listed; *word; word++) {
        if (g_str_equal(&(*word)[**word == '!'], ours))
            return **word != '!';
        only_exclusions = only_exclusions && **word == '!';
    }
    return only_exclusions;
}

static json_t *tarball(const char *name, const char *version, const char *integrity,
                       const char *into)
{
    return json_pack("{ss ss ss ss}", "name", name, "version", version, "integrity", integrity,
                     "into", into);
}

static json_t *list_tarballs(json_t *packages, GError **error)
{
    g_autoptr(json_t) list = json_array();
    const char *path;
    json_t *package;
    json_object_foreach (packages, path, package) {
        const char *last = g_strrstr(path, "node_modules/"),
                   *alias = json_get_string(package, "name");
        if (!last || json_get_bool(package, "inBundle") || !suits(package, "os", "linux") ||
            !suits(package, "cpu", "x64") || !suits(package, "libc", "glibc"))
            continue;
        const char *name = alias ? alias : &last[strlen("node_modules/")];
        const char *integrity = json_get_string(package, "integrity");
        g_autofree char *into = g_strconcat(FOLDER, path, NULL);
        if (!integrity || !g_str_has_prefix(integrity, "sha512-") ||
            json_array_append_new(
                list, tarball(name, json_get_string(package, "version"), integrity, into)) != 0)
            return fail_null(error, "package.incompatible",
                             "the dependency %s has no SHA-512 in the registry\nBuild an image "
                             "with the server in it, and use --image.",
                             name);
        if (json_get_bool(package, "hasInstallScript"))
            print_notice("%s has an install script, which is not run", name);
    }
    return g_steal_pointer(&list);
}

/* As npx chooses: its only program, or the one named after it. */
static const char *program_of(const char *name, const json_t *package, GError **error)
{
    json_t *programs = json_object_get(package, "bin");
    const char *slash = strchr(name, '/');
    const char *path = json_object_size(programs) == 1
                           ? json_string_value(json_object_iter_value(json_object_iter(programs)))
                           : json_get_string(programs, slash ? slash + 1 : name);
    return path ? path
                : fail_null(error, "package.incompatible",
                            "%s does not have one clear program to run\nBuild an image with the "
                            "server in it, and use --image.",
                            name);
}

/* Takes `tarballs`. */
static json_t *build_image(json_t *tarballs, const CreateOptions *options, GError **error)
{
    if (!options->image)
        json_array_insert_new(tarballs, 0,
                              tarball(BUN_PACKAGE, BUN_VERSION, BUN_INTEGRITY, BUN_FOLDER));
    g_autoptr(json_t) document =
        json_pack("{si ss s{so}}", "version", 1, "name", "mcp", "build", "npm", tarballs);
    g_autofree char *text = json_canonical(document);
    g_autoptr(Kit) kit = kit_parse("the list of packages", text, error);
    g_autoptr(json_t) request = json_pack("{ss*}", "image", options->image);
    if (options->disk)
        json_object_set_new(request, "disk", json_integer((json_int_t)options->disk));
    return kit && kit_ensure_image(kit, request, error)
               ? json_incref(json_object_get(request, "image"))
               : NULL;
}

json_t *mcp_npm_build(const char *spec, const CreateOptions *options, GError **error)
{
    g_autoptr(json_t) lock = resolve(spec, error);
    if (!lock)
        return NULL;
    g_autofree char *name = g_strndup(spec, 1 + strcspn(&spec[1], "@"));
    g_autofree char *path = g_strconcat("node_modules/", name, NULL);
    json_t *packages = json_object_get(lock, "packages"),
           *package = json_object_get(packages, path);
    const char *program = program_of(name, package, error);
    json_t *tarballs = program ? list_tarballs(packages, error) : NULL;
    json_t *image = tarballs ? build_image(tarballs, options, error) : NULL;
    if (!image)
        return NULL;

    json_t *command =
        options->image ? json_pack("[s]", "node")
                       : json_pack("[sss]", BUN_FOLDER "/bin/bun", "--no-env-file", "--no-install");
    json_array_append_new(command, json_sprintf(FOLDER "%s/%s", path, program));
    return json_pack("{so so so}", "image", image, "command", command, "source",
                     json_sprintf("npm:%s@%s", name, json_get_string(package, "version")));
}
