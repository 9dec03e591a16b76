#include "sandbox/core/wipe.h"

#include "sandbox/core/at_rest.h"

/* For a process that is just ending, or a request that is just letting go. */
#define RELEASE_TIMEOUT_MS 10000
#define RETRY_US 20000

json_t *wipe_begin(Engine *engine, const json_t *profile, Chain *layers, GError **error)
{
    g_autoptr(Chain) all = layers;
    if (!seeds_forget(engine->seeds, profile, all, error))
        return NULL;
    g_autoptr(Chain) private = at_rest_private_layers(engine, all);
    g_autoptr(Chain) merged = merger_find_copies(engine->depot->merger, private);
    chain_append(private, merged);
    g_autoptr(json_t) sizes = json_object();
    for (unsigned i = 0; i < private->len; i++) {
        const Layer *layer = chain_layer(private, i);
        if (!layer_mark_for_wipe(layer, error))
            return NULL;
        json_object_set_new(sizes, layer_digest(layer),
                            json_integer((json_int_t)layer_size(layer)));
    }
    return g_steal_pointer(&sizes);
}

typedef struct {
    int wiped, spared, left;
    json_int_t size;
} Outcome;

static Outcome look(LayerStore *store, const json_t *layers, const char *owner)
{
    Outcome outcome = { .left = owner && shredder_has(layer_store_shredder(store), owner) };
    const char *digest;
    json_t *size;
    json_object_foreach ((json_t *)layers, digest, size) {
        if (layer_store_holds(store, digest)) {
            outcome.spared++;
        } else if (layer_store_has_trace(store, digest)) {
            outcome.left++;
        } else {
            outcome.wiped++;
            outcome.size += json_integer_value(size);
        }
    }
    return outcome;
}

bool wipe_finish(Engine *engine, const json_t *layers, const char *owner, json_t *result,
                 GError **error)
{
    LayerStore *store = engine->depot->layers;
    Outcome outcome;
    for (Deadline deadline = deadline_in(RELEASE_TIMEOUT_MS);; g_usleep(RETRY_US)) {
        engine_collect(engine);
        outcome = look(store, layers, owner);
        if (!outcome.left)
            break;
        if (deadline_left(deadline) > 0)
            continue;
        g_autoptr(GError) problem = NULL;
        shredder_run(layer_store_shredder(store), &problem);
        return fail(error, "wipe.failed",
                    "it was removed, but not all of it is wiped yet: %s\nThe daemon keeps trying. "
                    "What is left is in %s/layers/shred.",
                    problem ? problem->message : "a file is still in use", engine->home);
    }
    if (!store_forget_history(engine->depot->store, error))
        return false;
    json_object_update_new(result,
                           json_pack("{sb si si sI}", "wiped", true, "layers_wiped", outcome.wiped,
                                     "layers_spared", outcome.spared, "size", outcome.size));
    if (outcome.spared)
        add_notice(result,
                   "Other sandboxes or snapshots still use %d of its layers. Those are wiped when "
                   "the last of them is removed.",
                   outcome.spared);
    return true;
}
