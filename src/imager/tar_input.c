#include "imager/tar_input.h"

#include <unistd.h>

#include "crypto/digest.h"
#include "image/oci.h"

#define BLOCK_SIZE 131072

/* Two readers, so that we see the bytes between the decompressor and the parser. */
struct TarInput {
    struct archive *stream, *tar;
    bool empty, exhausted, broken;
    uint64_t *budget;
    Digest *digest;
    uint8_t block[BLOCK_SIZE];
};

static bool spend(TarInput *input, uint64_t size)
{
    input->exhausted |= size > *input->budget;
    *input->budget -= input->exhausted ? 0 : size;
    return !input->exhausted;
}

static la_ssize_t read_block(struct archive *tar, void *context, const void **ret)
{
    TarInput *input = context;
    la_ssize_t size =
        input->empty ? 0 : archive_read_data(input->stream, input->block, sizeof input->block);
    input->broken |= size < 0;
    if (size < 0 || !spend(input, (uint64_t)size))
        return -1;
    digest_add(input->digest, input->block, (size_t)size);
    *ret = input->block;
    return size;
}

static bool explain(const TarInput *input, GError **error)
{
    if (input->exhausted)
        return fail(error, "image.too_large",
                    "the image unpacks to more than 1 GiB and 100 times its size, or to more than "
                    "128 GiB\nLook for a huge or sparse file in it.");
    const char *reason = archive_error_string(input->broken ? input->stream : input->tar);
    return fail(error, "image.damaged",
                "an archive or a layer is not a whole tar file, plain or in gzip or zstd: "
                "%.200s\nSave or build the image again.",
                reason ? reason : "it is malformed");
}

TarInput *tar_input_open(int fd, uint64_t *budget, GError **error)
{
    g_autoptr(TarInput) input = g_new0(TarInput, 1);
    input->budget = budget;
    input->digest = digest_new();
    input->stream = archive_read_new();
    input->tar = archive_read_new();
    archive_read_support_filter_gzip(input->stream);
    archive_read_support_filter_zstd(input->stream);
    archive_read_support_format_raw(input->stream);
    archive_read_support_format_empty(input->stream);
    archive_read_support_format_tar(input->tar);
    archive_read_support_format_empty(input->tar);

    struct archive_entry *whole;
    int status = lseek(fd, 0, SEEK_SET) == 0 ? archive_read_open_fd(input->stream, fd, BLOCK_SIZE)
                                             : ARCHIVE_FATAL;
    if (status == ARCHIVE_OK)
        status = archive_read_next_header(input->stream, &whole);
    input->empty = status == ARCHIVE_EOF;
    input->broken = status != ARCHIVE_OK && !input->empty;
    if (!input->broken &&
        archive_read_open(input->tar, input, NULL, read_block, NULL) == ARCHIVE_OK)
        return g_steal_pointer(&input);
    explain(input, error);
    return NULL;
}

void tar_input_free(TarInput *input)
{
    if (!input)
        return;
    archive_read_free(input->tar);
    archive_read_free(input->stream);
    digest_free(input->digest);
    g_free(input);
}

bool tar_input_next(TarInput *input, struct archive_entry **ret, GError **error)
{
    int status = archive_read_next_header(input->tar, ret);
    if (status == ARCHIVE_EOF) {
        *ret = NULL;
        return true;
    }
    /* In the C locale, a name beyond ASCII is kept byte for byte, with a warning. */
    if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || !archive_entry_pathname(*ret) ||
        archive_entry_size(*ret) < 0)
        return explain(input, error);
    /* The holes of a sparse file take no room in the archive. */
    return archive_entry_sparse_count(*ret) == 0 ||
           spend(input, (uint64_t)archive_entry_size(*ret)) || explain(input, error);
}

ssize_t tar_input_read(TarInput *input, void *bytes, size_t capacity, GError **error)
{
    la_ssize_t size = archive_read_data(input->tar, bytes, capacity);
    return size >= 0 || explain(input, error) ? size : -1;
}

char *tar_input_finish(TarInput *input, GError **error)
{
    const void *block;
    la_ssize_t size;
    while ((size = read_block(input->tar, input, &block)) > 0)
        continue;
    g_autofree char *hex = digest_finish_hex(input->digest);
    return size == 0 || explain(input, error) ? g_strconcat(OCI_DIGEST_PREFIX, hex, NULL) : NULL;
}
