#include "cli/project.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/yaml.h"
#include "cli/commands.h"
#include "cli/port.h"
#include "cli/print.h"
#include "cli/reuse.h"
#include "crypto/digest.h"

#define PROJECT_FILE "kosa8.yaml"
#define PROJECT_LABEL "kosa8.project"
#define PROJECT_VERSION 1
#define TRUST_VERSION 1
#define MAX_FILE_SIZE 65536

typedef struct {
    char *folder, *path;
    char *digest; /* of its text */
    json_t *settings;
} Project;

static void project_clear(Project *project)
{
    g_free(project->folder);
    g_free(project->path);
    g_free(project->digest);
    json_decref(project->settings);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Project, project_clear)

static bool check_version(const json_t *value, GError **error)
{
    return json_integer_value(value) == PROJECT_VERSION ||
           fail(error, "project.invalid", "this kosa8 reads only version %d\nUpgrade kosa8.",
                PROJECT_VERSION);
}

/* A kit in the repository could change while this file stayed the same. */
static bool check_kit(const json_t *value, GError **error)
{
    const char *name = json_string_value(value);
    return (text_check_name("kit", name, NULL) && !strchr(name, '.')) ||
           fail(error, "project.invalid",
                "a kit here is a name, not a file\nChoose one from `kosa8 kit ls`.");
}

static bool check_size(const json_t *value, GError **error)
{
    return text_parse_size("a size", json_string_value(value), &(uint64_t){ 0 }, error);
}

static bool check_cpus(const json_t *value, GError **error)
{
    return json_integer_value(value) > 0 || fail(error, "project.invalid", "cpus must be above 0");
}

static bool check_port(const json_t *value, GError **error)
{
    g_autoptr(json_t) ports =
        port_options_parse((const char *[]){ json_string_value(value), NULL }, error);
    return ports != NULL;
}

static const YamlShape text_shape = { .type = SHAPE_TEXT };
static const YamlShape port_shape = { .type = SHAPE_TEXT, .check = check_port };
static const YamlShape keys[] = {
    { "version", SHAPE_INTEGER, .required = true, .check = check_version },
    { "kit", SHAPE_TEXT, .check = check_kit },
    { "image", SHAPE_TEXT },
    { "cpus", SHAPE_INTEGER, .check = check_cpus },
    { "memory", SHAPE_TEXT, .check = check_size },
    { "disk", SHAPE_TEXT, .check = check_size },
    { "egress", SHAPE_TEXT },
    { "egress_allow", SHAPE_LIST, &text_shape },
    { "ports", SHAPE_LIST, &port_shape },
    { "secrets", SHAPE_LIST, &text_shape },
    { "auto_checkpoint", SHAPE_TEXT },
    { 0 },
};

/* Leaves the settings NULL if there is no such file. */
static bool project_read(const char *folder, Project *project, GError **error)
{
    project->folder = realpath(folder, NULL);
    project->path =
        g_build_filename(project->folder ? project->folder : folder, PROJECT_FILE, NULL);
    struct stat status;
    if (!project->folder || lstat(project->path, &status) < 0)
        return true;
    if (!S_ISREG(status.st_mode))
        return fail(error, "project.invalid",
                    "%s is not a plain file\nReplace it with one, or pass --no-project.",
                    project->path);
    g_autofree char *text = file_read_text(project->path, MAX_FILE_SIZE, error);
    if (!text)
        return false;
    project->digest = digest_hex_of(text, strlen(text));
    project->settings = yaml_read(project->path, text, &(YamlShape){ NULL, SHAPE_RECORD, keys },
                                  "project.invalid", error);
    return project->settings != NULL;
}

/* In the state folder, which no sandbox can read or write. */
static char *trust_path(const char *folder)
{
    g_autofree char *home = paths_home();
    g_autofree char *name = digest_hex_of(folder, strlen(folder));
    return g_build_filename(home, "trusted", name, NULL);
}

static bool is_trusted(const Project *project)
{
    g_autofree char *path = trust_path(project->folder);
    size_t size;
    g_autofree char *text = file_read(path, MAX_FILE_SIZE, &size, NULL);
    g_autoptr(json_t) record = text ? json_parse(text, size, NULL) : NULL;
    return json_get_integer(record, "version", 0) == TRUST_VERSION &&
           g_strcmp0(json_get_string(record, "sha256"), project->digest) == 0;
}

static bool store_trust(const Project *project, GError **error)
{
    g_autofree char *path = trust_path(project->folder);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(json_t) record =
        json_pack("{si ss}", "version", TRUST_VERSION, "sha256", project->digest);
    g_autofree char *text = json_canonical(record);
    return folder_make(folder, error) && file_replace(path, text, strlen(text), error);
}

/* What was parsed is shown, not the text, in which a setting could hide among comments. */
static void show_settings(const Project *project)
{
    print_notice("%s gives each sandbox made here:", project->path);
    for (const YamlShape *key = keys + 1; key->key; key++) {
        const json_t *value = json_object_get(project->settings, key->key);
        g_autofree char *text = value ? json_canonical(value) : NULL;
        if (text)
            print_notice("  %s: %s", key->key, text);
    }
    if (json_array_size(json_object_get(project->settings, "secrets")) > 0)
        print_notice("each secret lets it use that variable of yours, at the host after the @");
}

static void fill_text(Invocation *call, const char **option, const json_t *settings,
                      const char *key)
{
    char *text = *option ? NULL : g_strdup(json_get_string(settings, key));
    if (text) {
        command_keep(call, text);
        *option = text;
    }
}

static void extend_list(Invocation *call, const char *const **option, const json_t *settings,
                        const char *key)
{
    GPtrArray *all = g_ptr_array_new();
    for (const char *const *given = *option; *given; given++)
        g_ptr_array_add(all, (void *)*given);
    const json_t *list = json_object_get(settings, key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));
        if (g_strv_contains(*option, item))
            continue;
        g_ptr_array_add(all, g_strdup(item));
        command_keep(call, all->pdata[all->len - 1]);
    }
    g_ptr_array_add(all, NULL);
    void *vector = g_ptr_array_free(all, FALSE);
    command_keep(call, vector);
    *option = vector;
}

static bool fill_size(uint64_t *option, const json_t *settings, const char *key, GError **error)
{
    const char *text = json_get_string(settings, key);
    return *option || !text || text_parse_size(key, text, option, error);
}

static bool fill_options(Invocation *call, CreateOptions *o, const json_t *settings, GError **error)
{
    if (!o->kit && !o->image) {
        fill_text(call, &o->kit, settings, "kit");
        fill_text(call, &o->image, settings, "image");
    }
    /* Whoever types --egress deny does not expect the file's ways out to stay open. */
    if (!o->network.egress) {
        fill_text(call, &o->network.egress, settings, "egress");
        extend_list(call, &o->network.allow, settings, "egress_allow");
        extend_list(call, &o->network.secrets, settings, "secrets");
    }
    extend_list(call, &o->ports, settings, "ports");
    fill_text(call, &o->auto_checkpoint, settings, "auto_checkpoint");
    if (o->cpus == CREATE_NOT_GIVEN && json_object_get(settings, "cpus"))
        o->cpus = (uint64_t)json_get_integer(settings, "cpus", 0);
    return fill_size(&o->memory, settings, "memory", error) &&
           fill_size(&o->disk, settings, "disk", error);
}

bool project_apply(Invocation *call, CreateOptions *options, GError **error)
{
    g_auto(Project) project = { 0 };
    if (!options->workspace || options->no_project)
        return true;
    if (!project_read(options->workspace, &project, error))
        return false;
    if (!project.settings)
        return true;
    if (!is_trusted(&project)) {
        if (can_confirm())
            show_settings(&project);
        if (!confirm("Trust it?")) {
            print_notice("left out %s, which is new or has changed; see `kosa8 trust`",
                         project.path);
            return true;
        }
        if (!store_trust(&project, error))
            return false;
    }
    reuse_note(call, options, PROJECT_LABEL, project.digest);
    return fill_options(call, options, project.settings, error);
}

void project_mention_change(const json_t *sandbox, const char *folder)
{
    g_auto(Project) project = { 0 };
    bool applies = project_read(folder, &project, NULL) && project.settings && is_trusted(&project);
    const char *made_with = json_get_string(json_object_get(sandbox, "labels"), PROJECT_LABEL);
    if (g_strcmp0(made_with, applies ? project.digest : NULL) != 0)
        print_notice("%s keeps the settings that it was made with; " PROJECT_FILE
                     ", or your trust in it, differs now, which only a new sandbox heeds",
                     json_get_string(sandbox, "name"));
}

static bool run_trust(Invocation *call, GError **error)
{
    bool yes = false, revoke = false;
    const Option options[] = {
        { "yes", 'y', OPTION_FLAG, &yes, NULL, "Do not ask" },
        { "revoke", 0, OPTION_FLAG, &revoke, NULL, "Stop trusting it" },
        { 0 },
    };
    if (!command_parse(call, options, 0, 1, error))
        return false;
    const char *folder = call->args[0] ? call->args[0] : ".";
    if (revoke) {
        g_autofree char *real = realpath(folder, NULL);
        g_autofree char *path = real ? trust_path(real) : NULL;
        return path ? path_remove(path, error) : fail_errno(error, "cannot find %s", folder);
    }
    g_auto(Project) project = { 0 };
    if (!project_read(folder, &project, error))
        return false;
    if (!project.settings)
        return fail(error, "file.not_found", "there is no %s\nName the folder that has one.",
                    project.path);
    show_settings(&project);
    if (!yes && !confirm("Trust it?"))
        return fail(error, "confirmation.required", "it is not trusted\nAnswer yes, or add -y.");
    return store_trust(&project, error);
}

const Command trust_command = {
    .name = "trust",
    .summary = "Show a folder's kosa8.yaml, and let it apply for as long as it is unchanged",
    .usage = "[OPTIONS] [DIR]",
    .example = "kosa8 trust",
    .run = run_trust,
};
