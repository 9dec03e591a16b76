#include "machine/disk_tools.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/child.h"
#include "machine/programs.h"
#include "machine/qcow2.h"

#define FORMAT_TIMEOUT_MS 120000
#define CONVERT_TIMEOUT_MS 3600000

typedef struct {
    LayerStore *store;
    char *path;
} Scratch;

static void scratch_clear(Scratch *scratch)
{
    layer_store_discard(scratch->store, scratch->path);
    g_free(scratch->path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scratch, scratch_clear)

/* Takes `backing`. Naming it, even as null, keeps QEMU from following a name in the file. */
static json_t *describe_qcow2(const char *path, json_t *backing)
{
    return json_pack("{ss so? s{ss ss ss}}", "driver", "qcow2", "backing", backing, "file",
                     "driver", "file", "filename", path, "locking", "off");
}

/* Takes `description`. */
static char *as_file_name(json_t *description)
{
    g_autoptr(json_t) owned = description;
    g_autofree char *text = json_canonical(owned);
    return g_strconcat("json:", text, NULL);
}

static Layer *convert(LayerStore *store, const char *source, uint64_t size,
                      Confinement *confinement, GError **error)
{
    g_autofree char *program = programs_find_qemu_img(error);
    if (!program)
        return NULL;
    g_auto(Scratch) scratch = { store, layer_store_scratch_path(store) };
    const char *output = scratch.path;
    auto_fd fd = open(output, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || !qcow2_write_empty(fd, size))
        return fail_errno_null(error, "cannot write %s", output);

    programs_allow_qemu(confinement, program);
    confinement_allow_path(confinement, output, CONFINE_WRITE);
    g_autofree char *target = as_file_name(describe_qcow2(output, NULL));
    const char *argv[] = {
        program, "convert", "-nOqcow2", "--target-is-zero", source, target, NULL
    };
    ChildOptions options = { .argv = argv, .confinement = confinement };
    if (!child_run(&options, deadline_in(CONVERT_TIMEOUT_MS), NULL, error))
        return NULL;
    return layer_from_file(store, output, error);
}

Layer *disk_tools_format(LayerStore *store, uint64_t size, GError **error)
{
    g_autofree char *mkfs = programs_find_mkfs(error);
    if (!mkfs)
        return NULL;
    g_auto(Scratch) scratch = { store, layer_store_scratch_path(store) };
    const char *raw = scratch.path;
    auto_fd fd = open(raw, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0)
        return fail_errno_null(error, "cannot write %s", raw);

    /* These options leave the disk sparse, and the guest nothing to initialise later. */
    const char *argv[] = { mkfs,
                           "-qF",
                           "-b4096",
                           "-m0",
                           "-Osparse_super2,^resize_inode",
                           "-Eassume_storage_prezeroed=1,nodiscard,root_owner=0:0",
                           raw,
                           NULL };
    if (!child_run(&(ChildOptions){ .argv = argv }, deadline_in(FORMAT_TIMEOUT_MS), NULL, error))
        return NULL;

    g_autoptr(Confinement) confinement = confinement_new();
    confinement_allow_path(confinement, raw, CONFINE_READ);
    g_autofree char *source =
        as_file_name(json_pack("{ss s{ss ss ss}}", "driver", "raw", "file", "driver", "file",
                               "filename", raw, "locking", "off"));
    return convert(store, source, size, confinement, error);
}

static void close_element(void *fd)
{
    fd_close(fd);
}

Layer *disk_tools_flatten(LayerStore *store, const Chain *chain, uint64_t size, GError **error)
{
    /* A decrypted copy lasts only while it is open. */
    g_autoptr(GArray) opened = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_set_clear_func(opened, close_element);
    g_autoptr(Confinement) confinement = confinement_new();
    g_autoptr(json_t) top = NULL;
    for (unsigned i = 0; i < chain->len; i++) {
        int fd = layer_open(chain_layer(chain, i), error);
        if (fd < 0)
            return NULL;
        g_array_append_val(opened, fd);
        g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
        g_autofree char *path = g_file_read_link(link, NULL);
        if (!path)
            return fail_errno_null(error, "cannot read %s", link);
        confinement_allow_path(confinement, path, CONFINE_READ);
        top = describe_qcow2(path, top);
    }
    g_autofree char *source = as_file_name(g_steal_pointer(&top));
    return convert(store, source, size, confinement, error);
}
