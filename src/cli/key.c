#include "cli/key.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "crypto/key_card.h"

#define PASSPHRASE_VARIABLE "KOSA8_KEY_PASSPHRASE"
#define PASSPHRASE_CAPACITY 1024

/* OpenSSL stops the echo only after it has prompted, which is too late for a quick paste. */
static bool read_unseen(const char *prompt, bool twice, char *ret, size_t capacity)
{
    auto_fd controlling = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
    int terminal = controlling >= 0 ? controlling : STDIN_FILENO;
    struct termios usual;
    bool known = tcgetattr(terminal, &usual) == 0;
    if (known) {
        struct termios quiet = usual;
        quiet.c_lflag &= ~(tcflag_t)ECHO;
        tcsetattr(terminal, TCSANOW, &quiet);
    }
    bool read = EVP_read_pw_string(ret, (int)capacity - 1, prompt, twice) == 0;
    if (known)
        tcsetattr(terminal, TCSANOW, &usual);
    return read;
}

static bool get_passphrase(const char *path, bool twice, char *ret, size_t capacity, GError **error)
{
    const char *given = getenv(PASSPHRASE_VARIABLE);
    if (given)
        return g_strlcpy(ret, given, capacity) < capacity ||
               fail(error, "passphrase.too_large", PASSPHRASE_VARIABLE " is over %zu bytes",
                    capacity - 1);
    if (!can_confirm())
        return fail(error, "passphrase.required",
                    "%s needs a passphrase or PIN, and there is no terminal to ask at\n"
                    "Set " PASSPHRASE_VARIABLE ".",
                    path);

    g_autofree char *name = text_escape(path, -1);
    g_autofree char *prompt =
        g_strdup_printf("%s for %s: ", twice ? "Passphrase" : "Passphrase or PIN", name);
    return read_unseen(prompt, twice, ret, capacity) ||
           fail(error, "passphrase.required", "%s\nTry again.",
                twice ? "the same passphrase was not typed twice" : "no passphrase was typed");
}

static bool ask_once(const char *path, char *ret, size_t capacity, GError **error)
{
    return get_passphrase(path, false, ret, capacity, error);
}

Key *cli_open_private_key(const char *path, GError **error)
{
    return key_is_card_uri(path) ? key_open_card(path, ask_once, error)
                                 : key_load_private(path, ask_once, error);
}

static bool save_with_passphrase(const Key *key, const char *path, GError **error)
{
    char passphrase[PASSPHRASE_CAPACITY] = "";
    bool saved = get_passphrase(path, true, passphrase, sizeof passphrase, error) &&
                 (passphrase[0] || fail(error, "passphrase.invalid",
                                        "the passphrase is empty\n"
                                        "Give one, or leave out --passphrase.")) &&
                 key_save(key, path, passphrase, error);
    OPENSSL_cleanse(passphrase, sizeof passphrase);
    return saved;
}

static void show_key(const Key *key, const char *path, bool as_json)
{
    g_autofree char *private_path = g_utf8_make_valid(path, -1);
    g_autofree char *public_path = g_strconcat(private_path, ".pub", NULL);
    if (as_json) {
        g_autoptr(json_t) result =
            json_pack("{ss ss ss ss}", "id", key_id(key), "type", key_type_name(key), "private",
                      private_path, "public", public_path);
        print_json(result);
        return;
    }
    print_line("Made the %s key %s", key_type_name(key), key_id(key));
    print_line("Keep %s secret. Share %s.", private_path, public_path);
}

static bool run_new(Invocation *call, GError **error)
{
    const char *type_name = "ed25519";
    bool encrypted = false;
    const Option options[] = {
        { "type", 0, OPTION_TEXT, &type_name, "TYPE", "ed25519 (the default), p256 or p384" },
        { "passphrase", 0, OPTION_FLAG, &encrypted, NULL,
          "Encrypt the key; asks, or reads $" PASSPHRASE_VARIABLE },
        { 0 },
    };
    KeyType type;
    if (!command_parse(call, options, 1, 1, error) || !key_type_parse(type_name, &type, error))
        return false;
    const char *path = call->args[0];
    if (!*path || g_str_has_suffix(path, "/"))
        return command_misused(call, error, "'%s' is not the name of a file", path);

    g_autoptr(Key) key = key_generate(type, error);
    if (!key ||
        !(encrypted ? save_with_passphrase(key, path, error) : key_save(key, path, NULL, error)))
        return false;
    show_key(key, path, call->json);
    return true;
}

static const Command new_command = {
    .name = "new",
    .summary = "Make a signing key, as the PEM files FILE and FILE.pub",
    .usage = "[OPTIONS] FILE",
    .example = "kosa8 key new team.key --type p256",
    .run = run_new,
    .reports = true,
};

static bool run_show(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 1, 1, error))
        return false;
    const char *name = call->args[0];
    g_autoptr(Key) key = g_str_has_suffix(name, ".pub") && !key_is_card_uri(name)
                             ? key_load_public(name, error)
                             : cli_open_private_key(name, error);
    if (!key)
        return false;
    g_autofree char *pem = key_public_pem(key);
    g_autoptr(json_t) result =
        json_pack("{ss ss ss}", "id", key_id(key), "type", key_type_name(key), "public_key", pem);
    if (call->json) {
        print_json(result);
        return true;
    }
    print_notice("the %s key %s", key_type_name(key), key_id(key));
    fputs(pem, stdout);
    return true;
}

static const Command show_command = {
    .name = "show",
    .summary = "Print a key's ID and public half, from a file or a smart card",
    .usage = "[OPTIONS] KEY",
    .example = "kosa8 key show 'pkcs11:token=my-card;object=signing' > card.pub",
    .run = run_show,
    .reports = true,
};

const Command key_command = {
    .name = "key",
    .summary = "Make and show signing keys",
    .usage = "COMMAND",
    .example = "kosa8 key new team.key",
    .subcommands = (const Command *const[]){ &new_command, &show_command, NULL },
};
