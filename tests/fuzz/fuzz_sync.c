/* A guest's answer to a sync adds no path, and gives none an outcome of the other kind. */
#include "cli/workspace/sync.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    Offer file = { "modified", SYNC_FAILED }, repository = { NULL, SYNC_FAILED };
    g_autoptr(GTree) offers = path_map_new(NULL);
    g_tree_insert(offers, g_strdup("a"), &file);
    g_tree_insert(offers, g_strdup(".git"), &repository);
    Reader source = reader_of(bytes, size);
    if (sync_read_outcomes(offers, tree_source_reader, &source) &&
        (g_tree_nnodes(offers) != 2 || file.outcome > SYNC_FAILED ||
         repository.outcome < SYNC_FAILED || repository.outcome >= SYNC_OUTCOME_COUNT))
        g_error("an impossible outcome passed");
    return 0;
}
