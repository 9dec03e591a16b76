#include "image/artifact.h"

#include "crypto/digest.h"

#define ARTIFACT_TYPE "application/vnd.kosa8.snapshot"

static bool fail_damaged(const char *what, GError **error)
{
    return fail(error, "image.damaged",
                "the snapshot in the registry has no valid %s\nPush it again.", what);
}

json_t *artifact_manifest(json_t *config, json_t *parts)
{
    return json_pack("{si ss ss so so}", "schemaVersion", 2, "mediaType", OCI_TYPE_MANIFEST,
                     "artifactType", ARTIFACT_TYPE, "config", config, "layers", parts);
}

/* By the config's type, since tools from before OCI 1.1 may drop `artifactType`. */
bool artifact_check_manifest(const json_t *manifest, GError **error)
{
    const json_t *config = json_object_get(manifest, "config");
    if (json_get_integer(manifest, "schemaVersion", 0) != 2 ||
        g_strcmp0(json_get_string(config, "mediaType"), ARTIFACT_TYPE_CONFIG) != 0)
        return fail(error, "image.incompatible",
                    "what the registry has under that name is not a kosa8 snapshot\nCheck the "
                    "name. If it is a container image, use `kosa8 image pull`.");
    return oci_check_descriptor(config, NULL) || fail_damaged("config", error);
}

bool artifact_check_parts(const json_t *parts, GError **error)
{
    size_t count = json_array_size(parts);
    bool valid = count > 0 && count <= ARTIFACT_PARTS_MAX;
    for (size_t i = 0; valid && i < count; i++) {
        const json_t *part = json_array_get(parts, i);
        int64_t size = json_get_integer(part, "size", 0);
        valid = oci_check_descriptor(part, NULL) && size > 0 && size <= ARTIFACT_PART_SIZE_MAX;
    }
    return valid || fail_damaged("list of parts", error);
}

json_t *artifact_config(const char *salt, const char *check)
{
    return json_pack("{si ss ss}", "v", ARTIFACT_VERSION, "salt", salt, "check", check);
}

bool artifact_check_config(const json_t *config, GError **error)
{
    int64_t version = json_get_integer(config, "v", 0);
    if (version > ARTIFACT_VERSION)
        return fail(error, "image.incompatible",
                    "a newer kosa8 pushed this snapshot\nUpgrade kosa8.");
    return (version == ARTIFACT_VERSION && digest_is_hex(json_get_string(config, "salt")) &&
            digest_is_hex(json_get_string(config, "check"))) ||
           fail_damaged("config", error);
}
