/* The layers of an imported snapshot: memory in full, and a disk's header. */
#include "machine/pages.h"
#include "machine/qcow2.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(PageTable) table = page_table_new(64 * PAGE_BYTES);
    bool is_memory = page_table_overlay(table, reader_of(data, size));
    for (PageRun run = { 0 }; page_table_next_run(table, &run);)
        g_assert_true(run.bytes == page_of_zeros ||
                      (run.bytes >= data && run.bytes + run.count * PAGE_BYTES <= data + size));
    g_assert_false(qcow2_is_self_contained(reader_of(data, size), UINT64_C(1) << 30) && is_memory);
    return 0;
}
