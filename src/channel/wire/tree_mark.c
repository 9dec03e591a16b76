#include "channel/wire/tree_mark.h"

#include <endian.h>

static uint64_t mix(uint64_t sum, uint64_t word)
{
    sum = (sum ^ word) * 0x9e3779b97f4a7c15 + 1;
    return sum ^ sum >> 32;
}

void tree_mark_add(void *context, const void *bytes, size_t size)
{
    TreeMark mark = *(TreeMark *)context;
    Reader rest = reader_of(bytes, size);
    for (;;) {
        for (uint64_t word; mark.size % 8 == 0 && reader_copy(&rest, &word, 8); mark.size += 8)
            mark.sum = mix(mark.sum, le64toh(word));
        uint8_t byte;
        if (!reader_u8(&rest, &byte))
            break;
        mark.partial_word |= (uint64_t)byte << mark.size % 8 * 8;
        if (++mark.size % 8 == 0) {
            mark.sum = mix(mark.sum, mark.partial_word);
            mark.partial_word = 0;
        }
    }
    *(TreeMark *)context = mark;
}

uint64_t tree_mark_finish(TreeMark *mark, TreeKind kind, unsigned mode)
{
    uint64_t sum = mix(mix(mark->sum, mark->partial_word), mark->size);
    *mark = (TreeMark){ 0 };
    return mix(sum, kind == TREE_FILE ? mode & 0755 : (uint64_t)kind << 16) | 1;
}

uint64_t tree_stamp(const struct stat *info)
{
    const int64_t facts[] = { (int64_t)info->st_ino, info->st_size,         info->st_mode,
                              info->st_mtim.tv_sec,  info->st_mtim.tv_nsec, info->st_ctim.tv_sec,
                              info->st_ctim.tv_nsec };
    uint64_t sum = 0;
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
        sum = mix(sum, (uint64_t)facts[i]);
    return sum | 1;
}
