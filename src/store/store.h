/* store.h - durable JSON records in SQLite, by kind and key. Any thread may use it. */
#pragma once

#include "base/json.h"

/* Beside the database: a file to give up when the disk is full. */
#define STORE_RESERVE_SUFFIX "-reserve"

typedef struct Store Store;

Store *store_open(const char *path, GError **error);
void store_free(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)

/* Every record of a kind, as an object by key. */
json_t *store_list(Store *store, const char *kind, GError **error);
/* NULL if there is no such record or it cannot be read, so use it only for caches and settings. */
json_t *store_peek(Store *store, const char *kind, const char *key);

/* A NULL record removes the key. */
MUST_USE bool store_put(Store *store, const char *kind, const char *key, const json_t *record,
                        GError **error);
/* Stores every member of `records`, or none. A null member removes its key. */
MUST_USE bool store_put_all(Store *store, const char *kind, const json_t *records, GError **error);
/* Empties the write-ahead log, where records that were changed or removed can still be read. */
MUST_USE bool store_forget_history(Store *store, GError **error);
