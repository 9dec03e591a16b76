#include "image/oci.h"

#include "crypto/digest.h"

#define DOCKER_TYPE_CONFIG "application/vnd.docker.container.image.v1+json"

const char *oci_digest_hex(const char *digest)
{
    const char *hex = digest && g_str_has_prefix(digest, OCI_DIGEST_PREFIX)
                          ? &digest[strlen(OCI_DIGEST_PREFIX)]
                          : NULL;
    return digest_is_hex(hex) ? hex : NULL;
}

json_t *oci_descriptor(const char *type, const char *hex, uint64_t size)
{
    return json_pack("{ss ss+ sI}", "mediaType", type, "digest", OCI_DIGEST_PREFIX, hex, "size",
                     (json_int_t)size);
}

const char *oci_layer_type(Reader start)
{
    if (reader_literal(&start, "\x1f\x8b"))
        return OCI_TYPE_LAYER "+gzip";
    /* A zstd frame, or one of those that it skips. */
    bool zstd = reader_literal(&start, "\x28\xb5\x2f\xfd") ||
                (reader_skip(&start, 1) && reader_literal(&start, "\x2a\x4d\x18"));
    return zstd ? OCI_TYPE_LAYER "+zstd" : OCI_TYPE_LAYER;
}

static bool fail_damaged(const char *what, GError **error)
{
    return fail(error, "image.damaged", "the image is not valid: %s\nBuild or save it again.",
                what);
}

json_t *oci_parse(const char *what, Reader bytes, GError **error)
{
    g_autoptr(json_t) document = bytes.left && bytes.left <= OCI_DOCUMENT_MAX
                                     ? json_parse(bytes.at, bytes.left, NULL)
                                     : NULL;
    if (json_is_object(document))
        return g_steal_pointer(&document);
    g_autofree char *reason = g_strdup_printf("its %s is not a JSON object of at most 4 MiB", what);
    fail_damaged(reason, error);
    return NULL;
}

bool oci_check_descriptor(const json_t *descriptor, GError **error)
{
    return (oci_digest_hex(json_get_string(descriptor, "digest")) &&
            json_get_integer(descriptor, "size", -1) >= 0) ||
           fail_damaged("a part of it lacks a size or a SHA-256 digest", error);
}

bool oci_is_index(const json_t *document)
{
    return json_is_array(json_object_get(document, "manifests"));
}

static bool is_our_platform(const json_t *object)
{
    return g_strcmp0(json_get_string(object, "os"), "linux") == 0 &&
           g_strcmp0(json_get_string(object, "architecture"), "amd64") == 0;
}

bool oci_suits_host(const json_t *descriptor)
{
    const json_t *platform = json_object_get(descriptor, "platform");
    return !platform || is_our_platform(platform);
}

/* Later variants need more of the processor. */
static int rank(const json_t *descriptor)
{
    const json_t *platform = json_object_get(descriptor, "platform");
    const char *variant = json_get_string(platform, "variant");
    if (!is_our_platform(platform))
        return platform ? 0 : 1;
    return !variant || g_str_equal(variant, "v1") ? 3 : 2;
}

const json_t *oci_choose(const json_t *index, GError **error)
{
    const json_t *all = json_object_get(index, "manifests"), *best = NULL;
    for (size_t i = 0; i < json_array_size(all); i++)
        if (rank(json_array_get(all, i)) > (best ? rank(best) : 0))
            best = json_array_get(all, i);
    if (!best)
        return fail_null(error, "image.incompatible",
                         "the image has no build for " OCI_PLATFORM "\nUse one that has.");
    return oci_check_descriptor(best, error) ? best : NULL;
}

static bool check_layer_count(size_t count, GError **error)
{
    return count <= OCI_LAYERS_MAX ||
           fail(error, "image.too_large",
                "an image may have at most %d layers\nJoin some steps of its build.",
                OCI_LAYERS_MAX);
}

bool oci_check_manifest(const json_t *manifest, GError **error)
{
    const json_t *config = json_object_get(manifest, "config");
    const json_t *layers = json_object_get(manifest, "layers");
    const char *type = json_get_string(config, "mediaType");
    if (json_get_integer(manifest, "schemaVersion", 0) != 2 ||
        (g_strcmp0(type, OCI_TYPE_CONFIG) != 0 && g_strcmp0(type, DOCKER_TYPE_CONFIG) != 0))
        return fail(error, "image.incompatible",
                    "this is not a container image in the OCI format or Docker's second\nIf it is "
                    "an old image, convert it with `skopeo copy`.");
    if (!oci_check_descriptor(config, error) || !check_layer_count(json_array_size(layers), error))
        return false;
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (!oci_check_descriptor(json_array_get(layers, i), error))
            return false;
    return json_get_integer(config, "size", 0) <= (int64_t)OCI_DOCUMENT_MAX ||
           fail_damaged("its config is larger than 4 MiB", error);
}

bool oci_check_settings(const json_t *settings, GError **error)
{
    static const Field fields[] = {
        { "Env", FIELD_STRINGS },
        { "Entrypoint", FIELD_STRINGS },
        { "Cmd", FIELD_STRINGS },
        { "User", FIELD_STRING },
        { "WorkingDir", FIELD_STRING },
        { "Labels", FIELD_OBJECT },
        { 0 },
    };
    if (!settings || json_is_null(settings))
        return true;
    g_autoptr(json_t) known = json_object();
    for (const Field *field = fields; field->key; field++)
        json_object_set(known, field->key, json_object_get(settings, field->key));
    g_autoptr(GError) problem = NULL;
    if (!json_is_object(settings) || !json_check_fields(known, fields, &problem)) {
        g_autofree char *cause =
            problem ? error_cause(problem) : g_strdup("its config is no object");
        return fail_damaged(cause, error);
    }
    g_autofree char *text = json_canonical(settings);
    return strlen(text) <= OCI_SETTINGS_MAX ||
           fail(error, "image.too_large",
                "the image's variables, labels and command exceed 256 KiB\nKeep them in files.");
}

bool oci_check_config(const json_t *config, size_t layer_count, GError **error)
{
    const char *os = json_get_string(config, "os");
    const char *architecture = json_get_string(config, "architecture");
    if (!is_our_platform(config))
        return fail(error, "image.incompatible",
                    "the image is for %.20s/%.20s\nUse one for " OCI_PLATFORM ".", os ? os : "?",
                    architecture ? architecture : "?");
    const json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
    if (json_array_size(diff_ids) != layer_count)
        return fail_damaged("its config and its manifest count different layers", error);
    if (json_array_size(json_object_get(config, "history")) > OCI_HISTORY_MAX)
        return fail(error, "image.too_large",
                    "an image's history may have at most %d steps\nExport and import its files.",
                    OCI_HISTORY_MAX);
    return check_layer_count(layer_count, error) &&
           oci_check_settings(json_object_get(config, "config"), error);
}

json_t *oci_environment(const json_t *settings)
{
    json_t *variables = json_object();
    g_auto(GStrv) assignments = json_get_strings(settings, "Env");
    for (char **assignment = assignments; *assignment; assignment++) {
        g_auto(GStrv) parts = g_strsplit(*assignment, "=", 2);
        if (g_strv_length(parts) == 2 && *parts[0])
            json_object_set_new(variables, parts[0], json_string(parts[1]));
    }
    return variables;
}

json_t *oci_empty_config(void)
{
    return json_pack("{ss ss s{} s{ss s[]} s[]}", "architecture", "amd64", "os", "linux", "config",
                     "rootfs", "type", "layers", "diff_ids", "history");
}
