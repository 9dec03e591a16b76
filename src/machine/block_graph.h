/* block_graph.h - a machine's disks as QEMU's block nodes.
 *
 * QEMU can open no file. It gets each layer as a descriptor, and is told what lies beneath. */
#pragma once

#include "machine/command_line.h"
#include "machine/disk.h"
#include "machine/qmp.h"

typedef struct BlockGraph BlockGraph;

/* Adds `image` (NULL for none) as the node "image", and the data disk, to the command line. */
BlockGraph *block_graph_new(CommandLine *line, Layer *image, const Disk *disk, uint64_t disk_size,
                            GError **error);
void block_graph_free(BlockGraph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BlockGraph, block_graph_free)

/* The node that the guest writes to, as a string to free, and the number of its file. */
char *block_graph_top_node(const BlockGraph *graph);
unsigned block_graph_top_file(const BlockGraph *graph);

/* Does, while the guest still runs, what it can of block_graph_freeze(). */
MUST_USE bool block_graph_prepare(BlockGraph *graph, Qmp *qmp, const Disk *disk, GError **error);
/* With the guest paused: afterwards, all that it has written is in the files below the top. */
MUST_USE bool block_graph_freeze(BlockGraph *graph, Qmp *qmp, const Disk *disk, GError **error);

/* Switches to the layers of `disk`, whose only file is the top, if that saves much depth or space.
 */
MUST_USE bool block_graph_shorten(BlockGraph *graph, Qmp *qmp, const Disk *disk, GError **error);
