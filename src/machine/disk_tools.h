/* disk_tools.h - makes disk layers with mkfs.ext4 and a confined qemu-img. */
#pragma once

#include "machine/chain.h"

/* An empty ext4 file system. */
Layer *disk_tools_format(LayerStore *store, uint64_t size, GError **error);
/* One layer with the same content as a whole chain. */
Layer *disk_tools_flatten(LayerStore *store, const Chain *chain, uint64_t size, GError **error);
