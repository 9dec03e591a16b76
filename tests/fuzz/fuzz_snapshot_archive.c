/* The description of an imported snapshot. The input gets a true preamble, or no mutation would
 * pass the digest. */
#include "base/file.h"
#include "base/writer.h"
#include "crypto/digest.h"
#include "sandbox/time_travel/archive_format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Naming a layer touches no file, so the folder need not stay. */
static LayerStore *empty_store(void)
{
    static LayerStore *store;
    if (!store) {
        g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
        store = layer_store_open(folder, NULL);
        path_remove(folder, NULL);
    }
    return store;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    snapshot_unref(archive_read_header(empty_store(), reader_of(data, size), NULL));

    uint8_t sum[DIGEST_SIZE];
    g_autoptr(Digest) digest = digest_new();
    digest_add(digest, data, size);
    digest_finish(digest, sum);
    g_autofree uint8_t *bytes = g_malloc(ARCHIVE_PREAMBLE_SIZE + size);
    Writer header = writer_into(bytes, ARCHIVE_PREAMBLE_SIZE + size);
    writer_bytes(&header, "KOSA8SNP\0\0\0\1", 12);
    writer_number(&header, 4, size);
    writer_bytes(&header, sum, sizeof sum);
    writer_bytes(&header, data, size);

    g_autoptr(Snapshot) snapshot =
        archive_read_header(empty_store(), reader_of(bytes, header.size), NULL);
    if (snapshot) {
        g_assert_null(json_object_get(snapshot->profile, "workspace"));
        g_assert_null(json_object_get(snapshot->profile, "live"));
        g_assert_cmpuint(json_array_size(json_object_get(snapshot->network, "allow")), ==, 0);
        g_assert_cmpuint(json_array_size(json_object_get(snapshot->network, "routes")), ==, 0);
    }
    return 0;
}
