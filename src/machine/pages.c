#include "machine/pages.h"

#include "base/writer.h"

#define MAGIC "KOSA8MEM"
#define FORMAT_VERSION 1
#define HEADER_SIZE 16
#define RUN_SIZE 9

enum {
    RUN_OF_DATA,
    RUN_OF_ZEROS,
};

const uint8_t page_of_zeros[PAGE_BYTES];

PageTable *page_table_new(uint64_t memory_size)
{
    PageTable *table = g_new(PageTable, 1);
    table->count = memory_size / PAGE_BYTES;
    table->bytes = g_new0(const uint8_t *, table->count);
    table->mapped_layers = g_ptr_array_new_with_free_func((GDestroyNotify)g_mapped_file_unref);
    return table;
}

void page_table_free(PageTable *table)
{
    if (!table)
        return;
    g_ptr_array_unref(table->mapped_layers);
    g_free(table->bytes);
    g_free(table);
}

/* The index is padded so that the pages after it are aligned. */
static size_t index_size(size_t run_count)
{
    return (HEADER_SIZE + run_count * RUN_SIZE + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

static bool overlay_run(PageTable *table, Reader *index, Reader *data, size_t *next_free)
{
    uint32_t first, count;
    uint8_t kind;
    if (!reader_be32(index, &first) || !reader_be32(index, &count) || !reader_u8(index, &kind))
        return false;
    /* Runs ascend and never overlap, which bounds the work by the size of the memory. */
    if (kind > RUN_OF_ZEROS || count == 0 || first < *next_free || first > table->count ||
        count > table->count - first)
        return false;
    *next_free = (size_t)first + count;
    for (size_t page = first; page < *next_free; page++) {
        Reader bytes = reader_of(page_of_zeros, PAGE_BYTES);
        if (kind == RUN_OF_DATA && !reader_take(data, PAGE_BYTES, &bytes))
            return false;
        table->bytes[page] = bytes.at;
    }
    return true;
}

bool page_table_overlay(PageTable *table, Reader layer)
{
    Reader index = layer, data = layer;
    uint32_t version, run_count;
    if (!reader_literal(&index, MAGIC) || !reader_be32(&index, &version) ||
        version != FORMAT_VERSION || !reader_be32(&index, &run_count) ||
        !reader_skip(&data, index_size(run_count)))
        return false;
    size_t next_free = 0;
    for (uint32_t i = 0; i < run_count; i++)
        if (!overlay_run(table, &index, &data, &next_free))
            return false;
    return data.left == 0;
}

PageTable *page_table_of_chain(const Chain *chain, uint64_t memory_size, GError **error)
{
    g_autoptr(PageTable) table = page_table_new(memory_size);
    for (unsigned i = 0; i < chain->len; i++) {
        GMappedFile *file = layer_map(chain_layer(chain, i), error);
        if (!file)
            return NULL;
        g_ptr_array_add(table->mapped_layers, file);
        Reader bytes = reader_of(g_mapped_file_get_contents(file), g_mapped_file_get_length(file));
        if (!page_table_overlay(table, bytes))
            return fail_null(
                error, "snapshot.damaged",
                "layer %s is not a memory layer of this machine\nUse another snapshot.",
                layer_digest(chain_layer(chain, i)));
    }
    return g_steal_pointer(&table);
}

void page_table_note_change(PageTable *changes, const PageTable *before, size_t page,
                            const uint8_t *bytes)
{
    const uint8_t *old = before->bytes[page] ? before->bytes[page] : page_of_zeros;
    if (memcmp(bytes, old, PAGE_BYTES) != 0)
        changes->bytes[page] = memcmp(bytes, page_of_zeros, PAGE_BYTES) ? bytes : page_of_zeros;
}

bool page_table_next_run(const PageTable *table, PageRun *run)
{
    size_t first = run->first + run->count;
    while (first < table->count && !table->bytes[first])
        first++;
    if (first == table->count)
        return false;

    const uint8_t *bytes = table->bytes[first];
    size_t stride = bytes == page_of_zeros ? 0 : PAGE_BYTES, count = 1;
    while (first + count < table->count && table->bytes[first + count] == bytes + count * stride)
        count++;
    *run = (PageRun){ first, count, bytes };
    return true;
}

static uint8_t *index_of(const GArray *runs)
{
    size_t size = index_size(runs->len);
    Writer index = writer_into(g_malloc0(size), size);
    writer_bytes(&index, MAGIC, strlen(MAGIC));
    writer_number(&index, 4, FORMAT_VERSION);
    writer_number(&index, 4, runs->len);
    for (unsigned i = 0; i < runs->len; i++) {
        const PageRun *run = &g_array_index(runs, PageRun, i);
        writer_number(&index, 4, run->first);
        writer_number(&index, 4, run->count);
        writer_number(&index, 1, run->bytes == page_of_zeros ? RUN_OF_ZEROS : RUN_OF_DATA);
    }
    return index.bytes;
}

Layer *page_table_to_layer(const PageTable *table, LayerStore *store, GError **error)
{
    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(PageRun));
    for (PageRun run = { 0 }; page_table_next_run(table, &run);)
        g_array_append_val(runs, run);

    g_autofree uint8_t *index = index_of(runs);
    g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(Reader));
    Reader part = reader_of(index, index_size(runs->len));
    g_array_append_val(parts, part);
    for (unsigned i = 0; i < runs->len; i++) {
        const PageRun *run = &g_array_index(runs, PageRun, i);
        part = reader_of(run->bytes, run->count * PAGE_BYTES);
        if (run->bytes != page_of_zeros)
            g_array_append_val(parts, part);
    }
    return layer_from_parts(store, parts, error);
}
