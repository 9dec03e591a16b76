/* evidence.c - `kosa8 evidence`. Only `export` needs the daemon or its state. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/secret.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/confined.h"
#include "cli/key.h"
#include "cli/output.h"
#include "cli/print.h"
#include "cli/report.h"
#include "evidence/export.h"
#include "evidence/report.h"

static bool write_part(void *fd, const void *bytes, size_t size, GError **error)
{
    return fd_write_all(*(int *)fd, bytes, size, DEADLINE_NEVER) ||
           fail_errno(error, "cannot write the output");
}

static bool write_package(int fd, void *package, GError **error)
{
    return package_write(package, write_part, &fd, error);
}

static Package *fetch_package(const json_t *args, GError **error)
{
    auto_fd fd = memfd_create("kosa8-evidence", MFD_CLOEXEC);
    if (fd < 0)
        return fail_errno_null(error, "cannot make room for the package");
    return client_fetch_file("/v1/evidence", args, fd, error) && lseek(fd, 0, SEEK_SET) == 0
               ? package_read(fd, error)
               : NULL;
}

static void show_export(const Invocation *call, const Evidence *evidence, const char *output,
                        const char *key_path)
{
    g_autofree char *home = paths_home();
    g_autofree char *host_key = g_build_filename(home, EVIDENCE_KEY_PATH ".pub", NULL);
    bool is_here = access(host_key, R_OK) == 0;
    if (call->json) {
        g_autoptr(json_t) result =
            json_pack("{sI sI ss so?}", "first", (json_int_t)evidence->first, "last",
                      (json_int_t)evidence->last, "host_key", key_id(evidence->host_key),
                      "host_key_file", is_here ? json_string(host_key) : NULL);
        print_json(result);
        return;
    }
    print_line("Wrote entries %" PRIu64 " to %" PRIu64 " to %s, signed by the host's key %.16s.",
               evidence->first, evidence->last, output, key_id(evidence->host_key));
    if (key_path)
        print_line("Give the assessor your public key separately, for `evidence verify --trust`.");
    else if (is_here)
        print_line("Give the assessor %s separately, for `evidence verify --trust`.", host_key);
}

static bool run_export(Invocation *call, GError **error)
{
    const char *output = NULL, *sandbox = NULL, *since = NULL, *until = NULL, *key_path = NULL;
    const Option options[] = {
        { "output", 'o', OPTION_TEXT, &output, "FILE", "Where to write the package" },
        { "sandbox", 0, OPTION_TEXT, &sandbox, "NAME", "Cover this sandbox and its clones" },
        { "since", 0, OPTION_TEXT, &since, "TIME", "From this time or date, or this long ago" },
        { "until", 0, OPTION_TEXT, &until, "TIME", "Up to, and without, this time" },
        { "key", 0, OPTION_TEXT, &key_path, "KEY", "Sign it yourself, as well as the host" },
        { 0 },
    };
    if (!command_parse(call, options, 0, 1, error))
        return false;
    if (!output)
        return command_misused(call, error, "say where to write it, with -o FILE");
    if (sandbox && call->args[0])
        return command_misused(call, error, "the sandbox is named twice");
    g_autoptr(Key) key = key_path ? cli_open_private_key(key_path, error) : NULL;
    g_autofree char *pem = key ? key_public_pem(key) : NULL;
    g_autoptr(json_t) args = json_object();
    if ((key_path && !key) ||
        !args_set_text(args, "sandbox", sandbox ? sandbox : call->args[0], error) ||
        !args_set_text(args, "since", since, error) ||
        !args_set_text(args, "until", until, error) || !args_set_text(args, "signer", pem, error))
        return false;

    g_autoptr(Package) package = fetch_package(args, error);
    if (!package || (key && !evidence_sign(package, key, PACKAGE_SIGNER_SIGNATURE, error)) ||
        !output_to_path(output, write_package, package, error))
        return false;
    /* Better to learn of a flaw now than from the assessor. The file stays, as evidence of it. */
    g_autoptr(Evidence) evidence = evidence_new(package, &(EvidenceTrust){ 0 });
    if (!evidence_verify(evidence, error)) {
        g_prefix_error(error, "the package was written, but does not verify: ");
        return false;
    }
    show_export(call, evidence, output, key_path);
    return true;
}

/* What `verify` and `report` share. */
typedef struct {
    const Invocation *call;
    const char *trust_path, *audit_key_path, *against_path, *output;
    bool no_trust;
    Key *trusted;
    AuditKey *audit_key;
    AuditCheckpoint against;
    int package_fd, page_fd;
} Check;

static void check_clear(Check *check)
{
    key_free(check->trusted);
    g_clear_pointer(&check->audit_key, audit_key_free);
    fd_close(&check->package_fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Check, check_clear)

static int open_input(const char *path, GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        fail_errno(error, "cannot read %s\nCheck the path.", path);
    return fd;
}

/* A copy that comes back from escrow may have other white space, and a byte order mark. */
static AuditKey *load_audit_key(const char *path, GError **error)
{
    auto_fd file = open_input(path, error);
    g_autoptr(Secret) text = file < 0 ? NULL : secret_new(SECRET_MAX_SIZE, error);
    if (!text)
        return NULL;
    ssize_t size = fd_read_some(file, secret_bytes(text), SECRET_MAX_SIZE, DEADLINE_NEVER);
    Reader bare = secret_strip_layout(text, (size_t)MAX(size, 0));
    auto_fd copy = memfd_create("kosa8-audit-key", MFD_CLOEXEC);
    if (size < 0 || !fd_write_all(copy, bare.at, bare.left, DEADLINE_NEVER) ||
        !fd_write_all(copy, "\n", 1, DEADLINE_NEVER))
        return fail_errno_null(error, "cannot read %s", path);
    AuditKey *key = audit_key_read(copy, NULL);
    return key ? key
               : fail_null(error, "audit.damaged",
                           "%s is not an audit key\nGive a copy of the host's audit/audit.key.",
                           path);
}

static bool check_parse(Check *check, Invocation *call, const Option *own, GError **error)
{
    const Option shared[] = {
        { "trust", 0, OPTION_TEXT, &check->trust_path, "KEY.pub",
          "The key of its host or signer, or the policy's trust root" },
        { "no-trust", 0, OPTION_FLAG, &check->no_trust, NULL, "Do not check who made it" },
        { "audit-key", 0, OPTION_TEXT, &check->audit_key_path, "FILE",
          "The log's audit.key, to check every HMAC" },
        { "against", 0, OPTION_TEXT, &check->against_path, "CHECKPOINT",
          "A checkpoint of the log, kept from before the export" },
        { 0 },
    };
    const Option *const tables[] = { shared, own, NULL };
    if (!command_parse_tables(call, tables, 1, 1, error))
        return false;
    return !check->trust_path || !check->no_trust ||
           command_misused(call, error, "--trust cannot go with --no-trust");
}

static bool check_open(Check *check, GError **error)
{
    if ((check->trust_path && !(check->trusted = key_load_public(check->trust_path, error))) ||
        (check->against_path &&
         !audit_checkpoint_load(check->against_path, NULL, &check->against, error)))
        return false;
    if (check->audit_key_path && !(check->audit_key = load_audit_key(check->audit_key_path, error)))
        return false;
    check->package_fd = open_input(check->call->args[0], error);
    return check->package_fd >= 0;
}

static void show_as_json(const Evidence *evidence, const GError *failure)
{
    g_autoptr(json_t) result =
        json_pack("{sb sb sn s[] s[]}", "ok", !failure, "trusted",
                  !failure && evidence->trust.trusted, "failed_step", "steps", "notes");
    for (size_t i = 0; evidence && i < json_array_size(evidence->steps); i++) {
        json_t *step = json_array_get(evidence->steps, i);
        json_array_append(json_object_get(result, "steps"), step);
        if (g_str_equal(json_get_string(step, "result"), "failed"))
            json_object_set(result, "failed_step", json_object_get(step, "step"));
    }
    if (failure) {
        g_autofree char *cause = error_cause(failure);
        json_object_set_new(result, "error",
                            json_pack("{ss ss ss?}", "code", error_code(failure), "message", cause,
                                      "fix", error_fix(failure)));
    } else {
        json_object_set(result, "notes", evidence->notes);
        json_object_set(result, "manifest", evidence->manifest);
        json_object_set(result, "licence", evidence->licence);
    }
    print_json(result);
}

static void show_steps(const Evidence *evidence, bool passed)
{
    for (size_t i = 0; i < json_array_size(evidence->steps); i++) {
        const json_t *step = json_array_get(evidence->steps, i);
        print_line("%zu  %-16s  %-7s  %s", i + 1, json_get_string(step, "name"),
                   json_get_string(step, "result"), json_get_string(step, "text"));
    }
    if (!passed)
        return;
    print_line("Licence at the export: %s", json_get_string(evidence->licence, "summary"));
    for (size_t i = 0; i < json_array_size(evidence->notes); i++)
        print_line("Note: %s", json_string_value(json_array_get(evidence->notes, i)));
    print_line("OK: the package is %s", evidence->trust.trusted ? "verified" : "consistent");
}

/* Runs confined, with no file to open and no socket to make. */
static bool examine(void *context, GError **error)
{
    Check *check = context;
    EvidenceTrust trust = { check->trusted, check->audit_key,
                            check->against_path ? &check->against : NULL };
    g_autoptr(Package) package = package_read(check->package_fd, error);
    g_autoptr(Evidence) evidence = package ? evidence_new(package, &trust) : NULL;
    bool passed = evidence && evidence_verify(evidence, error);
    if (check->output) {
        g_autoptr(GString) page = passed ? evidence_report(evidence) : NULL;
        return page && write_part(&check->page_fd, page->str, page->len, error);
    }
    if (check->call->json)
        show_as_json(evidence, *error);
    else if (evidence)
        show_steps(evidence, passed);
    (void)fflush(stdout);
    return passed;
}

static bool examine_confined(int page_fd, void *context, GError **error)
{
    Check *check = context;
    check->page_fd = page_fd;
    /* Not CONFINE_READ, for which a reader that leaves early would turn a failure into success. */
    ConfinedJob job = { examine, check, "", CONFINE_EXECUTE, { check->package_fd, page_fd } };
    return confined_start(&job, error) && confined_finish(&job, error);
}

static bool run_verify(Invocation *call, GError **error)
{
    g_auto(Check) check = { call, .package_fd = -1 };
    if (!check_parse(&check, call, NULL, error))
        return false;
    if (!check.trust_path && !check.no_trust)
        return fail(error, "trust.required",
                    "anyone can make a package that agrees with itself\nGive --trust KEY.pub, with "
                    "a key that you got separately, or else --no-trust.");
    return check_open(&check, error) && examine_confined(-1, &check, error);
}

static bool run_report(Invocation *call, GError **error)
{
    g_auto(Check) check = { call, .package_fd = -1 };
    const Option options[] = {
        { "output", 'o', OPTION_TEXT, &check.output, "HTML", "Where to write the page" },
        { 0 },
    };
    if (!check_parse(&check, call, options, error))
        return false;
    if (!check.output)
        return command_misused(call, error, "say where to write it, with -o HTML");
    if (!check_open(&check, error) ||
        !output_to_path(check.output, examine_confined, &check, error))
        return false;
    if (!check.trusted && !check.no_trust)
        print_notice("without --trust, the page says that the package's origin was not checked");
    return true;
}

static const Command *const subcommands[] = {
    &(const Command){ "export", "Write a signed package of what happened",
                      "[OPTIONS] -o FILE [SANDBOX]",
                      "kosa8 evidence export --sandbox dev -o dev.tar\n"
                      "kosa8 evidence export --since 2026-01-01 --until 2026-04-01 -o q1.tar",
                      run_export, .reports = true },
    &(const Command){ "verify", "Check a package, with no daemon, state or network",
                      "[OPTIONS] FILE --trust KEY.pub|--no-trust",
                      "kosa8 evidence verify dev.tar --trust evidence.pub", run_verify,
                      .reports = true },
    &(const Command){ "report", "Check a package, and write a page about it for an assessor",
                      "[OPTIONS] FILE -o HTML",
                      "kosa8 evidence report dev.tar --trust evidence.pub -o dev.html",
                      run_report },
    NULL,
};

const Command evidence_command = {
    .name = "evidence",
    .summary = "Prove to someone else what happened",
    .subcommands = subcommands,
};
