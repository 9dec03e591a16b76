#include "machine/merger.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/lock.h"
#include "machine/disk_tools.h"
#include "machine/pages.h"

#define URGENT_DEPTH (CHAIN_MAX_DEPTH - CHAIN_MERGE_DEPTH)
#define BACKGROUND_NICENESS 19

typedef struct {
    ChainKind kind;
    Shape shape;
    json_t *digests; /* of the original, which this must not keep alive */
    Chain *pending;  /* the original, until the work is done */
    Chain *merged;
} Merge;

struct Merger {
    LayerStore *store;
    GThreadPool *worker;
    GMutex lock; /* guards `merges` and their `pending` and `merged` */
    GCond finished;
    GPtrArray *merges;
};

static void merge_free(void *data)
{
    Merge *merge = data;
    json_decref(merge->digests);
    g_clear_pointer(&merge->pending, chain_unref);
    g_clear_pointer(&merge->merged, chain_unref);
    g_free(merge);
}

static Layer *flatten_memory(LayerStore *store, const Chain *chain, uint64_t size, GError **error)
{
    g_autoptr(PageTable) pages = page_table_of_chain(chain, size, error);
    return pages ? page_table_to_layer(pages, store, error) : NULL;
}

static Chain *merge_now(LayerStore *store, ChainKind kind, const Chain *chain, const Shape *shape,
                        GError **error)
{
    /* A template's memory stays apart, so that its sandboxes go on sharing one RAM file. */
    unsigned kept = kind == CHAIN_OF_MEMORY ? TEMPLATE_MEMORY_LAYERS : 0;
    g_autoptr(Chain) bottom = chain_slice(chain, 0, kept);
    g_autoptr(Chain) rest = chain_slice(chain, kept, chain->len);
    for (unsigned i = 0; i < rest->len; i++)
        if (layer_is_encrypted(chain_layer(rest, i)))
            store = layer_store_encrypting(store);
    g_autoptr(Layer) flat = kind == CHAIN_OF_MEMORY
                                ? flatten_memory(store, rest, shape->memory, error)
                                : disk_tools_flatten(store, rest, shape->disk, error);
    return flat ? chain_with(bottom, flat) : NULL;
}

static void work(void *data, void *context)
{
    Merge *merge = data;
    Merger *merger = context;
    setpriority(PRIO_PROCESS, (id_t)gettid(), BACKGROUND_NICENESS);
    g_autoptr(GError) error = NULL;
    Chain *merged = merge_now(merger->store, merge->kind, merge->pending, &merge->shape, &error);
    /* For what had to be decrypted. */
    shredder_run(layer_store_shredder(merger->store), NULL);

    LOCK_SCOPE(&merger->lock);
    g_cond_broadcast(&merger->finished);
    merge->merged = merged;
    g_clear_pointer(&merge->pending, chain_unref);
    if (!merged) {
        g_message("cannot merge layers: %s", error->message);
        g_ptr_array_remove(merger->merges, merge);
    }
}

Merger *merger_new(LayerStore *store)
{
    Merger *merger = g_new0(Merger, 1);
    merger->store = store;
    merger->merges = g_ptr_array_new_with_free_func(merge_free);
    merger->worker = g_thread_pool_new(work, merger, 1, TRUE, NULL);
    return merger;
}

static const char *original_digest(const Merge *merge, size_t index)
{
    return json_string_value(json_array_get(merge->digests, index));
}

static bool applies_to(const Merge *merge, ChainKind kind, const Chain *chain)
{
    size_t length = json_array_size(merge->digests);
    bool applies = merge->kind == kind && length <= chain->len;
    for (unsigned i = 0; applies && i < length; i++)
        applies = g_str_equal(original_digest(merge, i), layer_digest(chain_layer(chain, i)));
    return applies;
}

static Chain *use_merges(Merger *merger, ChainKind kind, const Chain *chain, const Shape *shape)
{
    LOCK_SCOPE(&merger->lock);
    Chain *result = chain_with(chain, NULL);
    bool under_way = false;
    /* In the order that they were asked for, since one may build on another. */
    for (unsigned i = 0; i < merger->merges->len; i++) {
        const Merge *merge = g_ptr_array_index(merger->merges, i);
        if (!applies_to(merge, kind, result))
            continue;
        if (!merge->merged) {
            under_way = true;
            continue;
        }
        g_autoptr(Chain) longer = result;
        g_autoptr(Chain) rest = chain_slice(longer, json_array_size(merge->digests), longer->len);
        result = chain_with(merge->merged, NULL);
        chain_append(result, rest);
    }
    if (!under_way && result->len >= CHAIN_MERGE_DEPTH && result->len < URGENT_DEPTH) {
        Merge *merge = g_new(Merge, 1);
        *merge = (Merge){ kind, *shape, chain_to_json(result), chain_ref(result) };
        g_ptr_array_add(merger->merges, merge);
        g_thread_pool_push(merger->worker, merge, NULL);
    }
    return result;
}

Chain *merger_shorten(Merger *merger, ChainKind kind, const Chain *chain, const Shape *shape,
                      GError **error)
{
    g_autoptr(Chain) shorter = use_merges(merger, kind, chain, shape);
    return shorter->len < URGENT_DEPTH ? g_steal_pointer(&shorter)
                                       : merge_now(merger->store, kind, shorter, shape, error);
}

static bool includes_any(const Merge *merge, const Chain *layers)
{
    for (size_t n = 0; n < json_array_size(merge->digests); n++)
        for (unsigned i = 0; i < layers->len; i++)
            if (g_str_equal(original_digest(merge, n), layer_digest(chain_layer(layers, i))))
                return true;
    return false;
}

Chain *merger_find_copies(Merger *merger, const Chain *layers)
{
    LOCK_SCOPE(&merger->lock);
    Chain *copies = chain_new();
    for (unsigned i = 0; i < merger->merges->len;) {
        const Merge *merge = g_ptr_array_index(merger->merges, i++);
        if (!includes_any(merge, layers))
            continue;
        if (merge->merged) {
            g_ptr_array_add(copies, layer_ref(chain_layer(merge->merged, merge->merged->len - 1)));
            continue;
        }
        g_cond_wait(&merger->finished, &merger->lock);
        g_ptr_array_set_size(copies, 0);
        i = 0;
    }
    return copies;
}

void merger_forget_unused(Merger *merger)
{
    LOCK_SCOPE(&merger->lock);
    for (unsigned i = merger->merges->len; i-- > 0;) {
        const Merge *merge = g_ptr_array_index(merger->merges, i);
        bool used = true;
        for (size_t n = 0; used && n < json_array_size(merge->digests); n++)
            used = layer_store_holds(merger->store, original_digest(merge, n));
        if (!used)
            g_ptr_array_remove_index(merger->merges, i);
    }
}
