#include "evidence/package.h"

#include <errno.h>
#include <inttypes.h>

#include "base/fd.h"
#include "base/writer.h"

#define BLOCK_SIZE 512
#define NAME_SIZE 100
#define SIZE_AT 124
#define SIZE_DIGITS 11
#define CHECKSUM_AT 148
#define CHECKSUM_SIZE 8
#define CHECKSUM_DIGITS 6
#define PREFIX_AT 345
/* Other writers pad the end to 10 KiB. */
#define MAX_END_SIZE 16384
#define NAME_ALPHABET "abcdefghijklmnopqrstuvwxyz0123456789.-"

static const uint8_t zeros[MAX_END_SIZE];

static int compare_names(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

Package *package_new(void)
{
    return g_tree_new_full(compare_names, NULL, g_free, (GDestroyNotify)g_bytes_unref);
}

void package_add(Package *package, const char *name, GBytes *content)
{
    g_tree_insert(package, g_strdup(name), content);
}

GBytes *package_spell_json(const json_t *value)
{
    g_autofree char *text = json_canonical(value);
    return g_bytes_new_take(g_strconcat(text, "\n", NULL), strlen(text) + 1);
}

bool package_has(const Package *package, const char *name)
{
    return g_tree_lookup((Package *)package, name) != NULL;
}

Reader package_file(const Package *package, const char *name)
{
    GBytes *content = g_tree_lookup((Package *)package, name);
    return content && g_bytes_get_size(content)
               ? reader_of(g_bytes_get_data(content, NULL), g_bytes_get_size(content))
               : reader_of("", 0);
}

json_t *package_json(const Package *package, const char *name)
{
    Reader text = package_file(package, name);
    g_autoptr(json_t) value = json_parse(text.at, text.left, NULL);
    return json_is_object(value) ? g_steal_pointer(&value) : NULL;
}

typedef struct {
    uint64_t files, size, small_size;
} Tally;

static bool count_file(Tally *tally, const char *name, uint64_t size, GError **error)
{
    bool small = !g_str_equal(name, PACKAGE_ENTRIES) && !g_str_equal(name, PACKAGE_LEAVES);
    tally->size += size;
    tally->small_size += small ? size : 0;
    const char *limit = NULL;
    if (++tally->files > PACKAGE_MAX_FILES)
        limit = G_STRINGIFY(PACKAGE_MAX_FILES) " files";
    else if (small && size > PACKAGE_MAX_SMALL_FILE)
        limit = "4 MiB for one file";
    else if (tally->small_size > PACKAGE_MAX_SMALL_FILES)
        limit = "64 MiB besides the log";
    else if (tally->size > PACKAGE_MAX_SIZE)
        limit = "1 GiB";
    return !limit || fail(error, "evidence.too_large",
                          "%s takes the package past the limit of %s\n"
                          "Export less at a time, with --since and --until.",
                          name, limit);
}

bool package_check_limits(const Package *package, GError **error)
{
    Tally tally = { 0 };
    for (GTreeNode *node = g_tree_node_first((Package *)package); node;
         node = g_tree_node_next(node))
        if (!count_file(&tally, g_tree_node_key(node), g_bytes_get_size(g_tree_node_value(node)),
                        error))
            return false;
    return true;
}

static bool refuse(GError **error, const char *problem)
{
    return fail(error, "evidence.damaged",
                "this is not a usable evidence package: %s\nGet an unchanged copy of the file "
                "that `kosa8 evidence export` wrote.",
                problem);
}

static bool read_exactly(int fd, void *bytes, size_t size, GError **error)
{
    return fd_read_all(fd, bytes, size, DEADLINE_NEVER) ||
           (errno == ENODATA ? refuse(error, "it ends early")
                             : fail_errno(error, "cannot read the package"));
}

static uint64_t checksum_of(const uint8_t header[static BLOCK_SIZE])
{
    uint64_t sum = 0;
    for (size_t i = 0; i < BLOCK_SIZE; i++)
        sum += i >= CHECKSUM_AT && i < CHECKSUM_AT + CHECKSUM_SIZE ? ' ' : header[i];
    return sum;
}

/* That many digits and a NUL. */
static bool take_octal(Reader *field, size_t digits, uint64_t *ret)
{
    uint8_t byte;
    for (*ret = 0; digits--; *ret = *ret * 8 + (byte - '0'))
        if (!reader_u8(field, &byte) || byte < '0' || byte > '7')
            return false;
    return reader_u8(field, &byte) && byte == 0;
}

static bool parse_header(const uint8_t header[static BLOCK_SIZE], char name[static NAME_SIZE],
                         uint64_t *ret_size, GError **error)
{
    Reader rest = reader_of(header, BLOCK_SIZE), field, text;
    uint64_t checksum;
    if (!reader_take(&rest, NAME_SIZE, &field) || !reader_skip(&rest, SIZE_AT - NAME_SIZE) ||
        !take_octal(&rest, SIZE_DIGITS, ret_size) || !reader_skip(&rest, SIZE_DIGITS + 1) ||
        !take_octal(&rest, CHECKSUM_DIGITS, &checksum) || !reader_literal(&rest, " ") ||
        checksum != checksum_of(header))
        return refuse(error, "a header is not that of an uncompressed tar archive");
    if (!reader_literal(&rest, "0"))
        return refuse(error, "it holds a link, a folder or something else that is no plain file");
    if (header[PREFIX_AT] || !reader_until(&field, 0, &text) ||
        !reader_to_string(text, name, NAME_SIZE) || !g_ascii_isalnum(name[0]) ||
        name[strspn(name, NAME_ALPHABET)])
        return refuse(error, "a file's name has a path or an unexpected character");
    return true;
}

static size_t padding_after(uint64_t size)
{
    return (BLOCK_SIZE - size % BLOCK_SIZE) % BLOCK_SIZE;
}

static bool read_file(int fd, Package *package, const char *name, size_t size, GError **error)
{
    if (package_has(package, name))
        return refuse(error, "it holds two files of one name");
    /* Pages are touched only as bytes arrive, so a header's claim costs nothing. */
    g_autofree uint8_t *content = g_try_malloc(size + 1);
    if (!content)
        return fail(error, "evidence.too_large", "there is not enough memory to hold %s", name);
    uint8_t padding[BLOCK_SIZE];
    if (!read_exactly(fd, content, size, error) ||
        !read_exactly(fd, padding, padding_after(size), error))
        return false;
    package_add(package, name, g_bytes_new_take(g_steal_pointer(&content), size));
    return memcmp(padding, zeros, padding_after(size)) == 0 ||
           refuse(error, "there are bytes between its files");
}

/* After the first block of zeros. */
static bool read_end(int fd, GError **error)
{
    uint8_t block[BLOCK_SIZE];
    size_t total = BLOCK_SIZE;
    for (ssize_t size; (size = fd_read_some(fd, block, sizeof block, DEADLINE_NEVER)) != 0;) {
        if (size < 0)
            return fail_errno(error, "cannot read the package");
        total += (size_t)size;
        if (total > MAX_END_SIZE || memcmp(block, zeros, (size_t)size) != 0)
            return refuse(error, "it goes on past its end");
    }
    return (total >= PACKAGE_END_SIZE && total % BLOCK_SIZE == 0) || refuse(error, "it ends early");
}

Package *package_read(int fd, GError **error)
{
    g_autoptr(Package) package = package_new();
    for (Tally tally = { 0 };;) {
        uint8_t header[BLOCK_SIZE];
        char name[NAME_SIZE] = "";
        uint64_t size = 0;
        if (!read_exactly(fd, header, sizeof header, error))
            return NULL;
        if (memcmp(header, zeros, sizeof header) == 0)
            return read_end(fd, error) ? g_steal_pointer(&package) : NULL;
        if (!parse_header(header, name, &size, error) || !count_file(&tally, name, size, error) ||
            !read_file(fd, package, name, size, error))
            return NULL;
    }
}

static void spell_header(const char *name, uint64_t size, uint8_t header[static BLOCK_SIZE])
{
    /* Mode, owner, group, size, time, checksum and type. */
    g_autofree char *numbers =
        g_strdup_printf("0000644|0000000|0000000|%011" PRIo64 "|%011" PRIo64 "|        0", size,
                        (uint64_t)(g_get_real_time() / G_USEC_PER_SEC));
    size_t length = strlen(numbers);
    memset(header, 0, BLOCK_SIZE);
    Writer out = writer_into(header, BLOCK_SIZE);
    writer_bytes(&out, name, strlen(name));
    writer_bytes(&out, zeros, NAME_SIZE - out.size);
    writer_bytes(&out, g_strdelimit(numbers, "|", '\0'), length);
    writer_bytes(&out, zeros, NAME_SIZE);
    writer_bytes(&out, "ustar", sizeof "ustar");
    writer_bytes(&out, "00", 2);
    g_snprintf((char *)header + CHECKSUM_AT, CHECKSUM_DIGITS + 1, "%06" PRIo64,
               checksum_of(header));
}

bool package_write(const Package *package, PackageSink *sink, void *context, GError **error)
{
    for (GTreeNode *node = g_tree_node_first((Package *)package); node;
         node = g_tree_node_next(node)) {
        Reader content = package_file(package, g_tree_node_key(node));
        size_t padding = padding_after(content.left);
        uint8_t header[BLOCK_SIZE];
        spell_header(g_tree_node_key(node), content.left, header);
        if (!sink(context, header, sizeof header, error) ||
            (content.left && !sink(context, content.at, content.left, error)) ||
            (padding && !sink(context, zeros, padding, error)))
            return false;
    }
    return sink(context, zeros, PACKAGE_END_SIZE, error);
}
