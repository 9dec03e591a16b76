/* Field names follow QEMU's docs/interop/qcow2.txt. */
#include "machine/qcow2.h"

#include <unistd.h>

#include "base/writer.h"

#define MAGIC "QFI\xfb"
#define VERSION 3
#define HEADER_LENGTH 104
#define CLUSTER_BITS 16
#define CLUSTER (UINT64_C(1) << CLUSTER_BITS)
#define BYTES_PER_L1_ENTRY (CLUSTER / 8 * CLUSTER)
#define REFCOUNT_ORDER 4
#define REFCOUNT_TABLE (1 * CLUSTER)
#define REFCOUNT_BLOCK (2 * CLUSTER)
#define L1_TABLE (3 * CLUSTER)
#define MAX_CLUSTERS 16

static uint64_t l1_size(uint64_t virtual_size)
{
    return (virtual_size + BYTES_PER_L1_ENTRY - 1) / BYTES_PER_L1_ENTRY;
}

static uint64_t empty_size(uint64_t virtual_size)
{
    return L1_TABLE + l1_size(virtual_size) * 8;
}

static bool put(int fd, const Writer *bytes, uint64_t offset)
{
    return !bytes->overflowed &&
           pwrite(fd, bytes->bytes, bytes->size, (off_t)offset) == (ssize_t)bytes->size;
}

bool qcow2_write_empty(int fd, uint64_t virtual_size)
{
    uint8_t header_bytes[HEADER_LENGTH], table_bytes[8], block_bytes[2 * MAX_CLUSTERS];
    Writer header = writer_into(header_bytes, sizeof header_bytes);
    writer_bytes(&header, MAGIC, 4);
    writer_number(&header, 4, VERSION);
    writer_number(&header, 8, 0); /* backing_file_offset */
    writer_number(&header, 4, 0); /* backing_file_size */
    writer_number(&header, 4, CLUSTER_BITS);
    writer_number(&header, 8, virtual_size);
    writer_number(&header, 4, 0); /* crypt_method */
    writer_number(&header, 4, l1_size(virtual_size));
    writer_number(&header, 8, L1_TABLE);
    writer_number(&header, 8, REFCOUNT_TABLE);
    writer_number(&header, 4, 1); /* refcount_table_clusters */
    writer_number(&header, 4, 0); /* nb_snapshots */
    for (int i = 0; i < 4; i++)
        writer_number(&header, 8, 0); /* snapshots_offset and the three feature sets */
    writer_number(&header, 4, REFCOUNT_ORDER);
    writer_number(&header, 4, HEADER_LENGTH);

    Writer table = writer_into(table_bytes, sizeof table_bytes);
    writer_number(&table, 8, REFCOUNT_BLOCK);
    Writer block = writer_into(block_bytes, sizeof block_bytes);
    for (uint64_t offset = 0; offset < empty_size(virtual_size); offset += CLUSTER)
        writer_number(&block, 2, 1);

    return put(fd, &header, 0) && put(fd, &table, REFCOUNT_TABLE) &&
           put(fd, &block, REFCOUNT_BLOCK) && ftruncate(fd, (off_t)empty_size(virtual_size)) == 0;
}

bool qcow2_is_empty(uint64_t file_size, uint64_t virtual_size)
{
    /* Any write, even of zeros, first needs an L2 table at the end of the file. */
    return file_size <= empty_size(virtual_size);
}

bool qcow2_is_self_contained(Reader image, uint64_t virtual_size)
{
    uint32_t version, cluster_bits, crypt_method, snapshots;
    uint64_t backing_offset, size, incompatible_features;
    /* An external data file is an incompatible feature. */
    return reader_literal(&image, MAGIC) && reader_be32(&image, &version) && version == VERSION &&
           reader_be64(&image, &backing_offset) && backing_offset == 0 && reader_skip(&image, 4) &&
           reader_be32(&image, &cluster_bits) && cluster_bits == CLUSTER_BITS &&
           reader_be64(&image, &size) && size == virtual_size &&
           reader_be32(&image, &crypt_method) && crypt_method == 0 && reader_skip(&image, 24) &&
           reader_be32(&image, &snapshots) && snapshots == 0 && reader_skip(&image, 8) &&
           reader_be64(&image, &incompatible_features) && incompatible_features == 0;
}
