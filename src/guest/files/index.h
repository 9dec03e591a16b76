/* index.h - the guest's record of what the host has, by which it finds changes from stat data. */
#pragma once

#include "channel/wire/tree_disk.h"
#include "channel/wire/tree_ignore.h"

typedef struct {
    char *path;
    uint64_t mark;  /* of the host's version; 0 once the record is dropped */
    uint64_t stamp; /* of our file when it was that version, or 0 */
    bool seen;
} IndexRecord;

typedef struct {
    char *key, *content;
    size_t size;
} IndexNote;

/* Starts zeroed. Every function aborts if memory runs out. */
typedef struct {
    IndexRecord *records;
    size_t count, sorted, capacity;
    IndexNote *notes;
    size_t note_count;
    TreeIgnore *ignored, *excluded;
} Index;

/* A file that is missing is an empty index. */
MUST_USE bool index_read(Index *index, const char *file);
MUST_USE bool index_write(Index *index, const char *file);
void index_clear(Index *index);

/* These two see only the records that index_read() found. */
IndexRecord *index_find(const Index *index, const char *path);
bool index_has_beneath(const Index *index, TreePath *folder);

void index_set(Index *index, const char *path, uint64_t mark, uint64_t stamp);
/* Takes the content of the note that `in` has just announced. */
MUST_USE bool index_add_note(Index *index, TreeIn *in, const TreeEntry *note);
bool index_knows_commit(const Index *index, const char *commit);
