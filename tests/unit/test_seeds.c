/* Whom a kept workspace serves, and when it is forgotten. */
#include "base/file.h"
#include "sandbox/workspace/seeds.h"

static Depot *depot;
static Seeds *seeds, *reopened;

static Chain *chain_of(const char *content)
{
    g_autoptr(Layer) layer = layer_from_bytes(depot->layers, content, strlen(content), NULL);
    g_autoptr(Chain) empty = chain_new();
    return chain_with(empty, layer);
}

static Record *record_of(const char *owner, const char *folder, const char *image)
{
    Record *record = record_new(json_pack("{ss* ss}", "owner", owner, "workspace", folder));
    g_autoptr(Chain) layers = chain_of(image);
    g_autoptr(Disk) disk = disk_new(depot, layers);
    record_set_machine(record, &(Shape){ 0 }, chain_layer(layers, 0), disk);
    return record;
}

static void add(const char *owner, const char *folder)
{
    g_autoptr(Record) record = record_of(owner, folder, "base");
    g_autoptr(Chain) layers = chain_of("files");
    g_assert_true(seeds_add(seeds, record, "key", layers, NULL));
}

static bool finds(const char *owner, const char *folder, const char *image, const char *key)
{
    g_autoptr(Record) record = record_of(owner, folder, image);
    g_autoptr(Chain) layers = seeds_find(seeds, record, key);
    return layers != NULL;
}

static void test_serves_only_its_own(void)
{
    add("ada@example.test", "/a");
    g_assert_true(finds("ada@example.test", "/a", "base", "key"));
    g_assert_false(finds("ada@example.test/agent", "/a", "base", "key"));
    g_assert_false(finds(NULL, "/a", "base", "key"));
    g_assert_false(finds("ada@example.test", "/b", "base", "key"));
    g_assert_false(finds("ada@example.test", "/a", "other", "key"));
    g_assert_false(finds("ada@example.test", "/a", "base", "changed"));

    add(NULL, "/a");
    g_autoptr(Record) record = record_of(NULL, "/a", "other");
    g_autoptr(Chain) forgotten = chain_new();
    g_assert_true(seeds_forget(seeds, record->profile, forgotten, NULL));
    g_assert_cmpuint(forgotten->len, ==, 1);
    g_assert_false(finds(NULL, "/a", "base", "key"));
    g_assert_true(finds("ada@example.test", "/a", "base", "key"));
}

static void test_the_oldest_goes(void)
{
    for (int i = 0; i <= SEEDS_MAX; i++)
        add(NULL, (char[]){ '/', (char)('0' + i), 0 });
    g_assert_false(finds(NULL, "/0", "base", "key"));
    g_assert_true(finds(NULL, "/1", "base", "key"));
}

static void test_reads_version_1(void)
{
    size_t size;
    g_autofree char *text =
        file_read(g_test_get_filename(G_TEST_DIST, "fixtures", "workspace-v1", "seeds.json", NULL),
                  4096, &size, NULL);
    g_autoptr(json_t) records = json_parse(text, size, NULL);
    g_autoptr(Chain) layers = chain_of("files");
    g_assert_true(store_put_all(depot->store, "seed", records, NULL));
    reopened = seeds_open(depot, NULL);
    g_autoptr(Record) record = record_of(NULL, "/stored", "base");
    g_autoptr(Chain) found = seeds_find(reopened, record, "key");
    g_assert_true(found && chain_starts_with(found, layers));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_autofree char *home = g_dir_make_tmp("kosa8-test-XXXXXX", NULL);
    depot = depot_open(home, NULL);
    seeds = seeds_open(depot, NULL);
    g_test_add_func("/seeds/serves-only-its-own", test_serves_only_its_own);
    g_test_add_func("/seeds/the-oldest-goes", test_the_oldest_goes);
    g_test_add_func("/seeds/reads-version-1", test_reads_version_1);
    int status = g_test_run();
    path_remove(home, NULL);
    return status;
}
