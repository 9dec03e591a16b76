#include "channel/wire/tar.h"

#include <errno.h>
#include <stdio.h>

#define NAME_SIZE 100
#define PREFIX_SIZE 155
#define CHECKSUM_AT 148
#define CHECKSUM_SIZE 8
#define LONG_PATH 'L'
#define LONG_LINK 'K'
#define PAX_LOCAL 'x'
#define PAX_GLOBAL 'g'
#define XATTR_KEY "SCHILY.xattr."
#define MAX_EXTENSIONS 8

const uint8_t tar_zeros[2 * TAR_BLOCK];

size_t tar_padding(uint64_t size)
{
    return (size_t)(-size % TAR_BLOCK);
}

static uint64_t checksum_of(const uint8_t block[static TAR_BLOCK])
{
    uint64_t sum = 0;
    for (size_t i = 0; i < TAR_BLOCK; i++)
        sum += i >= CHECKSUM_AT && i < CHECKSUM_AT + CHECKSUM_SIZE ? ' ' : block[i];
    return sum;
}

static bool parse_digits(Reader digits, unsigned base, uint64_t *ret)
{
    uint64_t value = 0;
    for (uint8_t c; reader_u8(&digits, &c) && c != '\0' && c != ' ';) {
        if (c < '0' || c >= '0' + base || value > (uint64_t)INT64_MAX / base - 1)
            return false;
        value = value * base + (c - '0');
    }
    *ret = value;
    return true;
}

/* Octal, or after a set high bit, binary. A negative one, a time before 1970, counts as 0. */
static bool take_number(Reader *block, size_t width, uint64_t *ret)
{
    Reader field;
    if (!reader_take(block, width, &field))
        return false;
    *ret = 0;
    if (reader_literal(&field, "\xff"))
        return true;
    if (reader_literal(&field, "\x80"))
        return reader_skip(&field, field.left - 7) && reader_number(&field, 7, ret);
    while (reader_literal(&field, " "))
        continue;
    return parse_digits(field, 8, ret);
}

static bool take_text(Reader *block, size_t width, char *ret, size_t capacity)
{
    Reader field, text;
    if (!reader_take(block, width, &field))
        return false;
    return reader_to_string(reader_until(&field, '\0', &text) ? text : field, ret, capacity);
}

static bool parse_header(const uint8_t bytes[static TAR_BLOCK], TarEntry *ret)
{
    Reader block = reader_of(bytes, TAR_BLOCK), magic;
    char name[NAME_SIZE + 1], prefix[PREFIX_SIZE + 1];
    uint64_t checksum;
    if (!take_text(&block, NAME_SIZE, name, sizeof name) || !take_number(&block, 8, &ret->mode) ||
        !take_number(&block, 8, &ret->uid) || !take_number(&block, 8, &ret->gid) ||
        !take_number(&block, 12, &ret->size) || !take_number(&block, 12, &ret->mtime) ||
        !take_number(&block, CHECKSUM_SIZE, &checksum) || !reader_u8(&block, &ret->type) ||
        !take_text(&block, NAME_SIZE, ret->link, sizeof ret->link) ||
        !reader_take(&block, 8, &magic) || !reader_skip(&block, 64) ||
        !take_number(&block, 8, &ret->major) || !take_number(&block, 8, &ret->minor) ||
        !take_text(&block, PREFIX_SIZE, prefix, sizeof prefix))
        return false;
    /* GNU's format, whose magic has a space, keeps other things where the prefix would be. */
    bool prefixed = *prefix && !reader_literal(&magic, "ustar ");
    (void)snprintf(ret->path, sizeof ret->path, "%s%s%s", prefixed ? prefix : "",
                   prefixed ? "/" : "", name);
    ret->mode &= 07777;
    return checksum == checksum_of(bytes);
}

/* Each record is "LENGTH KEY=VALUE\n", where the length counts all of it. */
static bool take_pax_record(Reader *records, Reader *ret_key, Reader *ret_value)
{
    Reader peek = *records, digits, record;
    uint64_t length;
    return reader_until(&peek, ' ', &digits) && parse_digits(digits, 10, &length) &&
           reader_take(records, length, &record) && reader_skip(&record, digits.left + 1) &&
           reader_until(&record, '=', ret_key) && reader_take(&record, record.left - 1, ret_value);
}

bool tar_next_xattr(Reader *xattrs, Reader *ret_name, Reader *ret_value)
{
    return take_pax_record(xattrs, ret_name, ret_value) && reader_literal(ret_name, XATTR_KEY);
}

bool tar_add_xattr(TarEntry *entry, Reader name, Reader value)
{
    char length[24];
    size_t rest = strlen(" " XATTR_KEY "=\n") + name.left + value.left, digits = 1;
    while ((size_t)snprintf(length, sizeof length, "%zu", rest + digits) > digits)
        digits++;
    Writer out = { entry->xattrs, sizeof entry->xattrs, entry->xattrs_size };
    writer_bytes(&out, length, digits);
    writer_bytes(&out, " " XATTR_KEY, strlen(" " XATTR_KEY));
    writer_bytes(&out, name.at, name.left);
    writer_bytes(&out, "=", 1);
    writer_bytes(&out, value.at, value.left);
    writer_bytes(&out, "\n", 1);
    if (!out.overflowed)
        entry->xattrs_size = out.size;
    return !out.overflowed;
}

/* `overrides` gathers what extensions say about the next real entry. */
static bool apply_pax_record(Reader key, Reader value, TarEntry *overrides)
{
    if (reader_equals(key, "path"))
        return reader_to_string(value, overrides->path, sizeof overrides->path);
    if (reader_equals(key, "linkpath"))
        return reader_to_string(value, overrides->link, sizeof overrides->link);
    if (reader_literal(&key, XATTR_KEY))
        return tar_add_xattr(overrides, key, value);
    uint64_t *number = reader_equals(key, "size")  ? &overrides->size
                       : reader_equals(key, "uid") ? &overrides->uid
                       : reader_equals(key, "gid") ? &overrides->gid
                                                   : NULL;
    return number ? parse_digits(value, 10, number) : !reader_literal(&key, "GNU.sparse.");
}

static bool parse_pax(Reader records, TarEntry *overrides)
{
    for (Reader key, value; records.left;)
        if (!take_pax_record(&records, &key, &value) || !apply_pax_record(key, value, overrides))
            return false;
    return true;
}

bool tar_read(TarIn *in, void *bytes, size_t size)
{
    if (size > in->left || !in->source(in->context, bytes, size))
        return false;
    in->left -= size;
    return true;
}

static bool read_extension(TarIn *in, uint8_t type, TarEntry *overrides)
{
    uint8_t bytes[TAR_MAX_EXTENSION];
    if (in->left > sizeof bytes)
        return false;
    Reader text = reader_of(bytes, in->left);
    if (!tar_read(in, bytes, text.left))
        return false;
    if (type == PAX_LOCAL || type == PAX_GLOBAL)
        return type == PAX_GLOBAL || parse_pax(text, overrides);
    return take_text(&text, text.left, type == LONG_PATH ? overrides->path : overrides->link,
                     TAR_PATH_SIZE);
}

static bool skip_rest(TarIn *in)
{
    uint8_t bytes[16 * TAR_BLOCK];
    in->left += in->padding;
    in->padding = 0;
    while (in->left)
        if (!tar_read(in, bytes, in->left < sizeof bytes ? in->left : sizeof bytes))
            return false;
    return true;
}

static void expect_content(TarIn *in, uint64_t size)
{
    in->left = size;
    in->padding = tar_padding(size);
}

static TarEvent complete(TarIn *in, const TarEntry *overrides, TarEntry *entry)
{
    if (*overrides->path)
        memcpy(entry->path, overrides->path, sizeof entry->path);
    if (*overrides->link)
        memcpy(entry->link, overrides->link, sizeof entry->link);
    memcpy(entry->xattrs, overrides->xattrs, overrides->xattrs_size);
    entry->xattrs_size = overrides->xattrs_size;
    entry->size = overrides->size == UINT64_MAX ? entry->size : overrides->size;
    entry->uid = overrides->uid == UINT64_MAX ? entry->uid : overrides->uid;
    entry->gid = overrides->gid == UINT64_MAX ? entry->gid : overrides->gid;
    if (entry->type == '\0' || entry->type == '7')
        entry->type = TAR_FILE;
    if (entry->type != TAR_FILE)
        entry->size = 0;
    expect_content(in, entry->size);
    return entry->type >= TAR_FILE && entry->type <= TAR_FIFO && *entry->path ? TAR_GOT_ENTRY
                                                                              : TAR_BROKEN;
}

TarEvent tar_next(TarIn *in, TarEntry *ret)
{
    TarEntry overrides = { .size = UINT64_MAX, .uid = UINT64_MAX, .gid = UINT64_MAX };
    for (unsigned extensions = 0; extensions <= MAX_EXTENSIONS; extensions++) {
        uint8_t block[TAR_BLOCK];
        if (!skip_rest(in))
            break;
        /* Some writers leave out the closing zeros. */
        if (!in->source(in->context, block, 1))
            return errno == ENODATA && extensions == 0 ? TAR_GOT_END : TAR_BROKEN;
        if (!in->source(in->context, block + 1, sizeof block - 1))
            break;
        if (memcmp(block, tar_zeros, sizeof block) == 0)
            return TAR_GOT_END;
        if (!parse_header(block, ret))
            break;
        if (ret->type != LONG_PATH && ret->type != LONG_LINK && ret->type != PAX_LOCAL &&
            ret->type != PAX_GLOBAL)
            return complete(in, &overrides, ret);
        expect_content(in, ret->size);
        if (!read_extension(in, ret->type, &overrides))
            break;
    }
    return TAR_BROKEN;
}

static void put_text(Writer *block, size_t width, const char *text)
{
    size_t length = strnlen(text, width);
    writer_bytes(block, text, length);
    writer_bytes(block, tar_zeros, width - length);
}

static void put_number(Writer *block, size_t width, uint64_t value)
{
    char digits[24];
    int length =
        snprintf(digits, sizeof digits, "%0*llo", (int)width - 1, (unsigned long long)value);
    if ((size_t)length < width) {
        put_text(block, width, digits);
        return;
    }
    put_text(block, width - 7, "\x80");
    writer_number(block, 7, value & (UINT64_MAX >> 8));
}

static void put_block(Writer *out, const TarEntry *entry)
{
    uint8_t bytes[TAR_BLOCK] = { 0 };
    Writer block = writer_into(bytes, sizeof bytes);
    put_text(&block, NAME_SIZE, entry->path);
    put_number(&block, 8, entry->mode);
    put_number(&block, 8, entry->uid);
    put_number(&block, 8, entry->gid);
    put_number(&block, 12, entry->size);
    put_number(&block, 12, entry->mtime);
    put_text(&block, CHECKSUM_SIZE, "");
    writer_number(&block, 1, entry->type);
    put_text(&block, NAME_SIZE, entry->link);
    put_text(&block, 8 + 64, "ustar  ");
    put_number(&block, 8, entry->major);
    put_number(&block, 8, entry->minor);
    (void)snprintf((char *)bytes + CHECKSUM_AT, CHECKSUM_SIZE, "%06o",
                   (unsigned)checksum_of(bytes) & 0777777);
    writer_bytes(out, bytes, sizeof bytes);
}

static void put_extension(Writer *out, uint8_t type, const void *bytes, size_t size)
{
    put_block(out, &(TarEntry){ .path = "././@LongLink", .type = type, .size = size });
    writer_bytes(out, bytes, size);
    writer_bytes(out, tar_zeros, tar_padding(size));
}

void tar_put_header(Writer *out, const TarEntry *entry)
{
    if (entry->xattrs_size)
        put_extension(out, PAX_LOCAL, entry->xattrs, entry->xattrs_size);
    if (strlen(entry->path) >= NAME_SIZE)
        put_extension(out, LONG_PATH, entry->path, strlen(entry->path) + 1);
    if (strlen(entry->link) >= NAME_SIZE)
        put_extension(out, LONG_LINK, entry->link, strlen(entry->link) + 1);
    put_block(out, entry);
}
