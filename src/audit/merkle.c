#include "audit/merkle.h"

#include "base/text.h"
#include "crypto/hex.h"

static unsigned peak_count(uint64_t size)
{
    return (unsigned)__builtin_popcountll(size);
}

MerkleHash merkle_leaf(Digest *digest, Reader leaf)
{
    MerkleHash hash;
    digest_add(digest, "\0", 1);
    digest_add(digest, leaf.at, leaf.left);
    digest_finish(digest, hash.bytes);
    return hash;
}

static MerkleHash join(Digest *digest, MerkleHash left, MerkleHash right)
{
    uint8_t node[1 + 2 * DIGEST_SIZE] = { 1 };
    memcpy(node + 1, left.bytes, DIGEST_SIZE);
    memcpy(node + 1 + DIGEST_SIZE, right.bytes, DIGEST_SIZE);
    MerkleHash hash;
    digest_add(digest, node, sizeof node);
    digest_finish(digest, hash.bytes);
    return hash;
}

void merkle_add(MerkleTree *tree, Digest *digest, MerkleHash leaf)
{
    unsigned count = peak_count(tree->size);
    for (uint64_t carry = tree->size; carry & 1; carry >>= 1)
        leaf = join(digest, tree->peaks[--count], leaf);
    tree->peaks[count] = leaf;
    tree->size++;
}

MerkleHash merkle_root(const MerkleTree *tree)
{
    g_autoptr(Digest) digest = digest_new();
    unsigned count = peak_count(tree->size);
    MerkleHash root;
    if (count == 0) {
        digest_finish(digest, root.bytes);
        return root;
    }
    root = tree->peaks[--count];
    while (count > 0)
        root = join(digest, tree->peaks[--count], root);
    return root;
}

bool merkle_equal(MerkleHash a, MerkleHash b)
{
    return memcmp(a.bytes, b.bytes, DIGEST_SIZE) == 0;
}

char *merkle_peaks_hex(const MerkleTree *tree)
{
    return text_hex(tree->peaks, peak_count(tree->size) * sizeof(MerkleHash));
}

bool merkle_from_peaks(uint64_t size, Reader hex, MerkleTree *ret)
{
    MerkleTree tree = { .size = size };
    if (!hex_decode(hex, (uint8_t *)tree.peaks, peak_count(size) * sizeof(MerkleHash)))
        return false;
    *ret = tree;
    return true;
}
