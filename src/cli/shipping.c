#include "cli/shipping.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "cli/client.h"
#include "cli/image/transfer.h"
#include "cli/print.h"
#include "cli/report.h"
#include "crypto/cipher.h"
#include "crypto/digest.h"
#include "crypto/hex.h"
#include "image/reference.h"

#define KEY_FILE_MAX 1024
#define KEY_HEX_LENGTH ((size_t)2 * CIPHER_KEY_SIZE)
#define MAKE_ONE "Name the file that `kosa8 snapshot key FILE` made."

static bool run_key(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 1, 1, error))
        return false;
    const char *path = call->args[0];
    g_autoptr(Secret) key = cipher_key_new(error);
    g_autoptr(Secret) line = key ? secret_new(KEY_HEX_LENGTH + 1, error) : NULL;
    if (!line)
        return false;
    hex_encode((const uint8_t *)secret_bytes(key), CIPHER_KEY_SIZE, secret_bytes(line));
    secret_bytes(line)[KEY_HEX_LENGTH] = '\n';

    auto_fd fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        return fail(error, "key.exists", "%s exists already\nUse it, or choose another name.",
                    path);
    if (fd < 0 || !fd_write_all(fd, secret_bytes(line), secret_size(line), DEADLINE_NEVER) ||
        fsync(fd) < 0) {
        fail_errno(error, "cannot write %s", path);
        if (fd >= 0)
            unlink(path);
        return false;
    }
    print_line("Keep %s secret, and carry it to the host that will pull.", path);
    return true;
}

/* Its hex digits alone. The file may be a pipe, as from a password manager. */
static Secret *read_key(const char *path, GError **error)
{
    g_autoptr(Secret) text = secret_new(KEY_FILE_MAX, error);
    g_autoptr(Secret) bytes = text ? secret_new(CIPHER_KEY_SIZE, error) : NULL;
    if (!bytes)
        return NULL;
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    size_t size = 0;
    ssize_t more = fd < 0 ? -1 : 1;
    while (more > 0 && size < KEY_FILE_MAX) {
        more = fd_read_some(fd, secret_bytes(text) + size, KEY_FILE_MAX - size, DEADLINE_NEVER);
        size += (size_t)MAX(more, 0);
    }
    if (more < 0 && digest_is_hex(path))
        return fail_null(error, "encryption.required",
                         "--key-file was given a key, which others on this host may have "
                         "seen\nGive it the name of the key's file.");
    if (more < 0)
        return fail_null(error, "encryption.required", "cannot read the key %s: %s\n" MAKE_ONE,
                         path, g_strerror(errno));
    Reader digits = secret_strip_layout(text, size);
    if (more > 0 || !hex_decode(digits, (uint8_t *)secret_bytes(bytes), CIPHER_KEY_SIZE))
        return fail_null(error, "encryption.damaged",
                         "%s is not a snapshot's key, which is 64 hex digits\n" MAKE_ONE, path);
    return secret_from(digits.at, digits.left, error);
}

typedef struct {
    const char *key_file, *name;
    bool quiet;
} ShipOptions;

#define SHIP_OPTIONS(given)                                                                         \
    {                                                                                               \
        "key-file", 0, OPTION_TEXT, &(given).key_file, "FILE", "The key, from `kosa8 snapshot key`" \
    },                                                                                              \
    {                                                                                               \
        "quiet", 'q', OPTION_FLAG, &(given).quiet, NULL, "Show no progress"                         \
    }

static json_t *ship(const Invocation *call, const char *verb, const char *image,
                    const ShipOptions *given, GError **error)
{
    if (!given->key_file) {
        command_misused(call, error,
                        "name the key with --key-file; `kosa8 snapshot key` makes one");
        return NULL;
    }
    g_autoptr(Secret) key = read_key(given->key_file, error);
    g_autofree char *path = client_path("/v1/snapshots/%s/%s", given->name, verb);
    return key ? transfer_snapshot(path, image, key, given->quiet, error) : NULL;
}

static bool run_push(Invocation *call, GError **error)
{
    ShipOptions given = { 0 };
    const Option options[] = { SHIP_OPTIONS(given), { 0 } };
    if (!command_parse(call, options, 2, 2, error))
        return false;
    given.name = call->args[0];
    g_autoptr(json_t) pushed = ship(call, "push", call->args[1], &given, error);
    return report_result(call, pushed, "reference");
}

/* "team/dev:monday" gives "dev-monday". */
static char *name_after(const Reference *reference)
{
    g_autofree char *last = g_path_get_basename(reference->repository);
    bool tagged = reference->tag && !g_str_equal(reference->tag, "latest");
    return g_strjoin("-", last, tagged ? reference->tag : NULL, NULL);
}

static bool run_pull(Invocation *call, GError **error)
{
    ShipOptions given = { 0 };
    const Option options[] = {
        SHIP_OPTIONS(given),
        { "name", 0, OPTION_TEXT, &given.name, "SNAPSHOT",
          "Its name here (default: from the reference)" },
        { 0 },
    };
    g_autoptr(Reference) reference =
        command_parse(call, options, 1, 1, error) ? reference_parse(call->args[0], error) : NULL;
    if (!reference)
        return false;
    g_autofree char *usual = name_after(reference);
    given.name = given.name ? given.name : usual;
    g_autoptr(json_t) snapshot = ship(call, "pull", call->args[0], &given, error);
    return report_result(call, snapshot, "name");
}

const Command snapshot_key_command = {
    .name = "key",
    .summary = "Make a key for push and pull",
    .usage = "FILE",
    .example = "kosa8 snapshot key move.key",
    .run = run_key,
};

const Command snapshot_push_command = {
    .name = "push",
    .summary = "Encrypt a snapshot, and send it to a registry",
    .usage = "[OPTIONS] SNAPSHOT REF --key-file FILE",
    .example = "kosa8 snapshot push ready registry.example.test/team/ready --key-file move.key",
    .run = run_push,
    .reports = true,
    .gated = true,
};

const Command snapshot_pull_command = {
    .name = "pull",
    .summary = "Fetch a pushed snapshot, check it, and add it",
    .usage = "[OPTIONS] REF --key-file FILE",
    .example = "kosa8 snapshot pull registry.example.test/team/ready --key-file move.key",
    .run = run_pull,
    .reports = true,
};
