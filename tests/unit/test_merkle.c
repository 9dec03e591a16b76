/* The streaming tree, against RFC 9162's recursive definition. */
#include "audit/merkle.h"
#include "base/text.h"

#define LEAVES 70

static MerkleHash leaves[LEAVES];
static MerkleTree trees[LEAVES + 1];

static size_t split(size_t count)
{
    size_t half = 1;
    while (2 * half < count)
        half *= 2;
    return half;
}

/* MTH, 2.1.1. */
static MerkleHash defined_root(const MerkleHash *first, size_t count)
{
    if (count == 1)
        return *first;
    size_t k = split(count);
    MerkleHash halves[] = { defined_root(first, k), defined_root(first + k, count - k) }, root;
    g_autoptr(Digest) digest = digest_new();
    digest_add(digest, "\1", 1);
    digest_add(digest, halves, sizeof halves);
    digest_finish(digest, root.bytes);
    return root;
}

static void assert_hash(MerkleHash hash, const char *expected)
{
    g_autofree char *hex = text_hex(hash.bytes, DIGEST_SIZE);
    g_assert_cmpstr(hex, ==, expected);
}

static void test_roots(void)
{
    g_autoptr(Digest) digest = digest_new();
    assert_hash(merkle_root(&trees[0]),
                "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    assert_hash(merkle_leaf(digest, reader_of("", 0)),
                "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d");
    for (size_t size = 1; size <= LEAVES; size++) {
        g_assert_true(merkle_equal(merkle_root(&trees[size]), defined_root(leaves, size)));

        g_autofree char *hex = merkle_peaks_hex(&trees[size]);
        MerkleTree copy;
        g_assert_false(merkle_from_peaks(2 * size + 1, reader_of(hex, strlen(hex)), &copy));
        g_assert_true(merkle_from_peaks(size, reader_of(hex, strlen(hex)), &copy));
        g_assert_true(merkle_equal(merkle_root(&copy), defined_root(leaves, size)));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_autoptr(Digest) digest = digest_new();
    for (size_t i = 0; i < LEAVES; i++) {
        leaves[i] = merkle_leaf(digest, reader_of(&i, sizeof i));
        trees[i + 1] = trees[i];
        merkle_add(&trees[i + 1], digest, leaves[i]);
    }
    g_test_add_func("/merkle/roots", test_roots);
    return g_test_run();
}
