#include "guest/files/index.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "channel/wire/tree_notes.h"

static void *allocated(void *memory)
{
    if (!memory)
        abort();
    return memory;
}

static size_t first_not_before(const Index *index, const char *path)
{
    size_t low = 0, high = index->sorted;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(index->records[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

IndexRecord *index_find(const Index *index, const char *path)
{
    size_t at = first_not_before(index, path);
    return at < index->sorted && strcmp(index->records[at].path, path) == 0 ? &index->records[at]
                                                                            : NULL;
}

bool index_has_beneath(const Index *index, TreePath *folder)
{
    size_t length = folder->length;
    if (!tree_path_push(folder, ""))
        return false;
    size_t at = first_not_before(index, folder->text);
    tree_path_cut(folder, length);
    return at < index->sorted && tree_path_is_within(index->records[at].path, folder->text);
}

void index_set(Index *index, const char *path, uint64_t mark, uint64_t stamp)
{
    IndexRecord *record = index_find(index, path);
    if (!record) {
        if (index->count == index->capacity) {
            index->capacity = 2 * index->capacity + 64;
            index->records =
                allocated(reallocarray(index->records, index->capacity, sizeof *record));
        }
        record = &index->records[index->count++];
        *record = (IndexRecord){ .path = allocated(strdup(path)) };
    }
    record->mark = mark;
    record->stamp = stamp;
}

bool index_add_note(Index *index, TreeIn *in, const TreeEntry *note)
{
    char *content = tree_in_content(in);
    if (!content)
        return false;
    if (strcmp(note->path, NOTE_IGNORE) == 0)
        index->ignored = tree_ignore_push_note(index->ignored, content, note->size);
    else if (strcmp(note->path, NOTE_EXCLUDE) == 0)
        index->excluded = tree_ignore_push(index->excluded, content, 0, "");
    index->notes = allocated(reallocarray(index->notes, index->note_count + 1, sizeof(IndexNote)));
    index->notes[index->note_count++] =
        (IndexNote){ allocated(strdup(note->path)), content, note->size };
    return true;
}

bool index_knows_commit(const Index *index, const char *commit)
{
    for (size_t i = 0; i < index->note_count; i++)
        if (strcmp(index->notes[i].key, NOTE_KNOWN) == 0 && strstr(index->notes[i].content, commit))
            return true;
    return false;
}

bool index_read(Index *index, const char *file)
{
    auto_fd fd = open(file, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT;
    TreeIn in;
    if (!tree_in_begin(&in, tree_source_fd, &fd))
        return false;
    for (TreeEntry entry; tree_in_next(&in, &entry);) {
        if (entry.kind == TREE_END) {
            index->sorted = index->count;
            return true;
        }
        if (entry.kind != TREE_NOTE)
            index_set(index, entry.path, entry.mark, (uint64_t)entry.time);
        else if (!index_add_note(index, &in, &entry))
            break;
    }
    return false;
}

static int compare_records(const void *a, const void *b)
{
    return strcmp(((const IndexRecord *)a)->path, ((const IndexRecord *)b)->path);
}

static bool write_entries(const Index *index, int fd)
{
    TreeOut out;
    tree_out_begin(&out, tree_sink_fd, &fd);
    for (size_t i = 0; i < index->note_count; i++) {
        const IndexNote *note = &index->notes[i];
        TreeEntry entry = { .kind = TREE_NOTE, .size = note->size, .path = note->key };
        if (!tree_out_entry(&out, &entry, note->content))
            return false;
    }
    for (size_t i = 0; i < index->count; i++) {
        const IndexRecord *record = &index->records[i];
        TreeEntry entry = { TREE_RECORD, 0, (int64_t)record->stamp, record->mark, 0, record->path };
        if (record->mark && !tree_out_entry(&out, &entry, NULL))
            return false;
    }
    return tree_out_end(&out);
}

bool index_write(Index *index, const char *file)
{
    char next[PATH_MAX];
    snprintf(next, sizeof next, "%s.next", file);
    for (char *slash = next; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(next, 0755); /* A failure shows in open(). */
        *slash = '/';
    }
    if (index->count)
        qsort(index->records, index->count, sizeof(IndexRecord), compare_records);
    index->sorted = index->count;
    auto_fd fd = open(next, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    /* The files must last if the index does, or a crash would look like their deletion. */
    return fd >= 0 && write_entries(index, fd) && rename(next, file) == 0 && syncfs(fd) == 0;
}

void index_clear(Index *index)
{
    for (size_t i = 0; i < index->count; i++)
        free(index->records[i].path);
    for (size_t i = 0; i < index->note_count; i++) {
        free(index->notes[i].key);
        free(index->notes[i].content);
    }
    free(index->records);
    free(index->notes);
    tree_ignore_pop(index->ignored, NULL);
    tree_ignore_pop(index->excluded, NULL);
    *index = (Index){ 0 };
}
