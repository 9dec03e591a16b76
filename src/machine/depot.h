/* depot.h - where one state folder keeps its machines' parts. It lasts as long as the process. */
#pragma once

#include "machine/merger.h"
#include "machine/ram_file.h"
#include "store/store.h"

#define DEPOT_DATABASE_NAME "state.db"

typedef struct Depot Depot;
struct Depot {
    Store *store;
    LayerStore *layers;
    RamCache *ram;
    Merger *merger;
    char *disks_folder;
    const Depot *encrypting; /* the same, with layer_store_encrypting() */
};

Depot *depot_open(const char *home, GError **error);

/* The digest of one of our installed files, remembered until the file changes. */
char *depot_asset_digest(Depot *depot, const char *path, GError **error);
/* That file as a layer, so that sandboxes keep it when an upgrade replaces the original. */
Layer *depot_asset_layer(Depot *depot, const char *path, GError **error);
