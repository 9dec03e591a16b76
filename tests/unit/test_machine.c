/* Layers, memory chains, disks and admission, without a guest. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "machine/depot.h"
#include "machine/disk_tools.h"
#include "machine/pages.h"
#include "machine/programs.h"
#include "machine/qcow2.h"
#include "sandbox/core/admission.h"

#define PAGES 64
#define RAM_SIZE (PAGES * PAGE_BYTES)
#define GIB (UINT64_C(1) << 30)

static Depot *depot;

static void layers_live_while_held(void)
{
    Layer *layer = layer_from_bytes(depot->layers, "held", 4, NULL);
    g_autofree char *path = g_strdup(layer_path(layer));
    g_assert_cmpstr(layer_digest(layer), ==,
                    "c20dea4d876b5b8fb0a1814b43017030cea6d4ac30b2d9ae71b404d2faba49b5");
    layer_store_collect(depot->layers, false);
    g_assert_true(layer_verify(layer, NULL));

    g_assert_true(file_replace(path, "hell", 4, NULL));
    g_autoptr(GError) error = NULL;
    g_assert_false(layer_verify(layer, &error));
    g_assert_true(error_is(error, "snapshot.damaged"));
    layer_unref(layer_from_bytes(depot->layers, "held", 4, NULL));
    g_assert_true(layer_verify(layer, NULL));

    layer_unref(layer);
    g_assert_cmpuint(layer_store_collect(depot->layers, false), ==, 4);
    g_assert_cmpint(access(path, F_OK), ==, -1);
    g_assert_null(layer_named(depot->layers, "../audit/audit.key"));
}

/* Changes some pages of `ram`, a third of them to zeros, and returns the chain with that added. */
static Chain *scribble(uint8_t *ram, const Chain *chain)
{
    for (int n = g_test_rand_int_range(0, 12); n > 0; n--)
        memset(ram + (size_t)g_test_rand_int_range(0, PAGES) * PAGE_BYTES,
               MAX(0, g_test_rand_int_range(-128, 256)), PAGE_BYTES);
    g_autoptr(PageTable) before = page_table_of_chain(chain, RAM_SIZE, NULL);
    g_autoptr(PageTable) changes = page_table_new(RAM_SIZE);
    for (size_t page = 0; page < PAGES; page++)
        page_table_note_change(changes, before, page, ram + page * PAGE_BYTES);
    g_autoptr(Layer) layer = page_table_to_layer(changes, depot->layers, NULL);
    return chain_with(chain, layer);
}

static void memory_survives_layering_and_merging(void)
{
    g_autofree uint8_t *ram = g_malloc0(RAM_SIZE), *restored = g_malloc(RAM_SIZE);
    g_autoptr(Chain) chain = chain_new();
    for (int round = 0; round < 3 * CHAIN_MAX_DEPTH; round++) {
        g_autoptr(Chain) longer = scribble(ram, chain);
        chain_unref(chain);
        chain = merger_shorten(depot->merger, CHAIN_OF_MEMORY, longer,
                               &(Shape){ .memory = RAM_SIZE }, NULL);
        g_assert_cmpuint(chain->len, <, CHAIN_MAX_DEPTH);
        layer_store_collect(depot->layers, false);

        g_autoptr(RamFile) file = ram_file_acquire(depot->ram, chain, RAM_SIZE, true, NULL);
        g_assert_cmpint(pread(ram_file_fd(file), restored, RAM_SIZE, 0), ==, RAM_SIZE);
        g_assert_cmpmem(restored, RAM_SIZE, ram, RAM_SIZE);
    }
}

static void no_clone_can_change_the_shared_memory(void)
{
    g_autofree uint8_t *ram = g_malloc0(RAM_SIZE);
    g_autoptr(Chain) nothing = chain_new();
    g_autoptr(Chain) chain = scribble(ram, nothing);
    g_autoptr(RamFile) file = ram_file_acquire(depot->ram, chain, RAM_SIZE, true, NULL);
    auto_fd fd = fd_reopen(ram_file_fd(file), O_RDWR);
    g_assert_cmpint(fd, >=, 0);
    g_assert_cmpint(write(fd, "x", 1), ==, -1);
    g_assert_cmpint(ftruncate(fd, 0), ==, -1);
    g_assert_cmpint(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, RAM_SIZE), ==, -1);
    g_assert_true(mmap(NULL, RAM_SIZE, PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED);
}

static void a_version_1_memory_layer_opens(void)
{
    size_t size = 0;
    g_autofree char *bytes =
        file_read(g_test_get_filename(G_TEST_DIST, "fixtures/snapshot-v1/memory", NULL), RAM_SIZE,
                  &size, NULL);
    g_autoptr(PageTable) table = page_table_new(RAM_SIZE);
    g_assert_true(page_table_overlay(table, reader_of(bytes, size)));
    g_assert_null(table->bytes[0]);
    g_assert_cmpint(table->bytes[3][0], ==, 'a');
    g_assert_true(table->bytes[8] == page_of_zeros && table->bytes[9] == page_of_zeros);

    g_autoptr(PageTable) small = page_table_new(9 * PAGE_BYTES);
    g_assert_false(page_table_overlay(small, reader_of(bytes, size)));
    g_assert_false(page_table_overlay(table, reader_of(bytes, size - 1)));
    g_assert_false(page_table_overlay(table, reader_of(bytes, size + 1)));
}

static void qemu_accepts_our_empty_qcow2(void)
{
    static const uint64_t sizes[] = { SHAPE_MIN_DISK, 32 * GIB, SHAPE_MAX_DISK };
    g_autofree char *qemu_img = programs_find_qemu_img(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_autofree char *path = layer_store_scratch_path(depot->layers);
        auto_fd fd = open(path, O_RDWR | O_CREAT, 0600);
        g_assert_true(qcow2_write_empty(fd, sizes[i]));
        const char *argv[] = { qemu_img, "check", "-fqcow2", path, NULL };
        g_assert_true(child_run(&(ChildOptions){ .argv = argv }, DEADLINE_NEVER, NULL, NULL));

        size_t size = 0;
        g_autofree char *bytes = file_read(path, GIB, &size, NULL);
        g_assert_true(qcow2_is_empty(size, sizes[i]));
        g_assert_true(qcow2_is_self_contained(reader_of(bytes, size), sizes[i]));
        g_assert_false(qcow2_is_self_contained(reader_of(bytes, size), sizes[i] / 2));
    }
}

/* Import refuses such a layer. This is the second line: QEMU is never left to follow a name. */
static void a_backing_name_inside_a_layer_is_never_followed(void)
{
    g_autoptr(Layer) secret = disk_tools_format(depot->layers, SHAPE_MIN_DISK, NULL);
    g_autofree char *qemu_img = programs_find_qemu_img(NULL);
    g_autofree char *path = layer_store_scratch_path(depot->layers);
    const char *argv[] = { qemu_img, "create",           "-fqcow2", "-Fqcow2",
                           "-b",     layer_path(secret), path,      NULL };
    g_assert_true(child_run(&(ChildOptions){ .argv = argv }, DEADLINE_NEVER, NULL, NULL));
    g_autoptr(Chain) chain = chain_new();
    g_ptr_array_add(chain, layer_from_file(depot->layers, path, NULL));

    g_autoptr(GError) error = NULL;
    g_autoptr(Layer) flat = disk_tools_flatten(depot->layers, chain, SHAPE_MIN_DISK, &error);
    g_assert_no_error(error);
    g_assert_false(qcow2_is_empty(layer_size(secret), SHAPE_MIN_DISK));
    g_assert_cmpuint(layer_size(flat), <, layer_size(secret) / 2);
}

static void admission(void)
{
    static const AdmissionLimits limits = { .memory_reserve = GIB, .overcommit = 4 };
    static const struct {
        MemoryUse use;
        unsigned count;
        bool admitted;
        uint64_t loaded;
    } cases[] = {
        { { 8 * GIB, 2 * GIB, 0, 0 }, 1, false, GIB },
        { { 8 * GIB, 2 * GIB, 31 * GIB, 0 }, 1, true },
        { { 8 * GIB, 2 * GIB, 32 * GIB, 0 }, 1, false },
        { { 8 * GIB, GIB, 0, 0 }, 1, false },
        { { 8 * GIB, 2 * GIB, 0, 0 }, 12, true },
        { { 8 * GIB, 2 * GIB, 0, 0 }, 13, false },
        { { 8 * GIB, 2 * GIB, 0, 12 }, 1, false },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_cmpint(admission_decide(&limits, &cases[i].use,
                                         (MemoryNeed){ cases[i].count, GIB, cases[i].loaded },
                                         &error),
                        ==, cases[i].admitted);
        g_assert_true(cases[i].admitted || error_http_status(error) == 503);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_autofree char *home = g_dir_make_tmp(NULL, NULL);
    depot = depot_open(home, NULL);
    g_test_add_func("/layer/held", layers_live_while_held);
    g_test_add_func("/memory/fixture", a_version_1_memory_layer_opens);
    g_test_add_func("/memory/sealed", no_clone_can_change_the_shared_memory);
    g_test_add_func("/disk/empty", qemu_accepts_our_empty_qcow2);
    g_test_add_func("/disk/backing-name", a_backing_name_inside_a_layer_is_never_followed);
    g_test_add_func("/admission/decide", admission);
    g_test_add_func("/memory/property", memory_survives_layering_and_merging);
    int status = g_test_run();
    path_remove(home, NULL);
    return status;
}
