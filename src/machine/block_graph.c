#include "machine/block_graph.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "machine/qcow2.h"

/* Every image sits behind a disk of this size, so any image fits any template. */
#define IMAGE_DEVICE_SIZE ((uint64_t)256 << 30)
#define EXTRA_DEPTH_MAX 8
/* A frozen file is stored as a copy, and its own blocks stay in use until QEMU closes it. */
#define FROZEN_BYTES_MAX ((uint64_t)64 << 20)
#define NO_NODE 0

/* A node's ID is also that of its descriptor set. */
enum {
    IMAGE_SET = 1,
    IMAGE_COVER_SET,
    FIRST_NODE,
};

struct BlockGraph {
    uint64_t disk_size;
    int last_id;
    GArray *below; /* the read-only nodes, from the bottom */
    int top, next; /* `next` is open but not yet in use, or NO_NODE */
    unsigned top_file;
    uint64_t frozen_bytes;
};

/* QEMU takes a restore for a migration from another host, and would drop the page cache. */
static json_t *describe_file(int set)
{
    return json_pack("{ss so so ss sb}", "driver", "file", "node-name", json_sprintf("file%d", set),
                     "filename", json_sprintf("/dev/fdset/%d", set), "locking", "off", "drop-cache",
                     false);
}

static json_t *node_name(int id)
{
    return id == NO_NODE ? json_null() : json_sprintf("data%d", id);
}

/* A null backing keeps QEMU from following any name inside the file. */
static json_t *describe_node(int id, int backing, bool writable)
{
    return json_pack("{ss so so so sb ss}", "driver", "qcow2", "node-name", node_name(id),
                     "backing", node_name(backing), "file", describe_file(id), "read-only",
                     !writable, "discard", "unmap");
}

static void add_blockdev(CommandLine *line, json_t *description)
{
    g_autoptr(json_t) owned = description;
    g_autofree char *text = json_canonical(owned);
    command_line_add(line, "-blockdev", "%s", text);
}

static int open_file(const Disk *disk, unsigned number, int mode, GError **error)
{
    g_autofree char *path = disk_file_path(disk, number);
    int fd = open(path, mode | O_CLOEXEC);
    if (fd < 0)
        fail_errno(error, "cannot open %s", path);
    else
        shredder_protect(fd);
    return fd;
}

static bool add_image(CommandLine *line, Layer *image, GError **error)
{
    auto_fd cover = memfd_create("kosa8-image", MFD_CLOEXEC);
    auto_fd readable =
        cover >= 0 && qcow2_write_empty(cover, IMAGE_DEVICE_SIZE) ? fd_reopen(cover, O_RDONLY) : -1;
    if (readable < 0)
        return fail_errno(error, "cannot prepare the image's disk");
    command_line_add_fd(line, IMAGE_COVER_SET, readable);

    json_t *backing = NULL;
    if (image) {
        auto_fd fd = layer_open(image, error);
        if (fd < 0)
            return false;
        command_line_add_fd(line, IMAGE_SET, fd);
        backing = json_pack("{ss so}", "driver", "raw", "file", describe_file(IMAGE_SET));
    }
    add_blockdev(line, json_pack("{ss ss sb so? so}", "driver", "qcow2", "node-name", "image",
                                 "read-only", true, "backing", backing, "file",
                                 describe_file(IMAGE_COVER_SET)));
    return true;
}

static int highest(const GArray *nodes)
{
    return nodes->len ? g_array_index(nodes, int, nodes->len - 1) : NO_NODE;
}

/* Takes `fd`, which is -1 after a failure. */
static bool add_read_only(BlockGraph *graph, CommandLine *line, int fd)
{
    if (fd < 0)
        return false;
    int id = ++graph->last_id;
    command_line_add_fd(line, id, fd);
    fd_close(&fd);
    add_blockdev(line, describe_node(id, highest(graph->below), false));
    g_array_append_val(graph->below, id);
    return true;
}

/* QEMU reopens the top read-only when it freezes it, so it needs a descriptor of each kind. */
static const int top_modes[] = { O_RDWR, O_RDONLY };

static bool add_top(BlockGraph *graph, CommandLine *line, const Disk *disk, GError **error)
{
    graph->top = ++graph->last_id;
    for (size_t i = 0; i < G_N_ELEMENTS(top_modes); i++) {
        auto_fd fd = open_file(disk, graph->top_file, top_modes[i], error);
        if (fd < 0)
            return false;
        command_line_add_fd(line, graph->top, fd);
    }
    add_blockdev(line, describe_node(graph->top, highest(graph->below), true));
    return true;
}

BlockGraph *block_graph_new(CommandLine *line, Layer *image, const Disk *disk, uint64_t disk_size,
                            GError **error)
{
    g_autoptr(BlockGraph) graph = g_new(BlockGraph, 1);
    unsigned end = disk_file_end(disk);
    *graph = (BlockGraph){ .disk_size = disk_size,
                           .last_id = FIRST_NODE - 1,
                           .below = g_array_new(FALSE, FALSE, sizeof(int)),
                           .top_file = end > disk->first ? end - 1 : end };
    if (!add_image(line, image, error) ||
        (end == disk->first && !disk_add_file(disk, end, disk_size, error)))
        return NULL;
    for (unsigned i = 0; i < disk->layers->len; i++)
        if (!add_read_only(graph, line, layer_open(chain_layer(disk->layers, i), error)))
            return NULL;
    for (unsigned number = disk->first; number < graph->top_file; number++)
        if (!add_read_only(graph, line, open_file(disk, number, O_RDONLY, error)))
            return NULL;
    return add_top(graph, line, disk, error) ? g_steal_pointer(&graph) : NULL;
}

void block_graph_free(BlockGraph *graph)
{
    if (!graph)
        return;
    g_array_unref(graph->below);
    g_free(graph);
}

char *block_graph_top_node(const BlockGraph *graph)
{
    g_autoptr(json_t) name = node_name(graph->top);
    return g_strdup(json_string_value(name));
}

unsigned block_graph_top_file(const BlockGraph *graph)
{
    return graph->top_file;
}

static bool open_next(BlockGraph *graph, Qmp *qmp, const Disk *disk, GError **error)
{
    if (graph->next != NO_NODE)
        return true;
    int id = ++graph->last_id;
    if (!disk_add_file(disk, graph->top_file + 1, graph->disk_size, error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(top_modes); i++) {
        auto_fd fd = open_file(disk, graph->top_file + 1, top_modes[i], error);
        if (fd < 0 || !qmp_add_fd(qmp, id, fd, error))
            return false;
    }
    if (!qmp_run(qmp, "blockdev-add", describe_node(id, NO_NODE, true), error))
        return false;
    graph->next = id;
    return true;
}

bool block_graph_prepare(BlockGraph *graph, Qmp *qmp, const Disk *disk, GError **error)
{
    if (disk_file_is_empty(disk, graph->top_file, graph->disk_size))
        return true;
    /* Pausing flushes the disk, so leave that little to do. */
    auto_fd top = open_file(disk, graph->top_file, O_RDONLY, error);
    if (top < 0)
        return false;
    if (fdatasync(top) < 0)
        return fail_errno(error, "cannot sync the sandbox's disk");
    return open_next(graph, qmp, disk, error);
}

bool block_graph_freeze(BlockGraph *graph, Qmp *qmp, const Disk *disk, GError **error)
{
    if (disk_file_is_empty(disk, graph->top_file, graph->disk_size))
        return true;
    if (!open_next(graph, qmp, disk, error) ||
        !qmp_run(
            qmp, "blockdev-snapshot",
            json_pack("{so so}", "node", node_name(graph->top), "overlay", node_name(graph->next)),
            error))
        return false;
    g_array_append_val(graph->below, graph->top);
    graph->top = graph->next;
    graph->next = NO_NODE;
    graph->frozen_bytes += disk_file_size(disk, graph->top_file++);
    return true;
}

static void close_nodes(Qmp *qmp, const GArray *nodes)
{
    for (unsigned i = nodes->len; i-- > 0;) {
        int id = g_array_index(nodes, int, i);
        g_autoptr(GError) error = NULL;
        if (!qmp_run(qmp, "blockdev-del", json_pack("{so}", "node-name", node_name(id)), &error))
            g_message("cannot close a disk layer: %s", error->message);
        qmp_remove_fds(qmp, id);
    }
}

static bool open_chain(BlockGraph *graph, Qmp *qmp, const Chain *chain, GArray *nodes,
                       GError **error)
{
    for (unsigned i = 0; i < chain->len; i++) {
        int id = ++graph->last_id, backing = highest(nodes);
        g_array_append_val(nodes, id);
        auto_fd fd = layer_open(chain_layer(chain, i), error);
        if (fd < 0 || !qmp_add_fd(qmp, id, fd, error) ||
            !qmp_run(qmp, "blockdev-add", describe_node(id, backing, false), error))
            return false;
    }
    return true;
}

static bool rebase_top(const BlockGraph *graph, Qmp *qmp, int backing, GError **error)
{
    json_t *top = describe_node(graph->top, backing, true);
    json_object_set_new(top, "file", json_sprintf("file%d", graph->top));
    return qmp_run(qmp, "blockdev-reopen", json_pack("{s[o]}", "options", top), error);
}

bool block_graph_shorten(BlockGraph *graph, Qmp *qmp, const Disk *disk, GError **error)
{
    if (graph->below->len <= disk->layers->len + EXTRA_DEPTH_MAX &&
        graph->frozen_bytes <= FROZEN_BYTES_MAX)
        return true;
    g_autoptr(GArray) unused = g_array_new(FALSE, FALSE, sizeof(int));
    bool switched = open_chain(graph, qmp, disk->layers, unused, error) &&
                    rebase_top(graph, qmp, highest(unused), error);
    if (switched) {
        GArray *old = graph->below;
        graph->below = unused;
        unused = old;
        graph->frozen_bytes = 0;
    }
    close_nodes(qmp, unused);
    return switched;
}
