/* Encrypted layers, their keys and the shredder, without a guest. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "machine/chain.h"

#define MARKER "plain text that must not be found"
#define HEADER_SIZE 12
#define STORED_BLOCK_SIZE (VAULT_BLOCK_SIZE + CIPHER_TAG_SIZE)
#define FILE_MAX (8 * VAULT_BLOCK_SIZE)

static char *home;
static LayerStore *store;

static GBytes *content_of_size(size_t size)
{
    char *bytes = g_malloc(size);
    uint32_t salt = (uint32_t)g_test_rand_int();
    for (size_t i = 0; i < size; i++)
        bytes[i] = i % 64 < sizeof MARKER ? MARKER[i % 64] : (char)(salt >> i % 4 * 8);
    return g_bytes_new_take(bytes, size);
}

static Layer *layer_of(LayerStore *into, GBytes *content)
{
    g_autoptr(GError) error = NULL;
    Layer *layer =
        layer_from_bytes(into, g_bytes_get_data(content, NULL), g_bytes_get_size(content), &error);
    g_assert_no_error(error);
    return layer;
}

static GString *read_fd(int fd)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    size_t size = 0;
    g_autofree char *bytes = file_read(path, FILE_MAX, &size, NULL);
    g_assert_nonnull(bytes);
    return g_string_new_len(bytes, (gssize)size);
}

static bool has_marker(int fd)
{
    g_autoptr(GString) bytes = read_fd(fd);
    return memmem(bytes->str, bytes->len, MARKER, strlen(MARKER)) != NULL;
}

static int open_encrypted(const Layer *layer)
{
    g_autofree char *path = g_strconcat(layer_path(layer), ".enc", NULL);
    return open(path, O_RDWR | O_CLOEXEC);
}

static char *key_path(const Layer *layer)
{
    return g_build_filename(home, "layers", "keys", layer_digest(layer), NULL);
}

static void tidy(void)
{
    layer_store_collect(store, false);
    g_assert_true(shredder_run(layer_store_shredder(store), NULL));
}

static void assert_refused(Layer *layer, const char *code)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(layer_map(layer, &error));
    g_assert_cmpstr(error_code(error), ==, code);
}

static void every_size_comes_back(void)
{
    const size_t block = VAULT_BLOCK_SIZE;
    const size_t sizes[] = { 0, 1, 100, block - 1, block, block + 1, 2 * block };
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_autoptr(GBytes) content = content_of_size(sizes[i]);
        g_autoptr(Layer) layer = layer_of(layer_store_encrypting(store), content);
        g_assert_cmpuint(layer_size(layer), ==, sizes[i]);
        auto_fd stored = open_encrypted(layer);
        g_assert_false(has_marker(stored));

        auto_fd copy = layer_open(layer, NULL);
        g_autoptr(GString) read = read_fd(copy);
        g_assert_cmpmem(read->str, read->len, g_bytes_get_data(content, NULL), sizes[i]);
        g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", copy);
        g_autoptr(Layer) same = layer_from_file(layer_store_encrypting(store), path, NULL);
        g_autoptr(Layer) plain = layer_of(store, content);
        g_assert_true(same == layer && plain == layer && layer_is_encrypted(layer));
    }
}

static void a_changed_file_is_refused(void)
{
    g_autoptr(GBytes) content = content_of_size(2 * VAULT_BLOCK_SIZE + 9);
    g_autoptr(Layer) layer = layer_of(layer_store_encrypting(store), content);
    auto_fd fd = open_encrypted(layer);
    g_autoptr(GString) good = read_fd(fd);
    enum {
        FLIP_HEADER,
        FLIP_DATA,
        FLIP_TAG,
        CUT_AT_A_BLOCK,
        SWAP_BLOCKS,
        APPEND,
        CHANGES
    };
    for (int change = 0; change < CHANGES; change++) {
        g_autoptr(GString) bad = g_string_new_len(good->str, (gssize)good->len);
        if (change <= FLIP_TAG)
            bad->str[(size_t[]){ HEADER_SIZE - 1, 5000, bad->len - 1 }[change]] ^= 1;
        else if (change == CUT_AT_A_BLOCK)
            g_string_truncate(bad, HEADER_SIZE + 2 * STORED_BLOCK_SIZE);
        else if (change == SWAP_BLOCKS)
            memcpy(bad->str + HEADER_SIZE, good->str + HEADER_SIZE + STORED_BLOCK_SIZE,
                   STORED_BLOCK_SIZE);
        else
            g_string_append_c(bad, 'x');
        g_assert_cmpint(ftruncate(fd, 0), ==, 0);
        g_assert_cmpint(pwrite(fd, bad->str, bad->len, 0), ==, (ssize_t)bad->len);
        assert_refused(layer, "snapshot.damaged");
    }
}

static void one_layer_cannot_pass_for_another(void)
{
    g_autoptr(Layer) a = layer_from_bytes(layer_store_encrypting(store), "a", 1, NULL);
    g_autoptr(Layer) b = layer_from_bytes(layer_store_encrypting(store), "b", 1, NULL);
    g_autofree char *file_a = g_strconcat(layer_path(a), ".enc", NULL), *key_a = key_path(a);
    g_autofree char *file_b = g_strconcat(layer_path(b), ".enc", NULL), *key_b = key_path(b);
    g_assert_true(rename(file_a, file_b) == 0 && rename(key_a, key_b) == 0);
    assert_refused(b, "snapshot.damaged");
}

static void the_master_key_is_needed(void)
{
    g_autoptr(Layer) layer = layer_from_bytes(layer_store_encrypting(store), "c", 1, NULL);
    g_autofree char *path = g_build_filename(home, "keys", "master", NULL);
    g_autofree char *master = file_read(path, 100, NULL, NULL);
    g_assert_cmpint(unlink(path), ==, 0);
    assert_refused(layer, "encryption.required");
    g_assert_null(layer_from_bytes(layer_store_encrypting(store), "d", 1, NULL));

    g_autofree char *other = g_strnfill(64, '7');
    g_assert_true(file_replace(path, other, 64, NULL));
    assert_refused(layer, "encryption.denied");
    g_assert_true(file_replace(path, other, 63, NULL));
    assert_refused(layer, "encryption.damaged");

    g_autofree char *upper = g_ascii_strup(master, 64);
    g_autofree char *saved = g_strconcat("\xef\xbb\xbf", upper, " \r\n\r\n", NULL);
    g_assert_true(file_replace(path, saved, strlen(saved), NULL));
    g_assert_true(layer_verify(layer, NULL));
}

static void plain_text_goes_once_nobody_reads_it(void)
{
    g_autoptr(GBytes) content = content_of_size(VAULT_BLOCK_SIZE + 5000);
    g_autoptr(Layer) layer = layer_of(store, content);
    /* First the layer's own plain file, and then a decrypted copy. */
    for (int round = 0; round < 2; round++) {
        auto_fd reader = layer_open(layer, NULL);
        auto_fd witness = fd_reopen(reader, O_RDONLY);
        g_assert_true(layer_encrypt(layer, NULL) && layer_is_encrypted(layer));
        tidy();
        g_assert_true(has_marker(witness));
        auto_fd second = layer_open(layer, NULL);
        struct stat a, b;
        g_assert_true(fstat(reader, &a) == 0 && fstat(second, &b) == 0);
        g_assert_cmpint(a.st_ino == b.st_ino, ==, round == 1);
        fd_close(&second);
        fd_close(&reader);
        tidy();
        g_assert_false(has_marker(witness));
        g_assert_false(shredder_has(layer_store_shredder(store), layer_digest(layer)));
    }
}

static void only_a_marked_layer_is_overwritten(void)
{
    for (int marked = 0; marked < 2; marked++) {
        g_autoptr(GBytes) content = content_of_size(5000);
        Layer *layer = layer_of(store, content);
        auto_fd witness = open(layer_path(layer), O_RDONLY | O_CLOEXEC);
        g_assert_true(!marked || layer_mark_for_wipe(layer, NULL));
        tidy();
        g_assert_true(layer_verify(layer, NULL));
        layer_unref(layer);
        tidy();
        g_assert_cmpint(has_marker(witness), ==, !marked);
    }
}

static void a_mark_being_written_is_spared(void)
{
    Layer *layer = layer_from_bytes(store, "m", 1, NULL);
    g_autofree char *draft =
        g_strconcat(home, "/layers/wipe/", layer_digest(layer), ".draft", NULL);
    g_assert_true(layer_mark_for_wipe(layer, NULL) && file_replace(draft, "", 0, NULL));
    tidy();
    g_assert_true(g_file_test(draft, G_FILE_TEST_EXISTS));
    layer_unref(layer);
    tidy();
    g_assert_false(g_file_test(draft, G_FILE_TEST_EXISTS));
}

static void a_key_is_always_overwritten(void)
{
    Layer *layer = layer_from_bytes(layer_store_encrypting(store), "e", 1, NULL);
    g_autofree char *digest = g_strdup(layer_digest(layer)), *path = key_path(layer);
    auto_fd witness = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GString) before = read_fd(witness);
    layer_unref(layer);
    tidy();
    g_autoptr(GString) after = read_fd(witness);
    g_assert_true(after->len == before->len && !g_string_equal(before, after));
    g_assert_false(layer_store_has_trace(store, digest));
}

static void version_1_still_decrypts(void)
{
    g_autofree char *folder = g_test_build_filename(G_TEST_DIST, "fixtures", "at-rest-v1", NULL);
    g_autofree char *master = g_build_filename(folder, "master", NULL);
    g_autofree char *path = g_build_filename(folder, "layer.enc", NULL);
    static Keyring *keyring;
    keyring = keyring_new(folder, master);
    /* The digest of "held". */
    g_autoptr(Secret) key = keyring_get(
        keyring, "c20dea4d876b5b8fb0a1814b43017030cea6d4ac30b2d9ae71b404d2faba49b5", NULL);
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    g_assert_true(key && blocks_read(fd, path, key, NULL, NULL, NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    unsetenv("KOSA8_MASTER_FILE");
    home = g_dir_make_tmp("kosa8-at-rest-XXXXXX", NULL);
    g_autofree char *folder = g_build_filename(home, "layers", NULL);
    store = layer_store_open(folder, NULL);
    g_test_add_func("/at-rest/every-size-comes-back", every_size_comes_back);
    g_test_add_func("/at-rest/a-changed-file-is-refused", a_changed_file_is_refused);
    g_test_add_func("/at-rest/one-layer-cannot-pass-for-another",
                    one_layer_cannot_pass_for_another);
    g_test_add_func("/at-rest/the-master-key-is-needed", the_master_key_is_needed);
    g_test_add_func("/at-rest/plain-text-goes", plain_text_goes_once_nobody_reads_it);
    g_test_add_func("/at-rest/only-a-marked-layer-is-overwritten",
                    only_a_marked_layer_is_overwritten);
    g_test_add_func("/at-rest/a-mark-being-written-is-spared", a_mark_being_written_is_spared);
    g_test_add_func("/at-rest/a-key-is-always-overwritten", a_key_is_always_overwritten);
    g_test_add_func("/at-rest/version-1-still-decrypts", version_1_still_decrypts);
    int status = g_test_run();
    path_remove(home, NULL);
    return status;
}
