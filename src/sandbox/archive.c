#include "sandbox/archive.h"

#include "base/writer.h"
#include "machine/pages.h"
#include "machine/qcow2.h"
#include "sandbox/core/at_rest.h"
#include "sandbox/time_travel/archive_format.h"
#include "sandbox/time_travel/snapshots.h"

#define BLOCK_SIZE ((size_t)256 << 10)
#define SIZE_FIELD 8
#define IMAGE_MAX ((uint64_t)256 << 30)

struct SnapshotExport {
    GBytes *header;
    Chain *layers;
};

SnapshotExport *snapshot_export_new(Engine *engine, const char *name, GError **error)
{
    g_autoptr(Snapshot) snapshot = engine_find_snapshot(engine, name, error);
    if (!snapshot || !snapshot_check_seal(snapshot, engine->home, error))
        return NULL;
    g_autoptr(SnapshotExport) export = g_new(SnapshotExport, 1);
    *export = (SnapshotExport){ archive_header_of(snapshot), manifest_layers(snapshot->manifest) };
    return chain_verify(export->layers, error) ? g_steal_pointer(&export) : NULL;
}

void snapshot_export_free(SnapshotExport *export)
{
    if (!export)
        return;
    g_bytes_unref(export->header);
    chain_unref(export->layers);
    g_free(export);
}

uint64_t snapshot_export_size(const SnapshotExport *export)
{
    return g_bytes_get_size(export->header) + (uint64_t) export->layers->len * SIZE_FIELD +
           chain_size(export->layers);
}

static bool write_layer(Layer *layer, ArchiveWrite *write, void *context, GError **error)
{
    uint8_t field[SIZE_FIELD];
    Writer size = writer_into(field, sizeof field);
    writer_number(&size, SIZE_FIELD, layer_size(layer));
    return write(context, field, sizeof field, error) && layer_stream(layer, write, context, error);
}

bool snapshot_export_write(SnapshotExport *export, ArchiveWrite *write, void *context,
                           GError **error)
{
    bool written = write(context, g_bytes_get_data(export->header, NULL),
                         g_bytes_get_size(export->header), error);
    for (unsigned i = 0; written && i < export->layers->len; i++)
        written = write_layer(chain_layer(export->layers, i), write, context, error);
    return written;
}

typedef struct {
    Engine *engine;
    ArchiveRead *read;
    void *context;
} Import;

static bool read_exactly(const Import *import, uint8_t *bytes, size_t size, GError **error)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = import->read(import->context, bytes + done, size - done, error);
        if (n <= 0)
            return n == 0 && archive_fail(error, "it ends early");
        done += (size_t)n;
    }
    return true;
}

static Snapshot *read_header(const Import *import, GError **error)
{
    g_autofree uint8_t *header = g_malloc(ARCHIVE_PREAMBLE_SIZE + ARCHIVE_DESCRIPTION_MAX);
    size_t length = 0;
    if (!read_exactly(import, header, ARCHIVE_PREAMBLE_SIZE, error) ||
        !archive_read_preamble(reader_of(header, ARCHIVE_PREAMBLE_SIZE), &length, error) ||
        !read_exactly(import, header + ARCHIVE_PREAMBLE_SIZE, length, error))
        return NULL;
    return archive_read_header(import->engine->depot->layers,
                               reader_of(header, ARCHIVE_PREAMBLE_SIZE + length), error);
}

/* Twice the content leaves ample room for a layer's own tables. */
static uint64_t size_limit(const Manifest *manifest, Layer *layer)
{
    if (layer == manifest->state)
        return DEVICE_STATE_MAX;
    if (g_ptr_array_find(manifest->memory, layer, NULL))
        return 2 * manifest->shape.memory;
    return layer == manifest->image ? IMAGE_MAX : 2 * manifest->shape.disk;
}

/* The bytes must come even if we hold that layer: knowing a digest must not reach another's data.
 */
static bool read_layer(const Import *import, LayerStore *store, Layer *expected, uint64_t limit,
                       GError **error)
{
    g_autofree uint8_t *block = g_malloc(BLOCK_SIZE);
    Reader field = reader_of(block, SIZE_FIELD);
    uint64_t left = 0;
    if (!read_exactly(import, block, SIZE_FIELD, error))
        return false;
    if (!reader_be64(&field, &left) || left == 0 || left > limit)
        return archive_fail(error, "a layer has an impossible size");
    if (!admission_check_disk(import->engine->admission, left, error))
        return false;

    g_autoptr(LayerDraft) draft = layer_draft_new(store, error);
    for (size_t part; draft && left; left -= part) {
        part = MIN(left, BLOCK_SIZE);
        if (!read_exactly(import, block, part, error) ||
            !layer_draft_add(draft, block, part, error))
            return false;
    }
    g_autoptr(Layer) actual = draft ? layer_draft_finish(draft, error) : NULL;
    return actual &&
           (actual == expected || archive_fail(error, "a layer does not match its digest"));
}

static bool check_content(const Manifest *manifest, GError **error)
{
    g_autoptr(PageTable) pages =
        page_table_of_chain(manifest->memory, manifest->shape.memory, NULL);
    if (!pages)
        return archive_fail(error, "a memory layer is not valid");
    for (unsigned i = 0; i < manifest->disk->len; i++) {
        auto_fd fd = layer_open(chain_layer(manifest->disk, i), error);
        g_autoptr(GMappedFile) file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, error);
        if (!file)
            return false;
        Reader bytes = reader_of(g_mapped_file_get_contents(file), g_mapped_file_get_length(file));
        if (!qcow2_is_self_contained(bytes, manifest->shape.disk))
            return archive_fail(error, "a disk layer is not plain qcow2, or names another file");
    }
    return true;
}

static json_t *import_named(const Import *import, const char *name, GError **error)
{
    g_autoptr(Snapshot) snapshot = read_header(import, error);
    Engine *engine = import->engine;
    if (!snapshot || !at_rest_settle(engine, snapshot->profile, false, error))
        return NULL;
    g_autoptr(Chain) layers = manifest_layers(snapshot->manifest);
    g_autoptr(Chain) saved = at_rest_snapshot_layers(snapshot);
    g_autoptr(Chain) private = at_rest_private_layers(engine, saved);
    for (unsigned i = 0; i < layers->len; i++) {
        Layer *layer = chain_layer(layers, i);
        const Depot *depot = g_ptr_array_find(private, layer, NULL)
                                 ? at_rest_depot(engine, snapshot->profile)
                                 : engine->depot;
        if (!read_layer(import, depot->layers, layer, size_limit(snapshot->manifest, layer), error))
            return NULL;
    }
    uint8_t extra;
    ssize_t more = import->read(import->context, &extra, 1, error);
    if (more > 0)
        archive_fail(error, "it goes on past its last layer");
    if (more != 0 || !check_content(snapshot->manifest, error))
        return NULL;
    snapshot->name = g_strdup(name);
    profile_mark_owner(snapshot->profile);
    return snapshots_add(import->engine, snapshot, error);
}

json_t *snapshot_import(Engine *engine, const char *name, ArchiveRead *read, void *context,
                        GError **error)
{
    if (!snapshots_check_name(engine, name, error))
        return NULL;
    json_t *result = import_named(&(Import){ engine, read, context }, name, error);
    /* For the layers of one that failed, and for what was decrypted to be checked. */
    engine_collect(engine);
    return result;
}
