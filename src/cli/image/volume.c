#include "cli/image/volume.h"

#include <stdlib.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "http/api.h"

/* Cuts ":ro" or ":rw" off, and returns 'o', 'w' or 0. */
static char cut_access(char *text)
{
    if (!g_str_has_suffix(text, ":ro") && !g_str_has_suffix(text, ":rw"))
        return 0;
    char *mark = strrchr(text, ':');
    *mark = '\0';
    return mark[2];
}

static json_t *read_mount(const char *option, GError **error)
{
    g_autofree char *text = g_strdup(option);
    char access = cut_access(text);
    g_auto(GStrv) parts = g_strsplit(text, ":", -1);
    unsigned count = g_strv_length(parts);
    if (count < 1 || count > 2 || !*parts[0])
        return fail_null(error, "usage.invalid",
                         "--volume %s is not valid\nWrite NAME:/TARGET, or ./DIR:/TARGET, with an "
                         "optional :ro or :rw.",
                         option);
    bool is_path = count == 2 && strchr("/.", parts[0][0]);
    g_autofree char *real = is_path ? realpath(parts[0], NULL) : NULL;
    if (is_path && !real)
        return fail_errno_null(error, "cannot mount %s", parts[0]);
    g_autoptr(json_t) mount = json_pack("{ss so*}", "type", is_path ? "bind" : "volume",
                                        "read_only", access ? json_boolean(access == 'o') : NULL);
    return args_set_text(mount, "source",
                         count == 1 ? NULL
                         : is_path  ? real
                                    : parts[0],
                         error) &&
                   args_set_text(mount, "target", parts[count - 1], error)
               ? g_steal_pointer(&mount)
               : NULL;
}

bool volume_options_apply(const char *const *options, json_t *request, GError **error)
{
    g_autoptr(json_t) mounts = json_array();
    for (; *options; options++)
        if (json_array_append_new(mounts, read_mount(*options, error)) < 0)
            return false;
    return json_array_size(mounts) == 0 || json_object_set(request, "mounts", mounts) == 0;
}

bool volume_allow_mounts(const char *const *folders, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (; *folders; folders++) {
        g_autofree char *text = g_strdup(*folders);
        char access = cut_access(text);
        g_autofree char *real = realpath(text, NULL);
        if (!real || !g_file_test(real, G_FILE_TEST_IS_DIR) || strpbrk(real, ",:") ||
            !g_utf8_validate(real, -1, NULL))
            return fail(error, "usage.invalid",
                        "--allow-mount cannot take %s\nName a folder that exists, with no comma or "
                        "colon in its path.",
                        text);
        g_string_append_printf(list, "%s%s%s", list->len ? "," : "", real,
                               access == 'w' ? ":rw" : "");
    }
    g_setenv(API_ALLOW_MOUNT_VARIABLE, list->str, TRUE);
    g_autoptr(json_t) status = client_call("GET", "/v1/status", NULL, error);
    return status && (g_strcmp0(json_get_string(status, "allow_mount"), list->str) == 0 ||
                      fail(error, "daemon.conflict",
                           "the daemon is running already, and allows other mounts\nRun `kosa8 "
                           "daemon stop` first, which suspends every sandbox."));
}

static Table *new_volume_table(void)
{
    return table_new("NAME", "CREATED", "STORED", "HELD BY", "SANDBOXES", NULL);
}

static void add_volume_row(Table *table, const json_t *volume)
{
    g_auto(GStrv) users = json_get_strings(volume, "sandboxes");
    g_autofree char *joined = g_strjoinv(", ", users);
    table_add(table, json_get_string(volume, "name"));
    table_add_time(table, json_get_string(volume, "created"));
    table_add_size(table, json_get_integer(volume, "size", -1));
    table_add(table, json_get_string(volume, "holder"));
    table_add(table, joined);
}

static bool run_ls(Invocation *call, GError **error)
{
    const Listing listing = { "volumes", "name", new_volume_table, add_volume_row };
    return report_listing(call, "/v1/volumes", 0, &listing, error);
}

static json_t *create_one(const char *name, const json_t *unused, GError **error)
{
    g_autoptr(json_t) args = json_object();
    return args_set_text(args, "name", name, error)
               ? client_call("POST", "/v1/volumes", args, error)
               : NULL;
}

static bool run_create(Invocation *call, GError **error)
{
    return report_each(call, create_one, NULL, NULL, error);
}

static bool run_inspect(Invocation *call, GError **error)
{
    return report_inspection(call, "/v1/volumes/%s", error);
}

static json_t *remove_one(const char *name, const json_t *args, GError **error)
{
    g_autofree char *path = client_path("/v1/volumes/%s", name);
    return client_call("DELETE", path, args, error);
}

static bool run_rm(Invocation *call, GError **error)
{
    const Option flag = { "force", 'f', .help = "Remove it even if stopped sandboxes use it" };
    return report_each(call, remove_one, &flag, "force", error);
}

static const Command *const subcommands[] = {
    &(const Command){ "create", "Make empty volumes; --volume does so too", "[OPTIONS] VOLUME...",
                      "kosa8 volume create cache", run_create, .reports = true },
    &(const Command){ "ls", "List the volumes", "[OPTIONS]", "kosa8 volume ls", run_ls,
                      .reports = true },
    &(const Command){ "inspect", "Show a volume's labels and sandboxes", "[OPTIONS] VOLUME",
                      "kosa8 volume inspect cache", run_inspect, .reports = true },
    &(const Command){ "rm", "Remove volumes and their files", "[OPTIONS] VOLUME...",
                      "kosa8 volume rm cache", run_rm, .reports = true, .gated = true },
    NULL,
};

const Command volume_command = {
    .name = "volume",
    .summary = "Keep files that outlive a sandbox",
    .subcommands = subcommands,
};
