/* seeds.h - disks that hold a freshly loaded workspace, kept for the next sandbox of that folder.
 */
#pragma once

#include "sandbox/core/record.h"

#define SEEDS_MAX 8

typedef struct Seeds Seeds;

/* They last as long as the process. Any thread may use them. */
Seeds *seeds_open(Depot *depot, GError **error);

/* The layers to put on the disk of `record`, a new sandbox's, if they were kept under `key` for the
 * same owner, folder, image and disk. Otherwise NULL. */
Chain *seeds_find(Seeds *seeds, const Record *record, const char *key);
/* Replaces what was kept for those, and past SEEDS_MAX the oldest of all. */
MUST_USE bool seeds_add(Seeds *seeds, const Record *record, const char *key, const Chain *layers,
                        GError **error);
/* Forgets those of a profile's owner and folder, or with NULL all. Their layers are added to
 * `forgotten`, unless that is NULL. */
MUST_USE bool seeds_forget(Seeds *seeds, const json_t *profile, Chain *forgotten, GError **error);
/* A new chain. */
Chain *seeds_layers(Seeds *seeds, size_t *ret_count);
