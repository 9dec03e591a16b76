#include "sandbox/workspace/seeds.h"

#include "base/lock.h"
#include "crypto/digest.h"

#define KIND "seed"
#define VERSION 1

typedef struct {
    json_t *record; /* {version, key, created, layers} */
    Chain *layers;
} Seed;

struct Seeds {
    Depot *depot;
    GMutex lock;
    GHashTable *by_place; /* a place is a digest of the owner and folder, then one of the machine */
};

static void seed_free(void *data)
{
    Seed *seed = data;
    json_decref(seed->record);
    chain_unref(seed->layers);
    g_free(seed);
}

static void hold(Seeds *seeds, const char *place, json_t *record)
{
    Seed seed = { record,
                  chain_from_json(seeds->depot->layers, json_object_get(record, "layers")) };
    if (!seed.layers)
        return;
    json_incref(record);
    g_hash_table_insert(seeds->by_place, g_strdup(place), g_memdup2(&seed, sizeof seed));
}

Seeds *seeds_open(Depot *depot, GError **error)
{
    g_autoptr(json_t) records = store_list(depot->store, KIND, error);
    if (!records)
        return NULL;
    Seeds *seeds = g_new0(Seeds, 1);
    seeds->depot = depot;
    seeds->by_place = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, seed_free);
    const char *place;
    json_t *record;
    json_object_foreach (records, place, record)
        if (json_get_integer(record, "version", 0) == VERSION)
            hold(seeds, place, record);
    return seeds;
}

/* Takes `facts`. */
static char *digest_of(json_t *facts)
{
    g_autoptr(json_t) owned = facts;
    g_autofree char *text = json_canonical(owned);
    return digest_hex_of(text, strlen(text));
}

static char *folder_of(const json_t *profile)
{
    return digest_of(json_pack("[s? s?]", json_get_string(profile, "owner"),
                               json_get_string(profile, "workspace")));
}

static char *place_of(const Record *record)
{
    g_autofree char *folder = folder_of(record->profile);
    g_autofree char *machine = digest_of(
        json_pack("[s o o?]", layer_digest(record->image), chain_to_json(record->disk->layers),
                  json_deep_copy(json_object_get(record->profile, "image_config"))));
    return g_strconcat(folder, machine, NULL);
}

Chain *seeds_find(Seeds *seeds, const Record *record, const char *key)
{
    g_autofree char *place = place_of(record);
    g_mutex_lock(&seeds->lock);
    const Seed *seed = g_hash_table_lookup(seeds->by_place, place);
    g_autoptr(Chain) layers = seed && g_strcmp0(json_get_string(seed->record, "key"), key) == 0
                                  ? chain_ref(seed->layers)
                                  : NULL;
    g_mutex_unlock(&seeds->lock);
    /* A damaged one counts as missing, since it can be made again. */
    return layers && chain_verify(layers, NULL) ? g_steal_pointer(&layers) : NULL;
}

static bool drop_locked(Seeds *seeds, const char *place, GError **error)
{
    return store_put(seeds->depot->store, KIND, place, NULL, error) &&
           g_hash_table_remove(seeds->by_place, place);
}

static const char *oldest_locked(Seeds *seeds)
{
    const char *oldest = NULL;
    int64_t least = INT64_MAX;
    GHashTableIter each;
    g_hash_table_iter_init(&each, seeds->by_place);
    for (void *place, *seed; g_hash_table_iter_next(&each, &place, &seed);) {
        int64_t created = json_get_integer(((Seed *)seed)->record, "created", 0);
        if (created <= least) {
            least = created;
            oldest = place;
        }
    }
    return oldest;
}

bool seeds_add(Seeds *seeds, const Record *record, const char *key, const Chain *layers,
               GError **error)
{
    g_autofree char *place = place_of(record);
    g_autoptr(json_t) stored =
        json_pack("{si ss sI so}", "version", VERSION, "key", key, "created",
                  (json_int_t)g_get_real_time(), "layers", chain_to_json(layers));
    LOCK_SCOPE(&seeds->lock);
    if (!store_put(seeds->depot->store, KIND, place, stored, error))
        return false;
    hold(seeds, place, stored);
    return g_hash_table_size(seeds->by_place) <= SEEDS_MAX ||
           drop_locked(seeds, oldest_locked(seeds), error);
}

bool seeds_forget(Seeds *seeds, const json_t *profile, Chain *forgotten, GError **error)
{
    g_autofree char *folder = profile ? folder_of(profile) : g_strdup("");
    LOCK_SCOPE(&seeds->lock);
    g_autoptr(GList) places = g_hash_table_get_keys(seeds->by_place);
    for (const GList *place = places; place; place = place->next) {
        if (!g_str_has_prefix(place->data, folder))
            continue;
        const Seed *seed = g_hash_table_lookup(seeds->by_place, place->data);
        if (forgotten)
            chain_append(forgotten, seed->layers);
        if (!drop_locked(seeds, place->data, error))
            return false;
    }
    return true;
}

Chain *seeds_layers(Seeds *seeds, size_t *ret_count)
{
    Chain *layers = chain_new();
    LOCK_SCOPE(&seeds->lock);
    GHashTableIter each;
    g_hash_table_iter_init(&each, seeds->by_place);
    for (void *seed; g_hash_table_iter_next(&each, NULL, &seed);)
        chain_append(layers, ((Seed *)seed)->layers);
    *ret_count = g_hash_table_size(seeds->by_place);
    return layers;
}
