/* merger.h - keeps chains short by merging them in the background.
 *
 * A finished merge changes nothing that is stored: later snapshots use it in place of the layers
 * that it stands for. So a kill at any step leaves at most a file that nobody holds. */
#pragma once

#include "machine/manifest.h"

typedef struct Merger Merger;

typedef enum {
    CHAIN_OF_MEMORY,
    CHAIN_OF_DISK,
} ChainKind;

/* It lasts as long as the process. */
Merger *merger_new(LayerStore *store);

/* A chain with the same content, using the merges that are done, and asking for another if it is
 * still deep. It waits for one only if the background has fallen far behind. */
Chain *merger_shorten(Merger *merger, ChainKind kind, const Chain *chain, const Shape *shape,
                      GError **error);

/* The merged layers that hold what is in any of `layers`. It waits for those under way. */
Chain *merger_find_copies(Merger *merger, const Chain *layers);

/* Lets go of each merge whose original layers nobody holds any more. */
void merger_forget_unused(Merger *merger);
