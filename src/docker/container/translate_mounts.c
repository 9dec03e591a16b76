/* -v, --mount and --tmpfs. Whether a host path may be mounted is for the native API to say. */
#include "docker/container/translate.h"
#include "docker/values.h"

typedef enum {
    ACCESS_UNSAID,
    ACCESS_READ,
    ACCESS_WRITE,
} Access;

static void add_mount(json_t *create, json_t *warnings, const char *type, const char *source,
                      const char *target, Access access)
{
    bool bind = g_str_equal(type, "bind");
    if (bind && access == ACCESS_UNSAID)
        json_array_append_new(warnings, json_sprintf("%s is mounted read-only. To write there, use "
                                                     "-v %s:%s:rw.",
                                                     target, source, target));
    g_autofree char *clean =
        *target == '/' ? g_canonicalize_filename(target, "/") : g_strdup(target);
    json_array_append_new(array_in(create, "mounts"),
                          json_pack("{ss ss* ss sb}", "type", type, "source", source, "target",
                                    clean, "read_only",
                                    access == ACCESS_READ || (bind && access == ACCESS_UNSAID)));
}

/* "SOURCE:TARGET[:OPTION,...]", or a target alone. */
static bool add_bind(const char *text, json_t *create, json_t *warnings, GError **error)
{
    /* These ask for what is so anyway, or concern SELinux and macOS. */
    static const char *const harmless[] = { "",         "z",         "Z",
                                            "rprivate", "private",   "consistent",
                                            "cached",   "delegated", NULL };
    g_auto(GStrv) parts = g_strsplit(text, ":", -1);
    unsigned count = g_strv_length(parts);
    if (count == 0 || count > 3 || !*parts[0])
        return fail(error, "mount.invalid", "'%.200s' is not SOURCE:TARGET[:OPTIONS]", text);
    Access access = ACCESS_UNSAID;
    g_auto(GStrv) options = g_strsplit(count == 3 ? parts[2] : "", ",", -1);
    for (char **option = options; *option; option++) {
        g_autofree char *what = g_strconcat("the mount option ", *option, NULL);
        if (g_str_equal(*option, "ro"))
            access = ACCESS_READ;
        else if (g_str_equal(*option, "rw"))
            access = access == ACCESS_READ ? access : ACCESS_WRITE;
        else if (!g_strv_contains(harmless, *option))
            return fail_unsupported(what, NULL, error);
    }
    const char *source = count > 1 ? parts[0] : NULL;
    add_mount(create, warnings, source && *source == '/' ? "bind" : "volume", source,
              parts[count > 1], access);
    return true;
}

static void add_memory(json_t *create, const char *target, const char *options)
{
    json_array_append_new(array_in(object_in(create, "main"), "tmpfs"),
                          json_sprintf("%s:%s", target, options));
}

static json_t *accept_details(const json_t *mount, const char *key, const Option *options,
                              GError **error)
{
    g_autofree char *prefix = g_strconcat("HostConfig.Mounts.", key, NULL);
    return options_accept(json_object_get(mount, key), options, prefix, error);
}

static bool add_described(const json_t *given, json_t *create, json_t *warnings, GError **error)
{
    static const Option options[] = {
        { "Type", "s" },         { "Source", "s" },      { "Target", "s" },
        { "ReadOnly", "b" },     { "BindOptions", "o" }, { "VolumeOptions", "o" },
        { "TmpfsOptions", "o" }, { "Consistency", "s" }, { 0 },
    };
    static const Option bind_options[] = { { "Propagation", NULL, " rprivate private " },
                                           { "CreateMountpoint",
                                             "b" }, /* if it is missing, that is an error */
                                           { 0 } };
    static const Option memory_options[] = { { "SizeBytes", "i" }, { "Mode", "i" }, { 0 } };
    g_autoptr(json_t) mount = options_accept(given, options, "HostConfig.Mounts", error);
    g_autoptr(json_t) bind =
        mount ? accept_details(mount, "BindOptions", bind_options, error) : NULL;
    g_autoptr(json_t) volume =
        bind ? accept_details(mount, "VolumeOptions", (const Option[]){ { 0 } }, error) : NULL;
    g_autoptr(json_t) memory =
        volume ? accept_details(mount, "TmpfsOptions", memory_options, error) : NULL;
    if (!memory)
        return false;
    const char *type = text_or(mount, "Type", "volume"), *target = text_or(mount, "Target", "");
    const char *source = text_or(mount, "Source", NULL);
    bool read_only = json_get_bool(mount, "ReadOnly");
    if (g_str_equal(type, "tmpfs")) {
        int64_t mode = json_get_integer(memory, "Mode", 0),
                size = json_get_integer(memory, "SizeBytes", 0);
        g_autoptr(GString) text = g_string_new(read_only ? "ro" : "rw");
        if (mode)
            g_string_append_printf(text, ",mode=%o", (unsigned)mode);
        if (size)
            g_string_append_printf(text, ",size=%" G_GINT64_FORMAT, size);
        add_memory(create, target, text->str);
    } else if (g_str_equal(type, "volume") || (g_str_equal(type, "bind") && source)) {
        add_mount(create, warnings, type, source, target, read_only ? ACCESS_READ : ACCESS_UNSAID);
    } else {
        g_autofree char *what =
            g_strdup_printf("a mount of type %s%s", type, source ? "" : " with no source");
        return fail_unsupported(what, NULL, error);
    }
    return true;
}

static bool is_mounted(const json_t *create, const char *target)
{
    g_autofree char *clean = g_canonicalize_filename(target, "/"),
                    *start = g_strconcat(clean, ":", NULL);
    const json_t *mounts = json_object_get(create, "mounts");
    g_auto(GStrv) memory = json_get_strings(json_object_get(create, "main"), "tmpfs");
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (g_str_equal(text_or(json_array_get(mounts, i), "target", ""), clean))
            return true;
    for (char **entry = memory; *entry; entry++)
        if (g_str_has_prefix(*entry, start))
            return true;
    return false;
}

bool translate_mounts(const json_t *accepted, json_t *create, json_t *warnings, GError **error)
{
    const json_t *host = json_object_get(accepted, "HostConfig"),
                 *mounts = json_object_get(host, "Mounts");
    g_auto(GStrv) binds = json_get_strings(host, "Binds");
    for (char **bind = binds; *bind; bind++)
        if (!add_bind(*bind, create, warnings, error))
            return false;
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (!add_described(json_array_get(mounts, i), create, warnings, error))
            return false;

    const char *target;
    json_t *value;
    json_object_foreach (json_object_get(host, "Tmpfs"), target, value)
        add_memory(create, target, json_is_string(value) ? json_string_value(value) : "");
    g_autofree char *shared =
        g_strdup_printf("size=%" G_GINT64_FORMAT, json_get_integer(host, "ShmSize", 0));
    if (json_get_integer(host, "ShmSize", 0))
        add_memory(create, "/dev/shm", shared);
    json_object_foreach (json_object_get(json_object_get(accepted, "Config"), "Volumes"), target,
                         value) {
        g_autofree char *absolute = g_canonicalize_filename(target, "/");
        if (!is_mounted(create, absolute))
            add_mount(create, warnings, "volume", NULL, absolute, ACCESS_UNSAID);
    }
    return true;
}
