/* Feeds an import with blocks that the key vouches for. A part is fetched only once those before it
 * have passed, so a registry without the key can make us store just one. */
#include <openssl/crypto.h>

#include "base/fd.h"
#include "image/artifact.h"
#include "image/job.h"
#include "sandbox/archive.h"
#include "sandbox/core/state.h"
#include "sandbox/shipping/common.h"
#include "sandbox/time_travel/snapshots.h"

typedef struct {
    const Work *work;
    const char *image, *credentials;
    Secret *key;
    const json_t *parts;
    size_t next_part;
    Layer *part;
    int fd; /* of `part`, or -1 */
    uint64_t number;
    uint8_t *block;
    Reader plain; /* what is unread of `block` */
    bool ended;
} Unpacking;

static void drop_part(Unpacking *unpacking)
{
    fd_close(&unpacking->fd);
    g_clear_pointer(&unpacking->part, layer_unref);
}

static bool fetch_part(Unpacking *unpacking, GError **error)
{
    json_t *descriptor = json_array_get(unpacking->parts, unpacking->next_part++);
    JobOptions options = { json_pack("{ss ss sO}", "job", "pull-part", "image", unpacking->image,
                                     "part", descriptor),
                           unpacking->credentials };
    g_autoptr(Job) job = job_start(unpacking->work, &options, error);
    g_autoptr(json_t) result = job ? job_finish(job, error) : NULL;
    Layer *part = result ? job_blob(job, json_get_string(descriptor, "digest"), error) : NULL;
    if (!part) {
        shipment_reword(error, "snapshot.damaged");
        return false;
    }
    unpacking->part = layer_ref(part);
    unpacking->fd = layer_open(part, error);
    return unpacking->fd >= 0;
}

/* A whole stored block, or less at the end of the last part; or -1. */
static ssize_t fill_block(Unpacking *unpacking, GError **error)
{
    size_t filled = 0;
    while (filled < VAULT_STORED_BLOCK_SIZE) {
        if (!unpacking->part && unpacking->next_part == json_array_size(unpacking->parts))
            break;
        if (!unpacking->part && !fetch_part(unpacking, error))
            return -1;
        ssize_t size = work_read_fd(&unpacking->fd, unpacking->block + filled,
                                    VAULT_STORED_BLOCK_SIZE - filled, error);
        if (size < 0)
            return -1;
        if (size == 0)
            drop_part(unpacking);
        filled += (size_t)size;
    }
    return (ssize_t)filled;
}

static bool open_block(Unpacking *unpacking, GError **error)
{
    ssize_t size = fill_block(unpacking, error);
    if (size < 0)
        return false;
    if (!blocks_decrypt(unpacking->key, unpacking->number++, unpacking->block, (size_t)size))
        return fail(error, "snapshot.damaged",
                    "%s was changed or cut after it was encrypted\nPush it again, and tell "
                    "whoever runs the registry.",
                    unpacking->image);
    unpacking->plain = reader_of(unpacking->block, (size_t)size - CIPHER_TAG_SIZE);
    unpacking->ended = (size_t)size < VAULT_STORED_BLOCK_SIZE;
    return true;
}

static ssize_t read_plain(void *context, void *bytes, size_t capacity, GError **error)
{
    Unpacking *unpacking = context;
    if (unpacking->plain.left == 0 && !unpacking->ended && !open_block(unpacking, error))
        return -1;
    size_t size = MIN(capacity, unpacking->plain.left);
    return reader_copy(&unpacking->plain, bytes, size) ? (ssize_t)size : 0;
}

/* {manifest, config, parts}. The helper has checked them, but is not believed. */
static json_t *find(const Work *work, const char *image, const char *credentials, GError **error)
{
    JobOptions options = { json_pack("{ss ss}", "job", "find-snapshot", "image", image),
                           credentials };
    g_autoptr(Job) job = job_start(work, &options, error);
    g_autoptr(json_t) found = job ? job_finish(job, error) : NULL;
    if (found && artifact_check_config(json_object_get(found, "config"), error) &&
        artifact_check_parts(json_object_get(found, "parts"), error) &&
        (oci_digest_hex(json_get_string(found, "manifest")) ||
         fail(error, "imager.failed", "kosa8-image did not name the manifest")))
        return g_steal_pointer(&found);
    shipment_reword(error, "snapshot.not_found");
    return NULL;
}

static Secret *unlock(Secret *users, const json_t *config, const char *image, GError **error)
{
    char check[DIGEST_HEX_LENGTH + 1];
    g_autoptr(Secret) key = shipment_derive(users, json_get_string(config, "salt"), check, error);
    if (key && CRYPTO_memcmp(check, json_get_string(config, "check"), DIGEST_HEX_LENGTH) != 0)
        return fail_null(error, "encryption.denied",
                         "%s was not pushed with this key\nName the key file of that push with "
                         "--key-file.",
                         image);
    return g_steal_pointer(&key);
}

json_t *snapshot_pull(Engine *engine, const Work *work, const Shipment *shipment, GError **error)
{
    g_autoptr(Reference) reference = shipment_reference(engine, shipment, error);
    g_autoptr(Secret) users = reference ? shipment_key(shipment, error) : NULL;
    if (!users || !snapshots_check_name(engine, shipment->name, error))
        return NULL;
    g_autofree char *image = reference_name(reference);
    g_autoptr(json_t) found = find(work, image, shipment->credentials, error);
    g_autoptr(Secret) key =
        found ? unlock(users, json_object_get(found, "config"), image, error) : NULL;
    if (!key)
        return NULL;

    g_autofree uint8_t *block = g_malloc(VAULT_STORED_BLOCK_SIZE);
    Unpacking unpacking = { .work = work,
                            .image = image,
                            .credentials = shipment->credentials,
                            .key = key,
                            .parts = json_object_get(found, "parts"),
                            .fd = -1,
                            .block = block };
    json_t *result = snapshot_import(engine, shipment->name, read_plain, &unpacking, error);
    drop_part(&unpacking);
    engine_collect(engine);
    if (result)
        json_object_set(result, "manifest", json_object_get(found, "manifest"));
    return result;
}
