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

static void prove_with_peak(MerkleProver *prover)
{
    MerkleProof *proof = &prover->proof;
    uint64_t size = prover->older.size;
    proof->path[proof->count++] = prover->older.peaks[peak_count(size >> prover->level) - 1];
}

/* A proof climbs from the older tree's last peak. Each sibling on the left is another of its peaks,
 * and those on the right are the new leaves, in order. */
void merkle_prover_begin(MerkleProver *prover, const MerkleTree *older, uint64_t new_size)
{
    *prover = (MerkleProver){ .older = *older, .new_size = new_size, .added = older->size };
    if (older->size == 0 || older->size >= new_size)
        return;
    prover->level = (unsigned)__builtin_ctzll(older->size);
    if (peak_count(older->size) > 1)
        prove_with_peak(prover);
}

void merkle_prover_add(MerkleProver *prover, Digest *digest, MerkleHash leaf)
{
    if (prover->older.size == 0 || prover->added >= prover->new_size)
        return;
    merkle_add(&prover->part, digest, leaf);
    bool is_last = ++prover->added == prover->new_size;
    if (!is_last && prover->part.size < UINT64_C(1) << prover->level)
        return;

    prover->proof.path[prover->proof.count++] = merkle_root(&prover->part);
    prover->part.size = 0;
    while (++prover->level < MERKLE_MAX_HEIGHT) {
        if (prover->older.size >> prover->level & 1)
            prove_with_peak(prover);
        else if (!is_last)
            break;
    }
}

/* RFC 9162 2.1.4.2. */
bool merkle_proof_holds(const MerkleProof *proof, uint64_t old_size, MerkleHash old_root,
                        uint64_t new_size, MerkleHash new_root)
{
    if (old_size == 0)
        return proof->count == 0 && merkle_equal(old_root, merkle_root(&(MerkleTree){ 0 }));
    if (old_size == new_size)
        return proof->count == 0 && merkle_equal(old_root, new_root);
    if (old_size > new_size || proof->count == 0 || proof->count > G_N_ELEMENTS(proof->path))
        return false;

    g_autoptr(Digest) digest = digest_new();
    size_t next = 0;
    MerkleHash older = peak_count(old_size) == 1 ? old_root : proof->path[next++], newer = older;
    uint64_t old_node = old_size - 1, new_node = new_size - 1;
    for (; old_node & 1; old_node >>= 1)
        new_node >>= 1;
    for (; next < proof->count; next++, old_node >>= 1, new_node >>= 1) {
        if (new_node == 0)
            return false;
        if (!(old_node & 1) && old_node != new_node) {
            newer = join(digest, newer, proof->path[next]);
            continue;
        }
        older = join(digest, proof->path[next], older);
        newer = join(digest, proof->path[next], newer);
        for (; old_node != 0 && !(old_node & 1); old_node >>= 1)
            new_node >>= 1;
    }
    return new_node == 0 && merkle_equal(older, old_root) && merkle_equal(newer, new_root);
}
