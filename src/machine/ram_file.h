/* ram_file.h - a memory chain merged into one sealed file, which machines map and share. */
#pragma once

#include "machine/chain.h"

typedef struct RamCache RamCache;
typedef struct RamFile RamFile;

RamCache *ram_cache_new(void);
/* A template's file outlasts its machines. This lets go of those unused for `seconds`, and returns
 * whether idle ones remain. */
bool ram_cache_trim(RamCache *cache, int seconds);

/* About how much of `chain` is in no file yet, and would have to be read in. */
uint64_t ram_cache_missing(RamCache *cache, const Chain *chain, uint64_t size);

/* A file with all of `chain` or, unless `whole`, with a prefix that leaves little to add. */
RamFile *ram_file_acquire(RamCache *cache, const Chain *chain, uint64_t size, bool whole,
                          GError **error);
void ram_file_release(RamFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RamFile, ram_file_release)

int ram_file_fd(const RamFile *file);
const Chain *ram_file_chain(const RamFile *file);
