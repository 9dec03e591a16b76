/* Every header that is read can be written, and read again as the same. */
#include <errno.h>
#include <glib.h>

#include "channel/wire/tar.h"

static bool take(void *rest, void *bytes, size_t size)
{
    errno = ENODATA;
    return reader_copy(rest, bytes, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    Reader input = reader_of(bytes, size);
    TarIn in = { take, &input };
    for (TarEntry entry, again; tar_next(&in, &entry) == TAR_GOT_ENTRY;) {
        uint8_t header[TAR_MAX_HEADER];
        Writer out = writer_into(header, sizeof header);
        tar_put_header(&out, &entry);
        g_assert_false(out.overflowed);
        Reader written = reader_of(header, out.size);
        g_assert_cmpint(tar_next(&(TarIn){ take, &written }, &again), ==, TAR_GOT_ENTRY);
        g_assert_cmpstr(again.path, ==, entry.path);
        g_assert_cmpstr(again.link, ==, entry.link);
        g_assert_cmpmem(again.xattrs, again.xattrs_size, entry.xattrs, entry.xattrs_size);
    }
    return 0;
}
