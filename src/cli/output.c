#include "cli/output.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"

bool output_to_path(const char *path, OutputWriter *write, void *context, GError **error)
{
    struct stat status;
    bool special = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    g_autofree char *partial = g_strconcat(path, ".partial-XXXXXX", NULL);
    auto_fd fd = special ? open(path, O_WRONLY | O_CLOEXEC)
                         : g_mkstemp_full(partial, O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(error, "cannot write %s", path);
    if (special)
        return write(fd, context, error);
    bool done = write(fd, context, error) && ((fsync(fd) == 0 && rename(partial, path) == 0) ||
                                              fail_errno(error, "cannot write %s", path));
    if (!done)
        unlink(partial);
    return done;
}
