/* chain.h - layers in order, the oldest first; each overrides those before it. */
#pragma once

#include "base/json.h"
#include "machine/layer.h"

/* Background merging keeps real chains near CHAIN_MERGE_DEPTH. */
#define CHAIN_MERGE_DEPTH 16
#define CHAIN_MAX_DEPTH 64

/* Holds its layers. Never changed once shared. */
typedef GPtrArray Chain;
#define chain_ref g_ptr_array_ref
#define chain_unref g_ptr_array_unref
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Chain, chain_unref)

static inline Layer *chain_layer(const Chain *chain, unsigned index)
{
    return g_ptr_array_index(chain, index);
}

Chain *chain_new(void);
/* A new chain of the layers from `first` up to, but without, `end`. */
Chain *chain_slice(const Chain *chain, unsigned first, unsigned end);
/* A new chain with `top` added, unless that is NULL. */
Chain *chain_with(const Chain *chain, Layer *top);
void chain_append(Chain *chain, const Chain *more);

bool chain_starts_with(const Chain *chain, const Chain *prefix);
uint64_t chain_size(const Chain *chain);
MUST_USE bool chain_verify(const Chain *chain, GError **error);

json_t *chain_to_json(const Chain *chain);
/* NULL unless `digests` lists at most CHAIN_MAX_DEPTH digests. */
Chain *chain_from_json(LayerStore *store, const json_t *digests);
