/* pages.h - the memory layer format, and a table of where each guest page's bytes are. */
#pragma once

#include "machine/chain.h"

#define PAGE_BYTES ((size_t)4096)

typedef struct {
    size_t count;
    /* NULL for a page that the table does not set. The bytes belong to whoever set them. */
    const uint8_t **bytes;
    GPtrArray *mapped_layers;
} PageTable;

/* What a table holds for a page of zeros, which a layer stores in no space. */
extern const uint8_t page_of_zeros[PAGE_BYTES];

PageTable *page_table_new(uint64_t memory_size);
void page_table_free(PageTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PageTable, page_table_free)

/* Lays one memory layer, which may be hostile, over the table. Borrows its bytes. */
MUST_USE bool page_table_overlay(PageTable *table, Reader layer);
PageTable *page_table_of_chain(const Chain *chain, uint64_t memory_size, GError **error);

/* Sets a page of `changes` to `bytes`, unless `before` already has the same there. */
void page_table_note_change(PageTable *changes, const PageTable *before, size_t page,
                            const uint8_t *bytes);

typedef struct {
    size_t first, count;
    const uint8_t *bytes; /* page_of_zeros, or all `count` pages */
} PageRun;

/* Steps to the next run of set pages. Start with a zeroed run. */
bool page_table_next_run(const PageTable *table, PageRun *run);

Layer *page_table_to_layer(const PageTable *table, LayerStore *store, GError **error);
