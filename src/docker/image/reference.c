#include "docker/image/reference.h"

#include "docker/values.h"

bool reference_is_id(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdef");
    return g_str_has_prefix(text, "sha256:") || (!text[digits] && digits >= SHORT_ID_LENGTH);
}

char *reference_complete(const char *text)
{
    const char *last = strrchr(text, '/') ? strrchr(text, '/') : text;
    return g_strconcat(text, reference_is_id(text) || strpbrk(last, ":@") ? "" : ":latest", NULL);
}

char *reference_join(const char *repository, const char *tag)
{
    return tag ? g_strconcat(repository, strchr(tag, ':') ? "@" : ":", tag, NULL)
               : reference_complete(repository);
}

bool reference_check_platform(const char *platform, GError **error)
{
    static const char *const ours[] = { "linux",        "amd64",          "linux/amd64",
                                        "linux/x86_64", "linux/amd64/v1", NULL };
    g_autofree char *what = g_strconcat("the platform ", platform, NULL);
    return !platform || g_strv_contains(ours, platform) ||
           fail_unsupported(what, "Machines are linux/amd64.", error);
}

json_t *reference_find(const Call *call, const char *text, GError **error)
{
    g_autofree char *reference = reference_complete(text);
    g_autoptr(GError) problem = NULL;
    json_t *image = call_native(call, "GET", IMAGE, reference, NULL, &problem);
    if (error_is(problem, "image.not_found"))
        return fail_null(error, "image.not_found", "No such image: %.300s", reference);
    if (!image)
        g_propagate_error(error, g_steal_pointer(&problem));
    return image;
}

json_t *reference_config(const json_t *image)
{
    g_autoptr(json_t) inner = object_or_empty(json_object_get(image, "config"), "config");
    json_t *config = json_deep_copy(inner);
    if (json_get_bool(image, "built_in") && value_is_blank(json_object_get(config, "Cmd")))
        json_object_set_new(config, "Cmd", json_pack("[s]", "sh"));
    return config;
}
