/* Encrypts an export into parts, which wait in the store until the helper has sent them. */
#include "crypto/random.h"
#include "image/artifact.h"
#include "image/job.h"
#include "sandbox/archive.h"
#include "sandbox/core/state.h"
#include "sandbox/shipping/common.h"

#define SALT_SIZE 32
/* Small parts are cheap to send again, and pass a registry's limit on a blob. */
#define PART_BLOCKS_MIN 32
#define PART_BLOCKS_MAX (ARTIFACT_PART_SIZE_MAX / VAULT_STORED_BLOCK_SIZE)

typedef struct {
    LayerStore *store;
    Secret *key;
    uint64_t blocks_in_part, number;
    uint8_t *block;
    size_t filled;
    LayerDraft *part;
    Chain *blobs;
} Packing;

static bool pack_block(Packing *packing, GError **error)
{
    size_t size = packing->filled;
    if (!packing->part)
        packing->part = layer_draft_new(packing->store, error);
    if (!packing->part ||
        !blocks_encrypt(packing->key, packing->number++, packing->block, size, error) ||
        !layer_draft_add(packing->part, packing->block, size + CIPHER_TAG_SIZE, error))
        return false;
    packing->filled = 0;
    if (size == VAULT_BLOCK_SIZE && packing->number % packing->blocks_in_part != 0)
        return true;
    g_autoptr(LayerDraft) whole = g_steal_pointer(&packing->part);
    Layer *part = layer_draft_finish(whole, error);
    if (part)
        g_ptr_array_add(packing->blobs, part);
    return part != NULL;
}

static bool pack_bytes(void *context, const void *bytes, size_t size, GError **error)
{
    Packing *packing = context;
    for (Reader rest = reader_of(bytes, size); rest.left;) {
        size_t piece = MIN(rest.left, VAULT_BLOCK_SIZE - packing->filled);
        if (reader_copy(&rest, packing->block + packing->filled, piece))
            packing->filled += piece;
        if (packing->filled == VAULT_BLOCK_SIZE && !pack_block(packing, error))
            return false;
    }
    return true;
}

static bool add_parts(const Work *work, SnapshotExport *export, Secret *key, Chain *blobs,
                      GError **error)
{
    uint64_t blocks = snapshot_export_size(export) / VAULT_BLOCK_SIZE + 1;
    uint64_t blocks_in_part = MAX(PART_BLOCKS_MIN, (blocks - 1) / ARTIFACT_PARTS_MAX + 1);
    if (blocks_in_part > PART_BLOCKS_MAX)
        return fail(error, "snapshot.too_large",
                    "a pushed snapshot must be under 128 GiB\nUse `kosa8 snapshot export`.");
    if (!work->check_room(work->disk, blocks * VAULT_STORED_BLOCK_SIZE, error))
        return false;
    g_autofree uint8_t *block = g_malloc(VAULT_STORED_BLOCK_SIZE);
    Packing packing = { work->layers, key, blocks_in_part, .block = block, .blobs = blobs };
    bool packed =
        snapshot_export_write(export, pack_bytes, &packing, error) && pack_block(&packing, error);
    layer_draft_free(packing.part);
    return packed;
}

/* The config, and then the parts. */
static Chain *make_blobs(const Work *work, SnapshotExport *export, Secret *users, GError **error)
{
    g_autofree char *salt = random_hex(SALT_SIZE);
    char check[DIGEST_HEX_LENGTH + 1];
    g_autoptr(Secret) key = shipment_derive(users, salt, check, error);
    if (!key)
        return NULL;
    g_autoptr(json_t) config = artifact_config(salt, check);
    g_autofree char *text = json_canonical(config);
    Layer *first = layer_from_bytes(work->layers, text, strlen(text), error);
    if (!first)
        return NULL;
    g_autoptr(Chain) blobs = chain_new();
    g_ptr_array_add(blobs, first);
    return add_parts(work, export, key, blobs, error) ? g_steal_pointer(&blobs) : NULL;
}

static json_t *descriptor_of(const char *type, const Layer *blob)
{
    return oci_descriptor(type, layer_digest(blob), layer_size(blob));
}

/* Returns the manifest's digest. */
static char *send_blobs(const Work *work, const Chain *blobs, const char *image,
                        const char *credentials, GError **error)
{
    json_t *parts = json_array();
    for (unsigned i = 1; i < blobs->len; i++)
        json_array_append_new(parts, descriptor_of(ARTIFACT_TYPE_PART, chain_layer(blobs, i)));
    g_autoptr(json_t) manifest =
        artifact_manifest(descriptor_of(ARTIFACT_TYPE_CONFIG, chain_layer(blobs, 0)), parts);
    JobOptions options = { json_pack("{ss ss sO}", "job", "push", "image", image, "manifest",
                                     manifest),
                           credentials, blobs };
    g_autoptr(Job) job = job_start(work, &options, error);
    g_autoptr(json_t) result = job ? job_finish(job, error) : NULL;
    if (!result) {
        shipment_reword(error, "registry.failed");
        return NULL;
    }
    g_autofree char *text = json_canonical(manifest);
    g_autofree char *hex = digest_hex_of(text, strlen(text));
    return g_strconcat(OCI_DIGEST_PREFIX, hex, NULL);
}

static json_t *push(Engine *engine, const Work *work, const Shipment *shipment, GError **error)
{
    g_autoptr(Reference) reference = shipment_reference(engine, shipment, error);
    g_autofree char *image =
        reference ? reference_read_tag(json_get_string(shipment->args, "image"), error) : NULL;
    g_autoptr(Secret) key = image ? shipment_key(shipment, error) : NULL;
    g_autoptr(SnapshotExport) export =
        key ? snapshot_export_new(engine, shipment->name, error) : NULL;
    g_autoptr(Chain) blobs = export ? make_blobs(work, export, key, error) : NULL;
    g_autofree char *digest =
        blobs ? send_blobs(work, blobs, image, shipment->credentials, error) : NULL;
    if (!digest)
        return NULL;
    g_autofree char *repository = reference_repository_name(reference);
    return json_pack("{ss ss ss ss++ sI}", "name", shipment->name, "image", image, "manifest",
                     digest, "reference", repository, "@", digest, "size",
                     (json_int_t)chain_size(blobs));
}

json_t *snapshot_push(Engine *engine, const Work *work, const Shipment *shipment, GError **error)
{
    json_t *result = push(engine, work, shipment, error);
    engine_collect(engine);
    return result;
}
