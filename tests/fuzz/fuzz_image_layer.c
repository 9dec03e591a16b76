/* A hostile layer, applied twice. Whatever is accepted must come out with plain paths. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "imager/flatten.h"
#include "imager/tar_input.h"

#define FIRST_LAYER 500
#define LIMIT (1 << 20)

static void check_output(int fd)
{
    uint64_t budget = UINT64_MAX;
    g_autoptr(TarInput) input = tar_input_open(fd, &budget, NULL);
    g_assert_nonnull(input);
    for (struct archive_entry *entry; tar_input_next(input, &entry, NULL) && entry;) {
        g_autofree char *path = g_strconcat(archive_entry_pathname(entry), "/", NULL);
        g_assert_true(g_str_has_prefix(path, "./"));
        g_assert_null(strstr(path, "/../"));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_fd input = memfd_create("layer", 0);
    auto_fd output = memfd_create("flat", 0);
    g_assert_true(fd_write_all(input, data, size, DEADLINE_NEVER));
    auto_fd lower = dup2(input, FIRST_LAYER);
    auto_fd upper = dup2(input, FIRST_LAYER + 1);
    g_assert_cmpint(upper, ==, lower + 1);
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) diff_ids = flatten(&(Flattening){ lower, 2, LIMIT, output }, &error);
    g_assert_true(!diff_ids != !error);
    if (diff_ids)
        check_output(output);
    return 0;
}
