#include "sandbox/time_travel/archive_format.h"

#include "base/text.h"
#include "base/writer.h"
#include "crypto/digest.h"
#include "crypto/random.h"
#include "image/oci.h"
#include "sandbox/core/record.h"
#include "sandbox/network.h"

#define MAGIC "KOSA8SNP"
#define FORMAT_VERSION 1
#define LABEL_MAX 200

bool archive_fail(GError **error, const char *problem)
{
    return fail(error, "snapshot.damaged",
                "this is not a usable kosa8 snapshot: %s\nExport it again, and copy it as binary.",
                problem);
}

/* An allow list. Above all, no host path travels: `apply` would write there. */
static json_t *portable_profile(const json_t *profile)
{
    const json_t *variables = json_object_get(profile, "env");
    const json_t *settings = json_object_get(profile, "image_config");
    bool usable = json_is_object(settings) && oci_check_settings(settings, NULL);
    return json_pack("{so* ss so sb ss* so*}", "image_config",
                     usable ? json_deep_copy(settings) : NULL, "image",
                     json_get_string(profile, "image"), "env",
                     json_is_object(variables) ? json_deep_copy(variables) : NULL, "has_workspace",
                     json_get_bool(profile, "has_workspace"), "classification",
                     json_get_string(profile, "classification"), "encrypted",
                     json_get_bool(profile, "encrypted") ? json_true() : NULL);
}

static void digest_of(Reader bytes, uint8_t ret[static DIGEST_SIZE])
{
    g_autoptr(Digest) digest = digest_new();
    digest_add(digest, bytes.at, bytes.left);
    digest_finish(digest, ret);
}

GBytes *archive_header_of(const Snapshot *snapshot)
{
    g_autoptr(json_t) profile = portable_profile(snapshot->profile);
    g_autoptr(json_t) network = network_settings_for_export(snapshot->network);
    Snapshot portable = { .name = snapshot->name,
                          .sandbox = snapshot->sandbox,
                          .created = snapshot->created,
                          .manifest = snapshot->manifest,
                          .profile = profile,
                          .network = network };
    g_autoptr(json_t) description = snapshot_to_json(&portable);
    g_autofree char *text = json_canonical(description);
    size_t length = strlen(text);
    uint8_t digest[DIGEST_SIZE];
    digest_of(reader_of(text, length), digest);

    Writer header =
        writer_into(g_malloc(ARCHIVE_PREAMBLE_SIZE + length), ARCHIVE_PREAMBLE_SIZE + length);
    writer_bytes(&header, MAGIC, strlen(MAGIC));
    writer_number(&header, 4, FORMAT_VERSION);
    writer_number(&header, 4, length);
    writer_bytes(&header, digest, sizeof digest);
    writer_bytes(&header, text, length);
    return g_bytes_new_take(header.bytes, header.size);
}

bool archive_read_preamble(Reader preamble, size_t *ret_length, GError **error)
{
    uint32_t version, length;
    if (!reader_literal(&preamble, MAGIC) || !reader_be32(&preamble, &version) ||
        !reader_be32(&preamble, &length) || version == 0)
        return archive_fail(error, "it does not start like one");
    if (version > FORMAT_VERSION)
        return fail(error, "snapshot.incompatible",
                    "a newer kosa8 exported this snapshot\nUpgrade kosa8.");
    if (length > ARCHIVE_DESCRIPTION_MAX)
        return archive_fail(error, "its description is too long");
    *ret_length = length;
    return true;
}

static json_t *read_description(Reader header, GError **error)
{
    size_t length = 0;
    if (!archive_read_preamble(header, &length, error))
        return NULL;
    uint8_t claimed[DIGEST_SIZE], actual[DIGEST_SIZE];
    json_t *description = NULL;
    if (reader_skip(&header, ARCHIVE_PREAMBLE_SIZE - DIGEST_SIZE) &&
        reader_copy(&header, claimed, sizeof claimed) && header.left == length) {
        digest_of(header, actual);
        if (memcmp(claimed, actual, DIGEST_SIZE) == 0)
            description = json_parse(header.at, header.left, NULL);
    }
    if (!description)
        archive_fail(error, "its description is damaged");
    return description;
}

Snapshot *archive_read_header(LayerStore *store, Reader header, GError **error)
{
    g_autoptr(json_t) description = read_description(header, error);
    g_autoptr(Snapshot) claimed =
        description ? snapshot_from_json(store, description, error) : NULL;
    if (!claimed)
        return NULL;
    g_autoptr(Snapshot) snapshot = snapshot_new();
    snapshot->sandbox = g_strdup(claimed->sandbox);
    snapshot->created = MIN(claimed->created, g_get_real_time());
    snapshot->manifest = manifest_ref(claimed->manifest);
    snapshot->profile = portable_profile(claimed->profile);
    snapshot->network =
        claimed->network ? network_settings_from_import(claimed->network, NULL) : NULL;

    const json_t *profile = snapshot->profile;
    const char *level = json_get_string(profile, "classification");
    if (!profile || !snapshot->network || !text_check_name("name", snapshot->sandbox, NULL) ||
        strlen(json_get_string(profile, "image")) > LABEL_MAX ||
        !record_check_environment(json_object_get(profile, "env"), NULL) ||
        (level && !text_check_name("level", level, NULL)) || snapshot->manifest->memory->len == 0 ||
        snapshot->manifest->disk->len == 0) {
        archive_fail(error, "its description is not valid");
        return NULL;
    }
    g_autofree char *lineage = random_hex(16);
    json_object_set_new(snapshot->profile, "lineage", json_string(lineage));
    return g_steal_pointer(&snapshot);
}
