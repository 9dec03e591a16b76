/* layer_internal.h - what the store, its readers and its drafts share. */
#pragma once

#include <sys/stat.h>

#include "machine/layer.h"

#define LAYER_ENCRYPTED_SUFFIX ".enc"

typedef struct Shelf Shelf;

/* One of two ways to use a shelf. */
struct LayerStore {
    Shelf *shelf;
    bool encrypts;
};

struct Shelf {
    LayerStore plain, encrypting;
    char *folder, *drafts, *keys, *marks;
    Keyring *keyring;
    Shredder *shredder;
    GMutex lock; /* guards `held` and each layer's count */
    GHashTable *held;
    GDestroyNotify notify;
    void *notify_data;
};

/* Its file is `path` if that exists, and else `encrypted_path`. */
struct Layer {
    Shelf *shelf;
    char *path, *encrypted_path;
    const char *digest; /* the end of `path` */
    unsigned holders;

    GMutex check_lock; /* guards its files and all below */
    struct stat checked;
    char *copy; /* decrypted, for machines to share until the shredder gets it */
    struct stat copy_checked;
};
