#include "machine/chain.h"

Chain *chain_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)layer_unref);
}

Chain *chain_slice(const Chain *chain, unsigned first, unsigned end)
{
    Chain *slice = chain_new();
    for (unsigned i = first; i < end; i++)
        g_ptr_array_add(slice, layer_ref(chain_layer(chain, i)));
    return slice;
}

Chain *chain_with(const Chain *chain, Layer *top)
{
    Chain *longer = chain_slice(chain, 0, chain->len);
    if (top)
        g_ptr_array_add(longer, layer_ref(top));
    return longer;
}

void chain_append(Chain *chain, const Chain *more)
{
    for (unsigned i = 0; i < more->len; i++)
        g_ptr_array_add(chain, layer_ref(chain_layer(more, i)));
}

bool chain_starts_with(const Chain *chain, const Chain *prefix)
{
    if (prefix->len > chain->len)
        return false;
    for (unsigned i = 0; i < prefix->len; i++)
        if (chain_layer(chain, i) != chain_layer(prefix, i))
            return false;
    return true;
}

uint64_t chain_size(const Chain *chain)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < chain->len; i++)
        total += layer_size(chain_layer(chain, i));
    return total;
}

bool chain_verify(const Chain *chain, GError **error)
{
    for (unsigned i = 0; i < chain->len; i++)
        if (!layer_verify(chain_layer(chain, i), error))
            return false;
    return true;
}

json_t *chain_to_json(const Chain *chain)
{
    json_t *digests = json_array();
    for (unsigned i = 0; i < chain->len; i++)
        json_array_append_new(digests, json_string(layer_digest(chain_layer(chain, i))));
    return digests;
}

Chain *chain_from_json(LayerStore *store, const json_t *digests)
{
    if (!json_is_array(digests) || json_array_size(digests) > CHAIN_MAX_DEPTH)
        return NULL;
    g_autoptr(Chain) chain = chain_new();
    for (size_t i = 0; i < json_array_size(digests); i++) {
        Layer *layer = layer_named(store, json_string_value(json_array_get(digests, i)));
        if (!layer)
            return NULL;
        g_ptr_array_add(chain, layer);
    }
    return g_steal_pointer(&chain);
}
