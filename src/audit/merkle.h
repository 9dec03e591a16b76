/* merkle.h - the tree of RFC 9162 2.1, grown a leaf at a time in constant memory. Does no I/O. */
#pragma once

#include "crypto/digest.h"

#define MERKLE_MAX_HEIGHT 64

typedef struct {
    uint8_t bytes[DIGEST_SIZE];
} MerkleHash;

/* Zeroed, it is the empty tree. Copy it to keep a moment. */
typedef struct {
    uint64_t size;
    /* The roots of its complete subtrees, largest first: one for each bit that is set in `size`. */
    MerkleHash peaks[MERKLE_MAX_HEIGHT];
} MerkleTree;

/* Each `digest` is scratch space, passed in because making one costs more than using it. */
MerkleHash merkle_leaf(Digest *digest, Reader leaf);
void merkle_add(MerkleTree *tree, Digest *digest, MerkleHash leaf);
MerkleHash merkle_root(const MerkleTree *tree);
bool merkle_equal(MerkleHash a, MerkleHash b);

/* The peaks joined, in hex. The caller frees it. */
char *merkle_peaks_hex(const MerkleTree *tree);
MUST_USE bool merkle_from_peaks(uint64_t size, Reader hex, MerkleTree *ret);
